//! Time as a value, so that decisions can be tested without waiting.

use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// In nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(u64);

impl Moment {
    /// The start of time, which stands for never.
    pub const START: Self = Self(0);
    /// When the proxy started. Other replicas tell of what happened before, so it leaves ten years for that.
    pub const LAUNCH: Self = Self(3_650 * 86_400 * 1_000_000_000);

    /// Zero if `earlier` is not: two threads can read the clock in one order and report in the other.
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
pub struct Stamp(AtomicU64);

impl Stamp {
    pub fn advance(&self, now: Moment) {
        self.0.fetch_max(now.0, Ordering::AcqRel);
    }

    /// [`Moment::START`] if it never has.
    pub fn get(&self) -> Moment {
        Moment(self.0.load(Ordering::Acquire))
    }

    /// Also forgets it.
    pub fn take(&self) -> Moment {
        Moment(self.0.swap(0, Ordering::AcqRel))
    }
}

/// The same for what may also happen at another replica. What was heard is kept apart, so that it is
/// never told back.
#[derive(Debug, Default)]
pub struct Joint {
    own: Stamp,
    heard: Stamp,
}

impl Joint {
    pub fn advance(&self, now: Moment) {
        self.own.advance(now);
    }

    pub fn hear(&self, at: Moment) {
        self.heard.advance(at);
    }

    pub fn own(&self) -> Moment {
        self.own.get()
    }

    pub fn get(&self) -> Moment {
        self.own.get().max(self.heard.get())
    }
}
