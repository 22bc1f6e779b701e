{{- /* As process 1 it must reap orphans and end on SIGTERM, and `sleep` does neither. */ -}}
{{- $idle := list "sh" "-c" "trap 'exit 0' TERM; while :; do sleep 86400 & wait; done" | toJson }}
{{- $cacheResources := dict "requests" (dict "cpu" "1m" "memory" "8Mi") "limits" (dict "memory" "256Mi") | toJson }}
{{- range $name, $overrides := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.sandbox) $overrides }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "promote.metadata" (list $ (printf "promote-pool-%s" $name) "sandbox") }}
spec:
  replicas: {{ $pool.replicas }}
  selector:
    matchLabels:
      {{- include "promote.selector" "sandbox" | nindent 6 }}
      {{ $.Values.poolLabel }}: {{ quote $name }}
  template:
    metadata:
      labels:
        {{- include "promote.labels" (list $ "sandbox") | nindent 8 }}
        {{ $.Values.poolLabel }}: {{ quote $name }}
      annotations:
        kubectl.kubernetes.io/default-container: sandbox
        promote.dev/cache-container: cache
        promote.dev/max-leaves: {{ $pool.leavesPerPod | int | quote }}
    spec:
      {{- include "promote.podBasics" (list $ $pool) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 5
      # An emptyDir's root is open to all, so the cache is a folder in it that others cannot list.
      initContainers:
        - name: make-cache
          image: {{ quote $pool.image }}
          {{- include "promote.restricted" 10002 | nindent 10 }}
          command: [mkdir, -p, -m, "711", /volume/bundles]
          resources: {{ $cacheResources }}
          volumeMounts:
            - { name: cache, mountPath: /volume }
      containers:
        - name: sandbox
          image: {{ quote $pool.image }}
          {{- include "promote.restricted" 10003 | nindent 10 }}
          command: {{ $idle }}
          workingDir: /workspace
          {{- include "promote.poolEnv" $pool | nindent 10 }}
          resources: {{ toJson $pool.resources }}
          volumeMounts:
            # A leaf can write only where a sweep reaches.
            - { name: workspace, mountPath: /workspace/leaves }
            - { name: tmp, mountPath: /tmp }
            - { name: cache, subPath: bundles, mountPath: /workspace/.sh-config, readOnly: true }
        - name: cache
          image: {{ quote $pool.image }}
          {{- include "promote.restricted" 10002 | nindent 10 }}
          command: {{ $idle }}
          resources: {{ $cacheResources }}
          volumeMounts:
            - { name: cache, subPath: bundles, mountPath: /workspace/.sh-config }
      volumes:
        - { name: workspace, emptyDir: { sizeLimit: {{ $pool.workspaceSize }} } }
        - { name: tmp, emptyDir: { sizeLimit: {{ $pool.workspaceSize }} } }
        - { name: cache, emptyDir: { sizeLimit: {{ $pool.cacheSize }} } }
{{- end }}
