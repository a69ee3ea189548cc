//! Takes a suspect to its end, and asks the ledger again before each step.

use std::time::Duration;

use super::abort::{
    Coordinator, Description, Ending, Obstacle, Trouble, TroubleKind, describe_afresh, strike,
};
use super::hindsight::NEWS_DELAY;
use super::straggler::{Resolution, Said};
use super::{Ledger, Moment, Suspect};
use crate::base::Partition;
use crate::policy::Mode;

const RECHECK: Duration = Duration::from_millis(100);
const VOTE_RECHECK: Duration = Duration::from_millis(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A suspect queues for its turn this long before it is due, so that of many at once the oldest go first.
const QUEUE_AHEAD: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Ended(Ending),
    Stopped(Obstacle),
    /// The coordinator cannot be asked. The clocks start again when it can.
    Postponed(Trouble),
}

impl From<Obstacle> for Conclusion {
    fn from(obstacle: Obstacle) -> Self {
        Self::Stopped(obstacle)
    }
}

impl From<Trouble> for Conclusion {
    fn from(trouble: Trouble) -> Self {
        match trouble.kind {
            TroubleKind::Rejected | TroubleKind::Unanswered => Self::Postponed(trouble),
            _ => Self::Ended(Ending::Failed(trouble)),
        }
    }
}

impl Conclusion {
    /// What it is reported as, if it can come again for the same transaction and is then no news.
    fn said(&self) -> Option<Said> {
        Some(match self {
            Self::Ended(Ending::Failed(_)) => Said::Failed,
            Self::Stopped(Obstacle::TooManyAborts(_)) => Said::TooManyAborts,
            Self::Stopped(Obstacle::NoFencing) => Said::NoFencing,
            Self::Stopped(Obstacle::WritesElsewhere) => Said::WritesElsewhere,
            Self::Stopped(Obstacle::WritesUnknown(_)) => Said::WritesUnknown,
            _ => return None,
        })
    }

    fn resolution(&self) -> Resolution {
        match self {
            Self::Ended(Ending::Aborted { .. }) => Resolution::Aborted,
            Self::Ended(Ending::Overtaken { .. } | Ending::Unfenced { .. })
            | Self::Stopped(Obstacle::NotOngoing) => Resolution::Ended,
            Self::Ended(Ending::Observed) => Resolution::Observed,
            Self::Stopped(Obstacle::EvidenceGone | Obstacle::WritesElsewhere) => {
                Resolution::Dropped
            }
            Self::Stopped(Obstacle::NoAgreement(_)) | Self::Postponed(_) => Resolution::Postponed,
            Self::Ended(Ending::Failed(_))
            | Self::Stopped(
                Obstacle::TooManyAborts(_) | Obstacle::NoFencing | Obstacle::WritesUnknown(_),
            ) => Resolution::Retry,
            // Another transaction shows a producer at work where the proxy cannot see it.
            Self::Stopped(Obstacle::TwoPhase | Obstacle::AnotherTransaction) => Resolution::Left,
        }
    }
}

struct Pursuit<'a, C, R> {
    ledger: &'a Ledger,
    suspect: &'a Suspect,
    coordinator: &'a mut C,
    report: R,
    /// The partitions that the transaction was last seen to block.
    blocked: Vec<Partition>,
}

/// `report` is given how it ends, and before that any wait for `max_aborts_per_minute`. It is also given
/// the partitions that the transaction was last seen to block.
pub async fn pursue(
    ledger: &Ledger,
    suspect: &Suspect,
    coordinator: &mut impl Coordinator,
    report: impl FnMut(&Conclusion, &[Partition]),
) {
    let mut pursuit = Pursuit {
        ledger,
        suspect,
        coordinator,
        report,
        blocked: Vec::new(),
    };
    if suspect.is_early() {
        pursuit.sample_writes().await;
        return ledger.resolve(suspect, Resolution::Dropped, pursuit.now());
    }
    let attempt = pursuit.attempt().await;
    ledger.end_abort(suspect, attempt.as_ref().ok());
    let conclusion = match attempt {
        Ok(ending) => Conclusion::Ended(pursuit.rule_out_own_abort(ending).await),
        Err(conclusion) => conclusion,
    };
    // A failure before the time is up may have passed by then.
    if conclusion.resolution() != Resolution::Retry || pursuit.now() >= suspect.deadline() {
        pursuit.report(&conclusion);
    }
    if let Conclusion::Postponed(_) = conclusion {
        pursuit.await_coordinator().await;
    }
    ledger.resolve(suspect, conclusion.resolution(), pursuit.now());
}

