apiVersion: v1
kind: ServiceAccount
{{ include "promote.metadata" (list . "promote-harness" "harness" (dict "annotations" .Values.harness.serviceAccountAnnotations)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "promote.metadata" (list . "promote-harness" "harness") }}
rules:
  - { apiGroups: [promote.dev], resources: [promotedbundles], verbs: [get, list, watch] }
  # It patches only the annotation that makes a scale-down take idle pods first.
  - { apiGroups: [""], resources: [pods], verbs: [list, watch, patch] }
  - { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
  # Detached runs and schedules. Their pod is the chart's, whatever a runner sends.
  - { apiGroups: [batch], resources: [jobs], verbs: [get, list, create, delete] }
  - { apiGroups: [batch], resources: [cronjobs], verbs: [get, list, create, update, delete] }
  {{- if not .Values.model.existingSecret }}
  - { apiGroups: [""], resources: [secrets], resourceNames: [promote-model], verbs: [list, watch] }
  {{- end }}
  # For a process that embeds the library.
  - { apiGroups: [""], resources: [configmaps], resourceNames: [promote], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "promote.metadata" (list . "promote-harness" "harness") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: promote-harness }
subjects:
  - { kind: ServiceAccount, name: promote-harness, namespace: {{ .Release.Namespace | quote }} }
