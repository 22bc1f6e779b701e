apiVersion: v1
kind: ConfigMap
{{ include "promote.metadata" (list . "promote" "operator") }}
data:
  installation.json: {{ include "promote.installation" . | quote }}
