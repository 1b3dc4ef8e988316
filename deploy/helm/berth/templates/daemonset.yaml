{{- $self := list $ "node" }}

{{- /* What a node's containers have in common. Takes the root, a name and more settings. */}}
{{- define "berth.nodeContainer" -}}
{{- $root := first . }}
{{- $name := index . 1 }}
{{- $monitor := get (dict "vm" 7079 "network" 7080 "volume" 7081) $name }}
{{- $settings := merge (dict "BERTH_NODE_DIR" "/var/lib/berth/node") (last .) }}
{{- if $monitor }}
{{- $_ := merge $settings (dict
  "BERTH_TLS_DIR" "/etc/berth/tls"
  "BERTH_MONITOR_LISTEN" (printf ":%d" $monitor)
  (printf "BERTH_%s_GRPC_LISTEN" (upper $name)) (printf ":%s" (include "berth.port" $name))) }}
{{- end -}}
name: {{ $name }}
{{ include "berth.image" $root }}
resources: {{ toJson $root.Values.node.resources }}
{{- /* Only a privileged container can share its mounts with the others. */}}
securityContext: {privileged: true, readOnlyRootFilesystem: true}
volumeMounts:
  - {name: node, mountPath: /var/lib/berth/node, mountPropagation: Bidirectional}
  - {name: run, mountPath: /run/berth}
  - {name: tmp, mountPath: /tmp}
  {{- if $monitor }}
  - {name: {{ $name }}-tls, mountPath: /etc/berth/tls, readOnly: true}
  {{- end }}
  {{- if $root.Values.trustConfigMap }}
  - {name: trust, mountPath: /etc/berth/trust, readOnly: true}
  {{- end }}
{{- if $monitor }}
command: [berth-{{ $name }}]
ports:
  - {name: {{ $name }}, containerPort: {{ include "berth.port" $name }}}
  - {name: {{ $name }}-monitor, containerPort: {{ $monitor }}}
{{ include "berth.probes" (printf "%s-monitor" $name) }}
{{- end }}
env:
  {{- include "berth.settings" (list $root $root.Values.node.settings $settings) | trim | nindent 2 }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "berth.metadata" $self | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ toJson .Values.node.maxUnavailable }}}
  selector:
    matchLabels:
      {{- include "berth.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" $self | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: vm
    spec:
      {{- include "berth.pod" $ | nindent 6 }}
      nodeSelector: {{ toJson .Values.node.nodeSelector }}
      tolerations: {{ toJson .Values.node.tolerations }}
      priorityClassName: {{ quote .Values.node.priorityClassName }}
      terminationGracePeriodSeconds: {{ .Values.node.drainSeconds }}
      {{- /* The vm service reads the memory of the keeper's children. */}}
      shareProcessNamespace: true
      {{- /* Sidecars stop after vm has drained the node, and in the reverse of this order. */}}
      initContainers:
        - {{ include "berth.nodeContainer" (list $ "cleaner" dict) | indent 10 | trim }}
          restartPolicy: Always
          command:
            - bash
            - -c
            - |
              trap 'for name in keeper vm network volume; do "berth-$name" --clean; done; exit' TERM
              sleep infinity & wait
        {{- /* It has no liveness probe, because every VM ends with it. */}}
        - {{ include "berth.nodeContainer" (list $ "keeper" dict) | indent 10 | trim }}
          restartPolicy: Always
          command: [berth-keeper]
          startupProbe:
            exec: {command: [berth-keeper, --check]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 90
        - {{ include "berth.nodeContainer" (list $ "volume" dict) | indent 10 | trim }}
            {{- include "berth.secretSetting" (list "BERTH_STORE_URL" .Values.secrets.store "url") | nindent 12 }}
          restartPolicy: Always
        - {{ include "berth.nodeContainer" (list $ "network" (dict
            "BERTH_CREDENTIAL_GRPC" (include "berth.target" (list $ "credential"))
            "BERTH_INJECTION_GRPC" (include "berth.target" (list $ "injection")))) | indent 10 | trim }}
          restartPolicy: Always
      containers:
        - {{ include "berth.nodeContainer" (list $ "vm" (dict
            "BERTH_EMULATION" .Values.emulation
            "BERTH_DRAIN_RETRY_TIME" (printf "%ds" (int .Values.node.drainSeconds))
            "BERTH_API_GRPC" (include "berth.target" (list $ "api")))) | indent 10 | trim }}
            - name: BERTH_NODE_ADDRESS
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          lifecycle:
            preStop:
              exec: {command: [berth-vm, --drain]}
      volumes:
        - name: node
          hostPath: {path: {{ quote .Values.node.dataPath }}, type: DirectoryOrCreate}
        - name: run
          emptyDir: {medium: Memory}
        - name: tmp
          emptyDir: {}
        {{- range list "vm" "network" "volume" }}
        - name: {{ . }}-tls
          hostPath: {path: {{ printf "%s/%s" $.Values.node.tlsPath . | quote }}, type: Directory}
        {{- end }}
        {{- with .Values.trustConfigMap }}
        - name: trust
          configMap: {name: {{ quote . }}}
        {{- end }}
