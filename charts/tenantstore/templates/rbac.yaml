{{- $name := include "tenantstore.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenantstore.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tenantstore.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-webhook]
    {{- if .Values.webhook.certManager.enabled }}
    verbs: [get]
    {{- else }}
    verbs: [get, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
    {{- end }}
---
{{ include "tenantstore.binding" (dict "root" . "kind" "Role" "name" $name "namespace" .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "tenantstore.labels" . | nindent 4 }}
rules:
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
  {{- if not .Values.webhook.certManager.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
  {{- if not .Values.watchNamespaces }}
  {{- include "tenantstore.storeRules" . | nindent 2 }}
  {{- end }}
---
{{ include "tenantstore.binding" (dict "root" . "kind" "ClusterRole" "name" $name) }}
{{- range .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-stores
  namespace: {{ quote . }}
  labels:
    {{- include "tenantstore.labels" $ | nindent 4 }}
rules:
  {{- include "tenantstore.storeRules" $ | nindent 2 }}
---
{{ include "tenantstore.binding" (dict "root" $ "kind" "Role" "name" (printf "%s-stores" $name) "namespace" .) }}
{{- end }}
