//! A straggler that the sweep leaves open, on its way to being reported.

use crate::abort::{AbortCandidate, Description, SkipReason};
use crate::event::{AbortReport, Event};

#[derive(Debug)]
pub struct SkippedStraggler {
    pub candidate: AbortCandidate,
    pub reason: SkipReason,
}

impl SkippedStraggler {
    /// The coordinator's `description` adds the partitions that the transaction blocks. Gives
    /// `None` if the description shows that the transaction has ended.
    pub fn into_event(self, description: Option<Description>) -> Option<Event> {
        let partitions = match description {
            Some(found) if found.check(self.candidate.producer) == Err(SkipReason::NotOngoing) => {
                return None;
            }
            Some(found) => found.partitions,
            None => Vec::new(),
        };
        Some(Event::Abort(Box::new(AbortReport {
            candidate: self.candidate,
            outcome: self.reason.into(),
            partitions,
        })))
    }
}
