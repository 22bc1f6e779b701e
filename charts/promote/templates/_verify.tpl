{{/*
The JSON that operator/signatures/keys.ts parses, or nothing if no signature is demanded. Takes $.
What a template can see to be wrong stops the upgrade here, before it would stop every revision.
*/}}
{{- define "promote.publicKeys" -}}
{{- $entries := list -}}
{{- range $index, $given := (.Values.verify).publicKeys -}}
{{- $entry := kindIs "map" $given | ternary $given (dict "key" $given) -}}
{{- $text := toString $entry.key -}}
{{- if contains "PRIVATE KEY" $text -}}
{{- fail (printf "verify.publicKeys[%d] is a private key. Give the public one, cosign.pub." $index) -}}
{{- end -}}
{{- if not (regexMatch "(?s)-----BEGIN (RSA )?PUBLIC KEY-----.+-----END (RSA )?PUBLIC KEY-----" $text) -}}
{{- fail (printf "verify.publicKeys[%d] must be the whole text of a public key, from -----BEGIN PUBLIC KEY----- to -----END PUBLIC KEY-----. To read it from a file: --set-file 'verify.publicKeys[%d]=cosign.pub'" $index $index) -}}
{{- end -}}
{{- $entries = append $entries $entry -}}
{{- end -}}
{{- if $entries -}}
{{- if not (.Values.oci).allowedRegistries -}}
{{- fail "verify.publicKeys needs oci.allowedRegistries, since the operator reads signatures from a registry." -}}
{{- end -}}
{{- if regexMatch `:v?0\.[12]\.[0-9]+([-@].*)?$` .Values.operator.image -}}
{{- fail (printf "verify.publicKeys needs an operator of 0.3.0 or later: %s would admit unsigned bundles. Run scripts/images, and pass its values with -f." .Values.operator.image) -}}
{{- end -}}
{{- toJson $entries -}}
{{- else if and .Release.IsUpgrade (not (.Values.verify).allowUnsigned) -}}
{{- if contains "PROMOTE_PUBLIC_KEYS" (lookup "apps/v1" "Deployment" .Release.Namespace "promote-operator" | toJson) -}}
{{- fail "This release demands signatures, and these values have no verify.publicKeys. To keep the keys, pass --reset-then-reuse-values. To end the demand, pass --set verify.allowUnsigned=true." -}}
{{- end -}}
{{- end -}}
{{- end }}
