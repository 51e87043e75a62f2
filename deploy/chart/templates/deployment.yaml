{{- $selector := include "decant.selector" . | fromYaml }}
{{- $notify := dig "notify" "secretName" "" .Values.AsMap }}
{{- $affinity := .Values.affinity | default dict -}}
# No emptyDir, and only a preferred anti-affinity, so that these pods can always be moved.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "decant.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "decant.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (dict) $selector (.Values.podLabels | default dict) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "decant.account" . | quote }}
      {{- include "decant.pod" . | nindent 6 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ ternary . (merge (dict "labelSelector" (dict "matchLabels" $selector)) .) (hasKey . "labelSelector") | toJson }}
        {{- end }}
      {{- end }}
      affinity:
        {{- range $kind, $rules := $affinity }}
        {{ quote $kind }}: {{ toJson $rules }}
        {{- end }}
        {{- if not (hasKey $affinity "podAntiAffinity") }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "decant.selector" . | nindent 20 }}
        {{- end }}
      {{- with $notify }}
      volumes:
        # It is optional, so that a missing Secret costs only the notifications.
        - name: notify
          secret: {secretName: {{ quote . }}, optional: true}
      {{- end }}
      containers:
        - args:
            - operator
            - --namespace={{ .Release.Namespace }}
            - --controllers={{ join "," .Values.controllers }}
            - --all-namespaces={{ .Values.allNamespaces }}
            - --allow-zero-budgets={{ .Values.policy.allowZeroBudgets }}
            - --delete-emptydir-data={{ .Values.policy.deleteEmptyDirData }}
            - --max-extra-pods={{ int .Values.policy.maxExtraPods }}
            - --ready-timeout={{ .Values.policy.readyTimeout }}
            - --settle={{ .Values.policy.settle }}
            {{- if .Values.observe }}
            - --observe
            {{- end }}
            {{- if dig "hooks" "namespaces" list .Values.AsMap }}
            - --hooks
            {{- end }}
            {{- with .Values.policy.downtime }}
            - --downtime={{ . }}
            {{- end }}
            {{- with .Values.policy.force }}
            - --force={{ . }}
            {{- end }}
            {{- with .Values.policy.until }}
            - --until={{ . }}
            {{- end }}
            {{- with .Values.policy.withdraw }}
            - --withdraw={{ . }}
            {{- end }}
            {{- range .Values.policy.waitFor }}
            - {{ printf "--wait-for=%s" . | quote }}
            {{- end }}
            {{- range .Values.policy.last }}
            - {{ printf "--last=%s" . | quote }}
            {{- end }}
            {{- range $key, $notice := .Values.taintDeadlines }}
            - {{ printf "--taint-deadline=%s=%v" $key $notice | quote }}
            {{- end }}
            - --volume-grace={{ .Values.volumes.grace }}
            - --volume-recoveries-per-hour={{ int .Values.volumes.recoveriesPerHour }}
            - --metrics-addr=:8080
            {{- if $notify }}
            - --notify-url-file=/notify/url
            {{- end }}
            {{- if has "idle" .Values.controllers }}
            - {{ required "the idle controller needs idle.selector" .Values.idle.selector | printf "--idle-selector=%s" | quote }}
            - --idle-after={{ .Values.idle.after }}
            - --idle-min-nodes={{ int .Values.idle.minNodes }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
            {{- range .Values.leavingTaints }}
            - {{ printf "--leaving-taint=%s" . | quote }}
            {{- end }}
          {{- include "decant.container" . | nindent 10 }}
          {{- if has "gate" .Values.controllers }}
          # The gate fails open, so it must answer until the API server's proxy has dropped this pod.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          {{- if $notify }}
          volumeMounts:
            - {name: notify, mountPath: /notify, readOnly: true}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: gate, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
