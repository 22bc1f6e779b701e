{{/* Takes the component's name. */}}
{{- define "promote.selector" -}}
app.kubernetes.io/name: promote
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "promote.labels" -}}
{{- $root := index . 0 -}}
{{ include "promote.selector" (index . 1) }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* Takes (list $ name component). */}}
{{- define "promote.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (index . 0).Release.Namespace | quote }}
  labels:
    {{- include "promote.labels" (list (index . 0) (index . 2)) | nindent 4 }}
{{- end }}

{{/* What every pod has. Takes (list $ values), where values has nodeSelector and tolerations. */}}
{{- define "promote.podBasics" -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson (index . 0).Values.imagePullSecrets }}
nodeSelector: {{ toJson (index . 1).nodeSelector }}
tolerations: {{ toJson (index . 1).tolerations }}
{{- end }}

{{/* Passes the restricted Pod Security level. Takes the user id. */}}
{{- define "promote.restricted" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "promote.keyPrefix" -}}
{{ .Values.redis.keyPrefix | default (printf "promote:%s" .Release.Namespace) }}
{{- end }}

{{- define "promote.redisSecret" -}}
{{ .Values.redis.existingSecret | default "promote-redis" }}
{{- end }}

{{- define "promote.pushSecret" -}}
{{ .Values.redis.existingPushSecret | default "promote-push" }}
{{- end }}

{{- define "promote.harnessSecret" -}}
{{ .Values.harness.existingSecret | default "promote-harness" }}
{{- end }}

{{- define "promote.tunnelPod" -}}
{{ ternary "promote-redis-0" "promote-relay-0" (empty .Values.redis.external.host) }}
{{- end }}

{{/* A Secret with one random value, which upgrades keep. Takes (list $ name component key). */}}
{{- define "promote.generatedSecret" -}}
{{- $existing := lookup "v1" "Secret" (index . 0).Release.Namespace (index . 1) -}}
apiVersion: v1
kind: Secret
{{ include "promote.metadata" . }}
data:
  {{ index . 3 }}: {{ dig "data" (index . 3) (randAlphaNum 40 | b64enc) $existing | quote }}
{{- end }}

{{/* The JSON that core/installation.ts parses. */}}
{{- define "promote.installation" -}}
{{- $external := .Values.redis.external -}}
{{- $pusher := dict "username" "pusher" "secret" (include "promote.pushSecret" .) "key" "password" -}}
{{- $tunnel := dict "pod" (include "promote.tunnelPod" .) "port" 6379 -}}
{{- $redis := dict "keyPrefix" (include "promote.keyPrefix" .) "host" "promote-redis" "port" 6379 "tunnel" $tunnel "pusher" $pusher -}}
{{- if $external.host -}}
{{- $_ := set $redis "host" $external.host -}}
{{- $_ = set $redis "port" $external.port -}}
{{- $_ = set $redis "username" $external.username -}}
{{- $_ = set $pusher "username" $external.pushUsername -}}
{{- if $external.tls }}{{ $_ = set $redis "tls" (ternary (dict) (dict "ca" $external.ca) (empty $external.ca)) }}{{ end -}}
{{- end -}}
{{- $harness := dict "secret" (include "promote.harnessSecret" .) "key" "token" "port" 8081 -}}
{{- $capabilities := .Files.Get "files/capabilities.json" | fromJson -}}
{{ merge (dict "version" .Chart.AppVersion "poolLabel" .Values.poolLabel "redis" $redis "harness" $harness) $capabilities | toJson }}
{{- end }}

{{/* How a service finds its installation and Redis. */}}
{{- define "promote.serviceEnv" -}}
- name: PROMOTE_INSTALLATION
  value: {{ include "promote.installation" . | quote }}
- name: PROMOTE_REDIS_PASSWORD
  valueFrom:
    secretKeyRef: { name: {{ include "promote.redisSecret" . | quote }}, key: password }
{{- end }}
