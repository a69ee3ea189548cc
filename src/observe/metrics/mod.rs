//! The Prometheus metrics. Nothing reads state back from them. docs/reference/metrics.md lists each
//! one.
//!
//! A label's values come from the policy or from a fixed set, and never from a client.

mod events;

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::ids::TableStats;
use fencepost_core::policy::{PolicyHash, Rule};
use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder, prometheus_text, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::Count;

#[rustfmt::skip]
const BUCKET_SECONDS: [f64; 17] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
    900.0,
];

/// A rule's name, then labels with values from a fixed set, and last the rule's owner if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct RuleLabels(Vec<(&'static str, String)>);

impl RuleLabels {
    fn new(rule: &Rule, fixed: &[(&'static str, &'static str)]) -> Self {
        let labels = [("rule", &*rule.name)]
            .into_iter()
            .chain(fixed.iter().copied());
        let labels = labels.chain(rule.owner.as_deref().map(|owner| ("owner", owner)));
        Self(
            labels
                .map(|(name, value)| (name, value.to_owned()))
                .collect(),
        )
    }
}

impl EncodeLabelSet for RuleLabels {
    fn encode(&self, encoder: &mut LabelSetEncoder<'_>) -> fmt::Result {
        self.0.encode(encoder)
    }
}

/// What the transactions under one rule do to consumers.
#[derive(Clone, Copy, Default)]
pub struct Blockage {
    pub blocking: usize,
    pub longest: Duration,
}

/// A label's name, with a value from a fixed set.
type Label = [(&'static str, &'static str); 1];

#[derive(Default)]
pub struct Metrics {
    nodes_served: Gauge,
    nodes_unserved: Gauge,
    connection_failures: Family<Label, Counter>,
    limits_reached: Family<Label, Counter>,
    logins_failed: Counter,
    certificate_expiry: Family<Label, Gauge>,
    certificates_rejected: Gauge,
    policy_loads: Counter,
    policy_rejected: Gauge,
    policy_expired_rules: Gauge,
    policy_enforcing_rules: Gauge,
    overrides: Gauge,
    producer_ids_granted: Family<RuleLabels, Counter>,
    transactional_ids_granted: Family<RuleLabels, Counter>,
    fencing_errors: Family<RuleLabels, Counter>,
    latencies: Latencies,
    verdicts: Family<RuleLabels, Counter>,
    late_requests: Family<RuleLabels, Counter>,
    findings: Family<RuleLabels, Counter>,
    stragglers: Family<RuleLabels, Counter>,
    dry_run_outcomes: Family<RuleLabels, Counter>,
    open_at_startup: Mutex<Count>,
    blockages: Mutex<Vec<(RuleLabels, Blockage)>>,
    scans: Family<Label, Counter>,
    replicas: Family<Label, Gauge>,
    replica_policies: Gauge,
    aborts_paused: Gauge,
    state_topic_stale: Gauge,
    state_records: Family<Label, Counter>,
    state_bytes: Family<Label, Counter>,
    state_records_unreadable: Counter,
}

/// The histograms. Each takes a lock, so only the end of a transaction may add to one, and never a
/// Produce.
struct Latencies {
    transactions: Family<Label, Histogram, fn() -> Histogram>,
    commits: Histogram,
}

impl Default for Latencies {
    fn default() -> Self {
        let new: fn() -> Histogram = || Histogram::new(BUCKET_SECONDS);
        let transactions = Family::new_with_constructor(new);
        // Both series exist from the start, so that a rate over them is 0 and not absent.
        for outcome in ["abort", "commit"] {
            drop(transactions.get_or_create(&[("outcome", outcome)]));
        }
        Self {
            transactions,
            commits: new(),
        }
    }
}

/// The values that other types own, and that are read from them at each scrape.
pub struct Readings {
    pub tables: TableStats,
    pub is_ready: bool,
    pub is_locked_out: bool,
    pub connections: usize,
    pub scan: ScanReadings,
    pub oldest_open: Duration,
    pub buffer_bytes: usize,
    pub spliced_bytes: u64,
    pub policy: PolicyHash,
    pub dropped_log_lines: u64,
    pub dropped_audit_records: u64,
}

/// What the scan for hanging transactions knows. A value is `None` while it is unknown.
pub struct ScanReadings {
    pub hanging: Option<usize>,
    /// Whether the scan may miss hanging transactions. It is `None` if the scan is off.
    pub is_blind: Option<bool>,
    pub partitions_read: Option<usize>,
    pub partitions_skipped: Option<usize>,
}

impl Metrics {
    pub fn count_connection_failure(&self, cause: &'static str) {
        self.connection_failures
            .get_or_create(&[("cause", cause)])
            .inc();
    }

    pub fn count_limit_reached(&self, key: &'static str) {
        self.limits_reached.get_or_create(&[("limit", key)]).inc();
    }

