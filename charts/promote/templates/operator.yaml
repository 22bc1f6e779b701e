{{- $defaults := include "promote.serviceDefaults" . | fromYaml }}
{{- $workload := dict "root" $ "name" "promote-operator" "component" "operator" "values" .Values.operator "defaults" $defaults }}
apiVersion: apps/v1
kind: Deployment
{{ include "promote.workloadMetadata" $workload }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels:
      {{- include "promote.workloadSelector" $workload | nindent 6 }}
  template:
    {{- include "promote.podMetadata" $workload | nindent 4 }}
    spec:
      {{- include "promote.podPlacement" $workload | nindent 6 }}
      serviceAccountName: promote-operator
      terminationGracePeriodSeconds: 10
      containers:
        - name: operator
          image: {{ .Values.operator.image | quote }}
          {{- include "promote.securityContext" (list $workload 10001 .Values.operator.securityContext) | nindent 10 }}
          env:
            {{- include "promote.serviceEnv" . | nindent 12 }}
            # The checks of a revision are leaves, which the operator asks the harness to run.
            - name: PROMOTE_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "promote.harnessSecret" . | quote }}, key: token }
            {{- with include "promote.publicKeys" . }}
            - name: PROMOTE_PUBLIC_KEYS
              value: {{ replace "$" "$$" . | quote }}
            {{- end }}
            - { name: PROMOTE_LOG_LEVEL, value: {{ .Values.operator.logLevel | quote }} }
            - { name: PROMOTE_LEASE_SECONDS, value: {{ .Values.operator.leaseSeconds | int | quote }} }
            - { name: PROMOTE_RETIRE_AFTER_SECONDS, value: {{ .Values.operator.retireAfterSeconds | int | quote }} }
            - { name: PROMOTE_REDIS_MAXMEMORY, value: {{ .Values.redis.maxmemory | quote }} }
            - { name: PROMOTE_KEEP_UNNAMED_SECONDS, value: {{ .Values.redis.keepUnnamedSeconds | default 86400 | int | quote }} }
            {{- range $key, $name := dict "ca" "CA" "proxy" "PROXY" "noProxy" "NO_PROXY" }}
            {{- with get ($.Values.oci | default dict) $key }}
            - { name: PROMOTE_OCI_{{ $name }}, value: {{ replace "$" "$$" . | quote }} }
            {{- end }}
            {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            {{- /* An image from before signatures would overlook the keys. It lacks this path, and so never starts. */}}
            httpGet: { path: /readyz{{ if include "promote.publicKeys" . }}/signatures{{ end }}, port: http }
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
{{- include "promote.disruptionBudget" $workload }}
