{{/* The JSON that harness-lib/server/jobs/manifests.ts parses. Takes $. */}}
{{- define "promote.runSettings" -}}
{{- $runs := .Values.runs | default dict -}}
{{- $metadata := (include "promote.metadata" (list . "run" "run" $runs) | fromYaml).metadata -}}
{{- /* Helm did not make these Jobs, and Argo CD would prune what carries its release's name. */ -}}
{{- $_ := set $metadata "labels" (omit $metadata.labels "app.kubernetes.io/instance" "app.kubernetes.io/managed-by") -}}
{{- $pod := include "promote.runPod" . | fromYaml -}}
{{ merge (dict "metadata" (pick $metadata "labels" "annotations") "pod" $pod) (pick $runs "keepSeconds" "startSeconds") (dict "keepSeconds" 604800 "startSeconds" 900) | toJson }}
{{- end }}

{{/* Its only credential is the harness's token, which every runner may read. */}}
{{- define "promote.runPod" -}}
{{- $runs := .Values.runs | default dict -}}
{{- $workload := dict "root" $ "name" "promote-run" "component" "run" "values" $runs -}}
{{- $resources := dict "requests" (dict "cpu" "50m" "memory" "128Mi") "limits" (dict "memory" "1Gi") -}}
{{ include "promote.podMetadata" $workload }}
spec:
  {{- include "promote.podPlacement" $workload | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  terminationGracePeriodSeconds: 5
  containers:
    - name: run
      image: {{ $runs.image | default "" | quote }}
      {{- include "promote.securityContext" (list $workload 10005 $runs.securityContext) | nindent 6 }}
      command: [promote, workflow, job]
      env:
        - name: PROMOTE_JOB
          valueFrom:
            fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/job-name']" }
        - { name: PROMOTE_HARNESS_URL, value: "http://promote-harness:8081" }
        - name: PROMOTE_TOKEN
          valueFrom:
            secretKeyRef: { name: {{ include "promote.harnessSecret" . | quote }}, key: token }
      resources: {{ $runs.resources | default $resources | toJson }}
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
  volumes:
    - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
{{- end }}
