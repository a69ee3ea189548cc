//! Chooses which of the core's events the audit log records.

use std::time::SystemTime;

use fencepost_core::Event;
use fencepost_core::abort::AbortCandidate;
use fencepost_core::base::{Moment, TransactionalId};
use serde_json::{Value, json};

use super::AuditLog;
use super::batch::{Entry, FoldedStarts};
use super::reader::FindingRecord;
use crate::observe::{Explanation, listed};

impl AuditLog {
    pub(in crate::observe) fn handle(&self, event: &Event, words: &Explanation, now: Moment) {
        match event {
            Event::InitEnded(report) => self.add(|| {
                let arrived = SystemTime::now() - now.since(report.arrived_at);
                Entry::FoldedStarts(FoldedStarts::new(report, arrived))
            }),
            Event::Abort(report) => {
                let mut fields = straggler(&report.candidate, report.outcome.name(), words);
                let partitions = &report.partitions;
                fields["partitions"] = json!((!partitions.is_empty()).then(|| listed(partitions)));
                self.event("straggler", report.candidate.policy, fields);
            }
            Event::ManualAbort(report) => {
                let (client, partitions) = (report.client.as_ref(), &report.partitions);
                let fields = json!({
                    "transactional_id": report.id.as_ref().map(TransactionalId::as_str),
                    "principal": client.map(|client| client.principal.name()),
                    "source": client.map(|client| client.source),
                    "client_id": client.map(|client| &*client.client_id),
                    "producer_id": report.producer.id.0,
                    "epoch": report.producer.epoch.0,
                    "rule": &*report.rule.name,
                    "outcome": report.outcome.name(),
                    "why": words.why,
                    "partitions": (!partitions.is_empty()).then(|| listed(partitions)),
                    "by": report.by,
                    "token": &*report.token,
                    "note": report.note,
                });
                self.event("abort_by_hand", report.policy, fields);
            }
            Event::DryRunEnded(result) => {
                let mut fields = straggler(&result.candidate, result.outcome.name(), words);
                fields["longest_ms"] = (result.longest.as_millis() as u64).into();
                self.event("hindsight", result.candidate.policy, fields);
            }
            Event::Finding(subject, _) => {
                let fields = json!({
                    "transactional_id": subject.id.as_ref().map(TransactionalId::as_str),
                    "principal": subject.client.principal.name(),
                    "source": subject.client.source,
                    "client_id": &*subject.client.client_id,
                    "rule": &*subject.matched.rule.name,
                    "reason": words.reason,
                    "why": words.why,
                });
                self.event(FindingRecord::EVENT, subject.matched.policy, fields);
            }
            Event::Violation(_)
            | Event::TimeoutNotLowered(..)
            | Event::ProducerStarted(..)
            | Event::Takeover(..)
            | Event::NewProducerId { .. }
            | Event::Fenced { .. }
            | Event::LateRequest(..)
            | Event::Committed { .. }
            | Event::TransactionEnded { .. }
            | Event::Login(..)
            | Event::TooManyHeldRequests { .. } => {}
        }
    }
}

fn straggler(candidate: &AbortCandidate, outcome: &str, words: &Explanation) -> Value {
    let AbortCandidate {
        client, producer, ..
    } = candidate;
    json!({
        "transactional_id": candidate.id.as_str(),
        "principal": client.principal.name(),
        "source": client.source,
        "client_id": &*client.client_id,
        "producer_id": producer.id.0,
        "epoch": producer.epoch.0,
        "rule": &*candidate.rule.name,
        "mode": candidate.terms.mode,
        "outcome": outcome,
        "reason": words.reason,
        "why": words.why,
    })
}
