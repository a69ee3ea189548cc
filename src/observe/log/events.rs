//! The log line for each of the core's events.

use std::net::SocketAddr;

use fencepost_core::Event;
use fencepost_core::abort::{AbortCandidate, AbortOutcome};
use fencepost_core::admission::Action;
use fencepost_core::event::{AbortReport, Login, ManualAbortReport, Subject, ViolationReport};
use fencepost_core::findings::Finding;
use fencepost_core::late::{LateReason, LateRequest};
use fencepost_core::policy::Mode;
use tracing::{debug, info, warn};

use super::Log;
use crate::observe::{Explanation, listed, truncated};

/// Writes a line about a producer. Every such line names the client and its rule, and says why it
/// happened and what to change.
macro_rules! producer_line {
    ($level:ident, $event:expr, $client:expr, $id:expr, $rule:expr, $policy:expr, $mode:expr, $words:expr, $($rest:tt)+) => {
        tracing::$level!(
            event = $event,
            reason = $words.reason,
            rule = &*$rule.name,
            mode = $mode.name(),
            transactional_id = $id.map(|id| truncated(id.as_str())).as_deref(),
            principal = &*truncated($client.principal.name()),
            source = %$client.source,
            client_id = &*truncated(&$client.client_id),
            why = &*$words.why,
            fix = &*$words.fix,
            owner = $rule.owner.as_deref(),
            help = $rule.help.as_deref(),
            policy_hash = %$policy,
            $($rest)+
        )
    };
}

macro_rules! subject_line {
    ($level:ident, $event:expr, $subject:expr, $words:expr, $($rest:tt)+) => {{
        let Subject { client, id, matched, mode } = $subject;
        producer_line!($level, $event, client, id.as_ref(), matched.rule, matched.policy, mode, $words, $($rest)+)
    }};
}

macro_rules! straggler_line {
    ($level:ident, $event:expr, $candidate:expr, $words:expr, $($rest:tt)+) => {{
        let AbortCandidate { id, client, rule, policy, terms, producer, .. } = $candidate;
        producer_line!(
            $level, $event, client, Some(id), rule, policy, terms.mode, $words,
            producer_id = producer.id.0, epoch = producer.epoch.0, $($rest)+
        )
    }};
}

impl Log {
    #[rustfmt::skip]
    pub(in crate::observe) fn handle(&self, event: &Event, words: &Explanation) {
        match event {
            Event::Violation(report) => self.violation(report),
            Event::TimeoutNotLowered(subject, _) => {
                let Subject { client, matched, .. } = &**subject;
                if self.allows_producer_line(("unclamped", &matched.rule.name, &client.principal, client.source)) {
                    subject_line!(info, "unclamped", &**subject, words, "left a producer's timeout as it is");
                }
            }
            Event::Fenced { subject, error, .. } => {
                if self.allows_producer_line((&subject.id, &subject.client, words.reason)) {
                    subject_line!(info, "fenced", &**subject, words, error, "a producer was fenced");
                }
            }
            Event::LateRequest(subject, late) => self.late_request(subject, *late, words),
            Event::Abort(report) => abort(report, words),
            Event::ManualAbort(report) => manual_abort(report, words),
            Event::DryRunEnded(result) => {
                let (outcome, longest_ms) = (result.outcome.name(), result.longest.as_millis() as u64);
                let message = "a transaction that would have been aborted has ended";
                straggler_line!(info, "hindsight", &result.candidate, words, outcome, longest_ms, "{message}");
            }
            Event::Finding(subject, finding) => {
                let topic = match &**finding {
                    Finding::ReadUncommitted { topic } => Some(&**topic),
                    _ => None,
                };
                subject_line!(warn, "finding", &**subject, words, topic, "found a fault, which is only reported");
            }
            Event::Login(peer, login) => self.login(**peer, login),
            Event::TooManyHeldRequests { limit } => {
                self.limit_reached("max_held_requests", *limit, "a delayed producer is told to retry, and not held first");
            }
            Event::InitEnded(_)
            | Event::ProducerStarted(..)
            | Event::Takeover(..)
            | Event::NewProducerId { .. }
            | Event::Committed { .. }
            | Event::TransactionEnded { .. } => {}
        }
    }

