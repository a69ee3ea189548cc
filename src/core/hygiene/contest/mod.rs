//! Duplicates: whether a challenger may take an id from its holder.

mod elsewhere;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

pub(super) use elsewhere::{hear, tell};

use super::record::Record;
use super::sharing::Incarnation;
use super::{Action, Caller, Moment, Objection, Reason};
use crate::base::{Identity, Principal};
use crate::policy::{DuplicateIds, Rule};

const FLAP_WINDOW: Duration = Duration::from_secs(600);
/// The longest pause between a challenger's tries that still counts as one challenge, where
/// `holder_ttl` is shorter. Clients back off for a few seconds.
const SHORTEST_LULL: Duration = Duration::from_secs(20);
/// How long an id is kept for a challenger that was told to retry. librdkafka, the slowest to, takes
/// up to a second.
const RETRY_GRACE: Duration = Duration::from_secs(5);
const MAX_INSTANCES: usize = 8;

/// The history of an id that more than one producer has wanted.
#[derive(Debug, Default)]
pub(super) struct Contest {
    /// When it was last taken from a live holder, and from whom.
    last_takeover: Option<(Moment, Identity)>,
    /// The id counts as flapping until then.
    flapping_until: Moment,
    /// The first and the latest of each principal's challenges to this holder. A held request has
    /// not met the broker's ACLs, so one principal must not run down another's clock.
    challenges: Vec<(Principal, Moment, Moment)>,
    /// A challenger that the broker told to retry while it fenced the holder, and when it did.
    taking_over: Option<(Caller, Moment)>,
    /// Former holders and when each was first seen, the most recently deposed last.
    instances: Vec<(Principal, IpAddr, Moment)>,
    /// Another replica that has a start under way, and until when that news holds.
    starting_at: Option<(Incarnation, Moment)>,
    /// The other replicas have yet to hear of a challenge, or of the end of a start.
    is_untold: bool,
}

impl Contest {
    /// `None` for an instance that has never held the id, and so is newer than all that have.
    pub fn first_seen(&self, client: &Identity) -> Option<Moment> {
        let mut instances = self.instances.iter();
        let found = instances.find(|(principal, source, _)| is(client, principal, *source));
        found.map(|(_, _, first_seen)| *first_seen)
    }

    pub fn remember(&mut self, principal: &Principal, source: IpAddr, first_seen: Moment) {
        (self.instances).retain(|it| (&it.0, it.1) != (principal, source));
        if self.instances.len() == MAX_INSTANCES {
            self.instances.remove(0);
        }
        self.instances.push((principal.clone(), source, first_seen));
    }

    pub fn holder_changed(&mut self) {
        self.challenges.clear();
        (self.taking_over, self.starting_at) = (None, None);
    }

    pub fn count_takeover(&mut self, challenger: &Caller, holder: &Identity, now: Moment) {
        let previous = self.last_takeover.replace((now, holder.clone()));
        if previous.is_some_and(|(previous, _)| now.since(previous) < FLAP_WINDOW) {
            self.flapping_until = now + FLAP_WINDOW;
        }
        (self.taking_over, self.is_untold) = (Some((challenger.clone(), now)), true);
    }

    /// When the last takeover was, if it was from this instance.
    pub fn fenced_at(&self, client: &Identity) -> Option<Moment> {
        let (at, holder) = self.last_takeover.as_ref()?;
        is(client, &holder.principal, holder.source).then_some(*at)
    }

    /// Whether another challenger has fenced the holder, and is about to come back for its epoch.
    /// The fenced holder may restart sooner than that. With no live holder it would pass uncounted,
    /// only to be fenced by the retry, round after round.
    fn is_changing_hands(&self, challenger: &Caller, now: Moment) -> bool {
        self.starting_at.is_some_and(|(_, until)| now < until)
            || (self.taker(now)).is_some_and(|it| !Arc::ptr_eq(&it.link, &challenger.link))
    }

