groups:
  - name: decant
    rules:
      - alert: DecantHasNoLeader
        expr: absent(decant_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No Decant replica is leading, so budgets can block drains again.
      - alert: DecantPodBlocked
        expr: max(decant_longest_blocked_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: A pod on a leaving node needs a person. `decant status` says why.
      - alert: DecantNodeDrainBlocked
        expr: max(decant_blocked_nodedrains) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A NodeDrain needs a person. `kubectl get nodedrains` says why.
      - alert: DecantRollStopped
        expr: max by (node) (decant_blocked_nodes{drainer="roll"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A roll has stopped at this node. Run it again, or abandon it with `decant restore --all`.
      - alert: DecantPolicyStopped
        expr: max by (policy) (decant_policy_blocked) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A MaintenancePolicy starts no further node. `kubectl get maintenancepolicies` says why.
      - alert: DecantNodeDueTooLong
        # A reboot may wait for a weekly window. A bad node should not wait at all.
        expr: >-
          max by (policy) (decant_policy_longest_due_seconds{action="Reboot"}) > 8 * 24 * 3600
          or max by (policy) (decant_policy_longest_due_seconds{action="Drain"}) > 3600
        labels: {severity: warning}
        annotations:
          summary: A node has long been due under this MaintenancePolicy. `decant status` says what holds it.
      - alert: DecantMovesGivenUp
        expr: sum(increase(decant_moves_total{outcome="given_up"}[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Decant keeps giving up moves. The workloads' Events say why.
      - alert: DecantExtraPodsLinger
        expr: min_over_time(max(decant_extra_pods)[1h:1m]) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Extra pods have been running without a break for two hours.
