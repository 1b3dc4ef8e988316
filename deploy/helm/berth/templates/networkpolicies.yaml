{{- /* Takes the root and a component. */}}
{{- define "berth.peer" -}}
- podSelector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
{{- end }}

{{- define "berth.ports" -}}
ports:
{{- range . }}
  - port: {{ include "berth.port" . }}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- /* For each component, who calls it, and which of its listeners. */}}
{{- $calls := dict
  "api" (dict "node" (list "api"))
  "template" (dict "api" (list "template"))
  "credential" (dict "api" (list "credential") "node" (list "credential" "injection"))
  "node" (dict "api" (list "vm" "network" "volume")) }}
{{- range $name, $callers := $calls }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "berth.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range $caller, $listeners := $callers }}
    - from:
        {{- include "berth.peer" (list $ $caller) | nindent 8 }}
      {{- include "berth.ports" $listeners | nindent 6 }}
    {{- end }}
    {{- if eq $name "api" }}
    - ports: [{port: 7070}]
      {{- with $policy.clients }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
    {{- if and $policy.integrators (ne $name "node") }}
    - from: {{ toJson $policy.integrators }}
      {{- include "berth.ports" (get $callers "node" | default (list $name)) | nindent 6 }}
    {{- end }}
    {{- with $policy.monitors }}
    - from: {{ toJson . }}
      ports: [{port: 7079, endPort: 7081}]
    {{- end }}
  egress:
    {{- if eq $name "node" }}
    {{- /* Gateways dial from here, under each sandbox's own rules. */}}
    - {}
    {{- else }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports:
        {{- range $policy.databases.ports }}
        - port: {{ . }}
        {{- end }}
      {{- with $policy.databases.peers }}
      to: {{ toJson . }}
      {{- end }}
    {{- range $callee, $its := $calls }}
    {{- with get $its $name }}
    - to:
        {{- include "berth.peer" (list $ $callee) | nindent 8 }}
      {{- include "berth.ports" . | nindent 6 }}
    {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
