{{- /* Exec and port-forward come through the kubelet, which no policy stops. None selects the
operator, which must reach the API server and any registry. */ -}}
{{- if .Values.networkPolicies }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "promote.metadata" (list . "promote-redis" "redis") }}
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: promote }
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [redis, relay] }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: promote }
            matchExpressions:
              - { key: app.kubernetes.io/component, operator: In, values: [operator, harness, embedded] }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "promote.metadata" (list . "promote-harness" "harness") }}
spec:
  podSelector:
    matchLabels:
      {{- include "promote.selector" "harness" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # Any pod of the cluster that is not a sandbox, such as Prometheus or a CI job.
    - from:
        - namespaceSelector: {}
          podSelector:
            matchExpressions:
              - { key: {{ quote .Values.poolLabel }}, operator: DoesNotExist }
      ports: [{ port: 8080 }, { port: 8081 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "promote.metadata" (list . "promote-model-gateway" "harness") }}
spec:
  podSelector:
    matchLabels:
      {{- include "promote.selector" "harness" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # The sandboxes of this namespace, and nothing else.
    - from:
        - podSelector:
            matchExpressions:
              - { key: {{ quote .Values.poolLabel }}, operator: Exists }
      ports: [{ port: 8082 }]
{{- $harness := dict "podSelector" (dict "matchLabels" (include "promote.selector" "harness" | fromYaml)) }}
{{- $toGateway := dict "to" (list $harness) "ports" (list (dict "port" 8082)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "promote.metadata" (list . "promote-run" "run") }}
spec:
  podSelector:
    matchLabels:
      {{- include "promote.selector" "run" | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - ports: [{ port: 8081 }]
      to:
        - podSelector:
            matchLabels:
              {{- include "promote.selector" "harness" | nindent 14 }}
    {{- range (.Values.runs | default dict).egress | default .Values.sandbox.egress }}
    - {{ toJson . }}
    {{- end }}
{{- range $name, $overrides := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.sandbox) $overrides }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "promote.metadata" (list $ (printf "promote-pool-%s" $name) "sandbox") }}
spec:
  podSelector:
    matchLabels:
      {{ $.Values.poolLabel }}: {{ quote $name }}
  policyTypes: [Ingress, Egress]
  egress: {{ append ($pool.egress | default list) $toGateway | toJson }}
{{- end }}
{{- end }}
