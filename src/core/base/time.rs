//! Time as a value, so that decisions can be tested without waiting.

use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// A reading of the monotonic clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(u64);

impl Moment {
    /// The start of time. As the time of an event, it means that the event has never happened.
    pub const START: Self = Self(0);
    /// When the proxy started. It is ten years after `START`, because other replicas report earlier
    /// events.
    pub const LAUNCH: Self = Self(3_650 * 86_400 * 1_000_000_000);

    /// Gives zero if `earlier` is in fact later: two threads can read the clock in one order and
    /// report in the other.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

/// When something last happened, kept without a lock.
#[derive(Debug, Default)]
pub struct AtomicMoment(AtomicU64);

impl AtomicMoment {
    /// Keeps the later of the stored moment and `now`.
    pub fn advance(&self, now: Moment) {
        self.0.fetch_max(now.0, Ordering::AcqRel);
    }

    /// Gives [`Moment::START`] if it has never happened.
    pub fn get(&self) -> Moment {
        Moment(self.0.load(Ordering::Acquire))
    }

    /// Gives the moment, and resets it to [`Moment::START`].
    pub fn take(&self) -> Moment {
        Moment(self.0.swap(0, Ordering::AcqRel))
    }
}

/// When something last happened on any replica. What other replicas have reported is kept apart, so
/// that this replica never exports it back to them.
#[derive(Debug, Default)]
pub(crate) struct ReplicatedMoment {
    local: AtomicMoment,
    remote: AtomicMoment,
}

impl ReplicatedMoment {
    /// Notes that it happened on this replica.
    pub fn advance(&self, now: Moment) {
        self.local.advance(now);
    }

    /// Notes that it happened on another replica.
    pub fn advance_remote(&self, at: Moment) {
        self.remote.advance(at);
    }

    pub fn local(&self) -> Moment {
        self.local.get()
    }

    pub fn get(&self) -> Moment {
        self.local.get().max(self.remote.get())
    }
}