    pub fn set_nodes(&self, served: usize, unserved: usize) {
        self.nodes_served.set(served as i64);
        self.nodes_unserved.set(unserved as i64);
    }

    /// Sets when a certificate expires, in seconds of Unix time. `None` removes its series.
    pub fn set_certificate_expiry(&self, purpose: &'static str, expiry: Option<i64>) {
        let labels = [("purpose", purpose)];
        match expiry {
            Some(time) => drop(self.certificate_expiry.get_or_create(&labels).set(time)),
            None => drop(self.certificate_expiry.remove(&labels)),
        }
    }

    pub fn set_certificates_rejected(&self, count: usize) {
        self.certificates_rejected.set(count as i64);
    }

    pub fn count_policy_load(&self, enforcing_rules: usize) {
        self.policy_loads.inc();
        self.policy_enforcing_rules.set(enforcing_rules as i64);
    }

    pub fn set_policy_rejected(&self, is_rejected: bool) {
        self.policy_rejected.set(is_rejected.into());
    }

    pub fn set_expired_rules(&self, count: i64) {
        self.policy_expired_rules.set(count);
    }

    pub fn set_overrides(&self, count: usize) {
        self.overrides.set(count as i64);
    }

    pub fn set_open_at_startup(&self, count: Count) {
        *self.open_at_startup.lock() = count;
    }

    /// Replaces every rule's series.
    pub fn set_blockages(&self, by_rule: impl IntoIterator<Item = (Arc<Rule>, Blockage)>) {
        let labelled = |(rule, blockage): (Arc<Rule>, _)| (RuleLabels::new(&rule, &[]), blockage);
        *self.blockages.lock() = by_rule.into_iter().map(labelled).collect();
    }

    pub fn count_producer_ids(&self, rule: &Rule, transactional: bool, count: u64) {
        let labels = RuleLabels::new(rule, &[]);
        (self.producer_ids_granted.get_or_create(&labels)).inc_by(count);
        if transactional {
            (self.transactional_ids_granted.get_or_create(&labels)).inc_by(count);
        }
    }

