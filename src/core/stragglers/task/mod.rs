//! Takes one abort candidate to its outcome, and checks the evidence again before each step.

mod samples;

use std::sync::Arc;
use std::time::Duration;

use super::pacer::Ticket;
use super::{Pacer, Triggers};
use crate::abort::{
    AbortCandidate, AbortOutcome, AbortProgress, Coordinator, CoordinatorError, Description,
    DryRun, SkipReason, reconnect_and_describe, send_abort,
};
use crate::base::{Moment, Partition};
use crate::event::{AbortReport, Event};
use crate::ids::{IdEntry, IdTable, LockOutcome};
use crate::peers::{Peers, Purpose, QuestionKind};
use crate::policy::{Mode, Trigger};

const RECHECK: Duration = Duration::from_millis(100);
const ANSWER_RECHECK: Duration = Duration::from_millis(10);
/// The longest time from asking the other replicas for a lock to the abort.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A candidate queues for its turn this long before it is due, so that of many at once the oldest
/// go first.
const QUEUE_AHEAD: Duration = Duration::from_millis(500);

/// An abort in the state [`AbortProgress::Verifying`]. Running it to its end makes the id `Idle`
/// again.
#[derive(Debug)]
#[must_use]
pub struct AbortTask {
    candidate: AbortCandidate,
    ids: Arc<IdTable>,
    triggers: Arc<Triggers>,
    pacer: Arc<Pacer>,
    peers: Arc<Peers>,
}

/// What an outcome means for the transaction's later attempts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FollowUp {
    Aborted,
    /// The coordinator does not have the transaction open.
    Ended,
    /// The abort was only reported. The trigger's clock runs on, for the dry run.
    Observed,
    /// The evidence did not hold. The transaction may become a candidate again.
    Dismissed,
    /// There was trouble that the producer may have had too, so every trigger's clock restarts. The
    /// network that failed may be the proxy's own.
    CoordinatorLost,
    /// The obstacle may pass, as a wrong password can. The abort is tried again after a pause.
    Retry,
    /// Such an obstacle stands in the way of this trigger alone.
    RetryTrigger,
    /// The transaction may still be open, and is left to the broker's timeout.
    LeaveAlone,
}

impl FollowUp {
    fn of(outcome: &AbortOutcome) -> Self {
        let reason = match outcome {
            AbortOutcome::Aborted { .. } | AbortOutcome::MarkerWritten => return Self::Aborted,
            AbortOutcome::Overtaken { .. } | AbortOutcome::Unfenced { .. } => return Self::Ended,
            AbortOutcome::WouldAbort => return Self::Observed,
            AbortOutcome::Failed(_) => return Self::Retry,
            AbortOutcome::Skipped(reason) => reason,
        };
        match reason {
            SkipReason::NotOngoing => Self::Ended,
            SkipReason::CoordinatorUnavailable(_) => Self::CoordinatorLost,
            SkipReason::TooManyAborts(_) | SkipReason::NoFencing | SkipReason::NoAgreement => {
                Self::Retry
            }
            SkipReason::WritesUnknown(_) => Self::RetryTrigger,
            // Another transaction shows that the producer is at work where the proxy cannot see it.
            SkipReason::TwoPhase | SkipReason::AnotherTransaction => Self::LeaveAlone,
            _ => Self::Dismissed,
        }
    }
}

impl AbortTask {
    pub(super) fn new(
        candidate: AbortCandidate,
        ids: &Arc<IdTable>,
        triggers: &Arc<Triggers>,
        pacer: &Arc<Pacer>,
        peers: &Arc<Peers>,
    ) -> Self {
        Self {
            candidate,
            ids: Arc::clone(ids),
            triggers: Arc::clone(triggers),
            pacer: Arc::clone(pacer),
            peers: Arc::clone(peers),
        }
    }

    pub fn candidate(&self) -> &AbortCandidate {
        &self.candidate
    }

    /// Gives `emit` the outcome if it is worth reporting, and before that any wait for
    /// `max_aborts_per_minute`.
    pub async fn run(
        self,
        coordinator: &mut impl Coordinator,
        emit: impl FnMut(Event),
    ) -> AbortOutcome {
        let mut attempt = Attempt {
            task: &self,
            coordinator,
            emit,
            partitions: Vec::new(),
            ticket: None,
            locked_at: None,
        };
        let outcome = match self.candidate.is_early() {
            true => attempt.sample_writes().await,
            false => attempt.run().await,
        };
        self.finish(FollowUp::of(&outcome), attempt.now());
        outcome
    }

