apiVersion: v1
kind: ServiceAccount
{{ include "promote.metadata" (list . "promote-operator" "operator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "promote.metadata" (list . "promote-operator" "operator") }}
rules:
  - { apiGroups: [promote.dev], resources: [promotedbundles], verbs: [list, watch] }
  - { apiGroups: [promote.dev], resources: [promotedbundles/status], verbs: [patch] }
  - { apiGroups: [apps], resources: [controllerrevisions], verbs: [list, create, patch, delete] }
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
  - { apiGroups: [apps], resources: [deployments], verbs: [list, watch] }
  {{- with include "promote.elasticDeployments" . }}
  # It sets the scale of elastic pools, and then takes its name out of their managedFields.
  - apiGroups: [apps]
    resources: [deployments/scale, deployments]
    resourceNames: {{ . }}
    verbs: [patch]
  # It patches only the annotation that says which pods a scale-down takes.
  - { apiGroups: [""], resources: [pods], verbs: [patch] }
  {{- end }}
  # A WebSocket exec is a GET, which newer API servers also authorize as a create.
  - { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
  - { apiGroups: [""], resources: [events], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [promote-operator]
    verbs: [get, update]
  {{- with (.Values.oci | default dict).pullSecrets }}
  - { apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "promote.metadata" (list . "promote-operator" "operator") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: promote-operator }
subjects:
  - { kind: ServiceAccount, name: promote-operator, namespace: {{ .Release.Namespace | quote }} }
