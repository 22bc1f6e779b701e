{{/*
What the operator, the harness, Redis, the relay and each pool have in common. Unless it says
otherwise, each helper takes a workload, which is a dict of:

  root        $
  name        of the Deployment or StatefulSet
  component   for the label app.kubernetes.io/component
  values      its section of values.yaml
  pool        a pool's name, for a pool
  defaults    optional: podAnnotations, podSecurityContext and topologySpreadConstraints

`helm upgrade --reuse-values` leaves out every value that is newer than the installed release, so
any of them may be missing.
*/}}

{{/* Kubernetes refuses a change to this in an upgrade. */}}
{{- define "promote.workloadSelector" -}}
{{ include "promote.selector" .component }}
{{- with .pool }}
{{ $.root.Values.poolLabel }}: {{ quote . }}
{{- end }}
{{- end }}

{{- define "promote.workloadMetadata" -}}
{{ include "promote.metadata" (list .root .name .component .values) }}
{{- end }}

{{- define "promote.podMetadata" -}}
{{- $labels := include "promote.labels" (list .root .component .values.podLabels) | fromYaml -}}
{{- range $key, $_ := merge (dict) (.values.podAnnotations | default dict) (.root.Values.commonAnnotations | default dict) -}}
{{- if has $key (list "promote.dev/cache-container" "promote.dev/max-leaves" "kubectl.kubernetes.io/default-container") -}}
{{- fail (printf "The chart sets the annotation %s itself, and leaves depend on it. Take it out of your values." $key) -}}
{{- end -}}
{{- end -}}
metadata:
  labels: {{ merge $labels (include "promote.workloadSelector" . | fromYaml) | toJson }}
  {{- with mergeOverwrite (dict) (dig "defaults" "podAnnotations" dict .) (.root.Values.commonAnnotations | default dict) (.values.podAnnotations | default dict) }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{/* The fields of a pod's spec that say where and as whom it runs. */}}
{{- define "promote.podPlacement" -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
{{- with get $.values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with .values.topologySpreadConstraints | default (dig "defaults" "topologySpreadConstraints" list .) }}
topologySpreadConstraints:
  {{- /* Without a selector, a constraint would count no pods and so do nothing. */}}
  {{- $ownPods := dict "matchLabels" (include "promote.workloadSelector" $ | fromYaml) }}
  {{- range . }}
  - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $ownPods) | toJson }}
  {{- end }}
{{- end }}
{{- with mergeOverwrite (dict) (dig "defaults" "podSecurityContext" dict .) (.values.podSecurityContext | default dict) }}
securityContext: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The `defaults` of the operator and the harness, as YAML. Takes nothing. */}}
{{- define "promote.serviceDefaults" -}}
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8080"
topologySpreadConstraints:
  - { maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway }
{{- end }}

{{/* "true", or nothing. Takes $. */}}
{{- define "promote.hasFixedUserIds" -}}
{{- if ne (toString .Values.fixedUserIds) "false" }}true{{ end -}}
{{- end }}

{{/*
A container's security context, which passes the restricted Pod Security level unless the values
say otherwise. Takes (list workload userId overrides).
*/}}
{{- define "promote.securityContext" -}}
{{- $workload := index . 0 -}}
{{- $context := dict "runAsNonRoot" true "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true -}}
{{- $_ := set $context "capabilities" (dict "drop" (list "ALL")) -}}
{{- $_ = set $context "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- if include "promote.hasFixedUserIds" $workload.root -}}
{{- $_ = set $context "runAsUser" (index . 1) -}}
{{- $_ = set $context "runAsGroup" (index . 1) -}}
{{- end -}}
{{- /* A container's setting hides the pod's, so a default gives way to what the pod is given. */ -}}
{{- range $field, $_ := $workload.values.podSecurityContext -}}
{{- $_ = unset $context $field -}}
{{- end -}}
securityContext: {{ mergeOverwrite $context (index . 2 | default dict) | toJson }}
{{- end }}

{{/* It always lets one pod go while the others are ready, and any pod that is not ready. */}}
{{- define "promote.disruptionBudget" -}}
{{- with (.values.disruptionBudget | default dict).maxUnavailable }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "promote.metadata" (list $.root $.name $.component) }}
spec:
  maxUnavailable: {{ toJson . }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "promote.workloadSelector" $ | nindent 6 }}
{{- end }}
{{- end }}
