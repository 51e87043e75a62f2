{{- /* With protect off or only observing, the operator may no longer delete the budgets that it made, and they would block every drain. */}}
{{- if and .Values.cleanUp (or .Values.observe (not (has "protect" .Values.controllers))) }}
{{- /* A rollback runs the hooks of the revision that it goes back to, which could not know what came after. */}}
{{- $when := "post-rollback" }}
{{- $name := printf "%s-unprotect" .Release.Name }}
{{- $wasOn := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (printf "%s-protect" .Release.Name) }}
{{- $hasFailed := lookup "batch/v1" "Job" .Release.Namespace $name }}
{{- if or $wasOn $hasFailed }}
{{- $when = "post-rollback,post-upgrade" }}
{{- end }}
{{- $rules := "- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, delete]}" }}
{{- $args := list "restore" "--standing-budgets" }}
{{ include "decant.hook" (dict "chart" . "name" $name "when" $when "rules" $rules "args" $args) }}
{{- end }}
