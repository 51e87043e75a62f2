{{- /* The others do not read nodes and budgets, so a replica could not tell when to stand aside. */}}
{{- $canStandAside := without .Values.controllers "volumes" "disruption" }}
{{- /* An upgrade with --reuse-values has no such value. */}}
{{- if and $canStandAside (dig "podDisruptionBudget" true .Values.AsMap) }}
# It keeps a drain from evicting both replicas at once, which would leave the gate open. A last replica that has
# held a drain up for half of policy.readyTimeout reports that it is not ready, and AlwaysAllow lets it go.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "decant.selector" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "decant.selector" . | nindent 6 }}
{{- end }}
