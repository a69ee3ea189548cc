//! What DescribeTransactions says of a transactional id.

use std::time::Duration;

use super::SkipReason;
use crate::base::{Partition, Producer};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// The state as Kafka names it, such as `Ongoing` or `PrepareAbort`. It is empty for an
    /// unknown id.
    pub state: String,
    pub producer: Option<Producer>,
    /// When the transaction opened, by the broker's clock. Older clients keep one epoch, so only
    /// this time tells two transactions apart.
    pub start_time_ms: i64,
    pub timeout_ms: i32,
    /// The transaction's partitions that the proxy may describe, in order.
    pub partitions: Vec<Partition>,
}

/// What a session has heard from an id's coordinator, for a decision that its own tables cannot
/// settle.
#[derive(Clone, Debug)]
pub enum DescribeResult {
    NotAsked,
    Described(Box<Description>),
    /// The coordinator cannot be asked, or did not answer in time.
    Unavailable,
}

impl Description {
    pub const ONGOING: &str = "Ongoing";

    /// Whether a transaction in this state has yet to get its markers.
    pub fn is_ending(state: &str) -> bool {
        state.starts_with("Prepare")
    }

    /// Whether consumer offsets are a part of the transaction.
    pub fn has_offsets(&self) -> bool {
        self.partitions.iter().any(Partition::holds_offsets)
    }

    pub fn is_ongoing(&self) -> bool {
        self.state == Self::ONGOING
    }

    /// Whether the transaction blocks consumers. One that is ending does so until its markers are
    /// written.
    pub fn is_open(&self) -> bool {
        self.is_ongoing() || Self::is_ending(&self.state)
    }

    /// A coordinator shows that a transaction is two-phase by giving it the largest timeout.
    pub(crate) fn is_two_phase(&self) -> bool {
        self.timeout_ms == i32::MAX
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.unsigned_abs().into())
    }

    /// Checks that this is an open transaction of `producer`, and one that may be aborted.
    pub fn check(&self, producer: Producer) -> Result<(), SkipReason> {
        if !self.is_ongoing() || self.producer != Some(producer) {
            return Err(SkipReason::NotOngoing);
        }
        if self.is_two_phase() {
            return Err(SkipReason::TwoPhase);
        }
        Ok(())
    }

    /// Checks this description and the earlier one, `first`, and that both are of the same
    /// transaction.
    pub fn confirm(&self, first: &Self, producer: Producer) -> Result<(), SkipReason> {
        first.check(producer)?;
        self.check(producer)?;
        if self.start_time_ms != first.start_time_ms {
            return Err(SkipReason::AnotherTransaction);
        }
        Ok(())
    }

    /// Whether the last thing to happen to the id was an abort of `producer`'s transaction that
    /// raised the epoch. A successor that has started shows a later epoch, or no aborted
    /// transaction.
    pub fn shows_abort_of(&self, producer: Producer) -> bool {
        self.state.ends_with("Abort") && self.epochs_since(producer) == Some(1)
    }

    /// Whether `producer`'s transaction was committed. Under protocol v2 a commit raises the epoch
    /// by one.
    pub(crate) fn shows_commit_of(&self, producer: Producer) -> bool {
        self.state.ends_with("Commit") && matches!(self.epochs_since(producer), Some(0 | 1))
    }

    /// Gives `None` if the id now has another producer id.
    fn epochs_since(&self, producer: Producer) -> Option<i16> {
        let current = self.producer.filter(|current| current.id == producer.id)?;
        current.epoch.0.checked_sub(producer.epoch.0)
    }

    /// Whether the transaction of `before` has ended with no commit and no new epoch.
    pub(super) fn is_unfenced_since(&self, before: &Self) -> bool {
        let has_ended = !self.is_unchanged_from(before) && !Self::is_ending(&self.state);
        has_ended && self.producer == before.producer && !self.state.ends_with("Commit")
    }

    /// Whether there has been an abort that raised the epoch, as the proxy's always does. A
    /// producer's own abort may leave the epoch as it was.
    pub(super) fn is_fenced_since(&self, before: &Self) -> bool {
        self.state.ends_with("Abort") && self.producer != before.producer
    }

    pub(super) fn is_unchanged_from(&self, before: &Self) -> bool {
        (&self.state, self.producer, self.start_time_ms)
            == (&before.state, before.producer, before.start_time_ms)
    }
}
