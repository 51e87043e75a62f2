{{- define "decant.rules.clean-up" -}}
{{ include "decant.rules.read" . }}
{{ include "decant.rules.move" . }}
- {apiGroups: [""], resources: [nodes, nodes/status, persistentvolumeclaims], verbs: [patch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [delete]}
- {apiGroups: [decant.dev], resources: [nodedrains, evictionautoscalers], verbs: [list, watch, patch, delete]}
{{- end }}
{{- if .Values.cleanUp }}
{{- /* It runs after the operator has gone, so nothing starts a new move, and so needs an account of its own. */}}
{{- $name := printf "%s-clean-up" .Release.Name }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
{{- $rules := include "decant.rules.clean-up" . }}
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
        - args: [restore, --all, --uninstall]
          {{- include "decant.container" . | nindent 10 }}
{{- end }}
