{{- if .Values.podMonitor.enabled }}
{{- $labels := merge (include "tenantstore.labels" . | fromYaml) .Values.podMonitor.labels -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "tenantstore.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "tenantstore.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: ops
      interval: {{ .Values.podMonitor.interval | quote }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "tenantstore.name" . }}-stores
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  namespaceSelector:
    {{- with .Values.watchNamespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchExpressions:
      - key: tenantstore.dev/store
        operator: Exists
  podTargetLabels: [tenantstore.dev/store]
  podMetricsEndpoints:
    - port: tenantstore-ops
      interval: {{ .Values.podMonitor.interval | quote }}
{{- end }}
