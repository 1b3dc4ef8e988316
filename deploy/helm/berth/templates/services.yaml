{{- /* The public API has a Service of its own, so that publishing it publishes no gRPC port. */}}
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list $ "http") | nindent 2 }}
  annotations: {{ toJson .Values.api.service.annotations }}
spec:
  type: {{ .Values.api.service.type }}
  selector:
    {{- include "berth.selector" (list $ "api") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.api.service.port }}, targetPort: http}
{{- range $name := list "api" "template" "credential" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list $ $name) | nindent 2 }}
spec:
  selector:
    {{- include "berth.selector" (list $ $name) | nindent 4 }}
  ports:
    - {name: grpc, port: {{ include "berth.port" $name }}, targetPort: grpc, appProtocol: tcp}
    {{- if eq $name "credential" }}
    - {name: injection, port: {{ include "berth.port" "injection" }}, targetPort: injection, appProtocol: tcp}
    {{- end }}
{{- end }}
