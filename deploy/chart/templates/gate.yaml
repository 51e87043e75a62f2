{{- if has "gate" .Values.controllers }}
# The operator fills in the Secret and the webhook. The chart owns them, so that an uninstall removes them and
# the operator needs no right to create either kind.
apiVersion: v1
kind: Secret
metadata:
  name: decant-gate
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: decant-gate
---
apiVersion: v1
kind: Service
metadata:
  name: decant-gate
  namespace: {{ quote .Release.Namespace }}
spec:
  selector: {{- include "decant.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: gate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-gate
  namespace: {{ quote .Release.Namespace }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [decant-gate], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-gate
  namespace: {{ quote .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-gate}
subjects:
  - {kind: ServiceAccount, name: {{ include "decant.account" . | quote }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
