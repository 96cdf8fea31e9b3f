# A store with a pod and a 10Gi claim of its own. The Secret metrics-connection holds its tokens and the lines to add to
# prometheus.yml.
apiVersion: tenantstore.dev/v1alpha1
kind: TenantStore
metadata:
  name: metrics
spec: {}
