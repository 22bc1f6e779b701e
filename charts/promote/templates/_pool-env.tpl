{{/*
A sandbox container's env and envFrom. Takes the pool's values. Whatever comes from a Secret is set
a second time under PROMOTE_SECRET_, from which the harness learns what to mask.
*/}}
{{- define "promote.poolEnv" -}}
{{- $env := list -}}
{{- range .env -}}
{{- $env = append $env . -}}
{{- if dig "valueFrom" "secretKeyRef" "" . -}}
{{- $env = append $env (dict "name" (print "PROMOTE_SECRET_" .name) "valueFrom" .valueFrom) -}}
{{- end -}}
{{- end -}}
{{- /* Git asks a helper only for the URL in its key, so no other host is offered the token. */ -}}
{{- range $index, $git := .gitCredentials -}}
{{- $token := printf "PROMOTE_SECRET_GIT_%d" $index -}}
{{- $secret := dict "secretKeyRef" (dict "name" $git.secret "key" ($git.key | default "token")) -}}
{{- $helper := printf "!f() { [ $1 != get ] || printf 'username=%%s\\npassword=%%s\\n' '%s' $%s; }; f" ($git.username | default "x-access-token") $token -}}
{{- $env = append $env (dict "name" $token "valueFrom" $secret) -}}
{{- $env = append $env (dict "name" (printf "GIT_CONFIG_KEY_%d" $index) "value" (printf "credential.%s.helper" $git.url)) -}}
{{- $env = append $env (dict "name" (printf "GIT_CONFIG_VALUE_%d" $index) "value" $helper) -}}
{{- end -}}
{{- with .gitCredentials -}}
{{- $env = append $env (dict "name" "GIT_CONFIG_COUNT" "value" (len . | toString)) -}}
{{- end -}}
{{- with .setup -}}
{{- if .command -}}
{{- /* Kubernetes reads $$ as $, and $(NAME) as a variable. */ -}}
{{- $env = append $env (dict "name" "PROMOTE_SETUP_COMMAND" "value" (replace "$" "$$" .command)) -}}
{{- $env = append $env (dict "name" "PROMOTE_SETUP_CACHES" "value" (join ":" .caches)) -}}
{{- $env = append $env (dict "name" "PROMOTE_SETUP_TIMEOUT_SECONDS" "value" (.timeoutSeconds | default 600 | int | toString)) -}}
{{- end -}}
{{- end -}}
{{- $from := list -}}
{{- range $index, $source := .envFrom -}}
{{- $from = append $from $source -}}
{{- with $source.secretRef -}}
{{- $from = append $from (dict "prefix" (printf "PROMOTE_SECRET_FROM%d_" $index) "secretRef" .) -}}
{{- end -}}
{{- end -}}
env: {{ toJson $env }}
envFrom: {{ toJson $from }}
{{- end }}
