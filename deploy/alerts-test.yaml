rule_files: [chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'decant_leader{pod="a"}', values: 1x30 0x120}
      - {series: 'decant_longest_blocked_seconds{pod="a"}', values: 0x30 0+60x120}
      - {series: 'decant_moves_total{outcome="given_up"}', values: 0x30 4x120}
      - {series: 'decant_extra_pods{pod="a"}', values: 0x10 1x140}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="DecantHasNoLeader"}', value: 1}
          - {labels: '{alertname="DecantPodBlocked"}', value: 1}
          - {labels: '{alertname="DecantMovesGivenUp"}', value: 1}
      - expr: count(ALERTS{alertname="DecantExtraPodsLinger", alertstate="firing"})
        eval_time: 140m
        exp_samples: [{labels: "{}", value: 1}]