    /// Changes the id's entry, but only if the candidate's evidence still holds. Both happen under
    /// one lock.
    fn if_still_met<T>(
        &self,
        now: Moment,
        edit: impl FnOnce(&mut IdEntry) -> T,
    ) -> Result<T, SkipReason> {
        let edited = self.ids.update(&self.candidate.id, |entry| {
            self.triggers
                .still_met(&self.candidate, entry, now)
                .then(|| edit(entry))
        });
        edited.flatten().ok_or(SkipReason::EvidenceGone)
    }

    fn finish(&self, follow_up: FollowUp, now: Moment) {
        let candidate = &self.candidate;
        self.ids.update(&candidate.id, |entry| {
            entry.set_abort_progress(AbortProgress::Idle);
            // Any other transaction is the next one of a producer that was alive after all.
            let holder = entry.holder_of(candidate)?;
            let open = holder.transaction_mut()?;
            match follow_up {
                FollowUp::Aborted => entry.note_aborted(candidate.producer),
                FollowUp::Ended if open.touched_at() <= candidate.raised_at => {
                    holder.forget_transaction(now)
                }
                FollowUp::Ended => open.restart_clocks(now),
                FollowUp::CoordinatorLost => {
                    open.restart_clocks(now);
                    open.abort_mut().note_coordinator_lost(now);
                }
                FollowUp::Retry => open.abort_mut().back_off(candidate.deadline(), None, now),
                FollowUp::RetryTrigger => {
                    let trigger = Some(candidate.terms.trigger);
                    open.abort_mut()
                        .back_off(candidate.deadline(), trigger, now)
                }
                FollowUp::LeaveAlone => open.abort_mut().leave_alone(),
                FollowUp::Dismissed | FollowUp::Observed => {}
            }
            Some(())
        });
    }
}

/// A task while it runs.
struct Attempt<'a, C, E> {
    task: &'a AbortTask,
    coordinator: &'a mut C,
    emit: E,
    /// The partitions that the transaction was last seen to block.
    partitions: Vec<Partition>,
    ticket: Option<Ticket>,
    /// When the other replicas were asked for their lock.
    locked_at: Option<Moment>,
}

