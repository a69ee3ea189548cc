//! Tracks who is in the group, and whether this replica has read everything that they have written.
//!
//! The order of the state topic is the only agreement between replicas. A replica that has missed
//! anything recovers in one way, by joining again. Like the core, this module does no I/O and reads
//! no clock.

#![deny(clippy::disallowed_methods)]

mod reading;
mod view;
mod writing;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::peers::{Membership, ReplicaId};
use fencepost_core::replicator::Replicator;
pub use view::{PauseReason, Replica, View};
use writing::Outgoing;

use super::exchange::Exchange;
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
    /// The replica has started again, with no clean stop before.
    Restarted(Arc<str>),
    /// The replica was missing, and has been dismissed.
    Gone(Arc<str>),
    Unreadable {
        offset: i64,
        why: String,
    },
}

pub struct Group {
    own: ReplicaId,
    replicator: Arc<Replicator>,
    exchange: Arc<Exchange>,
    gone_after: Option<Duration>,
    pub about: About,
    /// The phase that this replica reports in place of `Joining` or `Serving`, once it has begun
    /// to stop.
    parting: Option<Phase>,
    members: BTreeMap<ReplicaId, Member>,
    /// The runs that have most recently ended, each with its last sequence number. One more record
    /// of each may be on its way, and a replica that lags may still list them as missing.
    departed: VecDeque<(ReplicaId, u64)>,
    /// When another replica last joined.
    joined_at: Moment,
    had_clients_at: Option<Moment>,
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
    has_caught_up: bool,
    /// This replica has missed a record, or the others have given it up.
    is_broken: bool,
    /// When this replica wrote the last of its own records that it has read back. It has read
    /// everything from before then.
    current_at: Option<Moment>,
    /// The offset of this replica's last record that has an override.
    override_at: Option<i64>,
}

impl Group {
    /// A missing replica is dismissed after `gone_after`, if that is given.
    pub fn new(replicator: Arc<Replicator>, gone_after: Option<Duration>, about: About) -> Self {
        let own = replicator.own();
        Self {
            own,
            exchange: Exchange::new(own, Arc::clone(&replicator)),
            replicator,
            gone_after,
            about,
            parting: None,
            members: BTreeMap::new(),
            departed: VecDeque::new(),
            joined_at: Moment::START,
            had_clients_at: None,
            progress: None,
            outgoing: Outgoing::default(),
            events: Vec::new(),
        }
    }

    /// The source of a [`Round`](super::Round), which is gathered with the group unlocked.
    pub fn exchange(&self) -> &Arc<Exchange> {
        &self.exchange
    }

    pub fn must_join(&self, now: Moment) -> bool {
        let last = |progress: &ReadProgress| progress.current_at.unwrap_or(progress.joined_at);
        self.progress
            .as_ref()
            .is_none_or(|progress| progress.is_broken || now.since(last(progress)) > REJOIN_AFTER)
    }

    /// Joins the group. `log` is the range of offsets that the topic now holds.
    pub fn join(&mut self, log: Range<i64>, now: Moment) {
        self.progress = Some(ReadProgress {
            joined: log.end,
            joined_at: now,
            position: log.start.max(log.end - HISTORY),
            is_in_mid_batch: false,
            has_caught_up: false,
            is_broken: false,
            current_at: None,
            override_at: None,
        });
        for member in self.members.values_mut() {
            (member.awaited_since, member.told_all, member.has_written) = (now, None, false);
        }
        self.outgoing.begin_anew();
        self.exchange.rejoin();
        self.publish(now);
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
        self.is_current(now)
            && (self.progress.as_ref()).is_some_and(|progress| progress.has_caught_up)
    }

    /// Ends the wait for the missing runs with this name, on every replica. The error has the state of
    /// a replica that is not missing, if there is one with the name.
    pub fn dismiss(&mut self, name: &str, now: Moment) -> Result<(), Option<State>> {
        let named = || (self.members.iter()).filter(|(_, member)| *member.about.name == *name);
        let missing = named().filter(|(_, member)| member.state(now) == State::Missing);
        let missing = Vec::from_iter(missing.map(|(id, _)| *id));
        if missing.is_empty() {
            let own = (*self.about.name == *name).then(|| self.phase(now).into());
            return Err(named().map(|(_, member)| member.state(now)).next().or(own));
        }
        missing.into_iter().for_each(|id| self.exchange.dismiss(id));
        Ok(())
    }

    /// Tells the core the group's state, and returns the events since the last call. Call it several
    /// times a second.
    pub fn review(&mut self, now: Moment) -> Vec<GroupEvent> {
        if self.about.connections > 0 {
            // Should this replica die, the others must know that it had clients.
            if !self.outgoing.has_told_of_clients {
                self.outgoing.hurry();
            }
            self.had_clients_at = Some(now);
        }
        // A replica that cannot read the topic cannot know who is missing.
        let is_current = self.is_current(now);
        for (id, member) in self.members.iter_mut().filter(|_| is_current) {
            let is_missing = now.since(member.awaited_since) >= MISSING_AFTER;
            if is_missing && !member.was_missed {
                self.replicator
                    .note_unheard(*id, member.last_written_at(), false);
            }
            member.was_missed = is_missing;
            if (self.gone_after).is_some_and(|limit| now.since(member.awaited_since) >= limit) {
                self.exchange.dismiss(*id);
            }
        }
        self.publish(now);
        std::mem::take(&mut self.events)
    }

