# A store inside every pod of this namespace that is labelled `tenantstore.dev/inject: history`, on the pod's volume
# named "data".
apiVersion: tenantstore.dev/v1alpha1
kind: TenantStore
metadata:
  name: history
spec:
  mode: Sidecar
  storage:
    volumeName: data
  retention:
    time: 90d
    size: 50%
