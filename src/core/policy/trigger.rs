//! The four grounds on which a rule can abort a transaction.

use std::ops::Index;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Disconnected,
    Silent,
    NoWrites,
    Open,
}

impl Trigger {
    pub const ALL: [Self; 4] = [Self::Disconnected, Self::Silent, Self::NoWrites, Self::Open];

    /// Stable, for machines.
    pub fn name(self) -> &'static str {
        &self.key()["abort_".len()..self.key().len() - "_after".len()]
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::Disconnected => "abort_disconnected_after",
            Self::Silent => "abort_silent_after",
            Self::NoWrites => "abort_no_writes_after",
            Self::Open => "abort_open_after",
        }
    }
}

/// How long each trigger waits. `None` where it is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thresholds([Option<Duration>; 4]);

impl Thresholds {
    pub fn from_fn(threshold: impl FnMut(Trigger) -> Option<Duration>) -> Self {
        Self(Trigger::ALL.map(threshold))
    }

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
