//! How far an abort has got, and what earlier attempts have left behind.

use std::borrow::Cow;
use std::time::Duration;

use crate::base::{Moment, sparse};
use crate::policy::Trigger;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// How far this replica has got with an abort for one transactional id. An id has one abort at a
/// time. An abort passes through these states in order, and skips `Sending` if a check does not
/// pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AbortProgress {
    #[default]
    Idle,
    /// A sweep has raised a candidate, whose task waits for the threshold and checks with the
    /// cluster.
    Verifying,
    /// The abort request is about to be sent, or may yet arrive. It could hit a successor's
    /// transaction, so every InitProducerId for the id is delayed.
    Sending,
    /// The task reports the outcome, and may wait for the coordinator to come back.
    Concluding,
}

sparse! {
    /// What has been decided and said of one transaction. Replicas share this, so that each thing is
    /// said once. These field names are keys in the state topic.
    #[derive(Default)]
    pub struct Decided {
        ;
        /// The transaction is never looked at again, and is left to the broker's timeout.
        is_left_alone: bool,
        /// The names of the outcomes and skip reasons that are reported only once, and have been.
        reported: Vec<Cow<'static, str>>,
        /// The triggers that have fired in observe mode.
        observed: Vec<Trigger>,
    }
}

/// What the attempts to abort one transaction have found so far.
#[derive(Debug, Default)]
pub struct AbortState {
    decided: Decided,
    /// When the leaders were last asked about the writes of a producer that had disconnected.
    sampled_early_at: Moment,
    /// When a sweep first found that only trouble keeps the transaction open.
    put_off_at: Option<Moment>,
    /// When an attempt last could not reach the coordinator.
    coordinator_lost_at: Moment,
    failures: u8,
    retry_at: Moment,
    /// The last failure stands in the way of this trigger alone.
    failed_trigger: Option<Trigger>,
    /// When the coordinator says that the transaction opened.
    opening: Option<Sample>,
    /// What the leaders have of the transaction's writes.
    writes: Option<Sample>,
}

/// What the cluster last said of a part of a transaction that the proxy cannot see.
#[derive(Clone, Copy, Debug)]
struct Sample {
    digest: u64,
    /// The cluster has said the same since then.
    since: Moment,
}

impl AbortState {
    pub fn decided(&self) -> &Decided {
        &self.decided
    }

    /// Adds what another replica has decided.
    pub fn merge(&mut self, other: &Decided) {
        let own = &mut self.decided;
        own.is_left_alone |= other.is_left_alone;
        own.reported.extend(other.reported.iter().cloned());
        own.reported.sort_unstable();
        own.reported.dedup();
        own.observed.extend(&other.observed);
        own.observed.sort_unstable();
        own.observed.dedup();
    }

    pub fn is_left_alone(&self) -> bool {
        self.decided.is_left_alone
    }

    pub fn leave_alone(&mut self) {
        self.decided.is_left_alone = true;
    }

    /// When the pause after a failed attempt ends, if that is still to come.
    pub fn next_retry(&self, now: Moment) -> Option<Moment> {
        Some(self.retry_at).filter(|at| *at > now)
    }

    /// Whether a sweep may make the transaction a candidate now, by some trigger.
    pub fn may_try(&self, now: Moment) -> bool {
        !self.decided.is_left_alone && (now >= self.retry_at || self.failed_trigger.is_some())
    }

    pub fn may_try_by(&self, trigger: Trigger, now: Moment) -> bool {
        now >= self.retry_at || self.failed_trigger.is_some_and(|failed| failed != trigger)
    }

    /// Puts the next attempt off, twice as long after each failure. An attempt that failed before
    /// the `deadline` is repeated at the deadline, at the latest. If the obstacle is `only_for` one
    /// trigger, the others need not wait.
    pub fn back_off(&mut self, deadline: Moment, only_for: Option<Trigger>, now: Moment) {
        self.failed_trigger = only_for;
        self.retry_at = now + (FIRST_RETRY * (1 << self.failures.min(8))).min(LONGEST_RETRY);
        self.failures = self.failures.saturating_add(1);
        if now < deadline {
            self.retry_at = self.retry_at.min(deadline);
        }
    }

    /// Gives true the first time that it is called with this name.
    pub fn report_once(&mut self, name: &'static str) -> bool {
        let is_first = !self.has_reported(name);
        if is_first {
            self.decided.reported.reserve_exact(1);
            self.decided.reported.push(name.into());
        }
        is_first
    }

    pub fn has_reported(&self, name: &'static str) -> bool {
        self.decided.reported.contains(&name.into())
    }

    /// Whether anything has been reported of the transaction.
    pub fn was_reported(&self) -> bool {
        !self.decided.reported.is_empty() || !self.decided.observed.is_empty()
    }

    /// Notes whether only trouble keeps the transaction open, and gives how long that has been so.
    pub fn note_put_off(&mut self, is_put_off: bool, now: Moment) -> Duration {
        self.put_off_at = is_put_off.then(|| self.put_off_at.unwrap_or(now));
        self.put_off_at.map_or(Duration::ZERO, |at| now.since(at))
    }

    pub fn coordinator_lost_at(&self) -> Moment {
        self.coordinator_lost_at
    }

    pub fn note_coordinator_lost(&mut self, now: Moment) {
        self.coordinator_lost_at = now;
    }

    pub fn was_observed(&self, trigger: Trigger) -> bool {
        self.decided.observed.contains(&trigger)
    }

    pub fn note_observed(&mut self, trigger: Trigger) {
        self.decided.observed.push(trigger);
    }

    pub fn sampled_early_at(&self) -> Moment {
        self.sampled_early_at
    }

    pub fn note_early_sample(&mut self, now: Moment) {
        self.sampled_early_at = now;
    }

    /// Since when the cluster has said the same about what this trigger measures. The trigger's
    /// clock starts no earlier.
    pub fn unchanged_since(&self, trigger: Trigger) -> Option<Moment> {
        let sample = match trigger {
            Trigger::Disconnected => None,
            Trigger::Open => self.opening,
            Trigger::Silent | Trigger::NoWrites => self.writes,
        };
        sample.map(|sample| sample.since)
    }

    /// Keeps a digest of what the cluster says now. Gives true if the last sample said the same.
    pub fn note_sample(&mut self, trigger: Trigger, digest: u64, now: Moment) -> bool {
        let sample = match trigger {
            Trigger::Open => &mut self.opening,
            Trigger::Disconnected | Trigger::Silent | Trigger::NoWrites => &mut self.writes,
        };
        let is_same = sample.is_some_and(|last| last.digest == digest);
        if !is_same {
            *sample = Some(Sample { digest, since: now });
        }
        is_same
    }
}
