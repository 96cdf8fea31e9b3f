{{- if .Values.webhook.certManager.enabled }}
{{- $name := include "tenantstore.name" . -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "tenantstore.metadata" . | nindent 2 }}
spec:
  secretName: {{ $name }}-webhook
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef:
    {{- .Values.webhook.certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) | toYaml | nindent 4 }}
{{- if not .Values.webhook.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "tenantstore.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
