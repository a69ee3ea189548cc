//! The history of an id that more than one producer has wanted.
//!
//! An *instance* is a principal on one source address. Its client id does not count, because many
//! applications make up a new one at each start.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::{Identity, Moment, Principal};
use crate::liveness::ClientConnection;
use crate::policy::Rule;

/// Two takeovers within this time make an id count as flapping, for as long again.
const FLAP_WINDOW: Duration = Duration::from_secs(600);
/// How long an id is kept for a challenger that the broker has told to retry. librdkafka is the
/// slowest to retry, and takes up to a second.
const RETRY_GRACE: Duration = Duration::from_secs(5);
const MAX_INSTANCES: usize = 8;

/// These field names are keys in the state topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TakeoverHistory {
    /// When the id was last taken from a live holder, and from whom.
    last_takeover: Option<(Moment, Identity)>,
    flapping_until: Moment,
    /// When a producer last found itself fenced by a takeover.
    fought_over_at: Option<Moment>,
    /// The challenges to the present holder. A held request has not met the broker's ACLs, so each
    /// principal has a clock of its own.
    challenges: Vec<Challenge>,
    /// The challenger that the broker told to retry while it fenced the holder, and when the
    /// broker did so.
    #[serde(skip)]
    taking_over: Option<(ClientConnection, Moment)>,
    /// The most recent comes last.
    former_holders: Vec<Instance>,
    /// Counts the takeovers and fights that this replica has seen itself, and so must publish.
    #[serde(skip)]
    own_events: u32,
}

/// One principal's run of attempts to take the id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Challenge {
    principal: Principal,
    first: Moment,
    last: Moment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Instance {
    principal: Principal,
    source: IpAddr,
    first_seen: Moment,
}

impl Instance {
    fn is(&self, principal: &Principal, source: IpAddr) -> bool {
        self.principal == *principal && self.source == source
    }
}

pub fn is_same_instance(one: &Identity, other: &Identity) -> bool {
    one.principal == other.principal && one.source == other.source
}

/// The longest pause between a challenger's attempts that still counts as one challenge. Clients
/// back off for a few seconds.
pub fn longest_pause(rule: &Rule) -> Duration {
    rule.holder_ttl.max(Duration::from_secs(20))
}

impl TakeoverHistory {
    /// Gives `None` for an instance that has never held the id, and so is newer than all that have.
    pub fn first_seen(&self, client: &Identity) -> Option<Moment> {
        let found = self
            .former_holders
            .iter()
            .find(|former| former.is(&client.principal, client.source));
        found.map(|former| former.first_seen)
    }

    pub(super) fn note_former_holder(&mut self, client: &Identity, first_seen: Moment) {
        self.remember(Instance {
            principal: client.principal.clone(),
            source: client.source,
            first_seen,
        });
    }

    fn remember(&mut self, instance: Instance) {
        self.former_holders
            .retain(|former| !former.is(&instance.principal, instance.source));
        if self.former_holders.len() == MAX_INSTANCES {
            self.former_holders.remove(0);
        }
        self.former_holders.push(instance);
    }

    pub(super) fn note_new_holder(&mut self) {
        self.challenges.clear();
        self.taking_over = None;
    }

    pub fn note_takeover(&mut self, challenger: &ClientConnection, holder: &Identity, now: Moment) {
        let previous = self.last_takeover.replace((now, holder.clone()));
        if previous.is_some_and(|(previous, _)| now.since(previous) < FLAP_WINDOW) {
            self.flapping_until = now + FLAP_WINDOW;
        }
        self.taking_over = Some((challenger.clone(), now));
        self.own_events = self.own_events.wrapping_add(1);
    }

    /// Notes that a producer has gone on after a takeover, and has got a fencing error.
    pub fn note_fight(&mut self, now: Moment) {
        self.fought_over_at = Some(now);
        self.own_events = self.own_events.wrapping_add(1);
    }

    pub(super) fn is_fought_over(&self, now: Moment) -> bool {
        self.fought_over_at
            .is_some_and(|at| now.since(at) < FLAP_WINDOW)
    }

    /// When the last takeover was, if it took the id from this instance.
    pub fn fenced_at(&self, client: &Identity) -> Option<Moment> {
        let (at, holder) = self.last_takeover.as_ref()?;
        is_same_instance(client, holder).then_some(*at)
    }

