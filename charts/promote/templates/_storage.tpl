{{/*
Stops a first install whose Redis would wait for a volume for ever. Takes $. A lookup that is
forbidden fails the install, so only the release that brings the CRD looks: whoever installs that
has rights over the whole cluster. `helm template` finds nothing, not even kube-system.
*/}}
{{- define "promote.requireStorage" -}}
{{- if and .Release.IsInstall .Values.crds.install (lookup "v1" "Namespace" "" "kube-system") -}}
{{- $canBind := lookup "v1" "PersistentVolumeClaim" .Release.Namespace "data-promote-redis-0" -}}
{{- $classes := list -}}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
{{- $classes = append $classes .metadata.name -}}
{{- range $key, $value := .metadata.annotations -}}
{{- if and (hasSuffix "kubernetes.io/is-default-class" $key) (eq $value "true") }}{{ $canBind = true }}{{ end -}}
{{- end -}}
{{- end -}}
{{- if not $canBind -}}
{{- range (lookup "v1" "PersistentVolume" "" "").items -}}
{{- if and (not .spec.storageClassName) (not (has .status.phase (list "Bound" "Released" "Failed"))) }}{{ $canBind = true }}{{ end -}}
{{- end -}}
{{- end -}}
{{- if not $canBind -}}
{{- fail (printf "This cluster has no default StorageClass, so Redis would never get its volume. Set redis.persistence.storageClass (the cluster has: %s), or use your own Redis with redis.external. For a trial, redis.persistence.enabled=false keeps the data only as long as the pod." (join ", " $classes | default "none")) -}}
{{- end -}}
{{- end -}}
{{- end }}
