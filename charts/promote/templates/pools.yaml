{{- /* Kubernetes reads $$ as $, and $(NAME) as a variable. */ -}}
{{- $main := list "sh" "-c" (.Files.Get "files/sandbox-main.sh" | replace "$" "$$") | toJson }}
{{- range $name, $overrides := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.sandbox) $overrides }}
{{- $annotations := dict "kubectl.kubernetes.io/default-container" "sandbox" "promote.dev/cache-container" "cache" }}
{{- $_ := set $annotations "promote.dev/max-leaves" ($pool.leavesPerPod | int | toString) }}
{{- $scale := include "promote.poolScale" (list $ $name) | fromYaml }}
{{- $_ = set $pool "annotations" (merge (dict) $scale ($pool.annotations | default dict)) }}
{{- $workload := dict "root" $ "name" (printf "promote-pool-%s" $name) "component" "sandbox" "values" $pool "pool" $name "defaults" (dict "podAnnotations" $annotations) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "promote.workloadMetadata" $workload }}
spec:
  {{- /* An elastic pool's scale is left out, so that no upgrade or sync sets it back. */}}
  {{- if not $scale }}
  replicas: {{ $pool.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "promote.workloadSelector" $workload | nindent 6 }}
  template:
    {{- include "promote.podMetadata" $workload | nindent 4 }}
    spec:
      {{- include "promote.podPlacement" $workload | nindent 6 }}
      automountServiceAccountToken: false
      # The pod ends by itself as soon as it has no leaf.
      terminationGracePeriodSeconds: {{ add (dig "drainSeconds" 86400 $pool) 5 }}
      {{- if not $scale }}
      initContainers:
        {{- include "promote.makeCacheContainer" $workload | nindent 8 }}
      {{- end }}
      containers:
        {{- if $scale }}
        {{- include "promote.firstCacheContainer" $workload | nindent 8 }}
        {{- end }}
        - name: sandbox
          image: {{ quote $pool.image }}
          {{- include "promote.securityContext" (list $workload 10003 $pool.securityContext) | nindent 10 }}
          command: {{ $main }}
          workingDir: /workspace
          {{- include "promote.poolEnv" $pool | nindent 10 }}
          resources: {{ toJson $pool.resources }}
          volumeMounts:
            # A leaf can write only where a sweep reaches.
            - { name: workspace, mountPath: /workspace/leaves }
            - { name: tmp, mountPath: /tmp }
            - { name: cache, subPath: {{ empty $scale | ternary "bundles" ".sh-config" }}, mountPath: /workspace/.sh-config, readOnly: true }
        {{- if not $scale }}
        {{- include "promote.cacheContainer" $workload | nindent 8 }}
        {{- end }}
      volumes:
        - { name: workspace, emptyDir: { sizeLimit: {{ $pool.workspaceSize }} } }
        - { name: tmp, emptyDir: { sizeLimit: {{ $pool.workspaceSize }} } }
        - { name: cache, emptyDir: { sizeLimit: {{ $pool.cacheSize }} } }
{{- include "promote.disruptionBudget" $workload }}
{{- end }}
