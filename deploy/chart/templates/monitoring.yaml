{{- if .Values.monitoring }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ dig "podMonitor" "labels" dict .Values.AsMap | toJson }}
spec:
  selector:
    matchLabels: {{- include "decant.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # A series' namespace is that of the blocked pod, and not the operator's.
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ dig "prometheusRule" "labels" dict .Values.AsMap | toJson }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
