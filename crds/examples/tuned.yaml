# A larger Standalone store behind TLS. `tenantstore serve --config` takes this file too, and uses its live fields.
apiVersion: tenantstore.dev/v1alpha1
kind: TenantStore
metadata:
  name: payments
spec:
  durability: Fsync
  coalescing:
    maxBatchRequests: 512
    maxBatchSamples: 100000
    maxBatchBytes: 16Mi
  chunks:
    floatEncoding: xor2
  outOfOrderWindow: 2h
  retention:
    time: 1y
  externalLabels:
    team: payments
  storage:
    size: 200Gi
  tls:
    secretName: payments-tls
  pod:
    resources:
      requests: {cpu: 1, memory: 4Gi}
      limits: {memory: 4Gi}
