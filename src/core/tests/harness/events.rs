//! The events that the sessions, the sweep and the aborts have given.

use std::cell::RefCell;
use std::rc::Rc;

use crate::abort::{AbortOutcome, SkipReason};
use crate::admission::{InitRecord, Violation};
use crate::event::{AbortReport, Event};
use crate::findings::Finding;

/// Clones share one list. Each `take` method removes the events that it gives.
#[derive(Clone, Default)]
pub struct Events(Rc<RefCell<Vec<Event>>>);

impl Events {
    pub(super) fn push(&self, event: Event) {
        self.0.borrow_mut().push(event);
    }

    /// Takes the events for which `pick` gives a value, the oldest first.
    pub fn take<T>(&self, pick: impl Fn(&Event) -> Option<T>) -> Vec<T> {
        let mut taken = Vec::new();
        self.0.borrow_mut().retain(|event| {
            let picked = pick(event);
            let stays = picked.is_none();
            taken.extend(picked);
            stays
        });
        taken
    }

    pub fn take_findings(&self) -> Vec<Finding> {
        self.take(|event| match event {
            Event::Finding(_, finding) => Some(Finding::clone(finding)),
            _ => None,
        })
    }

    /// Takes the findings, and gives the client id that each one names.
    pub fn take_clients_with_findings(&self) -> Vec<String> {
        self.take(|event| match event {
            Event::Finding(subject, _) => Some(subject.client.client_id.to_string()),
            _ => None,
        })
    }

    pub fn take_violations(&self) -> Vec<Violation> {
        self.take(|event| match event {
            Event::Violation(report) => Some(report.violation.clone()),
            _ => None,
        })
    }

    /// Takes the record of each InitProducerId that has ended.
    pub fn take_init_records(&self) -> Vec<InitRecord> {
        self.take(|event| match event {
            Event::InitEnded(report) => Some(report.record.clone()),
            _ => None,
        })
    }

    /// Takes the reason for each timeout that was over its limit and was not lowered.
    pub fn take_reasons_not_to_clamp(&self) -> Vec<SkipReason> {
        self.take(|event| match event {
            Event::TimeoutNotLowered(_, reason) => Some(SkipReason::clone(reason)),
            _ => None,
        })
    }

    /// Takes the reason for each straggler that was reported and left open.
    pub fn take_skip_reasons(&self) -> Vec<SkipReason> {
        self.take(|event| match event {
            Event::Abort(report) => match &report.outcome {
                AbortOutcome::Skipped(reason) => Some(reason.clone()),
                _ => None,
            },
            _ => None,
        })
    }

    /// Takes the reports of the aborts that were not skipped, whatever came of them.
    pub fn take_aborts(&self) -> Vec<AbortReport> {
        self.take(|event| match event {
            Event::Abort(report) if !matches!(report.outcome, AbortOutcome::Skipped(_)) => {
                Some(AbortReport::clone(report))
            }
            _ => None,
        })
    }

    /// Runs `action`, and also gives the first violation that it caused. That event stays in the
    /// list.
    pub(super) fn with_violation<T>(&self, action: impl FnOnce() -> T) -> (T, Option<Violation>) {
        let earlier = self.0.borrow().len();
        let result = action();
        let events = self.0.borrow();
        let violation = events[earlier..].iter().find_map(|event| match event {
            Event::Violation(report) => Some(report.violation.clone()),
            _ => None,
        });
        (result, violation)
    }
}
