{{- /*
The operator may patch its webhook's configuration, to publish its certificate. RBAC cannot narrow that to one field,
and with the rest it could read and change the pods of namespaces that it does not watch.
*/ -}}
{{- $name := include "tenantstore.name" . -}}
{{- if .Values.webhook.certManager.enabled }}
{{- else if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-webhook
  labels:
    {{- include "tenantstore.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations]
        resourceNames: [{{ $name }}]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  variables:
    - name: before
      expression: dyn(oldObject.webhooks[0])
    - name: after
      expression: dyn(object.webhooks[0])
  validations:
    - message: the operator may change only the caBundle of its webhook
      expression: >-
        size(object.webhooks) == 1
        && size(variables.after) == size(variables.before)
        && variables.after.all(field, field == 'clientConfig' || variables.after[field] == variables.before[field])
        && variables.after.clientConfig.service == variables.before.clientConfig.service
        && ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(field,
          dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-webhook
  labels:
    {{- include "tenantstore.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-webhook
  validationActions: [Deny]
{{- else if .Values.watchNamespaces }}
{{- fail "watchNamespaces needs Kubernetes 1.30, or webhook.certManager.enabled=true: otherwise nothing keeps the operator's webhook to those namespaces" }}
{{- end }}
