{{- if dig "dashboard" "enabled" false .Values.AsMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ dig "dashboard" "labels" (dict "grafana_dashboard" "1") .Values.AsMap | toJson }}
data:
  decant.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
