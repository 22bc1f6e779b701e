{{- /* Roles to bind to people and CI jobs. The chart binds them to nobody. */ -}}
{{- define "promote.viewerRules" -}}
- { apiGroups: [promote.dev], resources: [promotedbundles], verbs: [get, list, watch] }
- { apiGroups: [apps], resources: [controllerrevisions], verbs: [list] }
- { apiGroups: [""], resources: [pods, events], verbs: [list] }
- { apiGroups: [""], resources: [configmaps], resourceNames: [promote], verbs: [get] }
{{- with include "promote.elasticDeployments" . }}
- { apiGroups: [apps], resources: [deployments], resourceNames: {{ . }}, verbs: [get] }
{{- end }}
{{- end }}
{{- define "promote.runnerRules" -}}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "promote.harnessSecret" . | quote }}]
  verbs: [get]
- apiGroups: [""]
  resources: [pods/portforward]
  # More than there are, so that scaling the harness up locks nobody out.
  resourceNames:
    {{- range until (max 16 .Values.harness.replicas | int) }}
    - promote-harness-{{ . }}
    {{- end }}
  verbs: [get, create]
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "promote.metadata" (list . "promote-viewer" "rbac") }}
rules:
  {{- include "promote.viewerRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "promote.metadata" (list . "promote-runner" "rbac") }}
rules:
  {{- include "promote.viewerRules" . | nindent 2 }}
  {{- include "promote.runnerRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "promote.metadata" (list . "promote-pusher" "rbac") }}
rules:
  {{- include "promote.viewerRules" . | nindent 2 }}
  {{- include "promote.runnerRules" . | nindent 2 }}
  - { apiGroups: [promote.dev], resources: [promotedbundles], verbs: [create, patch, delete] }
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "promote.pushSecret" . | quote }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/portforward]
    resourceNames: [{{ include "promote.tunnelPod" . }}]
    verbs: [get, create]
