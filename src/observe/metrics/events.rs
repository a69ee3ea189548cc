//! Counts the core's events.

use fencepost_core::Event;
use fencepost_core::event::Login;
use fencepost_core::policy::Rule;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use super::{Metrics, RuleLabels};
use crate::observe::Explanation;
use crate::observe::audit::record::Verdict;

fn count(
    family: &Family<RuleLabels, Counter>,
    rule: &Rule,
    fixed: &[(&'static str, &'static str)],
) {
    family.get_or_create(&RuleLabels::new(rule, fixed)).inc();
}

impl Metrics {
    pub(in crate::observe) fn handle(&self, event: &Event, words: &Explanation) {
        let reason = ("reason", words.reason);
        match event {
            Event::Violation(report) => {
                let verdict = ("verdict", Verdict::of(Some(&report.violation)).name());
                let (rule, mode) = (&report.subject.matched.rule, report.subject.mode.name());
                count(&self.verdicts, rule, &[verdict, reason, ("mode", mode)]);
            }
            Event::NewProducerId {
                rule,
                transactional,
            } => self.count_producer_ids(rule, *transactional, 1),
            Event::Fenced { subject, error, .. } => {
                count(
                    &self.fencing_errors,
                    &subject.matched.rule,
                    &[("error", error)],
                );
            }
            Event::LateRequest(subject, _) => {
                let mode = ("mode", subject.mode.name());
                count(&self.late_requests, &subject.matched.rule, &[reason, mode]);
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
                let outcome = ("outcome", report.outcome.name());
                count(&self.stragglers, &report.candidate.rule, &[outcome, reason]);
            }
            Event::ManualAbort(report) => {
                let outcome = ("outcome", report.outcome.name());
                count(&self.stragglers, &report.rule, &[outcome, reason]);
            }
            Event::DryRunEnded(result) => {
                let outcome = ("outcome", result.outcome.name());
                count(
                    &self.dry_run_outcomes,
                    &result.candidate.rule,
                    &[outcome, reason],
                );
            }
            Event::Finding(subject, _) => count(&self.findings, &subject.matched.rule, &[reason]),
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
