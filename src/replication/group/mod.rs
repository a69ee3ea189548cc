//! Who is in the group, and whether this replica has heard all that they have said.
//!
//! The log's order is the only agreement that there is. Whatever was missed is mended in one way: by
//! having everything told again. Like the ledger, this does no I/O and reads no clock.

#![deny(clippy::disallowed_methods)]

mod reading;
mod view;
mod writing;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub use view::{Pause, Replica, View};
use writing::Outgoing;

use super::member::{Member, SILENCE, State};
use super::record::{About, Phase};
use fencepost_core::base::Moment;
use fencepost_core::hygiene::Ledger;
use fencepost_core::hygiene::sharing::news::Age;
use fencepost_core::hygiene::sharing::{Incarnation, Standing};

/// A replica that has not read its own records for this long skips what it has missed, and joins anew.
const BEHIND: Duration = Duration::from_secs(10);
/// How many records from before a join are read, to learn who is in the group.
const HISTORY: i64 = 32;
const MAX_MEMBERS: usize = 256;

/// For the log.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    Joined(Arc<str>),
    Left(Arc<str>),
    /// It was missing for `gone_after`.
    Gone(Arc<str>),
    Unreadable {
        offset: i64,
        why: String,
    },
}

pub struct Group {
    own: Incarnation,
    ledger: Arc<Ledger>,
    gone_after: Duration,
    pub about: About,
    /// What it says in place of `Joining` or `Serving`.
    parting: Option<Phase>,
    members: BTreeMap<Incarnation, Member>,
    /// The last to have said goodbye. One that lags may still list them as missing.
    departed: VecDeque<Incarnation>,
    stay: Option<Stay>,
    outgoing: Outgoing,
    events: Vec<Event>,
}

/// From one join to the next.
struct Stay {
    /// Where the log then ended.
    joined: i64,
    joined_at: Moment,
    position: i64,
    is_in_mid_batch: bool,
    /// Each member must have told everything from this offset or later.
    floor: i64,
    /// When the last of its own records that it has read was written. All from before then is known.
    current_at: Option<Moment>,
    /// Of its last own record with an override.
    override_at: Option<i64>,
}

impl Group {
    pub fn new(own: Incarnation, ledger: Arc<Ledger>, gone_after: Duration, about: About) -> Self {
        Self {
            own,
            ledger,
            gone_after,
            about,
            parting: None,
            members: BTreeMap::new(),
            departed: VecDeque::new(),
            stay: None,
            outgoing: Outgoing::default(),
            events: Vec::new(),
        }
    }

    pub fn must_join(&self, now: Moment) -> bool {
        let last = |stay: &Stay| stay.current_at.unwrap_or(stay.joined_at);
        (self.stay.as_ref()).is_none_or(|stay| now.since(last(stay)) > BEHIND)
    }

    /// `log` is the offsets that the topic now holds.
    pub fn join(&mut self, log: Range<i64>, now: Moment) {
        self.stay = Some(Stay {
            joined: log.end,
            joined_at: now,
            position: log.start.max(log.end - HISTORY),
            is_in_mid_batch: false,
            floor: log.end,
            current_at: None,
            override_at: None,
        });
        for member in self.members.values_mut() {
            (member.awaited_since, member.told_all, member.has_spoken) = (now, None, false);
        }
        self.outgoing.begin_anew();
        self.ledger.rejoin();
    }

    /// When it joined, which tells one stay from the next, and the next offset to read.
    pub fn position(&self) -> Option<(Moment, i64)> {
        self.stay.as_ref().map(|it| (it.joined_at, it.position))
    }

    pub fn part(&mut self, phase: Phase) {
        self.parting = Some(phase);
        self.outgoing.hurry();
    }

    /// Whether it is ready for clients.
    pub fn has_caught_up(&self, now: Moment) -> bool {
        self.knows_all(now) && self.stay.as_ref().is_some_and(|it| !it.is_in_mid_batch)
    }

    fn knows_all(&self, now: Moment) -> bool {
        self.is_current(now) && self.needs(now).is_none()
    }

    /// Gives the ledger its standing, and says what has happened. Call it several times a second.
    pub fn review(&mut self, now: Moment) -> Vec<Event> {
        // One that cannot hear cannot tell who is gone.
        let (may_judge, gone_after) = (self.is_current(now), self.gone_after);
        let is_gone = |it: &Member| may_judge && now.since(it.awaited_since) >= gone_after;
        let gone = self.members.iter().filter(|(_, it)| is_gone(it));
        for id in gone.map(|(id, _)| *id).collect::<Vec<_>>() {
            let name = self.remove(id);
            self.events.extend(name.map(Event::Gone));
        }
        self.publish(now);
        std::mem::take(&mut self.events)
    }

    fn publish(&self, now: Moment) {
        let current_until = self.current_until();
        let mut whole_until = current_until;
        for member in self.members.values() {
            let until = current_until.min(member.heard_at + SILENCE);
            whole_until = whole_until.min(until);
            if member.state != State::Unreadable {
                member.peer.trust_until(until);
            }
        }
        let spoken = self.members.iter().filter(|(_, it)| it.has_spoken);
        let standing = Standing {
            peers: self.members.keys().copied().collect(),
            spoken: spoken.map(|(id, _)| *id).collect(),
            whole_until: self.pause(now).map_or(whole_until, |_| Moment::START),
            is_eldest: self.eldest(now) == Some(self.own),
        };
        self.ledger.set_standing(standing, now);
    }

    /// Gives its name.
    fn remove(&mut self, id: Incarnation) -> Option<Arc<str>> {
        let member = self.members.remove(&id)?;
        self.ledger.lose(&member.peer, member.last_word());
        Some(member.name)
    }

    fn about_at(&self, now: Moment) -> About {
        About {
            started: Age::of(Moment::LAUNCH, now),
            ..self.about.clone()
        }
    }

    fn current_until(&self) -> Moment {
        let current_at = self.stay.as_ref().and_then(|it| it.current_at);
        current_at.map_or(Moment::START, |at| at + SILENCE)
    }

    fn is_current(&self, now: Moment) -> bool {
        now < self.current_until()
    }

    fn needs(&self, now: Moment) -> Option<i64> {
        let floor = self.stay.as_ref()?.floor;
        // One that has much to tell can be slow to.
        let may_tell =
            |it: &&Member| it.is_heard(now) || it.has_spoken && it.state != State::Unreadable;
        let mut tellers = self.members.values().filter(may_tell);
        tellers.any(|it| it.told_all < Some(floor)).then_some(floor)
    }

    fn phase(&self, now: Moment) -> Phase {
        // By then each member has written, though the records before the join did not show it.
        let has_listened = |stay: &Stay| now.since(stay.joined_at) >= SILENCE;
        let is_serving = self.knows_all(now) && self.stay.as_ref().is_some_and(has_listened);
        self.parting.unwrap_or(match is_serving {
            true => Phase::Serving,
            false => Phase::Joining,
        })
    }

    /// It has seen the most heartbeats.
    fn eldest(&self, now: Moment) -> Option<Incarnation> {
        let own = self.stay.as_ref().map(|it| (it.joined, self.own));
        let heard = self.members.iter().filter(|(_, it)| it.is_heard(now));
        let others = heard.map(|(id, it)| (it.joined, *id));
        others.chain(own).min().map(|(_, id)| id)
    }
}