    fn publish(&mut self, now: Moment) {
        let knows_all = self.is_current(now) && !self.awaits_state(now);
        if let Some(progress) = &mut self.progress
            && knows_all
            && !progress.is_in_mid_batch
            && !std::mem::replace(&mut progress.has_caught_up, true)
        {
            self.outgoing.hurry();
            let members = self.members.iter();
            let told_by = members.filter(|(_, member)| member.told_all >= Some(progress.joined));
            let told_by = Vec::from_iter(told_by.map(|(id, _)| *id).chain([self.own]));
            self.replicator.note_caught_up(&told_by, progress.joined_at);
            if self.about.connections > 0 {
                self.replicator.note_late_catch_up(now);
            }
        }
        let heard = || (self.members.iter()).filter(|(_, member)| member.is_heard(now));
        let heard_until = || heard().map(|(_, member)| member.heard_at + MISSING_AFTER);
        let is_whole = self.pause(now).is_none();
        let membership = Membership {
            current_until: self.current_until(),
            own_joined_at: self.position().map_or(now, |(joined_at, _)| joined_at),
            heard_until: heard_until()
                .max()
                .unwrap_or_default()
                .min(self.current_until()),
            whole_until: match is_whole {
                true => heard_until().fold(self.current_until(), Moment::min),
                false => Moment::START,
            },
            joined_at: self.joined_at,
            // The eldest may have started since a loss, while the others were cut off.
            describes_losses: self.eldest(now) == Some(self.own)
                || heard().all(|(_, member)| member.launch() > Some(Moment::LAUNCH)),
        };
        self.replicator.set_membership(membership, now);
        (self.exchange).review(heard().map(|(id, _)| *id).collect(), is_whole, now);
    }

    /// Removes a member whose run is over, and returns its name.
    fn remove(&mut self, id: ReplicaId, now: Moment) -> Option<Arc<str>> {
        let member = self.members.remove(&id)?;
        self.departed.push_front((id, member.sequence));
        self.departed.truncate(MAX_MEMBERS);
        // A replica that was cut off may have had clients, whatever it last said.
        let (served_at, had_clients) = member.served;
        let may_have_served = member.was_missed && member.state != State::Joining;
        let had_clients = member.launch().is_some() && (had_clients || may_have_served);
        let was_cut_short = had_clients && member.state != State::Stopping;
        (self.replicator).note_unheard(id, member.last_written_at(), was_cut_short);
        let idle_since = (!had_clients).then_some(member.idle_since);
        self.replicator
            .note_run_over(id, served_at, idle_since, now);
        Some(member.about.name)
    }

    /// Removes each run that a later one with its name has succeeded, as this replica has all others.
    fn remove_succeeded(&mut self, now: Moment) {
        let is_succeeded = |member: &Member| {
            let by = |other: &Member| {
                (other.offsets).is_some_and(|(first, _)| {
                    member.is_succeeded_by(&other.about.name, first, other.launch())
                })
            };
            member.is_succeeded_by(&self.about.name, i64::MAX, Some(Moment::LAUNCH))
                || self.members.values().any(by)
        };
        let succeeded = self
            .members
            .iter()
            .filter(|(_, member)| is_succeeded(member));
        for id in Vec::from_iter(succeeded.map(|(id, _)| *id)) {
            let was_followed = self.members[&id].launch().is_some();
            let name = self.remove(id, now).filter(|_| was_followed);
            self.events.extend(name.map(GroupEvent::Restarted));
        }
    }

    fn current_until(&self) -> Moment {
        let progress = self
            .progress
            .as_ref()
            .filter(|progress| !progress.is_broken);
        let current_at = progress.and_then(|progress| progress.current_at);
        current_at.map_or(Moment::START, |at| at + MISSING_AFTER)
    }

    fn is_current(&self, now: Moment) -> bool {
        now < self.current_until()
    }

    /// Whether some member has yet to send its state since this replica joined.
    fn awaits_state(&self, now: Moment) -> bool {
        let joined = self.progress.as_ref().map(|progress| progress.joined);
        // A member with much state can be slow to send it, so one that has written since the join
        // is still waited for.
        let may_send = |member: &Member| {
            (member.state != State::Unreadable || member.is_first_version)
                && (member.state(now) != State::Missing
                    || member.has_written && now.since(member.heard_at) < REJOIN_AFTER)
        };
        (self.members.values()).any(|member| may_send(member) && member.told_all < joined)
    }

    fn phase(&self, now: Moment) -> Phase {
        self.parting.unwrap_or(match self.has_caught_up(now) {
            true => Phase::Serving,
            false => Phase::Joining,
        })
    }

    /// Returns the replica that joined first.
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
