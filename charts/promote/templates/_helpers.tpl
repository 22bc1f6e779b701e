{{/* Takes the component's name. */}}
{{- define "promote.selector" -}}
app.kubernetes.io/name: promote
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ component extraLabels). */}}
{{- define "promote.labels" -}}
{{- $root := index . 0 -}}
{{- $selector := include "promote.selector" (index . 1) | fromYaml -}}
{{- $extra := mergeOverwrite (dict) ($root.Values.commonLabels | default dict) (index . 2 | default dict) -}}
{{- range $key, $_ := $extra -}}
{{- if or (hasKey $selector $key) (eq $key $root.Values.poolLabel) -}}
{{- fail (printf "The chart finds its pods by the label %s. Take it out of your values." $key) -}}
{{- end -}}
{{- end -}}
{{- $release := dict "app.kubernetes.io/instance" $root.Release.Name "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{ mergeOverwrite $release $extra $selector | toYaml }}
{{- end }}

{{/* Takes (list $ name component), and perhaps a dict with more `labels` and `annotations`. */}}
{{- define "promote.metadata" -}}
{{- $root := index . 0 -}}
{{- $extra := slice . 3 | first | default dict -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "promote.labels" (list $root (index . 2) $extra.labels) | nindent 4 }}
  {{- with mergeOverwrite (dict) ($root.Values.commonAnnotations | default dict) ($extra.annotations | default dict) }}
  annotations: {{ toJson . }}
  {{- end }}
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
{{ include "promote.metadata" (slice . 0 3) }}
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
{{- $provider := dict "name" .Values.model.provider "api" (.Values.model.api | default "") -}}
{{- $capabilities := .Files.Get "files/capabilities.json" | fromJson -}}
{{- $spending := .Values.spending | default (dict "leafUsd" 25 "maxLeafUsd" 250 "maxRunUsd" "unlimited" "dayUsd" "unlimited" "unpricedTokensPerUsd" 200000) -}}
{{- $oci := dict -}}
{{- range list "allowedRegistries" "insecureRegistries" "otherHosts" "pullSecrets" -}}
{{- $_ := set $oci . (get ($.Values.oci | default dict) . | default list) -}}
{{- end -}}
{{ merge (dict "version" .Chart.AppVersion "poolLabel" .Values.poolLabel "pools" (keys .Values.pools | sortAlpha) "elasticPools" (include "promote.elasticPools" . | fromJsonArray) "redis" $redis "harness" $harness "modelProvider" $provider "spending" $spending "oci" $oci) $capabilities | toJson }}
{{- end }}

{{/* How a service finds its installation and Redis. */}}
{{- define "promote.serviceEnv" -}}
- name: PROMOTE_INSTALLATION
  value: {{ include "promote.installation" . | quote }}
- name: PROMOTE_REDIS_PASSWORD
  valueFrom:
    secretKeyRef: { name: {{ include "promote.redisSecret" . | quote }}, key: password }
{{- end }}
