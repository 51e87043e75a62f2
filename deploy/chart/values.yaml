image:
  # No image is published. Build one with `cargo xtask image`, and name it here.
  repository: decant
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:…, to pin the image. It outranks the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2
# Keep a drain from evicting every replica at once. Turn it off if you have a budget of your own for them.
podDisruptionBudget: true

# Out of surge, drains, volumes, idle, policies, gate, protect and disruption.
controllers: [surge, drains, gate]
# Act in every namespace that is not labelled decant.dev/enabled=false. Otherwise only in those labelled true.
allNamespaces: false
# Change nothing, and only tell in Events, statuses and metrics what would be done.
observe: false
# More taint keys that mean a node is leaving. A trailing * matches any rest.
leavingTaints: []
# How long a node has left once it has a taint, such as {example.com/preempted: 90s}. The taints of spot
# terminations are known already, and 0s turns one off.
taintDeadlines: {}

policy:
  allowZeroBudgets: false
  # Pods with an emptyDir volume are left alone unless this accepts the loss of its data.
  deleteEmptyDirData: false
  # The outages that a NodeDrain may cause, unless it says otherwise: never, brief or any.
  downtime: never
  # Pods with no controller are left alone unless this accepts their loss.
  force: false
  # Label selectors. A NodeDrain moves these pods only once their node's other pods have ended.
  last: []
  maxExtraPods: 100
  readyTimeout: 10m
  settle: 2s
  # With replaced, a NodeDrain evicts no ready pod that cannot come back.
  until: empty
  # Label selectors. These pods are left to finish by themselves.
  waitFor: []
  # How long proxies get to notice that a pod has left its Services. At most 8s, or 0s for off.
  withdraw: 5s

hooks:
  # The namespaces in which the operator runs the workloads' hooks. Whoever can edit workloads or pods there can then
  # run commands in that namespace's pods.
  namespaces: []

notify:
  # A Secret in the release's namespace. Its key `url` gets a JSON message as a node starts, ends or needs a person.
  secretName: ""

# A DaemonSet that reports which nodes need a reboot, and reboots one when a MaintenancePolicy orders it.
agent:
  enabled: false
  # The node needs a reboot while this file exists on it.
  sentinelFile: /var/run/reboot-required
  # Or while this command exits with 0 on the host. It makes the agent's pods privileged.
  sentinelCommand: ""
  period: 1m
  # The signal to process 1 that reboots the machine. This is systemd's.
  rebootSignal: 39
  # Or a command on the host, such as /bin/systemctl reboot. It makes the agent's pods privileged.
  rebootCommand: ""
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  priorityClassName: ""
  resources:
    requests: {cpu: 5m, memory: 16Mi}
  extraArgs: []

# More flags for `decant operator`, such as --room-timeout=5m.
extraArgs: []

volumes:
  grace: 10m
  recoveriesPerHour: 3

idle:
  # The nodes that may be released. The idle controller needs it.
  selector: ""
  after: 10m
  minNodes: 1

rbac:
  # The OwnerReferencesPermissionEnforcement admission plugin lets only those who may delete a pod
  # change its owner. Without that plugin, set this to false and Decant cannot delete pods.
  ownerReferencesEnforced: true
  # Custom kinds that may opt in with decant.dev/surge: scale.
  scalableKinds:
    - {apiGroup: argoproj.io, resource: rollouts}

# Run Jobs that clean up: all that the operator made after an uninstall, and the standing budgets once protect is off.
cleanUp: true

# Install the alert rules as a PrometheusRule, and a PodMonitor. Needs the Prometheus Operator.
monitoring: false
# Your Prometheus may select these two by a label, such as {release: kube-prometheus-stack}.
podMonitor:
  labels: {}
prometheusRule:
  labels: {}
# The Grafana dashboard, in a ConfigMap that Grafana's sidecar finds by these labels.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

serviceAccount:
  # With false, the named one must exist. The chart binds its roles to it either way.
  create: true
  # Defaults to the release's name.
  name: ""
  annotations: {}

# These are for the clean-up Jobs' pods too.
resources:
  requests: {cpu: 20m, memory: 64Mi}
podAnnotations: {}
podLabels: {}
# As in a container's env, such as [{name: HTTPS_PROXY, value: …}].
extraEnv: []
nodeSelector: {}
tolerations: []
priorityClassName: ""
# A podAntiAffinity here replaces the chart's, which prefers a node for each replica.
affinity: {}

# A constraint with no labelSelector is given the operator's.
topologySpreadConstraints: []
