{{/*
The containers that make and write a pod's cache. Each helper takes a pool's workload.

An emptyDir's root is open to all, so the cache is a folder in it that others cannot list. That folder
must exist before the sandbox's container starts, or the kubelet makes it, open to all.
*/}}

{{- define "promote.cacheContainerBase" -}}
{{- $resources := dict "requests" (dict "cpu" "1m" "memory" "8Mi") "limits" (dict "memory" "256Mi") -}}
image: {{ quote .values.image }}
{{ include "promote.securityContext" (list . 10002 .values.cacheSecurityContext) }}
resources: {{ .values.cacheResources | default $resources | toJson }}
{{- end }}

{{/* As process 1 it must reap orphans and end on SIGTERM, and `sleep` does neither. */}}
{{- define "promote.idleCommand" -}}
command: {{ list "sh" "-c" "trap 'exit 0' TERM; while :; do sleep 86400 & wait; done" | toJson }}
{{- end }}

{{/* In a fixed pool an init container makes the folder. */}}
{{- define "promote.makeCacheContainer" -}}
- name: make-cache
  {{- include "promote.cacheContainerBase" . | nindent 2 }}
  command: [mkdir, -p, -m, "711", /volume/bundles]
  volumeMounts:
    - { name: cache, mountPath: /volume }
{{- end }}

{{- define "promote.cacheContainer" -}}
- name: cache
  {{- include "promote.cacheContainerBase" . | nindent 2 }}
  {{ include "promote.idleCommand" . }}
  volumeMounts:
    - { name: cache, subPath: bundles, mountPath: /workspace/.sh-config }
{{- end }}

{{/*
An init container doubles the time that a leaf waits for a new pod, so in an elastic pool a hook makes
the folder. The kubelet starts containers in order, and waits for each one's hook. If the folder is
the kubelet's all the same, chmod fails and the pod never turns ready.
*/}}
{{- define "promote.firstCacheContainer" -}}
- name: cache
  {{- include "promote.cacheContainerBase" . | nindent 2 }}
  {{ include "promote.idleCommand" . }}
  lifecycle:
    postStart:
      exec:
        command: [sh, -c, "mkdir -p /workspace/.sh-config && chmod 711 /workspace/.sh-config"]
  volumeMounts:
    - { name: cache, mountPath: /workspace }
{{- end }}