    pub fn count_scan(&self, outcome: &'static str) {
        self.scans.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn set_replicas(&self, state: &'static str, count: usize) {
        self.replicas
            .get_or_create(&[("state", state)])
            .set(count as i64);
    }

    pub fn set_replica_policies(&self, count: usize) {
        self.replica_policies.set(count as i64);
    }

    pub fn set_aborts_paused(&self, are_paused: bool) {
        self.aborts_paused.set(are_paused.into());
    }

    pub fn set_state_topic_stale(&self, is_stale: bool) {
        self.state_topic_stale.set(is_stale.into());
    }

    pub fn count_state_record(&self, direction: &'static str, bytes: usize) {
        let labels = [("direction", direction)];
        self.state_records.get_or_create(&labels).inc();
        self.state_bytes.get_or_create(&labels).inc_by(bytes as u64);
    }

    pub fn count_unreadable_state_record(&self) {
        self.state_records_unreadable.inc();
    }

    /// Renders every metric, as OpenMetrics or else in the Prometheus text format.
    #[rustfmt::skip]
    pub fn render(&self, open_metrics: bool, readings: Readings) -> Result<String, fmt::Error> {
        let Readings { tables, is_ready, is_locked_out, connections, scan, oldest_open, buffer_bytes, spliced_bytes, policy, dropped_log_lines, dropped_audit_records } = readings;
        let gauge = |value: usize| ConstGauge::new(value as i64);
        let overflows = Family::<Label, Counter>::default();
        overflows.get_or_create(&[("table", "ids")]).inc_by(tables.id_overflows);
        overflows.get_or_create(&[("table", "holders")]).inc_by(tables.holder_overflows);
        overflows.get_or_create(&[("table", "budgets")]).inc_by(tables.budget_overflows);
        let (blocking, longest) = (Family::<RuleLabels, Gauge>::default(), Family::<RuleLabels, Gauge>::default());
        for (labels, blockage) in &*self.blockages.lock() {
            blocking.get_or_create(labels).set(blockage.blocking as i64);
            longest.get_or_create(labels).set(blockage.longest.as_secs() as i64);
        }

        let mut registry = Registry::with_prefix("fencepost");
        registry.register("ready", "1 while clients can be served", gauge(is_ready.into()));
        registry.register("nodes_served", "Nodes with an open port", self.nodes_served.clone());
        registry.register("nodes_unserved", "Nodes whose port could not be opened", self.nodes_unserved.clone());
        registry.register("connections", "Open client connections", gauge(connections));
        registry.register("connection_failures", "Client connections that the proxy ended", self.connection_failures.clone());
        registry.register("buffer_bytes", "Memory held for slow peers and unfinished responses", gauge(buffer_bytes));
        registry.register("spliced_bytes", "Bytes that passed without being copied", ConstCounter::new(spliced_bytes));
        registry.register("limits_reached", "Times that a limit on memory or held requests slowed a client", self.limits_reached.clone());
        registry.register("locked_out", "1 while the brokers accept no login of the proxy's own", gauge(is_locked_out.into()));
        registry.register("logins_failed", "Clients' SASL logins that a broker refused", self.logins_failed.clone());
        registry.register("certificate_expiry_timestamp_seconds", "When a certificate in use expires", self.certificate_expiry.clone());
        registry.register("certificates_rejected", "Certificates whose files are now unusable", self.certificates_rejected.clone());
        registry.register("policy", "The policy in force", Info::new([("hash", policy.to_string())]));
        registry.register("policy_loads", "Policies put in force, the first among them", self.policy_loads.clone());
        registry.register("policy_rejected", "1 while the policy's files cannot be used", self.policy_rejected.clone());
        registry.register("policy_expired_rules", "Rules that are past their date", self.policy_expired_rules.clone());
        registry.register("policy_enforcing_rules", "Rules that are not in observe mode, the default among them", self.policy_enforcing_rules.clone());
        registry.register("overrides", "Overrides in force", self.overrides.clone());
        registry.register("producer_ids_granted", "New producer ids that brokers gave out", self.producer_ids_granted.clone());
        registry.register("transactional_ids_granted", "New producer ids that came with a transactional id", self.transactional_ids_granted.clone());
        registry.register("fencing_errors", "Responses that told a producer it had lost its id or transaction", self.fencing_errors.clone());
        registry.register("verdicts", "Producer starts refused, delayed or clamped", self.verdicts.clone());
        registry.register("late_requests", "Requests stopped, held or left unchecked because they may be out of order", self.late_requests.clone());
        registry.register("findings", "Faults that are reported and never enforced", self.findings.clone());
        registry.register("stragglers", "Transactions that seemed abandoned", self.stragglers.clone());
        registry.register("hindsights", "What became of those that observe mode would have aborted", self.dry_run_outcomes.clone());
        registry.register("scans", "Passes in search of hanging transactions", self.scans.clone());
        // An unknown value has no series, so that no alert mistakes it for zero.
        for (name, help, value) in [
            ("found_open_transactions", "Open since before the proxy started", self.open_at_startup.lock().known()),
            ("hanging_transactions", "Open on a partition, and unknown to any coordinator", scan.hanging),
            ("scan_blind", "1 while the scan may miss hanging transactions", scan.is_blind.map(usize::from)),
            ("scanned_partitions", "Partitions that the last pass read", scan.partitions_read),
            ("skipped_partitions", "Partitions that it could not read", scan.partitions_skipped),
        ] {
            if let Some(value) = value {
                registry.register(name, help, gauge(value));
            }
        }
        registry.register("replicas", "Replicas that this one knows, itself among them", self.replicas.clone());
        registry.register("replica_policies", "Different policies among them", self.replica_policies.clone());
        registry.register("aborts_paused", "1 while the group of replicas is not whole", self.aborts_paused.clone());
        registry.register("state_topic_stale", "1 while this replica cannot use the state topic", self.state_topic_stale.clone());
        registry.register("state_records", "Records of the state topic", self.state_records.clone());
        registry.register("state_bytes", "Bytes in their values", self.state_bytes.clone());
        registry.register("state_records_unreadable", "Those of them that were skipped, whole or in part", self.state_records_unreadable.clone());
        registry.register("tracked_ids", "Transactional ids in the table", gauge(tables.tracked_ids));
        registry.register("holders", "Those of them whose holder is kept", gauge(tables.holders));
        registry.register("open_transactions", "Transactions seen to open and not to end", gauge(tables.open_transactions));
        registry.register("oldest_open_transaction_age_seconds", "Age of the oldest transaction that is open, or 0", ConstGauge::new(oldest_open.as_secs_f64()));
        registry.register("blocking_transactions", "Transactions that hold consumers back, and whose producer shows no life", blocking);
        registry.register("longest_transaction_seconds", "Age of the oldest open transaction, unless it waits for a Flink checkpoint", longest);
        registry.register("transaction_duration_seconds", "From a transaction's first write to its producer's end of it", self.latencies.transactions.clone());
        registry.register("commit_latency_seconds", "From forwarding a commit to the broker's acceptance", self.latencies.commits.clone());
        registry.register("table_overflows", "Times that a full table let something pass unchecked", overflows);
        registry.register("log_lines_dropped", "Log lines lost to a slow reader", ConstCounter::new(dropped_log_lines));
        registry.register("audit_records_dropped", "Events lost to a flood or a failed write", ConstCounter::new(dropped_audit_records));
        let mut page = String::new();
        match open_metrics {
            true => text::encode(&mut page, &registry)?,
            false => prometheus_text::encode(&mut page, &registry)?,
        }
        Ok(page)
    }
}