impl<C: Coordinator, E: FnMut(Event)> Attempt<'_, C, E> {
    async fn run(&mut self) -> AbortOutcome {
        let (Ok(outcome) | Err(outcome)) = self.verify_and_send().await;
        self.release(&outcome);
        let outcome = self.rule_out_producers_own_abort(outcome).await;
        // An obstacle that is met before the threshold may have passed by then.
        let may_pass = matches!(
            FollowUp::of(&outcome),
            FollowUp::Retry | FollowUp::RetryTrigger
        );
        if !may_pass || self.now() >= self.task.candidate.deadline() {
            self.report(&outcome);
        }
        if let AbortOutcome::Skipped(SkipReason::CoordinatorUnavailable(_)) = outcome {
            self.await_coordinator().await;
        }
        outcome
    }

    /// The steps of an abort, in order. A step that does not pass returns early with its outcome.
    async fn verify_and_send(&mut self) -> Result<AbortOutcome, AbortOutcome> {
        let (task, candidate) = (self.task, &self.task.candidate);
        let enforces = candidate.terms.mode == Mode::Enforce;

        // 1. Describe the transaction, and wait for the threshold.
        self.coordinator.connect().await?;
        let first = self.describe().await?;
        let is_abortable = first.check(candidate.producer);
        if is_abortable == Err(SkipReason::NotOngoing) {
            return Err(SkipReason::NotOngoing.into());
        }
        self.wait_until(candidate.due() - QUEUE_AHEAD).await?;
        self.ticket = enforces.then(|| task.pacer.join(candidate));
        self.wait_until(candidate.due()).await?;
        // A two-phase transaction is worth reporting only now that its time is up.
        is_abortable?;

        // 2. Take a turn, and ask the partitions' leaders and the other replicas about signs of
        //    life.
        self.await_turn().await?;
        match self.check_unseen_work(&first).await {
            // A heartbeat that has stopped is evidence by itself, and a lack of writes is not.
            Err(SkipReason::WritesUnknown(_)) if candidate.terms.trigger == Trigger::Silent => {}
            checked => checked?,
        }
        self.ask_for_lock()?;
        while !self.has_agreement()? {
            self.sleep(ANSWER_RECHECK).await;
        }

        // 3. Keep successors out, and describe again to be sure that it is still the same
        //    transaction.
        let method = self
            .coordinator
            .connect()
            .await?
            .ok_or(SkipReason::NoFencing)?;
        if enforces {
            task.if_still_met(self.now(), |entry| {
                entry.set_abort_progress(AbortProgress::Sending)
            })?;
        }
        let second = self.describe().await?;
        if !self.has_agreement()? {
            return Err(SkipReason::EvidenceGone.into());
        }
        second.confirm(&first, candidate.producer)?;

        // 4 and 5. Abort, and confirm.
        if !enforces {
            self.begin_dry_run(&second)?;
            return Ok(AbortOutcome::WouldAbort);
        }
        Ok(send_abort(self.coordinator, method, candidate.producer, &second).await)
    }

    /// Lets successors in again on every replica, and gives up the turn.
    fn release(&mut self, outcome: &AbortOutcome) {
        let (task, follow_up) = (self.task, FollowUp::of(outcome));
        let AbortCandidate {
            id,
            producer,
            terms,
            ..
        } = &task.candidate;
        if self.locked_at.is_some() && terms.mode == Mode::Enforce {
            task.peers
                .release(id, (follow_up == FollowUp::Aborted).then_some(*producer));
        }
        task.ids.update(id, |entry| {
            entry.set_abort_progress(AbortProgress::Concluding)
        });
        if let Some(ticket) = self.ticket.take() {
            let was_sent = !matches!(outcome, AbortOutcome::Failed(_) | AbortOutcome::Skipped(_));
            task.pacer.leave(ticket, was_sent);
        }
    }

    async fn await_turn(&mut self) -> Result<(), SkipReason> {
        while let Some(ticket) = &self.ticket
            && let Err(rate) = self.task.pacer.check_turn(ticket, self.now())
        {
            self.report(&SkipReason::TooManyAborts(rate).into());
            self.sleep(RETRY_INTERVAL).await;
            self.check_evidence()?;
        }
        Ok(())
    }

    fn ask_for_lock(&mut self) -> Result<(), SkipReason> {
        let (
            AbortTask {
                candidate, peers, ..
            },
            now,
        ) = (self.task, self.now());
        let (producer, mode) = (candidate.producer, candidate.terms.mode);
        if peers.in_group() {
            if !peers.ask(
                &candidate.id,
                Purpose::Lock {
                    producer,
                    mode,
                    is_by_hand: false,
                },
                QuestionKind::Lock,
                now,
            ) {
                return Err(SkipReason::EvidenceGone);
            }
            self.locked_at = Some(now);
        }
        Ok(())
    }

    /// Gives false while the other replicas' answers are awaited. The evidence is checked with those
    /// answers in it.
    fn has_agreement(&self) -> Result<bool, SkipReason> {
        let (AbortTask { candidate, ids, .. }, now) = (self.task, self.now());
        let Some(locked_at) = self.locked_at else {
            return self.check_evidence().map(|()| true);
        };
        let outcome = ids
            .update(&candidate.id, |entry| entry.peers()?.lock)
            .flatten();
        let outcome =
            outcome.and_then(|(asked_at, outcome)| (asked_at == locked_at).then_some(outcome));
        if outcome == Some(LockOutcome::Unanswered) && self.task.peers.is_whole(locked_at, now) {
            return Err(SkipReason::NoAgreement);
        }
        self.check_evidence()?;
        match outcome {
            Some(LockOutcome::Refused | LockOutcome::Unanswered) => Err(SkipReason::EvidenceGone),
            _ if now.since(locked_at) > ANSWER_TIMEOUT => Err(SkipReason::NoAgreement),
            Some(LockOutcome::Granted) => Ok(true),
            None => Ok(false),
        }
    }

    fn begin_dry_run(&self, described: &Description) -> Result<(), SkipReason> {
        let (candidate, now) = (&self.task.candidate, self.now());
        self.task.if_still_met(now, |entry| {
            if let Some(holder) = entry.holder_mut() {
                holder.set_timeout(described.timeout());
            }
            if let Some(open) = entry.transaction_mut() {
                open.abort_mut().note_observed(candidate.terms.trigger);
            }
            entry
                .dry_runs_mut()
                .push(DryRun::new(candidate.clone(), now));
        })
    }

    /// A producer's own abort also leaves the epoch as it was, and may have come just before the
    /// proxy's.
    async fn rule_out_producers_own_abort(&mut self, outcome: AbortOutcome) -> AbortOutcome {
        let AbortOutcome::Unfenced { state, .. } = &outcome else {
            return outcome;
        };
        let AbortTask {
            candidate,
            ids,
            peers,
            triggers,
            ..
        } = self.task;
        let asked_at = self.now();
        let is_answered =
            || ids.update(&candidate.id, |entry| entry.has_answers_since(asked_at)) != Some(false);
        if peers.look(&candidate.id, asked_at) {
            while !is_answered() && self.now() < asked_at + ANSWER_TIMEOUT {
                self.sleep(ANSWER_RECHECK).await;
            }
        }
        let was_ended_by_producer = ids.update(&candidate.id, |entry| {
            let is_ending = (triggers.observe(&candidate.id, entry, self.now()))
                .is_some_and(|observed| observed.may_be_ending());
            entry
                .holder()
                .is_some_and(|holder| is_ending || holder.may_have_ended_since(candidate.raised_at))
        });
        match was_ended_by_producer {
            Some(true) => AbortOutcome::Overtaken {
                state: state.clone(),
                hit_next: false,
            },
            Some(false) | None => outcome,
        }
    }

    async fn await_coordinator(&mut self) {
        loop {
            self.sleep(RETRY_INTERVAL).await;
            if self.check_evidence().is_err()
                || reconnect_and_describe(self.coordinator).await.is_ok()
            {
                return;
            }
        }
    }

    fn report(&mut self, outcome: &AbortOutcome) {
        let is_worth_reporting = match outcome {
            // Nothing is blocked, or the sweep will look at the transaction again.
            AbortOutcome::Skipped(SkipReason::EvidenceGone | SkipReason::NotOngoing) => false,
            // These can come again at each attempt.
            AbortOutcome::Failed(_) => self.is_first_report(outcome.name()),
            AbortOutcome::Skipped(
                reason @ (SkipReason::TooManyAborts(_)
                | SkipReason::NoFencing
                | SkipReason::NoAgreement
                | SkipReason::WritesElsewhere
                | SkipReason::WritesUnknown(_)),
            ) => self.is_first_report(reason.name()),
            _ => true,
        };
        if is_worth_reporting {
            (self.emit)(Event::Abort(Box::new(AbortReport {
                candidate: self.task.candidate.clone(),
                outcome: outcome.clone(),
                partitions: self.partitions.clone(),
            })));
        }
    }

    fn is_first_report(&self, name: &'static str) -> bool {
        let AbortTask { candidate, ids, .. } = self.task;
        let is_first = ids.update(&candidate.id, |entry| {
            let open = entry.holder_if(candidate.producer)?.transaction_mut()?;
            Some(open.abort_mut().report_once(name))
        });
        is_first.flatten().unwrap_or(true)
    }

    async fn describe(&mut self) -> Result<Description, CoordinatorError> {
        let description = self.coordinator.describe().await?;
        self.partitions.clone_from(&description.partitions);
        Ok(description)
    }

    async fn wait_until(&mut self, until: Moment) -> Result<(), SkipReason> {
        while self.now() < until {
            self.sleep(RECHECK.min(until.since(self.now()))).await;
            self.check_evidence()?;
        }
        Ok(())
    }

    fn check_evidence(&self) -> Result<(), SkipReason> {
        self.task.if_still_met(self.now(), |_| ())
    }

    async fn sleep(&mut self, duration: Duration) {
        self.coordinator.disconnect();
        self.coordinator.sleep_until(self.now() + duration).await;
    }

    fn now(&self) -> Moment {
        self.coordinator.now()
    }
}
