//! Tracks who is in the group, and whether this replica has read everything that they have written.
//!
//! The order of the state topic is the only agreement between replicas. A replica that has missed
//! anything recovers in one way, by asking the others to send all their state again. Like the core,
//! this module does no I/O and reads no clock.

#![deny(clippy::disallowed_methods)]

mod reading;
mod view;
mod writing;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::peers::ReplicaId;
use fencepost_core::peers::message::Age;
use fencepost_core::{Core, peers};
pub use view::{PauseReason, Replica, View};
use writing::Outgoing;

use super::member::{MISSING_AFTER, Member, State};
use super::record::{About, Phase};

/// A replica that has not read its own records back for this long skips what it has missed, and
/// joins again.
const REJOIN_AFTER: Duration = Duration::from_secs(10);
/// How many records from before a join are read, to learn who is in the group.
const HISTORY: i64 = 32;
const MAX_MEMBERS: usize = 256;

/// A change in the group, for the log.
#[derive(Debug, PartialEq, Eq)]
pub enum GroupEvent {
    Joined(Arc<str>),
    Left(Arc<str>),
    /// The replica was missing for `gone_after`.
    Gone(Arc<str>),
    Unreadable {
        offset: i64,
        why: String,
    },
}

pub struct Group {
    own: ReplicaId,
    core: Arc<Core>,
    gone_after: Duration,
    pub about: About,
    /// The phase that this replica reports in place of `Joining` or `Serving`, once it has begun
    /// to stop.
    parting: Option<Phase>,
    members: BTreeMap<ReplicaId, Member>,
    /// The replicas that have most recently left. A replica that lags may still list them as
    /// missing.
    departed: VecDeque<ReplicaId>,
    progress: Option<ReadProgress>,
    outgoing: Outgoing,
    events: Vec<GroupEvent>,
}

/// This replica's progress through the topic, from one join to the next.
struct ReadProgress {
    /// The topic's end offset at the join.
    joined: i64,
    joined_at: Moment,
    position: i64,
    is_in_mid_batch: bool,
    /// Each member must have sent all its state at this offset or later.
    floor: i64,
    /// When this replica wrote the last of its own records that it has read back. It has read
    /// everything from before then.
    current_at: Option<Moment>,
    /// The offset of this replica's last record that has an override.
    override_at: Option<i64>,
}

impl Group {
    pub fn new(own: ReplicaId, core: Arc<Core>, gone_after: Duration, about: About) -> Self {
        Self {
            own,
            core,
            gone_after,
            about,
            parting: None,
            members: BTreeMap::new(),
            departed: VecDeque::new(),
            progress: None,
            outgoing: Outgoing::default(),
            events: Vec::new(),
        }
    }

    pub fn must_join(&self, now: Moment) -> bool {
        let last = |progress: &ReadProgress| progress.current_at.unwrap_or(progress.joined_at);
        self.progress
            .as_ref()
            .is_none_or(|progress| now.since(last(progress)) > REJOIN_AFTER)
    }

    /// Joins the group. `log` is the range of offsets that the topic now holds.
    pub fn join(&mut self, log: Range<i64>, now: Moment) {
        self.progress = Some(ReadProgress {
            joined: log.end,
            joined_at: now,
            position: log.start.max(log.end - HISTORY),
            is_in_mid_batch: false,
            floor: log.end,
            current_at: None,
            override_at: None,
        });
        for member in self.members.values_mut() {
            (
                member.awaited_since,
                member.exported_all,
                member.has_written,
            ) = (now, None, false);
        }
        self.outgoing.begin_anew();
        self.core.replicator().rejoin();
    }

    /// Returns the time of the last join, which identifies it, and the next offset to read.
    pub fn position(&self) -> Option<(Moment, i64)> {
        self.progress
            .as_ref()
            .map(|progress| (progress.joined_at, progress.position))
    }

    pub fn part(&mut self, phase: Phase) {
        self.parting = Some(phase);
        self.outgoing.hurry();
    }

