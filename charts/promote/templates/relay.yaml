{{- $redis := .Values.redis }}
{{- if $redis.external.host }}
{{- if not (and $redis.existingSecret $redis.existingPushSecret) }}
{{- fail "redis.external.host needs redis.existingSecret and redis.existingPushSecret, each with the key `password`" }}
{{- end }}
{{- $relay := deepCopy (.Values.relay | default dict) }}
{{- range $field := list "nodeSelector" "tolerations" }}
{{- $_ := set $relay $field (get $relay $field | default (get $.Values.operator $field)) }}
{{- end }}
{{- $resources := dict "requests" (dict "cpu" "10m" "memory" "32Mi") "limits" (dict "memory" "256Mi") }}
{{- $workload := dict "root" $ "name" "promote-relay" "component" "relay" "values" $relay }}
# A port-forward reaches only pods, so laptops reach an external Redis through this one. It is a
# StatefulSet so that the pusher's Role can name its pod.
apiVersion: apps/v1
kind: StatefulSet
{{ include "promote.workloadMetadata" $workload }}
spec:
  serviceName: promote-relay
  selector:
    matchLabels:
      {{- include "promote.workloadSelector" $workload | nindent 6 }}
  template:
    {{- include "promote.podMetadata" $workload | nindent 4 }}
    spec:
      {{- include "promote.podPlacement" $workload | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: relay
          image: {{ .Values.operator.image | quote }}
          {{- include "promote.securityContext" (list $workload 10001 $relay.securityContext) | nindent 10 }}
          command: [node, /app/relay.js, {{ quote $redis.external.host }}, {{ $redis.external.port | int | quote }}]
          startupProbe:
            exec: { command: [node, -e, "net.connect(6379, '127.0.0.1', () => process.exit())"] }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          resources: {{ $relay.resources | default $resources | toJson }}
{{- include "promote.disruptionBudget" $workload }}
{{- end }}
