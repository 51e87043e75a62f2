{{- if dig "agent" "enabled" false .Values.AsMap }}
{{- $agent := .Values.agent }}
{{- $name := printf "%s-agent" .Release.Name }}
{{- $namespace := .Release.Namespace }}
{{- $labels := dict "app.kubernetes.io/name" "decant-agent" "app.kubernetes.io/instance" .Release.Name }}
{{- $sentinel := $agent.sentinelFile | default "/var/run/reboot-required" }}
{{- $rules := `- {apiGroups: [""], resources: [nodes], verbs: [get]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}` }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
---
{{ include "decant.grant" (dict "name" $name "account" $name "namespace" $namespace "rules" $rules) }}
---
# RBAC cannot limit the agent to one node or one condition, and nodes/status takes annotations too. Without this,
# one machine's token could order every node to reboot.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: by-the-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ $namespace }}:{{ $name }}"
  variables:
    - {name: new, expression: "dyn(object)"}
    - {name: old, expression: "dyn(oldObject)"}
  validations:
    - message: an agent may write only to its own node
      expression: >-
        request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [object.metadata.name]
    - message: an agent may not change its node's metadata or spec
      expression: >-
        variables.new.spec == variables.old.spec &&
        size(variables.new.metadata.filter(key, key != "managedFields")) ==
          size(variables.old.metadata.filter(key, key != "managedFields")) &&
        variables.new.metadata.all(key, key == "managedFields" ||
          (key in variables.old.metadata && variables.new.metadata[key] == variables.old.metadata[key]))
    - message: an agent may change only the condition RebootRequired
      expression: >-
        size(variables.new.status.filter(key, key != "conditions")) ==
          size(variables.old.status.filter(key, key != "conditions")) &&
        variables.new.status.all(key, key == "conditions" ||
          (key in variables.old.status && variables.new.status[key] == variables.old.status[key])) &&
        object.status.?conditions.orValue([]).filter(it, it.type != "RebootRequired") ==
          oldObject.status.?conditions.orValue([]).filter(it, it.type != "RebootRequired")
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      serviceAccountName: {{ quote $name }}
      # Process 1 is then the machine's own.
      hostPID: true
      nodeSelector: {{ toJson ($agent.nodeSelector | default (dict "kubernetes.io/os" "linux")) }}
      tolerations: {{ dig "tolerations" (list (dict "operator" "Exists")) $agent | toJson }}
      priorityClassName: {{ $agent.priorityClassName | default "" | quote }}
      {{- include "decant.pullSecrets" . | indent 6 }}
      {{- if not $agent.sentinelCommand }}
      volumes:
        - name: sentinel
          hostPath: {path: {{ dir $sentinel | quote }}, type: Directory}
      {{- end }}
      containers:
        - name: agent
          {{- include "decant.image" . | nindent 10 }}
          args:
            - agent
            - --period={{ $agent.period | default "1m" }}
            {{- if $agent.sentinelCommand }}
            - {{ printf "--sentinel-command=%s" ($agent.sentinelCommand | replace "$" "$$") | quote }}
            {{- else }}
            - {{ printf "--sentinel-file=/sentinel/%s" (base $sentinel) | quote }}
            {{- end }}
            {{- if $agent.rebootCommand }}
            - {{ printf "--reboot-command=%s" ($agent.rebootCommand | replace "$" "$$") | quote }}
            {{- else }}
            - --reboot-signal={{ $agent.rebootSignal | default 39 | int }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: DECANT_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources: {{ toJson ($agent.resources | default dict) }}
          {{- if not $agent.sentinelCommand }}
          volumeMounts:
            - {name: sentinel, mountPath: /sentinel, readOnly: true}
          {{- end }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if or $agent.sentinelCommand $agent.rebootCommand }}
            # A command runs in the host's mount namespace.
            privileged: true
            {{- else }}
            # Root may signal process 1 with no capability, but AppArmor's default profile would stop it.
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined}
            {{- end }}
{{- end }}
