{{- $redis := .Values.redis }}
{{- if $redis.external.host }}
{{- if not (and $redis.existingSecret $redis.existingPushSecret) }}
{{- fail "redis.external.host needs redis.existingSecret and redis.existingPushSecret, each with the key `password`" }}
{{- end }}
# A port-forward reaches only pods, so laptops reach an external Redis through this one. It is a
# StatefulSet so that the pusher's Role can name its pod.
apiVersion: apps/v1
kind: StatefulSet
{{ include "promote.metadata" (list . "promote-relay" "relay") }}
spec:
  serviceName: promote-relay
  selector:
    matchLabels:
      {{- include "promote.selector" "relay" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "promote.labels" (list . "relay") | nindent 8 }}
    spec:
      {{- include "promote.podBasics" (list . .Values.operator) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: relay
          image: {{ .Values.operator.image | quote }}
          {{- include "promote.restricted" 10001 | nindent 10 }}
          command: [node, /app/relay.js, {{ quote $redis.external.host }}, {{ $redis.external.port | int | quote }}]
          startupProbe:
            exec: { command: [node, -e, "net.connect(6379, '127.0.0.1', () => process.exit())"] }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 256Mi }
{{- end }}
