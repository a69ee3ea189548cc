# Prometheus rules. docs/reference/metrics.md explains the thresholds, and alerts.test.yaml tests each rule.
# An alert about a policy rule has that rule's `owner` as a label, by which alertmanager.yaml routes.
groups:
  - name: fencepost-transactions
    rules:
      # The gauge already waits for 15 s of silence. `for` leaves out what the proxy's own aborts end meanwhile.
      - alert: FencepostTransactionBlocking
        expr: max by (job, rule, owner) (fencepost_blocking_transactions) > 0
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: Dead or frozen producers under the rule {{ $labels.rule }} block read_committed consumers. `fencepost status` names them, and gives the command that ends them.
          runbook: docs/runbook.md#consumers-are-blocked

      # Raise the threshold above your longest healthy transaction. A Flink job's count only near their timeout.
      - alert: FencepostTransactionOpenTooLong
        expr: |
          max by (job, rule, owner) (fencepost_longest_transaction_seconds) > 120
          unless on (job, rule) fencepost_blocking_transactions > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A transaction under the rule {{ $labels.rule }} has been open for {{ $value | humanizeDuration }}, and read_committed consumers wait for it.
          runbook: docs/runbook.md#consumers-are-blocked

      - alert: FencepostTransactionHanging
        expr: fencepost_hanging_transactions > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A transaction hangs, and blocks read_committed consumers until someone aborts it.
          runbook: docs/runbook.md#consumers-are-blocked

      # Raise `for` above the length of a pass, which is about 2 s for each 1,000 partitions by default.
      - alert: FencepostScanBlind
        expr: fencepost_scan_blind == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The scan cannot see every partition, so a transaction may hang with no alert. `fencepost status` says why.
          runbook: docs/runbook.md#consumers-are-blocked

      # A series appears with its first event, which increase() does not see. So in the next three alerts a new series
      # counts too, unless it only looks new because a scrape failed.
      - alert: FencepostAbortsFailing
        expr: |
          sum by (job, instance, rule, owner) (
            increase(fencepost_stragglers_total{outcome="failed", reason!="by_hand"}[15m]) > 0
            or (
              fencepost_stragglers_total{outcome="failed", reason!="by_hand"}
              unless fencepost_stragglers_total{outcome="failed", reason!="by_hand"} offset 15m
              unless on (job, instance) up offset 15m == 0
            )
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: An abort under the rule {{ $labels.rule }} failed. It is tried again until the transaction ends.
          runbook: docs/runbook.md#consumers-are-blocked

      - alert: FencepostTransactionsAborted
        expr: |
          sum by (job, rule, owner, reason) (
            increase(fencepost_stragglers_total{outcome="aborted"}[15m]) > 0
            or (
              fencepost_stragglers_total{outcome="aborted"}
              unless fencepost_stragglers_total{outcome="aborted"} offset 15m
              unless on (job, instance) up offset 15m == 0
            )
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: A transaction under the rule {{ $labels.rule }} was aborted, with the reason {{ $labels.reason }}. `fencepost status` names it.
          runbook: docs/runbook.md#a-producer-is-fenced

      - alert: FencepostProducersRefused
        expr: |
          sum by (job, rule, owner, reason) (
            increase(fencepost_verdicts_total{verdict="refuse", mode="enforce"}[15m]) > 0
            or (
              fencepost_verdicts_total{verdict="refuse", mode="enforce"}
              unless fencepost_verdicts_total{verdict="refuse", mode="enforce"} offset 15m
              unless on (job, instance) up offset 15m == 0
            )
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: A producer under the rule {{ $labels.rule }} was refused, with the reason {{ $labels.reason }}. `fencepost why --principal NAME` gives the fix.
          runbook: docs/runbook.md#a-producer-is-refused-or-slow-to-start

      # This alert fires until the proxy restarts, like the item in `fencepost status`.
      - alert: FencepostAbortUnfenced
        expr: sum by (job, instance) (fencepost_stragglers_total{outcome="unfenced"}) > 0
        labels:
          severity: critical
        annotations:
          summary: An abort did not fence its producer, which may have committed a part of a transaction.
          runbook: docs/runbook.md#the-proxy-is-the-problem

      - alert: FencepostCommitsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(fencepost_commit_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The 99th percentile of commit latency is over a second.
          runbook: docs/runbook.md#commits-are-slow

  # A burst of a few minutes leaves the window before `for` is over, however large it is.
  - name: fencepost-producer-ids
    rules:
      - alert: FencepostBudgetHoldingBack
        expr: sum by (job, rule, owner, reason) (rate(fencepost_verdicts_total{verdict="delay", mode="enforce", reason=~".*_id_rate"}[2m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Producers under the rule {{ $labels.rule }} keep waiting for {{ $labels.reason }}.
          runbook: docs/runbook.md#a-budget-holds-a-tenant-back

      # The proxy counts a finding that persists every ten minutes.
      - alert: FencepostFlinkOverBudget
        expr: sum by (job, rule, owner) (increase(fencepost_findings_total{reason="flink_over_budget"}[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A Flink job under the rule {{ $labels.rule }} outruns its budget, which will come to delay its checkpoints.
          runbook: docs/runbook.md#a-budget-holds-a-tenant-back

      # Half of the recommended budget, so that the alert also fires for a leak that the budget holds back.
      - alert: FencepostProducerIdsGrowing
        expr: sum by (job, rule, owner) (rate(fencepost_producer_ids_granted_total[10m])) * 3600 > 1000
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Clients under the rule {{ $labels.rule }} keep taking producer ids, {{ $value | humanize }} an hour.
          runbook: docs/runbook.md#producer-ids-keep-growing

      - alert: FencepostProducerIdStorm
        expr: sum by (job, rule, owner) (rate(fencepost_producer_ids_granted_total[5m])) * 3600 > 100000
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Clients under the rule {{ $labels.rule }} take {{ $value | humanize }} producer ids an hour, which fills the brokers' memory.
          runbook: docs/runbook.md#producer-ids-keep-growing

  - name: fencepost-replicas
    rules:
      # Longer than a rolling restart, or than the restart of a replica that has crashed.
      - alert: FencepostAbortsPaused
        expr: max by (job) (fencepost_aborts_paused) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The replicas do not all hear each other, so nothing is aborted.
          runbook: docs/runbook.md#aborts-are-paused

      - alert: FencepostPoliciesDiffer
        expr: max by (job) (fencepost_replica_policies) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The replicas have different policies.
          runbook: docs/runbook.md#a-policy-change-did-not-take

  - name: fencepost-proxy
    rules:
      # The one rule that needs the scrape job's name.
      - alert: FencepostDown
        expr: up{job="fencepost"} == 0 or absent(up{job="fencepost"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot scrape the proxy. If it is down, its clients cannot reach Kafka.
          runbook: docs/runbook.md#the-proxy-is-not-ready

      - alert: FencepostNotReady
        expr: fencepost_ready == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The proxy runs, and cannot serve clients.
          runbook: docs/runbook.md#the-proxy-is-not-ready

      - alert: FencepostNodeUnserved
        expr: fencepost_nodes_unserved > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A broker has no port on the proxy, so clients cannot reach its partitions.
          runbook: docs/runbook.md#the-proxy-is-not-ready

      - alert: FencepostLockedOut
        expr: fencepost_locked_out == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The brokers refuse the proxy's own login, so it can neither abort nor scan.
          runbook: docs/runbook.md#the-proxy-is-not-ready

      - alert: FencepostPolicyRejected
        expr: fencepost_policy_rejected == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The policy's files cannot be used. The last good policy is in force, and a restart would fail.
          runbook: docs/runbook.md#a-policy-change-did-not-take

      - alert: FencepostOverrideLeftOn
        expr: fencepost_overrides > 0
        for: 4h
        labels:
          severity: warning
        annotations:
          summary: An override has been in force for four hours. End it, or put the change in the policy.
          runbook: docs/runbook.md#the-proxy-is-the-problem

      - alert: FencepostCertificateExpiring
        expr: fencepost_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.purpose }} certificate has less than 14 days left.
          runbook: docs/runbook.md#a-certificate-is-about-to-expire

      - alert: FencepostCertificateRejected
        expr: fencepost_certificates_rejected > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A certificate's files cannot be used. The last good one is in force only until a restart.
          runbook: docs/runbook.md#a-certificate-is-about-to-expire
