# promtool test rules alerts.test.yaml
#
# A series has a sample each minute. `5x3` is four samples of 5, `0+5x3` is 0 5 10 15, and `_x3` is three missing.
rule_files:
  - alerts.yaml

tests:
  - name: a dead producer's transaction is one alert for its owner, unless the proxy ends it at once
    interval: 1m
    input_series:
      - series: fencepost_blocking_transactions{job="fencepost", instance="a", rule="payments", owner="#payments"}
        values: 0 1 0 0 8x5 0
      - series: fencepost_longest_transaction_seconds{job="fencepost", instance="a", rule="payments", owner="#payments"}
        values: 0 16 0 0 30+60x5 0
    alert_rule_test:
      - { alertname: FencepostTransactionBlocking, eval_time: 1m, exp_alerts: [] }
      - alertname: FencepostTransactionBlocking
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost, rule: payments, owner: "#payments" }
            exp_annotations:
              summary: Dead or frozen producers under the rule payments block read_committed consumers. `fencepost status` names them, and gives the command that ends them.
              runbook: docs/runbook.md#consumers-are-blocked
      - { alertname: FencepostTransactionOpenTooLong, eval_time: 9m, exp_alerts: [] }
      - { alertname: FencepostTransactionBlocking, eval_time: 10m, exp_alerts: [] }

  - name: a living producer's transaction is an alert once it has outlasted the usual timeout
    interval: 1m
    input_series:
      - series: fencepost_blocking_transactions{job="fencepost", instance="a", rule="default"}
        values: 0x10
      - series: fencepost_longest_transaction_seconds{job="fencepost", instance="a", rule="default"}
        values: 0 10 70 0 30+60x5 0
    alert_rule_test:
      - { alertname: FencepostTransactionOpenTooLong, eval_time: 2m, exp_alerts: [] }
      - { alertname: FencepostTransactionOpenTooLong, eval_time: 6m, exp_alerts: [] }
      - alertname: FencepostTransactionOpenTooLong
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost, rule: default }
            exp_annotations:
              summary: A transaction under the rule default has been open for 3m 30s, and read_committed consumers wait for it.
              runbook: docs/runbook.md#consumers-are-blocked
      - { alertname: FencepostTransactionOpenTooLong, eval_time: 10m, exp_alerts: [] }

  - name: an owner hears of the first refusal and the first abort, and not of what is only observed
    interval: 1m
    input_series:
      - series: up{job="fencepost", instance="a"}
        values: 1x40
      - series: fencepost_verdicts_total{job="fencepost", instance="a", rule="payments", owner="#payments", verdict="refuse", reason="random_id", mode="enforce"}
        values: _x20 1x20
      - series: fencepost_verdicts_total{job="fencepost", instance="a", rule="batch", verdict="refuse", reason="random_id", mode="observe"}
        values: 0+1x40
      - series: fencepost_stragglers_total{job="fencepost", instance="a", rule="payments", owner="#payments", outcome="aborted", reason="silent"}
        values: _x20 1x20
      - series: fencepost_stragglers_total{job="fencepost", instance="a", rule="payments", owner="#payments", outcome="failed", reason="by_hand"}
        values: _x20 1x20
    alert_rule_test:
      - { alertname: FencepostProducersRefused, eval_time: 19m, exp_alerts: [] }
      - alertname: FencepostProducersRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, rule: payments, owner: "#payments", reason: random_id }
            exp_annotations:
              summary: A producer under the rule payments was refused, with the reason random_id. `fencepost why --principal NAME` gives the fix.
              runbook: docs/runbook.md#a-producer-is-refused-or-slow-to-start
      - alertname: FencepostTransactionsAborted
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, rule: payments, owner: "#payments", reason: silent }
            exp_annotations:
              summary: A transaction under the rule payments was aborted, with the reason silent. `fencepost status` names it.
              runbook: docs/runbook.md#a-producer-is-fenced
      - { alertname: FencepostAbortsFailing, eval_time: 20m, exp_alerts: [] }
      - { alertname: FencepostProducersRefused, eval_time: 36m, exp_alerts: [] }
      - { alertname: FencepostTransactionsAborted, eval_time: 36m, exp_alerts: [] }

  - name: a transaction hangs until it is aborted
    interval: 1m
    input_series:
      - series: fencepost_hanging_transactions{job="fencepost", instance="a"}
        values: 0x4 1x4 0
    alert_rule_test:
      - { alertname: FencepostTransactionHanging, eval_time: 4m, exp_alerts: [] }
      - alertname: FencepostTransactionHanging
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost, instance: a }
            exp_annotations:
              summary: A transaction hangs, and blocks read_committed consumers until someone aborts it.
              runbook: docs/runbook.md#consumers-are-blocked
      - { alertname: FencepostTransactionHanging, eval_time: 10m, exp_alerts: [] }

  - name: a scan that stays blind is an alert, and a first pass or one that misses a partition is not
    interval: 1m
    input_series:
      - series: fencepost_scan_blind{job="fencepost", instance="a"}
        values: 1x19 0
      - series: fencepost_scan_blind{job="fencepost", instance="b"}
        values: 1x2 0x10 1x1 0x4
    alert_rule_test:
      - { alertname: FencepostScanBlind, eval_time: 14m, exp_alerts: [] }
      - alertname: FencepostScanBlind
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a }
            exp_annotations:
              summary: The scan cannot see every partition, so a transaction may hang with no alert. `fencepost status` says why.
              runbook: docs/runbook.md#consumers-are-blocked
      - { alertname: FencepostScanBlind, eval_time: 20m, exp_alerts: [] }

  - name: the first failed abort counts, as a later one does
    interval: 1m
    input_series:
      - series: up{job="fencepost", instance="a"}
        values: 1x90
      - series: fencepost_stragglers_total{job="fencepost", instance="a", rule="payments", outcome="failed", reason="disconnected"}
        values: _x20 1x39 2x30
      - series: fencepost_stragglers_total{job="fencepost", instance="a", rule="payments", outcome="aborted", reason="disconnected"}
        values: 0+1x90
    alert_rule_test:
      - { alertname: FencepostAbortsFailing, eval_time: 19m, exp_alerts: [] }
      - alertname: FencepostAbortsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a, rule: payments }
            exp_annotations:
              summary: An abort under the rule payments failed. It is tried again until the transaction ends.
              runbook: docs/runbook.md#consumers-are-blocked
      - { alertname: FencepostAbortsFailing, eval_time: 36m, exp_alerts: [] }
      - alertname: FencepostAbortsFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a, rule: payments }
            exp_annotations:
              summary: An abort under the rule payments failed. It is tried again until the transaction ends.
              runbook: docs/runbook.md#consumers-are-blocked
      - { alertname: FencepostAbortsFailing, eval_time: 76m, exp_alerts: [] }

  - name: an abort fails just after the first scrape
    interval: 1m
    input_series:
      - series: up{job="fencepost", instance="a"}
        values: _x30 1x5
      - series: fencepost_stragglers_total{job="fencepost", instance="a", rule="payments", outcome="failed", reason="disconnected"}
        values: _x31 1x4
    alert_rule_test:
      - alertname: FencepostAbortsFailing
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a, rule: payments }
            exp_annotations:
              summary: An abort under the rule payments failed. It is tried again until the transaction ends.
              runbook: docs/runbook.md#consumers-are-blocked

  - name: a failed scrape does not bring an old failure back
    interval: 1m
    input_series:
      - series: up{job="fencepost", instance="a"}
        values: 1x29 0 1x30
      - series: fencepost_stragglers_total{job="fencepost", instance="a", rule="payments", outcome="failed", reason="disconnected"}
        values: 1x29 stale 1x30
    alert_rule_test:
      - { alertname: FencepostAbortsFailing, eval_time: 31m, exp_alerts: [] }
      - { alertname: FencepostAbortsFailing, eval_time: 45m, exp_alerts: [] }

  - name: an abort does not fence
    interval: 1m
    input_series:
      - series: fencepost_stragglers_total{job="fencepost", instance="a", rule="payments", outcome="unfenced", reason="silent"}
        values: _x5 1x5
    alert_rule_test:
      - { alertname: FencepostAbortUnfenced, eval_time: 4m, exp_alerts: [] }
      - alertname: FencepostAbortUnfenced
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost, instance: a }
            exp_annotations:
              summary: An abort did not fence its producer, which may have committed a part of a transaction.
              runbook: docs/runbook.md#the-proxy-is-the-problem

  - name: 2% of commits are slow
    interval: 1m
    input_series:
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="0.025"}
        values: 0+980x20
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="1.0"}
        values: 0+980x20
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="2.5"}
        values: 0+1000x20
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="+Inf"}
        values: 0+1000x20
    alert_rule_test:
      - { alertname: FencepostCommitsSlow, eval_time: 9m, exp_alerts: [] }
      - alertname: FencepostCommitsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a }
            exp_annotations:
              summary: The 99th percentile of commit latency is over a second.
              runbook: docs/runbook.md#commits-are-slow

  - name: 0.5% of commits are slow
    interval: 1m
    input_series:
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="0.025"}
        values: 0+995x20
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="1.0"}
        values: 0+995x20
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="2.5"}
        values: 0+1000x20
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="+Inf"}
        values: 0+1000x20
    alert_rule_test:
      - { alertname: FencepostCommitsSlow, eval_time: 15m, exp_alerts: [] }

  - name: all commits are slow for two minutes, and later there are none
    interval: 1m
    input_series:
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="0.025"}
        values: 0+1000x5 5000 5000+1000x13 18000x20
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="1.0"}
        values: 0+1000x5 5000 5000+1000x13 18000x20
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="2.5"}
        values: 0+1000x20 20000x20
      - series: fencepost_commit_latency_seconds_bucket{job="fencepost", instance="a", le="+Inf"}
        values: 0+1000x20 20000x20
    alert_rule_test:
      - { alertname: FencepostCommitsSlow, eval_time: 12m, exp_alerts: [] }
      - { alertname: FencepostCommitsSlow, eval_time: 16m, exp_alerts: [] }
      - { alertname: FencepostCommitsSlow, eval_time: 40m, exp_alerts: [] }

  - name: a budget delays a deploy for two minutes, and later a leak for twenty
    interval: 1m
    input_series:
      - series: fencepost_verdicts_total{job="fencepost", instance="a", rule="payments", owner="#payments", verdict="delay", reason="producer_id_rate", mode="enforce"}
        values: 0 300 500x18 510+10x20 710x10
      - series: fencepost_verdicts_total{job="fencepost", instance="a", rule="batch", verdict="delay", reason="producer_id_rate", mode="observe"}
        values: 0+10x50
      - series: fencepost_verdicts_total{job="fencepost", instance="a", rule="batch", verdict="delay", reason="duplicate_id", mode="enforce"}
        values: 0+10x50
    alert_rule_test:
      - { alertname: FencepostBudgetHoldingBack, eval_time: 7m, exp_alerts: [] }
      - alertname: FencepostBudgetHoldingBack
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost, rule: payments, owner: "#payments", reason: producer_id_rate }
            exp_annotations:
              summary: Producers under the rule payments keep waiting for producer_id_rate.
              runbook: docs/runbook.md#a-budget-holds-a-tenant-back
      - { alertname: FencepostBudgetHoldingBack, eval_time: 48m, exp_alerts: [] }

  - name: a Flink job outruns its budget for half an hour
    interval: 1m
    input_series:
      - series: fencepost_findings_total{job="fencepost", instance="a", rule="default", reason="flink_over_budget"}
        values: 1x9 2x9 3x9 4x45
    alert_rule_test:
      - alertname: FencepostFlinkOverBudget
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, rule: default }
            exp_annotations:
              summary: A Flink job under the rule default outruns its budget, which will come to delay its checkpoints.
              runbook: docs/runbook.md#a-budget-holds-a-tenant-back
      - { alertname: FencepostFlinkOverBudget, eval_time: 70m, exp_alerts: [] }

  - name: a leak that the recommended budget holds back
    interval: 1m
    input_series:
      - series: fencepost_producer_ids_granted_total{job="fencepost", instance="a", rule="payments"}
        values: 0+33x90 2970x20
      - series: fencepost_producer_ids_granted_total{job="fencepost", instance="a", rule="batch"}
        values: 0+5x110
    alert_rule_test:
      - { alertname: FencepostProducerIdsGrowing, eval_time: 60m, exp_alerts: [] }
      - alertname: FencepostProducerIdsGrowing
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, rule: payments }
            exp_annotations:
              summary: Clients under the rule payments keep taking producer ids, 1.98k an hour.
              runbook: docs/runbook.md#producer-ids-keep-growing
      - { alertname: FencepostProducerIdStorm, eval_time: 75m, exp_alerts: [] }
      - { alertname: FencepostProducerIdsGrowing, eval_time: 105m, exp_alerts: [] }

  - name: a leak goes on through a restart of the proxy
    interval: 1m
    input_series:
      - series: fencepost_producer_ids_granted_total{job="fencepost", instance="a", rule="payments"}
        values: 0+33x39 0+33x40
    alert_rule_test:
      - alertname: FencepostProducerIdsGrowing
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, rule: payments }
            exp_annotations:
              summary: Clients under the rule payments keep taking producer ids, 1.98k an hour.
              runbook: docs/runbook.md#producer-ids-keep-growing

  - name: 20,000 pods start within two minutes
    interval: 1m
    input_series:
      - series: fencepost_producer_ids_granted_total{job="fencepost", instance="a", rule="payments"}
        values: 100x9 10100 20100x90
    alert_rule_test:
      - { alertname: FencepostProducerIdStorm, eval_time: 12m, exp_alerts: [] }
      - { alertname: FencepostProducerIdStorm, eval_time: 15m, exp_alerts: [] }
      - { alertname: FencepostProducerIdStorm, eval_time: 20m, exp_alerts: [] }
      - { alertname: FencepostProducerIdsGrowing, eval_time: 20m, exp_alerts: [] }
      - { alertname: FencepostProducerIdsGrowing, eval_time: 70m, exp_alerts: [] }

  - name: a rolling deploy takes 40 minutes
    interval: 1m
    input_series:
      - series: fencepost_producer_ids_granted_total{job="fencepost", instance="a", rule="payments"}
        values: 100x9 100+100x40 4100x60
    alert_rule_test:
      - { alertname: FencepostProducerIdsGrowing, eval_time: 50m, exp_alerts: [] }
      - { alertname: FencepostProducerIdsGrowing, eval_time: 58m, exp_alerts: [] }
      - { alertname: FencepostProducerIdsGrowing, eval_time: 72m, exp_alerts: [] }

  - name: a deploy of 500 pods comes every half hour
    interval: 1m
    input_series:
      - series: fencepost_producer_ids_granted_total{job="fencepost", instance="a", rule="payments"}
        values: 0x9 500x29 1000x29 1500x29 2000x29
    alert_rule_test:
      - { alertname: FencepostProducerIdsGrowing, eval_time: 75m, exp_alerts: [] }
      - { alertname: FencepostProducerIdsGrowing, eval_time: 105m, exp_alerts: [] }

  - name: a storm that nothing holds back
    interval: 1m
    input_series:
      - series: fencepost_producer_ids_granted_total{job="fencepost", instance="a", rule="payments"}
        values: 0+70000x20
    alert_rule_test:
      - { alertname: FencepostProducerIdStorm, eval_time: 9m, exp_alerts: [] }
      - alertname: FencepostProducerIdStorm
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost, rule: payments }
            exp_annotations:
              summary: Clients under the rule payments take 4.2M producer ids an hour, which fills the brokers' memory.
              runbook: docs/runbook.md#producer-ids-keep-growing

  - name: one failed scrape, and then an outage
    interval: 1m
    input_series:
      - series: up{job="fencepost", instance="a"}
        values: 1 0 1 1 0x3 1
      - series: up{job="other", instance="b"}
        values: 0x8
    alert_rule_test:
      - { alertname: FencepostDown, eval_time: 1m, exp_alerts: [] }
      - { alertname: FencepostDown, eval_time: 2m, exp_alerts: [] }
      - alertname: FencepostDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost, instance: a }
            exp_annotations:
              summary: Prometheus cannot scrape the proxy. If it is down, its clients cannot reach Kafka.
              runbook: docs/runbook.md#the-proxy-is-not-ready
      - { alertname: FencepostDown, eval_time: 8m, exp_alerts: [] }

  - name: the target is gone
    interval: 1m
    input_series:
      - series: up{job="fencepost", instance="a"}
        values: 1x4 stale
    alert_rule_test:
      - { alertname: FencepostDown, eval_time: 4m, exp_alerts: [] }
      - alertname: FencepostDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost }
            exp_annotations:
              summary: Prometheus cannot scrape the proxy. If it is down, its clients cannot reach Kafka.
              runbook: docs/runbook.md#the-proxy-is-not-ready

  - name: a start, and later no broker answers
    interval: 1m
    input_series:
      - series: fencepost_ready{job="fencepost", instance="a"}
        values: 0 1x3 0x3 1
    alert_rule_test:
      - { alertname: FencepostNotReady, eval_time: 0m, exp_alerts: [] }
      - { alertname: FencepostNotReady, eval_time: 1m, exp_alerts: [] }
      - alertname: FencepostNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost, instance: a }
            exp_annotations:
              summary: The proxy runs, and cannot serve clients.
              runbook: docs/runbook.md#the-proxy-is-not-ready
      - { alertname: FencepostNotReady, eval_time: 9m, exp_alerts: [] }

  - name: a broker joins, and its port is busy
    interval: 1m
    input_series:
      - series: fencepost_nodes_unserved{job="fencepost", instance="a"}
        values: 0x4 1x4 0
    alert_rule_test:
      - { alertname: FencepostNodeUnserved, eval_time: 6m, exp_alerts: [] }
      - alertname: FencepostNodeUnserved
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: fencepost, instance: a }
            exp_annotations:
              summary: A broker has no port on the proxy, so clients cannot reach its partitions.
              runbook: docs/runbook.md#the-proxy-is-not-ready
      - { alertname: FencepostNodeUnserved, eval_time: 10m, exp_alerts: [] }

  - name: a password is rotated, and later revoked
    interval: 1m
    input_series:
      - series: fencepost_locked_out{job="fencepost", instance="a"}
        values: 0 1 1 0x6 1x9
    alert_rule_test:
      - { alertname: FencepostLockedOut, eval_time: 2m, exp_alerts: [] }
      - { alertname: FencepostLockedOut, eval_time: 6m, exp_alerts: [] }
      - alertname: FencepostLockedOut
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a }
            exp_annotations:
              summary: The brokers refuse the proxy's own login, so it can neither abort nor scan.
              runbook: docs/runbook.md#the-proxy-is-not-ready

  - name: a bad policy is mended at once, and the next is not
    interval: 1m
    input_series:
      - series: fencepost_policy_rejected{job="fencepost", instance="a"}
        values: 0 1 1 0x6 1x9 0
    alert_rule_test:
      - { alertname: FencepostPolicyRejected, eval_time: 2m, exp_alerts: [] }
      - alertname: FencepostPolicyRejected
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a }
            exp_annotations:
              summary: The policy's files cannot be used. The last good policy is in force, and a restart would fail.
              runbook: docs/runbook.md#a-policy-change-did-not-take
      - { alertname: FencepostPolicyRejected, eval_time: 20m, exp_alerts: [] }

  - name: one override ends within the hour, and another stays
    interval: 1m
    input_series:
      - series: fencepost_overrides{job="fencepost", instance="a"}
        values: 0 1x299 0
      - series: fencepost_overrides{job="fencepost", instance="b"}
        values: 0 1x50 0x249
    alert_rule_test:
      - { alertname: FencepostOverrideLeftOn, eval_time: 4h, exp_alerts: [] }
      - alertname: FencepostOverrideLeftOn
        eval_time: 4h1m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a }
            exp_annotations:
              summary: An override has been in force for four hours. End it, or put the change in the policy.
              runbook: docs/runbook.md#the-proxy-is-the-problem
      - { alertname: FencepostOverrideLeftOn, eval_time: 5h1m, exp_alerts: [] }

  - name: a certificate with 14 days and an hour left is renewed late
    interval: 1m
    input_series:
      - series: fencepost_certificate_expiry_timestamp_seconds{job="fencepost", instance="a", purpose="server"}
        values: 1213200x89 7776000x10
      - series: fencepost_certificate_expiry_timestamp_seconds{job="fencepost", instance="a", purpose="login"}
        values: 7776000x100
    alert_rule_test:
      - { alertname: FencepostCertificateExpiring, eval_time: 59m, exp_alerts: [] }
      - alertname: FencepostCertificateExpiring
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a, purpose: server }
            exp_annotations:
              summary: The server certificate has less than 14 days left.
              runbook: docs/runbook.md#a-certificate-is-about-to-expire
      - { alertname: FencepostCertificateExpiring, eval_time: 90m, exp_alerts: [] }

  - name: a key comes a minute after its certificate, and later never
    interval: 1m
    input_series:
      - series: fencepost_certificates_rejected{job="fencepost", instance="a"}
        values: 0 1 0x7 1x15
    alert_rule_test:
      - { alertname: FencepostCertificateRejected, eval_time: 1m, exp_alerts: [] }
      - { alertname: FencepostCertificateRejected, eval_time: 11m, exp_alerts: [] }
      - alertname: FencepostCertificateRejected
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost, instance: a }
            exp_annotations:
              summary: A certificate's files cannot be used. The last good one is in force only until a restart.
              runbook: docs/runbook.md#a-certificate-is-about-to-expire

  - name: a rolling restart pauses aborts for too short a time, and a replica that is cut off does not
    interval: 1m
    input_series:
      - series: fencepost_aborts_paused{job="fencepost", instance="a"}
        values: 0 1x2 0x2 1 0x8
      - series: fencepost_aborts_paused{job="fencepost", instance="b"}
        values: 0 1x2 0x2 1x7 0
    alert_rule_test:
      - { alertname: FencepostAbortsPaused, eval_time: 6m, exp_alerts: [] }
      - alertname: FencepostAbortsPaused
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost }
            exp_annotations:
              summary: The replicas do not all hear each other, so nothing is aborted.
              runbook: docs/runbook.md#aborts-are-paused

  - name: policies differ while one is rolled out, and then for good
    interval: 1m
    input_series:
      - series: fencepost_replica_policies{job="fencepost", instance="a"}
        values: 1 2x3 1 2x20
    alert_rule_test:
      - { alertname: FencepostPoliciesDiffer, eval_time: 17m, exp_alerts: [] }
      - alertname: FencepostPoliciesDiffer
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning, job: fencepost }
            exp_annotations:
              summary: The replicas have different policies.
              runbook: docs/runbook.md#a-policy-change-did-not-take
