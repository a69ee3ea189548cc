//! Wall-clock times and durations, as people and the admin API see them.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fencepost_core::base::Moment;
use serde::{Deserialize, Serialize};

/// A time in UTC. It is displayed to the second, and serialised to the millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Time(pub SystemTime);

impl Time {
    pub fn now() -> Self {
        Self(SystemTime::now())
    }

    pub fn of(moment: Moment, now: Moment) -> Self {
        Self::now().before(now.since(moment))
    }

    /// Converts a Kafka timestamp. Returns `None` if it is out of range, since a producer may send
    /// any value.
    pub fn from_millis(millis: i64) -> Option<Self> {
        const YEAR_10000_MS: u64 = 253_402_300_800_000;
        let millis = u64::try_from(millis).ok();
        let millis = millis.filter(|millis| *millis < YEAR_10000_MS)?;
        Some(Self(UNIX_EPOCH + Duration::from_millis(millis)))
    }

    /// Returns the time that is `span` earlier, but never a time before 1970.
    pub fn before(self, span: Duration) -> Self {
        Self(self.0 - span.min(self.since(Self(UNIX_EPOCH))))
    }

    pub fn millis(self) -> u64 {
        self.since(Self(UNIX_EPOCH)).as_millis() as u64
    }

    /// Returns the time since `earlier`. It is zero if `earlier` is in fact later, as another
    /// machine's clock may be.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).unwrap_or_default()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(self.0).fmt(f)
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        humantime::format_rfc3339_millis(time.0).to_string()
    }
}

impl TryFrom<String> for Time {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_rfc3339(&text).map(Self)
    }
}

pub fn timestamp(millis: i64) -> Option<String> {
    Time::from_millis(millis).map(|time| time.to_string())
}

/// Formats a duration in its two largest units, such as `3h 20m`. Fractions of a second are
/// dropped.
pub fn roughly(span: Duration) -> String {
    let words = humantime::format_duration(Duration::from_secs(span.as_secs())).to_string();
    words.split(' ').take(2).collect::<Vec<_>>().join(" ")
}
