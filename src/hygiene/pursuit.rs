//! Takes a suspect to its end, and asks the ledger again before each step.

use std::time::Duration;

use super::abort::{Coordinator, Description, Ending, Method, Obstacle, Trouble, TroubleKind};
use super::abort::{describe_afresh, strike};
use super::straggler::Resolution;
use super::{Ledger, Moment, Suspect};
use crate::domain::Partition;
use crate::policy::Mode;

const RECHECK: Duration = Duration::from_millis(100);
const VOTE_RECHECK: Duration = Duration::from_millis(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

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
            TroubleKind::Denied | TroubleKind::Unsupported => Self::Ended(Ending::Failed(trouble)),
            TroubleKind::Rejected | TroubleKind::Unanswered => Self::Postponed(trouble),
        }
    }
}

/// `report` is also given the partitions that the transaction was last seen to block.
pub async fn pursue(
    ledger: &Ledger,
    suspect: &Suspect,
    coordinator: &mut impl Coordinator,
    report: impl FnOnce(&Conclusion, &[Partition]),
) {
    let mut blocked = Vec::new();
    let attempt = attempt(ledger, suspect, coordinator, &mut blocked).await;
    let conclusion = attempt.map_or_else(|stop| stop, Conclusion::Ended);
    let aborted = matches!(conclusion, Conclusion::Ended(Ending::Aborted { .. }));
    ledger.end_abort(suspect, aborted);
    report(&conclusion, &blocked);
    let resolution = match conclusion {
        Conclusion::Ended(Ending::Aborted { .. }) => Resolution::Aborted,
        Conclusion::Ended(Ending::Overtaken { .. }) | Conclusion::Stopped(Obstacle::NotOngoing) => {
            Resolution::Ended
        }
        Conclusion::Ended(Ending::Observed) => Resolution::Observed,
        Conclusion::Stopped(Obstacle::EvidenceGone) => Resolution::Dropped,
        Conclusion::Stopped(Obstacle::NoAgreement(_)) => Resolution::Postponed,
        // Another transaction shows a producer at work where the proxy cannot see it.
        Conclusion::Ended(Ending::Failed(_)) | Conclusion::Stopped(_) => Resolution::Left,
        Conclusion::Postponed(_) => {
            await_coordinator(ledger, suspect, coordinator).await;
            Resolution::Postponed
        }
    };
    ledger.resolve(suspect, resolution, coordinator.now());
}

async fn attempt(
    ledger: &Ledger,
    suspect: &Suspect,
    coordinator: &mut impl Coordinator,
    blocked: &mut Vec<Partition>,
) -> Result<Ending, Conclusion> {
    let mut note = |description: &Description| blocked.clone_from(&description.partitions);
    let first = describe_afresh(coordinator).await.map_err(Conclusion::from);
    let first = first.and_then(|first| {
        note(&first);
        first.check(suspect.producer)?;
        Ok(first)
    });
    // What cannot change is news only if the time runs out.
    if let Err(stop @ (Conclusion::Postponed(_) | Conclusion::Stopped(Obstacle::NotOngoing))) =
        first
    {
        return Err(stop);
    }
    while coordinator.now() < suspect.due() {
        let next = suspect.due().min(coordinator.now() + RECHECK);
        coordinator.sleep_until(next).await;
        ledger.evidence_stands(suspect, coordinator.now())?;
    }
    let first = first?;

    ledger.propose(suspect, coordinator.now());
    while !is_carried(ledger, suspect, coordinator.now())? {
        let next = coordinator.now() + VOTE_RECHECK;
        coordinator.sleep_until(next).await;
    }
    let method = Method::at(coordinator.connect().await?);
    if suspect.terms.mode == Mode::Enforce {
        ledger.begin_abort(suspect, coordinator.now())?;
    }
    let second = coordinator.describe().await?;
    note(&second);
    if !is_carried(ledger, suspect, coordinator.now())? {
        return Err(Obstacle::EvidenceGone.into());
    }
    second.confirm(&first, suspect.producer)?;
    if suspect.terms.mode == Mode::Observe {
        ledger.observe(suspect, second.timeout(), coordinator.now())?;
        return Ok(Ending::Observed);
    }
    ledger.allow_abort(coordinator.now())?;
    Ok(strike(coordinator, method, (suspect.producer, &second)).await)
}

/// An objection comes with the life that it is based on, and is then no news.
fn is_carried(ledger: &Ledger, suspect: &Suspect, now: Moment) -> Result<bool, Obstacle> {
    let carried = ledger.is_carried(suspect, now);
    ledger.evidence_stands(suspect, now).and(carried)
}

async fn await_coordinator(ledger: &Ledger, suspect: &Suspect, coordinator: &mut impl Coordinator) {
    loop {
        let next = coordinator.now() + RETRY_INTERVAL;
        coordinator.sleep_until(next).await;
        let moot = ledger.evidence_stands(suspect, coordinator.now()).is_err();
        if moot || describe_afresh(coordinator).await.is_ok() {
            return;
        }
    }
}
