{{/* Where a helper takes a list, that is the root context and then a service's name. */}}

{{- define "berth.name" -}}
{{- $release := (first .).Release.Name -}}
{{- $prefix := ternary $release (printf "%s-berth" $release) (contains "berth" $release) -}}
{{ $prefix | trunc 45 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "berth.metadata" -}}
name: {{ include "berth.name" . }}
labels:
  {{- include "berth.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Each gRPC listener's port. */}}
{{- define "berth.port" -}}
{{ get (dict "api" 7071 "template" 7072 "credential" 7073 "injection" 7074 "vm" 7075 "network" 7076 "volume" 7077) . }}
{{- end }}

{{- define "berth.target" -}}
{{- $service := ternary "credential" (last .) (eq (last .) "injection") -}}
{{ include "berth.name" (list (first .) $service) }}.{{ (first .).Release.Namespace }}.svc:{{ include "berth.port" (last .) }}
{{- end }}

{{- define "berth.pod" -}}
automountServiceAccountToken: false
{{- /* They would be named like Berth's settings. */}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "berth.image" -}}
image: {{ printf "%s:%s" (required "set image.repository to where you pushed Berth's image" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Takes the root, the service's own settings and the chart's. The user's come first. */}}
{{- define "berth.settings" -}}
{{- $all := mergeOverwrite (dict "BERTH_RUN_DIR" "/run/berth") (last .) (first .).Values.settings (index . 1) -}}
{{- range $name, $value := $all }}
- name: {{ $name }}
  {{- /* Helm reads a number as a float, and Kubernetes would expand $(NAME). */}}
  value: {{ ternary (toJson $value) (toString $value) (kindIs "float64" $value) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}

{{/* Takes a setting's name, a Secret's and its key. */}}
{{- define "berth.secretSetting" -}}
- name: {{ first . }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ last . }}}
{{- end }}

{{/* Takes the name of the monitor's port. A service that waits for another is alive, not ready. */}}
{{- define "berth.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: {{ . }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}
