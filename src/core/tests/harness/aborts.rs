//! Runs the abort tasks that the sweep makes, and lets a test wait for what comes of them.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::coordinator::FakeCoordinator;
use super::events::Events;
use super::{Proxy, TICK};
use crate::abort::{AbortCandidate, AbortOutcome, SkipReason};
use crate::event::AbortReport;
use crate::policy::Trigger;
use crate::stragglers::{AbortTask, ShownTransaction};

/// The outcome of a task whose evidence did not hold. It has no event.
pub const CALLED_OFF: AbortOutcome = AbortOutcome::Skipped(SkipReason::EvidenceGone);
/// What has not happened after this long is taken never to happen.
const HOUR: Duration = Duration::from_secs(3_600);

type RunningTask = Pin<Box<dyn Future<Output = AbortOutcome>>>;

#[derive(Default)]
pub(super) struct AbortRunner {
    running: RefCell<Vec<RunningTask>>,
    /// The candidates that the test has not looked at yet.
    candidates: RefCell<Vec<AbortCandidate>>,
    /// The outcomes that the test has not looked at yet.
    outcomes: RefCell<Vec<AbortOutcome>>,
}

impl AbortRunner {
    pub fn spawn(&self, task: AbortTask, coordinator: &FakeCoordinator, events: &Events) {
        self.candidates.borrow_mut().push(task.candidate().clone());
        let (mut connection, events) = (coordinator.connect(&task.candidate().id), events.clone());
        let run = async move { task.run(&mut connection, |event| events.push(event)).await };
        self.running.borrow_mut().push(Box::pin(run));
    }

    pub fn poll(&self) {
        let context = &mut Context::from_waker(Waker::noop());
        self.running.borrow_mut().retain_mut(|task| {
            let Poll::Ready(outcome) = task.as_mut().poll(context) else {
                return true;
            };
            self.outcomes.borrow_mut().push(outcome);
            false
        });
    }
}

impl Proxy {
    /// Has a person ask for the abort of the id's transaction, as the coordinator describes it now.
    pub fn abort_by_hand(&self, id: &str) {
        let described = self.coordinator.describe(&id.into()).unwrap();
        let shown = ShownTransaction {
            id: id.into(),
            producer: described.producer.unwrap(),
            start_time_ms: described.start_time_ms,
        };
        let (mut connection, context) = (self.coordinator.connect(&shown.id), self.context.clone());
        let run = async move {
            context
                .core()
                .manual_aborts()
                .abort(&mut connection, &shown)
                .await
        };
        self.aborts.running.borrow_mut().push(Box::pin(run));
    }

    /// Lets up to `limit` pass, and stops at the first abort that is not skipped.
    pub fn abort_within(&self, limit: Duration) -> Option<AbortReport> {
        let end = self.now() + limit;
        let mut aborts = self.events.take_aborts();
        while aborts.is_empty() && self.now() < end {
            self.wait(TICK);
            aborts = self.events.take_aborts();
        }
        self.aborts.candidates.take();
        assert!(aborts.len() <= 1, "{aborts:?}");
        aborts.pop()
    }

    /// Asserts that the next abort is for `trigger`, and comes exactly this long from now.
    #[track_caller]
    pub fn assert_aborted_in(&self, wait: Duration, trigger: Trigger) {
        let outcome = self.outcome_in(wait, trigger);
        assert!(
            matches!(outcome, AbortOutcome::Aborted { .. }),
            "{outcome:?}"
        );
    }

    /// Asserts that observe mode reports an abort for `trigger`, exactly this long from now.
    #[track_caller]
    pub fn assert_observed_in(&self, wait: Duration, trigger: Trigger) {
        assert_eq!(self.outcome_in(wait, trigger), AbortOutcome::WouldAbort);
    }

    #[track_caller]
    pub fn assert_no_abort_for(&self, duration: Duration) {
        let abort = self.abort_within(duration);
        assert!(abort.is_none(), "{abort:?}");
    }

    /// Asserts that nothing is aborted within an hour, and that these reasons are reported.
    #[track_caller]
    pub fn assert_left_open(&self, reasons: &[SkipReason]) {
        self.assert_no_abort_for(HOUR);
        assert_eq!(self.events.take_skip_reasons(), reasons);
    }

    /// Lets a tick pass, and gives the straggler that the sweeps have found since the last call. It
    /// is either a candidate for an abort, or is left open for a reason.
    #[track_caller]
    pub fn next_straggler(&self) -> Option<Result<AbortCandidate, SkipReason>> {
        self.wait(TICK);
        let candidates = self.aborts.candidates.take().into_iter().map(Ok);
        let skipped = self.events.take_skip_reasons().into_iter().map(Err);
        let mut found: Vec<_> = candidates.chain(skipped).collect();
        assert!(found.len() <= 1, "{found:?}");
        found.pop()
    }

    /// Gives [`Proxy::next_straggler`], which must be a candidate.
    #[track_caller]
    pub fn next_candidate(&self) -> AbortCandidate {
        self.next_straggler().expect("no straggler").unwrap()
    }

    /// Gives the reason why [`Proxy::next_straggler`] is left open, or `None` for a candidate.
    #[track_caller]
    pub fn next_skip_reason(&self) -> Option<SkipReason> {
        self.next_straggler().expect("no straggler").err()
    }

    /// Lets time pass until an abort task has ended, unless one has ended since the last call.
    #[track_caller]
    pub fn next_outcome(&self) -> AbortOutcome {
        let end = self.now() + HOUR;
        while self.aborts.outcomes.borrow().is_empty() {
            assert!(self.now() < end, "no abort task has ended");
            self.wait(TICK);
        }
        self.aborts.outcomes.borrow_mut().remove(0)
    }

    /// Asserts that a task is still working on its candidate after this long.
    #[track_caller]
    pub fn assert_still_a_candidate_after(&self, duration: Duration) {
        self.wait(duration);
        assert_eq!(self.aborts.outcomes.take(), []);
        assert_eq!(self.aborts.running.borrow().len(), 1);
    }

    #[track_caller]
    fn outcome_in(&self, wait: Duration, trigger: Trigger) -> AbortOutcome {
        let began = self.now();
        let report = self.abort_within(HOUR).expect("no abort");
        assert_eq!(
            (self.now().since(began), report.candidate.terms.trigger),
            (wait, trigger)
        );
        report.outcome
    }
}
