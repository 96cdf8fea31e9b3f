{{- if .Values.prometheusRule.enabled }}
{{- $without := .Values.prometheusRule.without }}
{{- $unknown := $without }}
{{- $groups := list }}
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
  {{- $rules := list }}
  {{- range .rules }}
    {{- $unknown = without $unknown .alert }}
    {{- if not (has .alert $without) }}{{ $rules = append $rules . }}{{ end }}
  {{- end }}
  {{- if $rules }}{{ $groups = append $groups (dict "name" .name "rules" $rules) }}{{ end }}
{{- end }}
{{- with $unknown }}{{ fail (printf "prometheusRule.without: no alert is called %s" (join " or " .)) }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tenantstore.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "tenantstore.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
