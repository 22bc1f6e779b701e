{{- $redis := .Values.redis }}
{{- if not $redis.external.host }}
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
{{ include "promote.metadata" (list . "promote-redis" "redis") }}
spec:
  serviceName: promote-redis
  selector:
    matchLabels:
      {{- include "promote.selector" "redis" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "promote.labels" (list . "redis") | nindent 8 }}
    spec:
      {{- include "promote.podBasics" (list . $redis) | nindent 6 }}
      automountServiceAccountToken: false
      securityContext: { fsGroup: 999, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: redis
          image: {{ $redis.image | quote }}
          {{- include "promote.restricted" 999 | nindent 10 }}
          # Redis gets only the passwords' hashes, so a password can hold any character.
          command:
            - sh
            - -ec
            - |
              hash_of() { printf %s "$1" | sha256sum | cut -c 1-64; }
              exec redis-server - <<CONFIG
              dir /data
              appendonly yes
              save ""
              maxmemory {{ $redis.maxmemory }}
              maxmemory-policy noeviction
              user default on #$(hash_of "$REDISCLI_AUTH") ~* &* +@all
              user pusher on #$(hash_of "$PUSH_PASSWORD") ~$PREFIX:bundle:* &$PREFIX:bundle:* +ping +get +set +expire +publish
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
        {{- end }}
        resources:
          requests: { storage: {{ $redis.persistence.size }} }
  {{- else }}
      volumes:
        - { name: data, emptyDir: {} }
  {{- end }}
{{- end }}
