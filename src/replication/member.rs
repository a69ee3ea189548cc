//! Another replica, as its records show it.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::hygiene::sharing::news::Age;
use fencepost_core::hygiene::sharing::{Incarnation, Peer};
use strum::{IntoStaticStr, VariantArray};

use super::record::{About, Phase};
use crate::observe::Concern;

/// A replica writes each second. One that has not been heard for this long is missing, and one that
/// has not read its own records for this long has a stale view.
pub const SILENCE: Duration = Duration::from_secs(3);

/// Clocks drift, and one may stop while its machine is paused, so no estimate is kept for long.
const WINDOW: Duration = Duration::from_secs(10);

/// The gravest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Serving,
    Joining,
    Stopping,
    Missing,
    /// It writes, and this release cannot read what.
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
    /// With when it was said.
    pub about: Option<(About, Moment)>,
    pub concerns: Vec<Concern>,
    /// By its last record.
    pub state: State,
    pub heard_at: Moment,
    /// The same, or later if this replica could not have heard it meanwhile.
    pub awaited_since: Moment,
    /// Since this replica last joined.
    pub has_spoken: bool,
    pub sequence: Option<u64>,
    pub joined: i64,
    pub read: i64,
    pub told_all: Option<i64>,
    /// When its last record was written.
    said_at: Option<Moment>,
    /// When it started, by this replica's clock and its quickest record: in the last window, and in
    /// the one that began at `window_at`.
    launches: Option<[Moment; 2]>,
    window_at: Moment,
}

impl Member {
    pub fn new(id: Incarnation, now: Moment) -> Self {
        Self {
            peer: Peer::new(id),
            name: format!("#{}", id.0).into(),
            about: None,
            concerns: Vec::new(),
            state: State::Joining,
            heard_at: now,
            awaited_since: now,
            has_spoken: false,
            sequence: None,
            joined: i64::MAX,
            read: 0,
            told_all: None,
            said_at: None,
            launches: None,
            window_at: now,
        }
    }

    /// When a record that has just been read was written, from how long its writer had then been
    /// running. Were a late one taken for new, its ages could not be compared with any others.
    pub fn date(&mut self, started: Age, now: Moment) -> Moment {
        let launch = started.at(now);
        let [last, current] = self.launches.get_or_insert([launch; 2]);
        if now.since(self.window_at) >= WINDOW {
            (*last, *current, self.window_at) = (*current, launch, now);
        }
        *current = launch.min(*current);
        *self.said_at.insert(now - launch.since(*last.min(current)))
    }

    /// When it wrote its last record, however late that was read.
    pub fn last_word(&self) -> Moment {
        self.said_at
            .map_or(self.heard_at, |at| self.heard_at.min(at))
    }

    pub fn state(&self, now: Moment) -> State {
        match now.since(self.heard_at) < SILENCE {
            true => self.state,
            false => State::Missing,
        }
    }

    /// Whether it can be expected to answer.
    pub fn is_heard(&self, now: Moment) -> bool {
        !matches!(self.state(now), State::Missing | State::Unreadable)
    }
}
