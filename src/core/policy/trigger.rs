//! The reasons for which a rule can abort a transaction.

use std::ops::Index;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};

/// A reason for which a rule can abort a transaction.
///
/// Add a new trigger last: replicas exchange thresholds in this order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    EnumCount,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    /// The producer's connections have closed, as they do when it crashes.
    Disconnected,
    /// The producer's heartbeat has stopped, as it does when the process freezes.
    Silent,
    /// The producer has written nothing more to the transaction.
    NoWrites,
    /// The transaction has been open for too long, however busy its producer is.
    Open,
}

impl Trigger {
    /// Every trigger, in the order of declaration.
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.first_chunk().unwrap();

    /// The trigger's stable name in logs and metrics.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The policy key that sets the trigger's threshold.
    pub fn key(self) -> &'static str {
        match self {
            Self::Disconnected => "abort_disconnected_after",
            Self::Silent => "abort_silent_after",
            Self::NoWrites => "abort_no_writes_after",
            Self::Open => "abort_open_after",
        }
    }
}

/// How long each trigger waits before it fires. A trigger that is off has `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thresholds([Option<Duration>; Trigger::COUNT]);

impl Thresholds {
    pub fn from_fn(threshold: impl FnMut(Trigger) -> Option<Duration>) -> Self {
        Self(Trigger::ALL.map(threshold))
    }

    /// Whether every trigger is off.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Index<Trigger> for Thresholds {
    type Output = Option<Duration>;

    fn index(&self, trigger: Trigger) -> &Option<Duration> {
        &self.0[trigger as usize]
    }
}
