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
{{- $rules := include "decant.rules.clean-up" . }}
{{- $args := list "restore" "--all" "--uninstall" }}
{{ include "decant.hook" (dict "chart" . "name" $name "when" "post-delete" "rules" $rules "args" $args) }}
{{- end }}