    fn taker(&self, now: Moment) -> Option<&Caller> {
        let (taker, since) = self.taking_over.as_ref()?;
        (now.since(*since) < RETRY_GRACE && taker.link.closed().is_none()).then_some(taker)
    }

    fn is_retry(&self, challenger: &Caller, patience: Duration, now: Moment) -> bool {
        self.taking_over.as_ref().is_some_and(|(taker, since)| {
            let reconnected = || {
                taker.link.closed().is_some() && Arc::ptr_eq(&taker.presence, &challenger.presence)
            };
            now.since(*since) < patience
                && (Arc::ptr_eq(&taker.link, &challenger.link) || reconnected())
        })
    }

    /// Notes a challenge. It prolongs any flapping if the broker has let its principal hold the id.
    fn is_flapping(&mut self, challenger: &Principal, holder: &Principal, now: Moment) -> bool {
        let flapping = now < self.flapping_until;
        let mut former = self.instances.iter().map(|(principal, ..)| principal);
        if flapping && (challenger == holder || former.any(|former| former == challenger)) {
            self.flapping_until = now + FLAP_WINDOW;
        }
        flapping
    }

    /// Notes a challenge, and gives how long its principal has been challenging this holder. After
    /// a lull the clock starts anew, so that tomorrow's deploy is not refused for today's stray.
    fn challenged_for(&mut self, challenger: &Principal, lull: Duration, now: Moment) -> Duration {
        let clocks = &mut self.challenges;
        clocks.retain(|(.., last)| now.since(*last) < lull);
        let own = clocks.iter().position(|(whose, ..)| whose == challenger);
        let first = own.map_or(now, |own| clocks.remove(own).1);
        if clocks.len() == MAX_INSTANCES {
            clocks.remove(0);
        }
        clocks.push((challenger.clone(), first, now));
        self.is_untold = true;
        now.since(first)
    }
}

fn lull(rule: &Rule) -> Duration {
    rule.holder_ttl.max(SHORTEST_LULL)
}

pub(super) fn is(client: &Identity, principal: &Principal, source: IpAddr) -> bool {
    client.principal == *principal && client.source == source
}

/// Judges a fresh InitProducerId. `Ok(true)` if it may pass and will take the id from a live holder.
pub(super) fn judge(
    record: &mut Record,
    challenger: &Caller,
    rule: &Rule,
    now: Moment,
) -> Result<bool, Objection> {
    if rule.duplicate_ids == DuplicateIds::Allow {
        return Ok(false);
    }
    let contest = record.contest.as_deref();
    let changing_hands = contest.is_some_and(|contest| contest.is_changing_hands(challenger, now));
    let holder = record.holder.as_deref();
    if !changing_hands && holder.is_some_and(|holder| holder.has_link(&challenger.link)) {
        return Ok(false);
    }
    if changing_hands || record.is_starting_elsewhere(&challenger.link) {
        let (action, reason) = (Action::Delay, Reason::RivalStarting);
        return Err(Objection { action, reason });
    }
    let Some(holder) = holder.filter(|holder| holder.is_live(challenger, rule.holder_ttl, now))
    else {
        return Ok(false);
    };
    let contest = record.contest.get_or_insert_default();
    let lull = lull(rule);
    if contest.is_retry(challenger, lull, now) {
        return Ok(false);
    }
    let flapping = rule.duplicate_ids == DuplicateIds::RejectFlapping;
    let client = challenger.identity();
    if flapping {
        let newer = !is(holder.identity(), &client.principal, client.source)
            && (contest.first_seen(client)).is_none_or(|seen| seen > holder.first_seen);
        if !contest.is_flapping(&client.principal, &holder.identity().principal, now) || newer {
            return Ok(true);
        }
    }
    let action = if contest.challenged_for(&client.principal, lull, now) < rule.holder_ttl {
        Action::Delay
    } else {
        Action::Refuse
    };
    let holder = holder.identity().clone();
    let reason = Reason::Duplicate { holder, flapping };
    Err(Objection { action, reason })
}
