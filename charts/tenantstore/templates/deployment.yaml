apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tenantstore.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "tenantstore.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tenantstore.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tenantstore.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ int64 . }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ include "tenantstore.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/tenantstore-operator]
          args:
            - --name={{ include "tenantstore.name" . }}
            - {{ printf "--image=%s" (include "tenantstore.image" .) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - {{ printf "--bind-address=%s" .Values.bindAddress | quote }}
            - {{ printf "--cluster-domain=%s" .Values.clusterDomain | quote }}
            - --max-concurrent-upgrades={{ int64 .Values.maxConcurrentUpgrades | default 3 }}
            {{- with .Values.runAsUser }}
            - --run-as-user={{ int64 . }}
            {{- end }}
            {{- with .Values.fsGroup }}
            - --fs-group={{ int64 . }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- if .Values.webhook.certManager.enabled }}
            - --external-certificate
            {{- end }}
            {{- if eq .Values.webhook.failurePolicy "Fail" }}
            - --require-injection
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: RUST_LOG
              value: warn,tenantstore_operator={{ .Values.logLevel }}
          ports:
            - name: ops
              containerPort: 8080
            - name: webhook
              containerPort: 9443
          livenessProbe:
            httpGet:
              path: /-/healthy
              port: ops
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /-/ready
              port: ops
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tenantstore.selector" . | nindent 14 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if gt (int .Values.replicaCount) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tenantstore.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tenantstore.selector" . | nindent 6 }}
{{- end }}
