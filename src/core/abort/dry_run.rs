//! Follows a transaction that observe mode would have aborted, to report what became of it.

use std::time::Duration;

use strum::IntoStaticStr;

use super::{AbortCandidate, TransactionKey};
use crate::base::Moment;

/// The names are the `outcome` of the log's `hindsight` event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum DryRunOutcome {
    /// The producer committed the transaction, so the abort would have been a mistake.
    Committed,
    /// The producer aborted the transaction itself.
    RolledBack,
    /// The transactional id was initialised again.
    Replaced,
    /// Nobody was seen to end the transaction, and it is past its timeout or no longer open.
    Expired,
}

#[derive(Clone, Debug)]
pub struct DryRunResult {
    pub candidate: AbortCandidate,
    pub outcome: DryRunOutcome,
    /// The longest that the trigger's clock ran. A threshold above this would have spared the
    /// transaction.
    pub longest: Duration,
}

#[derive(Debug)]
pub struct DryRun {
    candidate: AbortCandidate,
    /// When the abort would have been sent.
    began_at: Moment,
    /// When the transaction was last seen open, or first seen to be gone.
    reviewed_at: Moment,
    is_gone: bool,
    longest: Duration,
    /// How the producer ended the transaction, once a replica has seen its EndTxn.
    end: Option<DryRunOutcome>,
}

impl DryRunOutcome {
    pub fn name(self) -> &'static str {
        self.into()
    }

    fn of_end(commit: bool) -> Self {
        match commit {
            true => Self::Committed,
            false => Self::RolledBack,
        }
    }
}

impl DryRun {
    pub fn new(candidate: AbortCandidate, now: Moment) -> Self {
        Self {
            longest: now.since(candidate.since),
            candidate,
            began_at: now,
            reviewed_at: now,
            is_gone: false,
            end: None,
        }
    }

    pub fn candidate(&self) -> &AbortCandidate {
        &self.candidate
    }

    pub fn end(&self) -> Option<DryRunOutcome> {
        self.end
    }

    pub fn reviewed_at(&self) -> Moment {
        self.reviewed_at
    }

    /// Notes that the transaction is still open. `clock_start` is that of the trigger, if its clock
    /// runs.
    pub fn note_open(&mut self, clock_start: Option<Moment>, now: Moment) {
        if let Some(since) = clock_start {
            self.longest = self.longest.max(now.since(since));
        }
        self.reviewed_at = now;
    }

    /// Notes that the transaction is no longer open. Gives true if that had been noted before.
    pub fn note_gone(&mut self, now: Moment) -> bool {
        if !self.is_gone {
            self.reviewed_at = now;
        }
        std::mem::replace(&mut self.is_gone, true)
    }

    /// Notes that the broker has accepted the holder's EndTxn for this transaction.
    pub fn note_end(&mut self, transaction: TransactionKey, commit: bool) {
        if self.candidate.key == transaction {
            self.end = Some(DryRunOutcome::of_end(commit));
        }
    }

    /// Notes that another replica relayed an EndTxn of the same holder at `at`.
    pub fn note_end_elsewhere(&mut self, at: Moment, commit: bool) {
        if self.began_at < at {
            self.end.get_or_insert(DryRunOutcome::of_end(commit));
        }
    }

    pub fn finish(self, outcome: DryRunOutcome) -> DryRunResult {
        DryRunResult {
            candidate: self.candidate,
            outcome,
            longest: self.longest,
        }
    }
}