impl<C: Coordinator, R: FnMut(&Conclusion, &[Partition])> Pursuit<'_, C, R> {
    async fn attempt(&mut self) -> Result<Ending, Conclusion> {
        let (ledger, suspect) = (self.ledger, self.suspect);
        let is_real = suspect.terms.mode == Mode::Enforce;
        self.coordinator.connect().await?;
        let first = self.describe().await?;
        let is_abortable = first.check(suspect.producer);
        // What cannot change is news only if the time runs out.
        if is_abortable == Err(Obstacle::NotOngoing) {
            return Err(Obstacle::NotOngoing.into());
        }
        self.wait_until(suspect.due() - QUEUE_AHEAD).await?;
        if is_real {
            ledger.aborts.lock().join(suspect.place());
        }
        self.wait_until(suspect.due()).await?;
        is_abortable?;
        if is_real {
            self.await_turn().await?;
        }
        ledger
            .check_unseen(suspect, &first, self.coordinator)
            .await?;

        ledger.propose(suspect, self.now());
        while !self.is_carried()? {
            self.sleep(VOTE_RECHECK).await;
        }
        let method = self
            .coordinator
            .connect()
            .await?
            .ok_or(Obstacle::NoFencing)?;
        if is_real {
            ledger.begin_abort(suspect, self.now())?;
        }
        let second = self.describe().await?;
        if !self.is_carried()? {
            return Err(Obstacle::EvidenceGone.into());
        }
        second.confirm(&first, suspect.producer)?;
        if !is_real {
            ledger.observe(suspect, second.timeout(), self.now())?;
            return Ok(Ending::Observed);
        }
        Ok(strike(self.coordinator, method, (suspect.producer, &second)).await)
    }

    /// If this fails, the first look is taken when the time is up.
    async fn sample_writes(&mut self) {
        let Ok(described) = describe_afresh(self.coordinator).await else {
            return;
        };
        if described.check(self.suspect.producer).is_ok() {
            let (ledger, suspect) = (self.ledger, self.suspect);
            let _ = (ledger.check_unseen(suspect, &described, self.coordinator)).await;
        }
    }

    async fn describe(&mut self) -> Result<Description, Trouble> {
        let description = self.coordinator.describe().await?;
        self.blocked.clone_from(&description.partitions);
        Ok(description)
    }

    async fn wait_until(&mut self, until: Moment) -> Result<(), Obstacle> {
        while self.now() < until {
            self.sleep(RECHECK.min(until.since(self.now()))).await;
            self.ledger.evidence_stands(self.suspect, self.now())?;
        }
        Ok(())
    }

    async fn await_turn(&mut self) -> Result<(), Obstacle> {
        loop {
            let rate = self.ledger.policy().max_aborts;
            if self
                .ledger
                .aborts
                .lock()
                .is_cleared(&self.suspect.place(), rate, self.now())
            {
                return Ok(());
            }
            self.report(&Obstacle::TooManyAborts(rate).into());
            self.sleep(RETRY_INTERVAL).await;
            self.ledger.evidence_stands(self.suspect, self.now())?;
        }
    }

    /// An objection comes with the life that it is based on, and is then no news.
    fn is_carried(&self) -> Result<bool, Obstacle> {
        let carried = self.ledger.is_carried(self.suspect, self.now());
        (self.ledger.evidence_stands(self.suspect, self.now())).and(carried)
    }

    /// A producer's own abort also leaves the epoch as it was, and may have come just before the proxy's.
    async fn rule_out_own_abort(&mut self, ending: Ending) -> Ending {
        let Ending::Unfenced { state, .. } = &ending else {
            return ending;
        };
        if self.ledger.sharing.is_some() {
            self.sleep(NEWS_DELAY).await;
        }
        if !self.ledger.was_ended_by_its_producer(self.suspect) {
            return ending;
        }
        Ending::Overtaken {
            state: state.clone(),
            hit_next: false,
        }
    }

    async fn await_coordinator(&mut self) {
        loop {
            self.sleep(RETRY_INTERVAL).await;
            let is_moot = self
                .ledger
                .evidence_stands(self.suspect, self.now())
                .is_err();
            if is_moot || describe_afresh(self.coordinator).await.is_ok() {
                return;
            }
        }
    }

    fn report(&mut self, conclusion: &Conclusion) {
        if (conclusion.said()).is_none_or(|said| self.ledger.is_news(self.suspect, said)) {
            (self.report)(conclusion, &self.blocked);
        }
    }

    async fn sleep(&mut self, duration: Duration) {
        self.coordinator.hang_up();
        self.coordinator.sleep_until(self.now() + duration).await;
    }

    fn now(&self) -> Moment {
        self.coordinator.now()
    }
}
