{{- if .Values.monitoring }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  selector:
    matchLabels: {{- include "decant.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
