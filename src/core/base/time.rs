//! Time as a value, so that decisions can be tested without waiting.

use std::cell::Cell;
use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

thread_local! {
    /// When the replica started whose record is being read, by this replica's clock.
    static WRITERS_LAUNCH: Cell<Moment> = const { Cell::new(Moment::LAUNCH) };
}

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

    /// Runs `read`, and has each moment that it deserializes put on this replica's clock. The
    /// moments are those of a replica that started at `self`.
    pub fn as_writers_launch<T>(self, read: impl FnOnce() -> T) -> T {
        let before = WRITERS_LAUNCH.replace(self);
        let result = read();
        WRITERS_LAUNCH.set(before);
        result
    }
}

/// A moment is written as the microseconds since the launch, and "never" as null.
impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let micros = (self.0 / 1_000) as i64 - (Self::LAUNCH.0 / 1_000) as i64;
        (*self != Self::START)
            .then_some(micros)
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let micros = Option::<i64>::deserialize(deserializer)?;
        let shifted = |micros: i64| {
            (WRITERS_LAUNCH.get().0).saturating_add_signed(micros.saturating_mul(1_000))
        };
        Ok(Self(micros.map_or(0, shifted)))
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
}
