{{- $subject := dict "account" (include "decant.account" .) "namespace" .Release.Namespace -}}
{{- define "decant.rules.surge" -}}
{{ include "decant.rules.read" . }}
{{ include "decant.rules.move" . }}
- {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch]}
- {apiGroups: [decant.dev], resources: [evictionautoscalers], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [decant.dev], resources: [evictionautoscalers/status], verbs: [patch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [evictionautoscalers.decant.dev], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end -}}
{{- define "decant.rules.drains" -}}
{{ include "decant.rules.read" . }}
{{ include "decant.rules.move" . }}
- {apiGroups: [decant.dev], resources: [nodedrains], verbs: [list, watch, patch]}
- {apiGroups: [decant.dev], resources: [nodedrains/status], verbs: [patch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [nodedrains.decant.dev], verbs: [get]}
- {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end -}}
{{- define "decant.rules.idle" -}}
{{ include "decant.rules.drains" . }}
- {apiGroups: [decant.dev], resources: [nodedrains], verbs: [create, delete]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [decant-baseline], verbs: [list, watch]}
{{- end -}}
{{- define "decant.rules.policies" -}}
{{ include "decant.rules.drains" . }}
- {apiGroups: [decant.dev], resources: [nodedrains], verbs: [create, delete]}
- {apiGroups: [decant.dev], resources: [maintenancepolicies], verbs: [list, watch]}
- {apiGroups: [decant.dev], resources: [maintenancepolicies/status], verbs: [patch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [maintenancepolicies.decant.dev], verbs: [get]}
{{- end -}}
{{- define "decant.rules.volumes" -}}
- {apiGroups: [""], resources: [nodes, namespaces, pods, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, patch, delete]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
{{- end -}}
{{- define "decant.rules.gate" -}}
{{ include "decant.rules.surge" . }}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [decant-gate], verbs: [get, patch]}
{{- end -}}
{{- define "decant.rules.protect" -}}
{{ include "decant.rules.surge" . }}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, delete]}
{{- end -}}
{{- define "decant.rules.disruption" -}}
- {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
- {apiGroups: [policy], resources: [poddisruptionbudgets/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end -}}
{{- if dig "serviceAccount" "create" true .Values.AsMap }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "decant.account" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  annotations: {{ dig "serviceAccount" "annotations" dict .Values.AsMap | toJson }}
{{- else if not (dig "serviceAccount" "name" "" .Values.AsMap) }}
{{- fail "serviceAccount.create=false needs serviceAccount.name" }}
{{- end }}
{{- range $role := .Values.controllers }}
---
{{ include "decant.grant" (merge (dict "name" (printf "%s-%s" $.Release.Name $role) "rules" (include (printf "decant.rules.%s" $role) $)) $subject) }}
{{- end }}
{{- range $namespace := dig "hooks" "namespaces" list .Values.AsMap }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name }}-hooks
  namespace: {{ quote $namespace }}
rules:
  # An exec begins as a GET, and newer API servers ask for both.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name }}-hooks
  namespace: {{ quote $namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name }}-hooks}
subjects:
  - {kind: ServiceAccount, name: {{ quote $subject.account }}, namespace: {{ quote $subject.namespace }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-lease
  namespace: {{ quote .Release.Namespace }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [decant], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-lease
  namespace: {{ quote .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-lease}
subjects:
  - {kind: ServiceAccount, name: {{ include "decant.account" . | quote }}, namespace: {{ quote .Release.Namespace }}}
---
# The chart owns it only so that an uninstall removes it.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: decant
  namespace: {{ quote .Release.Namespace }}