    #[rustfmt::skip]
    fn violation(&self, report: &ViolationReport) {
        let (ViolationReport { subject, violation, .. }, advice) = (report, report.advice());
        let Subject { client, matched, mode, .. } = subject;
        let (event, message) = match (violation.action, mode) {
            (Action::Refuse, Mode::Enforce) => ("refusal", "refused a producer"),
            (Action::Refuse, Mode::Observe) => ("refusal", "would refuse a producer"),
            (Action::Delay, Mode::Enforce) => ("delay", "delayed a producer"),
            (Action::Delay, Mode::Observe) => ("delay", "would delay a producer"),
            (Action::Clamp, Mode::Enforce) => ("clamp", "lowered a producer's timeout"),
            (Action::Clamp, Mode::Observe) => ("clamp", "would lower a producer's timeout"),
        };
        // A storm of producers has a new id or client id each time, and one stem.
        let storm = (&matched.rule.name, violation.reason.name(), message, &client.principal, client.source, &advice.stem);
        if !violation.reason.is_budget() || self.allows_producer_line(storm) {
            let preset = advice.preset.map(|preset| preset.name());
            subject_line!(warn, event, subject, advice.explanation, stem = advice.stem, preset, "{message}");
        }
    }

    #[rustfmt::skip]
    fn late_request(&self, subject: &Subject, late: LateRequest, words: &Explanation) {
        let message = match (late.reason, subject.mode) {
            (LateReason::ReplicaUnheard, _) => "forwarded a request with its order unchecked",
            (LateReason::EarlierUnanswered, Mode::Enforce) => "held a request",
            (LateReason::EarlierUnanswered, Mode::Observe) => "would hold a request",
            (_, Mode::Enforce) => "stopped a request",
            (_, Mode::Observe) => "would stop a request",
        };
        let request = format!("{:?}", late.api);
        if self.allows_producer_line((&subject.id, &subject.client, words.reason, &request)) {
            subject_line!(warn, "late_request", subject, words, request, "{message}");
        }
    }

    fn login(&self, peer: SocketAddr, login: &Login) {
        match login {
            Login::Accepted(mechanism, principal) => {
                let (mechanism, principal) = (mechanism.name(), &*truncated(principal.name()));
                debug!(event = "logged_in", %peer, mechanism, principal, "a broker accepted a client");
            }
            Login::Rejected(mechanism) => {
                let mechanism = mechanism.name();
                if self.allows_failure(("login_failed", peer.ip(), mechanism)) {
                    info!(event = "login_failed", %peer, mechanism, "a broker refused a client's login");
                }
            }
            Login::Skipped => {
                let fix = "set the client's security.protocol to SASL_PLAINTEXT or SASL_SSL";
                if self.allows_failure(("login_skipped", peer.ip())) {
                    warn!(event = "login_skipped", %peer, fix, "a client sent requests with no login");
                }
            }
        }
    }
}

#[rustfmt::skip]
fn abort(AbortReport { candidate, outcome, partitions }: &AbortReport, words: &Explanation) {
    let partitions = (!partitions.is_empty()).then(|| listed(partitions));
    let message = match outcome {
        AbortOutcome::Skipped(_) => {
            return straggler_line!(info, "spared", candidate, words, partitions, "left a transaction open");
        }
        AbortOutcome::Aborted { .. } | AbortOutcome::MarkerWritten => "aborted a transaction",
        AbortOutcome::WouldAbort => "would abort a transaction",
        AbortOutcome::Overtaken { .. } => "an abort came second",
        AbortOutcome::Unfenced { .. } => "an abort did not fence its producer",
        AbortOutcome::Failed(_) => "could not abort a transaction",
    };
    straggler_line!(warn, "abort", candidate, words, outcome = outcome.name(), partitions, "{message}");
}

fn manual_abort(report: &ManualAbortReport, words: &Explanation) {
    let (client, partitions) = (report.client.as_ref(), &report.partitions);
    warn!(
        event = "abort_by_hand",
        outcome = report.outcome.name(),
        transactional_id = (report.id.as_ref())
            .map(|id| truncated(id.as_str()))
            .as_deref(),
        producer_id = report.producer.id.0,
        epoch = report.producer.epoch.0,
        principal = client
            .map(|client| truncated(client.principal.name()))
            .as_deref(),
        rule = &*report.rule.name,
        owner = report.rule.owner.as_deref(),
        partitions = (!partitions.is_empty()).then(|| listed(partitions)),
        by = report.by,
        token = &*report.token,
        why = words.why,
        "a person has asked for an abort"
    );
}