    /// Whether another challenger has fenced the holder, and is about to come back for its epoch.
    ///
    /// The fenced holder may restart sooner than that. With no live holder it would pass uncounted,
    /// only to be fenced by the other's retry, round after round.
    pub fn is_changing_hands(&self, challenger: &ClientConnection, now: Moment) -> bool {
        self.retrying_challenger(now)
            .is_some_and(|other| !other.is_same_connection(challenger))
    }

    pub(super) fn awaits_retry(&self, now: Moment) -> bool {
        self.retrying_challenger(now).is_some()
    }

    fn retrying_challenger(&self, now: Moment) -> Option<&ClientConnection> {
        let (challenger, since) = self.taking_over.as_ref()?;
        (now.since(*since) < RETRY_GRACE && challenger.is_open()).then_some(challenger)
    }

    /// Whether `challenger` repeats an InitProducerId that has already fenced the holder, at most
    /// `pause` ago.
    pub fn is_retry(&self, challenger: &ClientConnection, pause: Duration, now: Moment) -> bool {
        self.taking_over.as_ref().is_some_and(|(earlier, since)| {
            let has_reconnected = !earlier.is_open() && earlier.is_same_client(challenger);
            now.since(*since) < pause && (earlier.is_same_connection(challenger) || has_reconnected)
        })
    }

    /// Says whether the id is flapping. A challenge prolongs that, but only if the broker has ever
    /// let the challenger's principal hold the id.
    pub fn prolong_flapping(
        &mut self,
        challenger: &Principal,
        holder: &Principal,
        now: Moment,
    ) -> bool {
        let is_flapping = now < self.flapping_until;
        let has_held = challenger == holder
            || self
                .former_holders
                .iter()
                .any(|former| former.principal == *challenger);
        if is_flapping && has_held {
            self.flapping_until = now + FLAP_WINDOW;
        }
        is_flapping
    }

    /// Notes an attempt, and gives how long its principal has been challenging the holder. After a
    /// `pause` the clock starts again, so that tomorrow's deploy is not refused for today's
    /// stray.
    pub fn note_challenge(
        &mut self,
        challenger: &Principal,
        pause: Duration,
        now: Moment,
    ) -> Duration {
        let challenges = &mut self.challenges;
        challenges.retain(|challenge| now.since(challenge.last) < pause);
        let own = challenges
            .iter()
            .position(|challenge| challenge.principal == *challenger);
        let first = own.map_or(now, |own| challenges.remove(own).first);
        if challenges.len() == MAX_INSTANCES {
            challenges.remove(0);
        }
        challenges.push(Challenge {
            principal: challenger.clone(),
            first,
            last: now,
        });
        now.since(first)
    }

    pub(super) fn own_events(&self) -> u32 {
        self.own_events
    }

    /// Adds another replica's history, because a challenger may come to any. The present holder has
    /// had the id since `held_since`.
    pub(super) fn merge(&mut self, other: &Self, held_since: Moment, pause: Duration, now: Moment) {
        let taken_over_at = |history: &Self| history.last_takeover.as_ref().map(|(at, _)| *at);
        if taken_over_at(other) > taken_over_at(self) {
            self.last_takeover.clone_from(&other.last_takeover);
        }
        self.flapping_until = self.flapping_until.max(other.flapping_until);
        self.fought_over_at = self.fought_over_at.max(other.fought_over_at);
        for former in &other.former_holders {
            if !(self.former_holders.iter()).any(|own| own.is(&former.principal, former.source)) {
                self.remember(former.clone());
            }
        }
        let goes_on = |challenge: &Challenge| {
            challenge.first >= held_since && now.since(challenge.last) < pause
        };
        self.challenges.retain(goes_on);
        for theirs in other.challenges.iter().filter(|theirs| goes_on(theirs)) {
            let has_room = self.challenges.len() < MAX_INSTANCES;
            match (self.challenges.iter_mut()).find(|own| own.principal == theirs.principal) {
                Some(own) => {
                    (own.first, own.last) = (own.first.min(theirs.first), own.last.max(theirs.last))
                }
                None if has_room => self.challenges.push(theirs.clone()),
                None => {}
            }
        }
    }
}
