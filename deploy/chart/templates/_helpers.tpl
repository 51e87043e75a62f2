{{- define "decant.selector" -}}
app.kubernetes.io/name: decant
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* An upgrade with --reuse-values lacks the values that are newer than the release, so those are read with dig. */}}
{{- define "decant.account" -}}
{{ dig "serviceAccount" "name" "" .Values.AsMap | default .Release.Name }}
{{- end }}

{{/* What the operator's pods and the clean-up Jobs' have in common. */}}
{{- define "decant.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
priorityClassName: {{ .Values.priorityClassName | quote }}
{{- include "decant.pullSecrets" . }}
{{- end }}

{{- define "decant.pullSecrets" -}}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "decant.image" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- if .Values.image.digest }}
image: {{ printf "%s@%s" .Values.image.repository .Values.image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
{{- end }}

{{- define "decant.container" -}}
name: decant
{{ include "decant.image" . }}
{{- with .Values.extraEnv }}
env: {{ toJson . }}
{{- end }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every decision reads. */}}
{{- define "decant.rules.read" -}}
- apiGroups: [""]
  resources: [nodes, namespaces, pods, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes, resourcequotas, limitranges, serviceaccounts]
  verbs: [list, watch]
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [list, watch]
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
- {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
{{- end }}

{{/* What starting or ending a move writes. */}}
{{- define "decant.rules.move" -}}
- {apiGroups: [""], resources: [pods, pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
- apiGroups: [apps]
  resources: [deployments, deployments/scale, replicasets, replicasets/scale, statefulsets, statefulsets/scale]
  verbs: [get, patch]
- {apiGroups: [""], resources: [replicationcontrollers, replicationcontrollers/scale], verbs: [get, patch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, patch]}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [get, patch]}
{{- range .Values.rbac.scalableKinds }}
- {apiGroups: [{{ quote .apiGroup }}], resources: [{{ quote .resource }}, {{ printf "%s/scale" .resource | quote }}], verbs: [get, patch]}
{{- end }}
{{- if .Values.rbac.ownerReferencesEnforced }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [apps], resources: [replicasets/finalizers], verbs: [update]}
{{- end }}
{{- end }}

{{/* A ClusterRole bound to a ServiceAccount. Takes name, account, namespace, rules and annotations. */}}
{{- define "decant.grant" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .name }}
  annotations: {{ toJson (.annotations | default dict) }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .name }}
  annotations: {{ toJson (.annotations | default dict) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ quote .namespace }}}
{{- end }}

{{/* A hook's Job, with an account of its own that lasts only as long. Takes chart, name, when, rules and args. */}}
{{- define "decant.hook" -}}
{{- $namespace := .chart.Release.Namespace }}
{{- $values := .chart.Values }}
{{- $hook := dict "helm.sh/hook" .when "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ quote $namespace }}
  annotations: {{ toJson $first }}
---
{{ include "decant.grant" (dict "name" .name "account" .name "namespace" $namespace "rules" .rules "annotations" $first) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  namespace: {{ quote $namespace }}
  annotations: {{ toJson $hook }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{ toJson ($values.podLabels | default dict) }}
      annotations: {{ toJson ($values.podAnnotations | default dict) }}
    spec:
      serviceAccountName: {{ .name }}
      restartPolicy: Never
      {{- include "decant.pod" .chart | nindent 6 }}
      affinity: {{ toJson ($values.affinity | default dict) }}
      containers:
        - args: {{ toJson .args }}
          {{- include "decant.container" .chart | nindent 10 }}
{{- end }}
