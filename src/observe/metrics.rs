//! The metrics' names and labels. A label's values come from the policy or from a fixed set.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::hygiene::Census;
use fencepost_core::policy::PolicyHash;
use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeLabelSet, prometheus_text, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::Count;
use super::histogram::{Histogram, Series};
use super::scan::ScanState;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct RuleLabels {
    pub rule: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct VerdictLabels {
    pub rule: String,
    pub verdict: &'static str,
    pub reason: &'static str,
    pub mode: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct FindingLabels {
    pub rule: String,
    pub reason: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct AbortLabels {
    pub rule: String,
    pub outcome: &'static str,
    pub reason: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct FencingLabels {
    pub rule: String,
    pub error: &'static str,
}

/// A name, and one of a fixed set of words.
type Label = [(&'static str, &'static str); 1];

#[derive(Default)]
pub struct Metrics {
    pub ready: Gauge,
    pub nodes_served: Gauge,
    pub nodes_unserved: Gauge,
    pub connections: Gauge,
    pub connection_failures: Family<Label, Counter>,
    pub limits_reached: Family<Label, Counter>,
    pub locked_out: Gauge,
    pub logins_failed: Counter,
    pub certificate_expiry: Family<Label, Gauge>,
    pub certificates_rejected: Gauge,
    pub policy_loads: Counter,
    pub policy_rejected: Gauge,
    pub policy_expired_rules: Gauge,
    pub policy_enforcing_rules: Gauge,
    pub overrides: Gauge,
    pub granted: Family<RuleLabels, Counter>,
    pub granted_named: Family<RuleLabels, Counter>,
    pub fencing_errors: Family<FencingLabels, Counter>,
    /// Of transactions that their producers aborted, and of those that they committed.
    pub durations: [Arc<Histogram>; 2],
    pub commit_latency: Arc<Histogram>,
    pub verdicts: Family<VerdictLabels, Counter>,
    pub findings: Family<FindingLabels, Counter>,
    pub stragglers: Family<AbortLabels, Counter>,
    pub hindsights: Family<AbortLabels, Counter>,
    pub found_open: Mutex<Count>,
    pub scans: Family<Label, Counter>,
    pub replicas: Family<Label, Gauge>,
    pub replica_policies: Gauge,
    pub aborts_paused: Gauge,
    pub state_topic_stale: Gauge,
    pub state_records: Family<Label, Counter>,
    pub state_bytes: Family<Label, Counter>,
    pub state_records_unreadable: Counter,
}

/// What is counted elsewhere.
pub struct Readings {
    pub census: Census,
    pub hanging: Count,
    pub scan: ScanState,
    pub oldest_open: Duration,
    pub buffer_bytes: usize,
    pub spliced_bytes: u64,
    pub policy: PolicyHash,
    pub dropped_log_lines: u64,
    pub dropped_audit_records: u64,
}

impl Metrics {
    /// As OpenMetrics, or else in Prometheus's own text format.
    #[rustfmt::skip]
    pub fn render(&self, open_metrics: bool, readings: Readings) -> Result<String, fmt::Error> {
        let Readings { census, hanging, scan, oldest_open, buffer_bytes, spliced_bytes, policy, dropped_log_lines, dropped_audit_records } = readings;
        let gauge = |value: usize| ConstGauge::new(value as i64);
        let overflows = Family::<Label, Counter>::default();
        overflows.get_or_create(&[("table", "ids")]).inc_by(census.id_overflows);
        overflows.get_or_create(&[("table", "holders")]).inc_by(census.holder_overflows);
        overflows.get_or_create(&[("table", "budgets")]).inc_by(census.budget_overflows);

        let mut r = Registry::with_prefix("fencepost");
        r.register("ready", "1 while clients can be served", self.ready.clone());
        r.register("nodes_served", "Nodes with an open port", self.nodes_served.clone());
        r.register("nodes_unserved", "Nodes whose port could not be opened", self.nodes_unserved.clone());
        r.register("connections", "Open client connections", self.connections.clone());
        r.register("connection_failures", "Client connections that the proxy ended", self.connection_failures.clone());
        r.register("buffer_bytes", "Memory held for slow peers and unfinished responses", gauge(buffer_bytes));
        r.register("spliced_bytes", "Bytes that passed without being copied", ConstCounter::new(spliced_bytes));
        r.register("limits_reached", "Times that a limit on memory or held requests slowed a client", self.limits_reached.clone());
        r.register("locked_out", "1 while the brokers accept no login of the proxy's own", self.locked_out.clone());
        r.register("logins_failed", "Clients' SASL logins that a broker refused", self.logins_failed.clone());
        r.register("certificate_expiry_timestamp_seconds", "When a certificate in use expires", self.certificate_expiry.clone());
        r.register("certificates_rejected", "Certificates whose files are now unusable", self.certificates_rejected.clone());
        r.register("policy", "The policy in force", Info::new([("hash", policy.to_string())]));
        r.register("policy_loads", "Policies put in force, the first among them", self.policy_loads.clone());
        r.register("policy_rejected", "1 while the policy's files cannot be used", self.policy_rejected.clone());
        r.register("policy_expired_rules", "Rules that are past their date", self.policy_expired_rules.clone());
        r.register("policy_enforcing_rules", "Rules that are not in observe mode, the default among them", self.policy_enforcing_rules.clone());
        r.register("overrides", "Overrides in force", self.overrides.clone());
        r.register("producer_ids_granted", "New producer ids that brokers gave out", self.granted.clone());
        r.register("transactional_ids_granted", "New producer ids that came with a transactional id", self.granted_named.clone());
        r.register("fencing_errors", "Responses that told a producer it had lost its id or transaction", self.fencing_errors.clone());
        r.register("verdicts", "Producer starts refused, delayed or clamped", self.verdicts.clone());
        r.register("findings", "Faults that are reported and never enforced", self.findings.clone());
        r.register("stragglers", "Transactions that seemed abandoned", self.stragglers.clone());
        r.register("hindsights", "What became of those that observe mode would have aborted", self.hindsights.clone());
        r.register("scans", "Passes in search of hanging transactions", self.scans.clone());
        let (read, skipped) = match scan {
            ScanState::Done { read, skipped, .. } => (Some(read), skipped.known()),
            _ => (None, None),
        };
        let blind = (!matches!(scan, ScanState::Off)).then(|| scan.gap().is_some().into());
        // What is unknown has no series, so that nothing takes it for zero.
        for (name, help, value) in [
            ("found_open_transactions", "Open since before the proxy started", self.found_open.lock().known()),
            ("hanging_transactions", "Open on a partition, and unknown to any coordinator", hanging.known()),
            ("scan_blind", "1 while the scan may miss hanging transactions", blind),
            ("scanned_partitions", "Partitions that the last pass read", read),
            ("skipped_partitions", "Partitions that it could not read", skipped),
        ] {
            if let Some(value) = value {
                r.register(name, help, gauge(value));
            }
        }
        r.register("replicas", "Replicas that this one knows, itself among them", self.replicas.clone());
        r.register("replica_policies", "Different policies among them", self.replica_policies.clone());
        r.register("aborts_paused", "1 while the group of replicas is not whole", self.aborts_paused.clone());
        r.register("state_topic_stale", "1 while this replica cannot use the state topic", self.state_topic_stale.clone());
        r.register("state_records", "Records of the state topic", self.state_records.clone());
        r.register("state_bytes", "Bytes in their values", self.state_bytes.clone());
        r.register("state_records_unreadable", "Those of them that were skipped, whole or in part", self.state_records_unreadable.clone());
        r.register("tracked_ids", "Transactional ids in the table", gauge(census.tracked_ids));
        r.register("holders", "Those of them whose holder is kept", gauge(census.holders));
        r.register("open_transactions", "Transactions seen to open and not to end", gauge(census.open_transactions));
        r.register("oldest_open_transaction_age_seconds", "Age of the oldest transaction that is open, or 0", ConstGauge::new(oldest_open.as_secs_f64()));
        let outcomes = ["abort", "commit"].map(|outcome| Some([("outcome", outcome)]));
        let durations = Series(outcomes.into_iter().zip(self.durations.clone()).collect());
        r.register("transaction_duration_seconds", "From a transaction's first write to its producer's end of it", durations);
        let commits = Series(vec![(None, self.commit_latency.clone())]);
        r.register("commit_latency_seconds", "From forwarding a commit to the broker's acceptance", commits);
        r.register("table_overflows", "Times that a full table let something pass unchecked", overflows);
        r.register("log_lines_dropped", "Log lines lost to a slow reader", ConstCounter::new(dropped_log_lines));
        r.register("audit_records_dropped", "Events lost to a flood or a failed write", ConstCounter::new(dropped_audit_records));
        let mut page = String::new();
        match open_metrics {
            true => text::encode(&mut page, &r)?,
            false => prometheus_text::encode(&mut page, &r)?,
        }
        Ok(page)
    }
}
