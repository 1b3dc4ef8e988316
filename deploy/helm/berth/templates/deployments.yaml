{{- range $name := list "api" "template" "credential" }}
{{- $self := list $ $name }}
{{- $values := get $.Values $name }}
{{- $key := get (dict "api" "admin.key" "credential" "master.key") $name }}
{{- $settings := dict
  "BERTH_TLS_DIR" "/etc/berth/tls"
  "BERTH_MONITOR_LISTEN" ":7079"
  "BERTH_STOP_DELAY" "5s"
  (printf "BERTH_%s_GRPC_LISTEN" (upper $name)) (printf ":%s" (include "berth.port" $name)) }}
{{- if eq $name "api" }}
{{- $_ := merge $settings (dict
  "BERTH_ROLE" "control"
  "BERTH_LISTEN" ":7070"
  "BERTH_ADMIN_KEY_FILE" "/etc/berth/keys/admin.key"
  "BERTH_TEMPLATE_GRPC" (include "berth.target" (list $ "template"))
  "BERTH_CREDENTIAL_GRPC" (include "berth.target" (list $ "credential"))) }}
{{- with $values.domain }}{{ $_ := set $settings "BERTH_DOMAIN" . }}{{ end }}
{{- if $values.httpsSecret }}
{{- $_ := merge $settings (dict
  "BERTH_HTTPS_CERT" "/etc/berth/https/tls.crt"
  "BERTH_HTTPS_KEY" "/etc/berth/https/tls.key") }}
{{- end }}
{{- else if eq $name "credential" }}
{{- $_ := merge $settings (dict
  "BERTH_INJECTION_GRPC_LISTEN" (printf ":%s" (include "berth.port" "injection"))
  "BERTH_MASTER_KEY_FILE" "/etc/berth/keys/master.key") }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" $self | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "berth.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" $self | nindent 8 }}
    spec:
      {{- include "berth.pod" $ | nindent 6 }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "berth.selector" $self | nindent 14 }}
      {{- if eq $name "credential" }}
      affinity:
        podAntiAffinity:
          {{- /* A guest that took over its node would find the master key there. */}}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "berth.selector" (list $ "node") | nindent 20 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $name }}
          {{- include "berth.image" $ | nindent 10 }}
          command: [berth-{{ $name }}]
          env:
            {{- include "berth.settings" (list $ $values.settings $settings) | trim | nindent 12 }}
            {{- include "berth.secretSetting" (list "BERTH_DATABASE_URL" $.Values.secrets.database $name) | nindent 12 }}
            {{- if eq $name "api" }}
            {{- include "berth.secretSetting" (list "BERTH_REDIS_URL" $.Values.secrets.redis "url") | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: {{ include "berth.port" $name }}}
            - {name: monitor, containerPort: 7079}
            {{- if eq $name "api" }}
            - {name: http, containerPort: 7070}
            {{- else if eq $name "credential" }}
            - {name: injection, containerPort: {{ include "berth.port" "injection" }}}
            {{- end }}
          {{- include "berth.probes" "monitor" | nindent 10 }}
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: run, mountPath: /run/berth}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            {{- if $key }}
            - {name: keys, mountPath: /etc/berth/keys, readOnly: true}
            {{- end }}
            {{- if $values.httpsSecret }}
            - {name: https, mountPath: /etc/berth/https, readOnly: true}
            {{- end }}
            {{- if $.Values.trustConfigMap }}
            - {name: trust, mountPath: /etc/berth/trust, readOnly: true}
            {{- end }}
      volumes:
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: tls
          secret:
            secretName: {{ get $.Values.secrets (printf "%sTls" $name) | quote }}
            defaultMode: 288 # 0440
        {{- if $key }}
        - name: keys
          secret:
            secretName: {{ get $.Values.secrets "keys" | quote }}
            defaultMode: 288
            items: [{key: {{ $key }}, path: {{ $key }}}]
        {{- end }}
        {{- with $values.httpsSecret }}
        - name: https
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- with $.Values.trustConfigMap }}
        - name: trust
          configMap: {name: {{ quote . }}}
        {{- end }}
{{- end }}
