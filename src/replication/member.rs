//! Another replica, as its records show it.

use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::peers::ReplicaId;
use strum::{IntoStaticStr, VariantArray};

use super::record::{About, Phase};
use crate::observe::Concern;

/// A replica writes every second. Another replica is missing if nothing from it is read for this
/// long, and this replica's view is stale if it reads none of its own records for this long.
pub const MISSING_AFTER: Duration = Duration::from_secs(3);

/// How long an estimate of another replica's clock is kept. Clocks drift, and one may stop while
/// its machine is paused.
const WINDOW: Duration = Duration::from_secs(10);
/// An estimate changes only by more than this, so that two answers date one event alike.
const PRECISION: Duration = Duration::from_millis(50);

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

/// One run of another replica.
pub struct Member {
    /// Until a record of its has been read, this has only its name.
    pub about: About,
    pub concerns: Vec<Concern>,
    /// The state that its last record gave.
    pub state: State,
    /// Its records have version 1.
    pub is_first_version: bool,
    pub heard_at: Moment,
    /// This equals `heard_at`, or is later if this replica could not read the topic meanwhile.
    pub awaited_since: Moment,
    /// When it last said that it was not stopping, and whether it may have had clients since.
    pub served: (Moment, bool),
    /// When it last had a client, as of its last record with none.
    pub idle_since: Moment,
    /// The core has been told that it is not heard.
    pub was_missed: bool,
    /// Whether it has written since this replica last joined.
    pub has_written: bool,
    /// The offsets of the first and the last of its records that this replica has read.
    pub offsets: Option<(i64, i64)>,
    pub sequence: u64,
    pub joined: i64,
    pub read: i64,
    pub told_all: Option<i64>,
    clock: Option<Clock>,
}

/// A member's clock, by this replica's.
#[derive(Clone, Copy)]
struct Clock {
    launch: Moment,
    /// When it wrote its last record.
    written_at: Moment,
    /// The launch by its fastest record: first in the previous window, then in the window that began
    /// at `window_at`.
    estimates: [Moment; 2],
    window_at: Moment,
}

impl Member {
    pub fn new(id: ReplicaId, now: Moment) -> Self {
        Self {
            about: About {
                name: format!("#{}", id.0).into(),
                ..About::default()
            },
            concerns: Vec::new(),
            state: State::Joining,
            is_first_version: false,
            heard_at: now,
            awaited_since: now,
            served: (now, false),
            idle_since: Moment::START,
            was_missed: false,
            has_written: false,
            offsets: None,
            sequence: 0,
            joined: i64::MAX,
            read: 0,
            told_all: None,
            clock: None,
        }
    }

    /// Takes the uptime in a record that has just been read, and gives when the member started. An
    /// error makes its events seem later than they were, which can only put an abort off.
    pub fn date(&mut self, uptime: Duration, now: Moment) -> Moment {
        let estimate = now - uptime;
        let clock = self.clock.get_or_insert(Clock {
            launch: estimate,
            written_at: now,
            estimates: [estimate; 2],
            window_at: now,
        });
        if now.since(clock.window_at) >= WINDOW {
            (clock.estimates, clock.window_at) = ([clock.estimates[1], estimate], now);
        }
        clock.estimates[1] = clock.estimates[1].min(estimate);
        let best = clock.estimates[0].min(clock.estimates[1]);
        if best.since(clock.launch).max(clock.launch.since(best)) > PRECISION {
            clock.launch = best;
        }
        clock.written_at = clock.launch + uptime;
        clock.launch
    }

    pub fn launch(&self) -> Option<Moment> {
        self.clock.map(|clock| clock.launch)
    }

    /// Returns when the member wrote its last record, however late that was read.
    pub fn last_written_at(&self) -> Moment {
        (self.clock).map_or(self.heard_at, |clock| self.heard_at.min(clock.written_at))
    }

    /// Whether this run has been succeeded by one with its name, whose first record has
    /// `first_offset`. Two runs that write at the same time are two replicas.
    pub fn is_succeeded_by(&self, name: &str, first_offset: i64, launch: Option<Moment>) -> bool {
        let overlaps = (self.clock.zip(launch))
            .is_some_and(|(own, launch)| own.written_at > launch + PRECISION * 2);
        *self.about.name == *name
            && !overlaps
            && self.offsets.is_none_or(|(_, last)| last < first_offset)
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
