//! An abort that a person has asked for. Their judgement replaces the evidence, and the other steps
//! are those of any abort.

use std::sync::Arc;
use std::time::Duration;

use crate::abort::{
    AbortOutcome, AbortProgress, Coordinator, CoordinatorError, CoordinatorErrorKind, SkipReason,
    send_abort,
};
use crate::base::{Moment, Producer, TransactionalId};
use crate::ids::{IdEntry, IdTable, LockOutcome};
use crate::peers::{Peers, Purpose, QuestionKind};
use crate::policy::Mode;

const RECHECK: Duration = Duration::from_millis(10);
/// An abort that is under way has ended within this time, unless its replica has died.
const OTHER_ABORT_WAIT: Duration = Duration::from_secs(20);
const ANSWER_WAIT: Duration = Duration::from_secs(5);
/// An abort that is sent later than this could outlast the other replicas' lock.
const OLDEST_LOCK: Duration = Duration::from_secs(7);

#[derive(Debug)]
pub struct ManualAborts {
    ids: Arc<IdTable>,
    peers: Arc<Peers>,
}

/// The transaction that the person was shown. No other is aborted in its place.
#[derive(Clone, Debug)]
pub struct ShownTransaction {
    pub id: TransactionalId,
    pub producer: Producer,
    pub start_time_ms: i64,
}

impl ManualAborts {
    pub(crate) fn new(ids: Arc<IdTable>, peers: Arc<Peers>) -> Self {
        Self { ids, peers }
    }

    /// This must run to its end, or the id's producers can no longer start.
    pub async fn abort(
        &self,
        coordinator: &mut impl Coordinator,
        shown: &ShownTransaction,
    ) -> AbortOutcome {
        let id = &shown.id;
        self.ids.upsert(id, IdEntry::begin_manual_abort);
        let take_over = |entry: &mut IdEntry, now: Moment| {
            let is_free =
                entry.abort_progress() == AbortProgress::Idle && entry.locked_by(now).is_none();
            if is_free {
                entry.set_abort_progress(AbortProgress::Sending);
            }
            is_free
        };
        let outcome = match (self.wait(coordinator, id, OTHER_ABORT_WAIT, take_over)).await {
            true => self.abort_while_holding(coordinator, shown).await,
            false => not_sent("another abort of it is under way"),
        };
        self.ids.upsert(id, IdEntry::end_manual_abort);
        outcome
    }

    /// Successors are held back on this replica already, and are let in again before this returns.
    async fn abort_while_holding(
        &self,
        coordinator: &mut impl Coordinator,
        shown: &ShownTransaction,
    ) -> AbortOutcome {
        let (id, producer, asked_at) = (&shown.id, shown.producer, coordinator.now());
        let lock = Purpose::Lock {
            producer,
            mode: Mode::Enforce,
            is_by_hand: true,
        };
        // Unlike a rule's abort, this one goes ahead while a replica is missing.
        let locked_at = (self.ids.update(id, |entry| entry.peers().is_some()) == Some(true)
            && self.peers.ask(id, lock, QuestionKind::Look, asked_at))
        .then_some(asked_at);
        let (Ok(outcome) | Err(outcome)) = self.check_and_send(coordinator, shown, locked_at).await;
        let was_aborted = matches!(outcome, AbortOutcome::Aborted { .. });
        if locked_at.is_some() {
            self.peers.release(id, was_aborted.then_some(producer));
        }
        self.ids.update(id, |entry| {
            entry.set_abort_progress(AbortProgress::Idle);
            if was_aborted {
                entry.note_aborted(producer);
            }
        });
        outcome
    }

    async fn check_and_send(
        &self,
        coordinator: &mut impl Coordinator,
        shown: &ShownTransaction,
        locked_at: Option<Moment>,
    ) -> Result<AbortOutcome, AbortOutcome> {
        let id = &shown.id;
        if let Some(locked_at) = locked_at {
            let answer = |entry: &mut IdEntry| {
                let (asked_at, outcome) = entry.peers()?.lock?;
                (asked_at == locked_at).then_some(outcome)
            };
            let is_answered = |entry: &mut IdEntry, _| answer(entry).is_some();
            self.wait(coordinator, id, ANSWER_WAIT, is_answered).await;
            if self.ids.update(id, answer).flatten() == Some(LockOutcome::Refused) {
                return Err(not_sent("another replica is aborting it"));
            }
        }
        let has_no_start = |entry: &mut IdEntry, _| entry.in_flight().open_inits().next().is_none();
        if !self.wait(coordinator, id, ANSWER_WAIT, has_no_start).await {
            return Err(not_sent("a producer is starting with its id"));
        }
        let method = coordinator.connect().await.map_err(AbortOutcome::Failed)?;
        let method = method.ok_or(SkipReason::NoFencing)?;
        let described = coordinator.describe().await.map_err(AbortOutcome::Failed)?;
        described.check(shown.producer)?;
        if described.start_time_ms != shown.start_time_ms {
            return Err(SkipReason::AnotherTransaction.into());
        }
        if locked_at.is_some_and(|at| coordinator.now().since(at) > OLDEST_LOCK) {
            return Err(not_sent("the cluster was too slow to answer, so try again"));
        }
        Ok(send_abort(coordinator, method, shown.producer, &described).await)
    }

    /// Gives false if `is_done` has not held within `limit`.
    async fn wait(
        &self,
        coordinator: &mut impl Coordinator,
        id: &TransactionalId,
        limit: Duration,
        is_done: impl Fn(&mut IdEntry, Moment) -> bool,
    ) -> bool {
        let deadline = coordinator.now() + limit;
        loop {
            let now = coordinator.now();
            if self.ids.upsert(id, |entry| is_done(entry, now)) {
                return true;
            }
            if now >= deadline {
                return false;
            }
            coordinator.sleep_until(now + RECHECK).await;
        }
    }
}

fn not_sent(cause: &str) -> AbortOutcome {
    AbortOutcome::Failed(CoordinatorError {
        kind: CoordinatorErrorKind::Rejected,
        cause: cause.to_owned(),
    })
}
