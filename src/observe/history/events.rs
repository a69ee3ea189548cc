//! Makes an entry of each of the core's events that is a part of a producer's story.

use fencepost_core::abort::AbortOutcome;
use fencepost_core::admission::Action;
use fencepost_core::event::{AbortReport, Subject};
use fencepost_core::policy::Mode;
use fencepost_core::{Event, shape};

use super::{ClientInfo, History, HistoryEntry, HistoryEvent};
use crate::observe::Explanation;

impl History {
    /// Returns whether the event made an entry that is the first of its kind in a while.
    pub(in crate::observe) fn handle(&self, event: &Event, words: &Explanation) -> bool {
        let about = |event, subject: &Subject| {
            let who = ClientInfo::new(Some(&subject.client), &subject.matched.rule);
            self.entry(event, subject.mode, subject.id.as_ref(), who, words)
        };
        let entry = match event {
            Event::Violation(report) => {
                let event = match report.violation.action {
                    Action::Refuse => HistoryEvent::Refusal,
                    Action::Delay => HistoryEvent::Delay,
                    Action::Clamp => HistoryEvent::Clamp,
                };
                // A storm of producers has a new id or client id each time, and one stem.
                let stem = report
                    .advice()
                    .stem
                    .clone()
                    .filter(|_| report.violation.reason.is_budget());
                HistoryEntry {
                    stem,
                    ..about(event, &report.subject)
                }
            }
            Event::ProducerStarted(subject, _) => about(HistoryEvent::Start, subject),
            Event::Takeover(subject, _) => about(HistoryEvent::Takeover, subject),
            Event::Fenced { subject, .. } => about(HistoryEvent::Fenced, subject),
            Event::LateRequest(subject, _) => about(HistoryEvent::LateRequest, subject),
            Event::Abort(report) => self.abort_entry(report, words),
            Event::ManualAbort(report) => {
                let who = ClientInfo::new(report.client.as_ref(), &report.rule);
                HistoryEntry {
                    outcome: Some(report.outcome.name().to_owned()),
                    ..self.entry(
                        HistoryEvent::Abort,
                        Mode::Enforce,
                        report.id.as_ref(),
                        who,
                        words,
                    )
                }
            }
            Event::Finding(subject, _) => {
                // One entry stands for all of a host's ids that share a stem.
                let entry = about(HistoryEvent::Finding, subject);
                let stem = entry.transactional_id.as_deref().map(shape::stem);
                HistoryEntry { stem, ..entry }
            }
            Event::TimeoutNotLowered(..)
            | Event::InitEnded(_)
            | Event::NewProducerId { .. }
            | Event::Committed { .. }
            | Event::TransactionEnded { .. }
            | Event::DryRunEnded(_)
            | Event::Login(..)
            | Event::TooManyHeldRequests { .. } => return false,
        };
        self.add(entry)
    }

    fn abort_entry(&self, report: &AbortReport, words: &Explanation) -> HistoryEntry {
        let (event, outcome) = match &report.outcome {
            AbortOutcome::Skipped(_) => (HistoryEvent::Spared, None),
            outcome => (HistoryEvent::Abort, Some(outcome.name().to_owned())),
        };
        let candidate = &report.candidate;
        let who = ClientInfo::new(Some(&candidate.client), &candidate.rule);
        let entry = self.entry(event, candidate.terms.mode, Some(&candidate.id), who, words);
        HistoryEntry { outcome, ..entry }
    }
}
