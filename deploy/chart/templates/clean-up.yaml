{{- if .Values.cleanUp }}
{{- /* It runs after the operator has gone, so nothing starts a new move, and so needs an account of its own. */}}
{{- $name := printf "%s-clean-up" .Release.Name }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
{{- $nodes := "- {apiGroups: [\"\"], resources: [nodes], verbs: [patch]}" }}
{{- $rules := join "\n" (list (include "decant.rules.read" .) (include "decant.rules.move" .) $nodes) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  annotations: {{ toJson $first }}
---
{{ include "decant.grant" (dict "name" $name "account" $name "namespace" .Release.Namespace "rules" $rules "annotations" $first) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  annotations: {{ toJson $hook }}
spec:
  backoffLimit: 3
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "decant.pod" . | nindent 6 }}
      containers:
        - args: [restore, --all, --keep-cordons]
          {{- include "decant.container" . | nindent 10 }}
{{- end }}