    /// Returns whether this replica has the others' state, and so is ready for clients.
    pub fn has_caught_up(&self, now: Moment) -> bool {
        self.knows_all(now)
            && self
                .progress
                .as_ref()
                .is_some_and(|progress| !progress.is_in_mid_batch)
    }

    fn knows_all(&self, now: Moment) -> bool {
        self.is_current(now) && self.needs(now).is_none()
    }

    /// Drops members that are gone, tells the core the group's state, and returns the events since
    /// the last call. Call it several times a second.
    pub fn review(&mut self, now: Moment) -> Vec<GroupEvent> {
        // A replica that cannot read the topic cannot know who is gone.
        let (is_current, gone_after) = (self.is_current(now), self.gone_after);
        let is_gone = |member: &Member| is_current && now.since(member.awaited_since) >= gone_after;
        let gone = self.members.iter().filter(|(_, member)| is_gone(member));
        for id in gone.map(|(id, _)| *id).collect::<Vec<_>>() {
            let name = self.remove(id);
            self.events.extend(name.map(GroupEvent::Gone));
        }
        self.publish(now);
        std::mem::take(&mut self.events)
    }

    fn publish(&self, now: Moment) {
        let current_until = self.current_until();
        let mut whole_until = current_until;
        for member in self.members.values() {
            let until = current_until.min(member.heard_at + MISSING_AFTER);
            whole_until = whole_until.min(until);
            if member.state != State::Unreadable {
                member.peer.trust_until(until);
            }
        }
        let writers = self.members.iter().filter(|(_, member)| member.has_written);
        let membership = peers::Membership {
            peers: self.members.keys().copied().collect(),
            heard: writers.map(|(id, _)| *id).collect(),
            whole_until: self.pause(now).map_or(whole_until, |_| Moment::START),
            is_eldest: self.eldest(now) == Some(self.own),
        };
        self.core.replicator().set_membership(membership, now);
    }

    /// Removes a member, and returns its name.
    fn remove(&mut self, id: ReplicaId) -> Option<Arc<str>> {
        let member = self.members.remove(&id)?;
        self.core
            .replicator()
            .forget_peer(&member.peer, member.last_written_at());
        Some(member.name)
    }

    fn about_at(&self, now: Moment) -> About {
        About {
            started: Age::of(Moment::LAUNCH, now),
            ..self.about.clone()
        }
    }

    fn current_until(&self) -> Moment {
        let current_at = self
            .progress
            .as_ref()
            .and_then(|progress| progress.current_at);
        current_at.map_or(Moment::START, |at| at + MISSING_AFTER)
    }

    fn is_current(&self, now: Moment) -> bool {
        now < self.current_until()
    }

    fn needs(&self, now: Moment) -> Option<i64> {
        let floor = self.progress.as_ref()?.floor;
        // A member with much state can be slow to send it, so one that has written since the join
        // is still waited for.
        let may_export = |member: &&Member| {
            member.is_heard(now) || member.has_written && member.state != State::Unreadable
        };
        let mut exporters = self.members.values().filter(may_export);
        exporters
            .any(|member| member.exported_all < Some(floor))
            .then_some(floor)
    }

    fn phase(&self, now: Moment) -> Phase {
        // After this long every live member has written, even one that the records before the join
        // did not show.
        let has_listened = |progress: &ReadProgress| now.since(progress.joined_at) >= MISSING_AFTER;
        let is_serving = self.knows_all(now) && self.progress.as_ref().is_some_and(has_listened);
        self.parting.unwrap_or(match is_serving {
            true => Phase::Serving,
            false => Phase::Joining,
        })
    }

    /// Returns the replica that joined first. It has seen the most producer heartbeats.
    fn eldest(&self, now: Moment) -> Option<ReplicaId> {
        let own = self
            .progress
            .as_ref()
            .map(|progress| (progress.joined, self.own));
        let heard = self
            .members
            .iter()
            .filter(|(_, member)| member.is_heard(now));
        let others = heard.map(|(id, member)| (member.joined, *id));
        others.chain(own).min().map(|(_, id)| id)
    }
}
