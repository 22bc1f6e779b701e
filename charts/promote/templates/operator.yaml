apiVersion: apps/v1
kind: Deployment
{{ include "promote.metadata" (list . "promote-operator" "operator") }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels:
      {{- include "promote.selector" "operator" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "promote.labels" (list . "operator") | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      {{- include "promote.podBasics" (list . .Values.operator) | nindent 6 }}
      serviceAccountName: promote-operator
      terminationGracePeriodSeconds: 10
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "promote.selector" "operator" | nindent 14 }}
      containers:
        - name: operator
          image: {{ .Values.operator.image | quote }}
          {{- include "promote.restricted" 10001 | nindent 10 }}
          env:
            {{- include "promote.serviceEnv" . | nindent 12 }}
            - { name: PROMOTE_LOG_LEVEL, value: {{ .Values.operator.logLevel | quote }} }
            - { name: PROMOTE_LEASE_SECONDS, value: {{ .Values.operator.leaseSeconds | int | quote }} }
            - { name: PROMOTE_RETIRE_AFTER_SECONDS, value: {{ .Values.operator.retireAfterSeconds | int | quote }} }
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{ toJson .Values.operator.resources }}
