{{- $harness := .Values.harness }}
{{- $model := .Values.model }}
{{- $defaults := include "promote.serviceDefaults" . | fromYaml }}
{{- $_ := set $defaults.podAnnotations "checksum/ca" (sha256sum $model.ca) }}
{{- $workload := dict "root" $ "name" "promote-harness" "component" "harness" "values" $harness "defaults" $defaults }}
{{- if not $harness.existingSecret }}
{{ include "promote.generatedSecret" (list . "promote-harness" "harness" "token") }}
---
{{- end }}
{{- if $model.ca }}
apiVersion: v1
kind: ConfigMap
{{ include "promote.metadata" (list . "promote-model-ca" "harness") }}
data:
  ca.crt: {{ quote $model.ca }}
---
{{- end }}
apiVersion: v1
kind: Service
{{ include "promote.metadata" (list . "promote-harness" "harness") }}
spec:
  selector:
    {{- include "promote.selector" "harness" | nindent 4 }}
  ports:
    - { name: http, port: 8080 }
    - { name: http2, port: 8081, appProtocol: kubernetes.io/h2c }
---
# It keeps no state. It is a StatefulSet so that a Role can name the pods that users may tunnel to.
apiVersion: apps/v1
kind: StatefulSet
{{ include "promote.workloadMetadata" $workload }}
spec:
  serviceName: promote-harness
  replicas: {{ $harness.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "promote.workloadSelector" $workload | nindent 6 }}
  template:
    {{- include "promote.podMetadata" $workload | nindent 4 }}
    spec:
      {{- include "promote.podPlacement" $workload | nindent 6 }}
      serviceAccountName: promote-harness
      terminationGracePeriodSeconds: {{ add $harness.drainSeconds 15 }}
      containers:
        - name: harness
          image: {{ $harness.image | quote }}
          {{- include "promote.securityContext" (list $workload 10004 $harness.securityContext) | nindent 10 }}
          env:
            {{- include "promote.serviceEnv" . | nindent 12 }}
            - { name: PROMOTE_LOG_LEVEL, value: {{ $harness.logLevel | quote }} }
            - name: PROMOTE_HARNESS
              value: {{ merge (pick $harness "concurrency" "maxWaiting" "maxTurns" "timeoutSeconds" "keepResultsSeconds" "leaseSeconds" "drainSeconds") (dict "maxWaiting" 50000) | toJson | quote }}
            - name: PROMOTE_RUNS
              value: {{ include "promote.runSettings" . | replace "$" "$$" | quote }}
            - name: PROMOTE_MODEL
              {{- /* Kubernetes reads $$ as $, and $(NAME) as a variable. */}}
              value: {{ set (omit $model "existingSecret" "ca" "proxy") "sameAs" ($model.sameAs | default dict) | toJson | replace "$" "$$" | quote }}
            # A leaf calls the model gateway of the replica that runs it, also while that drains.
            - name: PROMOTE_POD_IP
              valueFrom:
                fieldRef: { apiVersion: v1, fieldPath: status.podIP }
            - name: PROMOTE_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "promote.harnessSecret" . | quote }}, key: token }
            {{- with $model.existingSecret }}
            - name: PROMOTE_MODEL_KEY
              valueFrom:
                secretKeyRef: { name: {{ quote . }}, key: apiKey }
            {{- end }}
            {{- if (.Values.webhook).url }}
            - name: PROMOTE_WEBHOOK
              value: {{ pick .Values.webhook "url" "events" | toJson | replace "$" "$$" | quote }}
            - name: PROMOTE_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: { name: {{ required "webhook.url needs webhook.existingSecret, a Secret whose key `secret` signs the requests." .Values.webhook.existingSecret | quote }}, key: secret }
            {{- end }}
            {{- if $model.ca }}
            - { name: NODE_EXTRA_CA_CERTS, value: /etc/promote/ca.crt }
            {{- end }}
            {{- with $model.proxy }}
            - { name: HTTPS_PROXY, value: {{ quote . }} }
            - { name: HTTP_PROXY, value: {{ quote . }} }
            {{- end }}
            # Without this, Bedrock would fall back on the role of whichever node the pod is on.
            - { name: AWS_EC2_METADATA_DISABLED, value: "true" }
            {{- range $harness.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson $harness.envFrom }}
          ports:
            - { name: http, containerPort: 8080 }
            - { name: http2, containerPort: 8081 }
            - { name: gateway, containerPort: 8082 }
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
          resources: {{ toJson $harness.resources }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if $model.ca }}
            - { name: ca, mountPath: /etc/promote }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
        {{- if $model.ca }}
        - { name: ca, configMap: { name: promote-model-ca } }
        {{- end }}
{{- include "promote.disruptionBudget" $workload }}
