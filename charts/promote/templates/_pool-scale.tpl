{{/*
An elastic pool's annotations, which core/sandbox/elastic-pool.ts reads, as YAML. It is empty for a
fixed pool. Takes (list $ name).
*/}}
{{- define "promote.poolScale" -}}
{{- $name := index . 1 -}}
{{- $defaults := (index . 0).Values.sandbox -}}
{{- $own := get (index . 0).Values.pools $name | default dict -}}
{{- $keys := list "minReplicas" "maxReplicas" "quietSeconds" "scaledBy" -}}
{{- $scale := dict "quietSeconds" 300 "scaledBy" "operator" -}}
{{- range $values := list $defaults $own -}}
{{- range $key := $keys -}}
{{- if hasKey $values $key }}{{ $_ := set $scale $key (get $values $key) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- $min := $scale.minReplicas | default 0 | int -}}
{{- $max := $scale.maxReplicas | default 0 | int -}}
{{- if hasKey $own "replicas" -}}
{{- if or (hasKey $own "minReplicas") (hasKey $own "maxReplicas") -}}
{{- fail (printf "The pool %s has both replicas, which makes it fixed, and minReplicas or maxReplicas, which make it elastic. Take one out." $name) -}}
{{- end -}}
{{- else if $max -}}
{{- if gt $min $max -}}
{{- fail (printf "The pool %s has minReplicas %d, which is above its maxReplicas %d." $name $min $max) -}}
{{- end -}}
promote.dev/min-replicas: {{ quote $min }}
promote.dev/max-replicas: {{ quote $max }}
promote.dev/quiet-seconds: {{ $scale.quietSeconds | int | quote }}
promote.dev/scaled-by: {{ $scale.scaledBy }}
{{- else if or (hasKey $scale "minReplicas") (eq $scale.scaledBy "external") -}}
{{- fail (printf "The pool %s has minReplicas or scaledBy, and no maxReplicas. Set maxReplicas to make it elastic." $name) -}}
{{- end -}}
{{- end }}

{{/* The names of the elastic pools, as a JSON list. Takes $. */}}
{{- define "promote.elasticPools" -}}
{{- $names := list -}}
{{- range $name, $_ := .Values.pools -}}
{{- if include "promote.poolScale" (list $ $name) }}{{ $names = append $names $name }}{{ end -}}
{{- end -}}
{{ toJson $names }}
{{- end }}

{{/* Their Deployments' names, as a JSON list, or nothing if there is none. Takes $. */}}
{{- define "promote.elasticDeployments" -}}
{{- $names := list -}}
{{- range include "promote.elasticPools" . | fromJsonArray -}}
{{- $names = append $names (printf "promote-pool-%s" .) -}}
{{- end -}}
{{- with $names }}{{ toJson . }}{{ end -}}
{{- end }}
