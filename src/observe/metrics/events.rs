//! Counts the core's events.

use fencepost_core::Event;
use fencepost_core::abort::AbortCandidate;
use fencepost_core::event::Login;

use super::{
    AbortLabels, FencingLabels, FindingLabels, LateLabels, Metrics, RuleLabels, VerdictLabels,
};
use crate::observe::Explanation;
use crate::observe::audit::record::Verdict;

impl Metrics {
    pub(in crate::observe) fn handle(&self, event: &Event, words: &Explanation) {
        let reason = words.reason;
        let abort_labels = |candidate: &AbortCandidate, outcome| AbortLabels {
            rule: candidate.rule.name.to_string(),
            outcome,
            reason,
        };
        match event {
            Event::Violation(report) => {
                let labels = VerdictLabels {
                    rule: report.subject.matched.rule.name.to_string(),
                    verdict: Verdict::of(Some(&report.violation)).name(),
                    reason,
                    mode: report.subject.mode.name(),
                };
                self.verdicts.get_or_create(&labels).inc();
            }
            Event::NewProducerId {
                rule,
                transactional,
            } => {
                let labels = RuleLabels {
                    rule: rule.to_string(),
                };
                self.producer_ids_granted.get_or_create(&labels).inc();
                if *transactional {
                    self.transactional_ids_granted.get_or_create(&labels).inc();
                }
            }
            Event::Fenced { subject, error, .. } => {
                let rule = subject.matched.rule.name.to_string();
                self.fencing_errors
                    .get_or_create(&FencingLabels { rule, error })
                    .inc();
            }
            Event::LateRequest(subject, _) => {
                let labels = LateLabels {
                    rule: subject.matched.rule.name.to_string(),
                    reason,
                    mode: subject.mode.name(),
                };
                self.late_requests.get_or_create(&labels).inc();
            }
            Event::Committed { latency } => self.latencies.commits.observe(latency.as_secs_f64()),
            Event::TransactionEnded { commit, open_for } => {
                let labels = [("outcome", if *commit { "commit" } else { "abort" })];
                self.latencies
                    .transactions
                    .get_or_create(&labels)
                    .observe(open_for.as_secs_f64());
            }
            Event::Abort(report) => {
                let labels = abort_labels(&report.candidate, report.outcome.name());
                self.stragglers.get_or_create(&labels).inc();
            }
            Event::DryRunEnded(result) => {
                let labels = abort_labels(&result.candidate, result.outcome.name());
                self.dry_run_outcomes.get_or_create(&labels).inc();
            }
            Event::Finding(subject, _) => {
                let rule = subject.matched.rule.name.to_string();
                self.findings
                    .get_or_create(&FindingLabels { rule, reason })
                    .inc();
            }
            Event::Login(_, Login::Rejected(_)) => {
                self.logins_failed.inc();
            }
            Event::TooManyHeldRequests { .. } => self.count_limit_reached("max_held_requests"),
            Event::TimeoutNotLowered(..)
            | Event::InitEnded(_)
            | Event::ProducerStarted(..)
            | Event::Takeover(..)
            | Event::Login(..) => {}
        }
    }
}
