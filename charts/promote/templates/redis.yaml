{{- $redis := .Values.redis }}
{{- if not $redis.external.host }}
{{- $volumeOwner := dict "fsGroupChangePolicy" "OnRootMismatch" }}
{{- if include "promote.hasFixedUserIds" . }}{{ $_ := set $volumeOwner "fsGroup" 999 }}{{ end }}
{{- $workload := dict "root" $ "name" "promote-redis" "component" "redis" "values" $redis "defaults" (dict "podSecurityContext" $volumeOwner) }}
{{- if not $redis.existingSecret }}
{{ include "promote.generatedSecret" (list . "promote-redis" "redis" "password") }}
---
{{- end }}
{{- if not $redis.existingPushSecret }}
{{ include "promote.generatedSecret" (list . "promote-push" "redis" "password") }}
---
{{- end }}
apiVersion: v1
kind: Service
{{ include "promote.metadata" (list . "promote-redis" "redis") }}
spec:
  selector:
    {{- include "promote.selector" "redis" | nindent 4 }}
  ports:
    - { name: redis, port: 6379 }
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "promote.workloadMetadata" $workload }}
spec:
  serviceName: promote-redis
  selector:
    matchLabels:
      {{- include "promote.workloadSelector" $workload | nindent 6 }}
  template:
    {{- include "promote.podMetadata" $workload | nindent 4 }}
    spec:
      {{- include "promote.podPlacement" $workload | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ $redis.image | quote }}
          {{- include "promote.securityContext" (list $workload 999 $redis.securityContext) | nindent 10 }}
          # Redis gets only the passwords' hashes, so a password can hold any character.
          command:
            - sh
            - -ec
            - |
              hash_of() { printf %s "$1" | sha256sum | cut -c 1-64; }
              exec redis-server - <<CONFIG
              dir /data
              appendonly yes
              # A rewrite holds the old file and the new one, and both must fit the volume.
              auto-aof-rewrite-percentage 50
              save ""
              maxmemory {{ $redis.maxmemory }}
              maxmemory-policy noeviction
              user default on #$(hash_of "$REDISCLI_AUTH") ~* &* +@all
              user pusher on #$(hash_of "$PUSH_PASSWORD") ~$PREFIX:bundle:* &$PREFIX:bundle:* +ping +get +getrange +set +expire +publish
              CONFIG
          env:
            - { name: PREFIX, value: {{ include "promote.keyPrefix" . | quote }} }
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: {{ include "promote.redisSecret" . | quote }}, key: password }
            - name: PUSH_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ include "promote.pushSecret" . | quote }}, key: password }
          ports:
            - { name: redis, containerPort: 6379 }
          # PING fails until the data is loaded.
          startupProbe:
            exec: { command: [sh, -c, "redis-cli ping | grep -q PONG"] }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          livenessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 20
          resources: {{ toJson $redis.resources }}
          volumeMounts:
            - { name: data, mountPath: /data }
  {{- if $redis.persistence.enabled }}
  # The claim outlives `helm uninstall`.
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $redis.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- else }}
        {{- include "promote.requireStorage" $ }}
        {{- end }}
        resources:
          requests: { storage: {{ $redis.persistence.size }} }
  {{- else }}
      volumes:
        - { name: data, emptyDir: {} }
  {{- end }}
{{- include "promote.disruptionBudget" $workload }}
{{- end }}
