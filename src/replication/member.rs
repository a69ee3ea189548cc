//! Another replica, as its records show it.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::peers::message::Age;
use fencepost_core::peers::{Peer, ReplicaId};
use strum::{IntoStaticStr, VariantArray};

use super::record::{About, Phase};
use crate::observe::Concern;

/// A replica writes every second. Another replica is missing if nothing from it is read for this
/// long, and this replica's view is stale if it reads none of its own records for this long.
pub const MISSING_AFTER: Duration = Duration::from_secs(3);

/// How long an estimate of another replica's clock is kept. Clocks drift, and one may stop while
/// its machine is paused.
const WINDOW: Duration = Duration::from_secs(10);

/// A replica's state. The variants are ordered from least to most serious.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Serving,
    Joining,
    Stopping,
    Missing,
    /// The replica writes records that this release cannot read.
    Unreadable,
}

impl State {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl From<Phase> for State {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Serving => Self::Serving,
            Phase::Joining => Self::Joining,
            Phase::Stopping | Phase::Left => Self::Stopping,
        }
    }
}

pub struct Member {
    pub peer: Arc<Peer>,
    pub name: Arc<str>,
    /// The replica's description of itself, and when that was read.
    pub about: Option<(About, Moment)>,
    pub concerns: Vec<Concern>,
    /// The state that its last record gave.
    pub state: State,
    pub heard_at: Moment,
    /// This equals `heard_at`, or is later if this replica could not read the topic meanwhile.
    pub awaited_since: Moment,
    /// Whether it has written since this replica last joined.
    pub has_written: bool,
    pub sequence: Option<u64>,
    pub joined: i64,
    pub read: i64,
    pub exported_all: Option<i64>,
    /// When its last record was written, by this replica's clock.
    written_at: Option<Moment>,
    /// When it started, by this replica's clock. Each value is the estimate from its fastest
    /// record: first in the previous window, then in the window that began at `window_at`.
    launches: Option<[Moment; 2]>,
    window_at: Moment,
}

impl Member {
    pub fn new(id: ReplicaId, now: Moment) -> Self {
        Self {
            peer: Peer::new(id),
            name: format!("#{}", id.0).into(),
            about: None,
            concerns: Vec::new(),
            state: State::Joining,
            heard_at: now,
            awaited_since: now,
            has_written: false,
            sequence: None,
            joined: i64::MAX,
            read: 0,
            exported_all: None,
            written_at: None,
            launches: None,
            window_at: now,
        }
    }

    /// Estimates when a record that has just been read was written, from its writer's uptime. If a
    /// late record were taken for a new one, the ages in it could not be compared with any others.
    pub fn date(&mut self, started: Age, now: Moment) -> Moment {
        let launch = started.at(now);
        let [last, current] = self.launches.get_or_insert([launch; 2]);
        if now.since(self.window_at) >= WINDOW {
            (*last, *current, self.window_at) = (*current, launch, now);
        }
        *current = launch.min(*current);
        *self
            .written_at
            .insert(now - launch.since(*last.min(current)))
    }

    /// Returns when the member wrote its last record, however late that was read.
    pub fn last_written_at(&self) -> Moment {
        self.written_at
            .map_or(self.heard_at, |at| self.heard_at.min(at))
    }

    pub fn state(&self, now: Moment) -> State {
        match now.since(self.heard_at) < MISSING_AFTER {
            true => self.state,
            false => State::Missing,
        }
    }

    /// Returns whether the member can be expected to answer.
    pub fn is_heard(&self, now: Moment) -> bool {
        !matches!(self.state(now), State::Missing | State::Unreadable)
    }
}
