{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tenantstore.name" . }}-grafana
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "tenantstore.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
  {{- with .Values.dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  tenantstore.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
