//! All that is known of one transactional id: its holder, its contest, and the requests in flight.

use std::sync::Arc;

use super::contest::{self, Contest};
use super::hindsight::Observation;
use super::holder::{Holder, Links, Transaction};
use super::presence::Presence;
use super::sharing::Pledge;
use super::{Caller, Link, Moment};
use crate::base::{Identity, Producer, TransactionalId};
use crate::policy::MatchedRule;

#[derive(Debug, Default)]
pub(super) struct Record {
    /// Whether the cluster has the id, so that starting with it costs no new producer id.
    pub known: bool,
    pub last_used: Moment,
    pub holder: Option<Box<Holder>>,
    pub contest: Option<Box<Contest>>,
    /// The connection of each InitProducerId that is with the broker.
    pub starting: Links,
    /// The same for the holder's other transactional requests.
    pub working: Links,
    /// The EndTxn among them.
    pub ending: u32,
    /// A suspect for this id is unresolved. There is one at a time.
    pub suspected: bool,
    /// The proxy's own abort is under way.
    pub aborting: bool,
    /// Or another replica's.
    pub pledge: Option<Box<Pledge>>,
    /// A digest of what the other replicas were last told.
    pub told: u64,
    /// It is on the ledger's list of ids to check for stragglers.
    pub watched: bool,
    /// Counts its holders.
    pub generation: u32,
    /// Aborts that observe mode reported, until it is known what became of their transaction.
    pub observations: Vec<Observation>,
}

impl Record {
    pub fn transaction(&self) -> Option<&Transaction> {
        self.holder.as_ref()?.transaction.as_ref()
    }

    /// Unless its coordinator has said that it is over.
    pub fn opened_at(&self) -> Option<Moment> {
        Some(self.transaction().filter(|it| !it.is_over)?.opened_at)
    }

    pub fn transaction_mut(&mut self) -> Option<&mut Transaction> {
        self.holder.as_mut()?.transaction.as_mut()
    }

    pub fn holder_if(&mut self, producer: Producer) -> Option<&mut Holder> {
        let holder = self.holder.as_deref_mut();
        holder.filter(|holder| holder.producer == producer)
    }

    pub fn has_requests_in_flight(&self) -> bool {
        !self.starting.is_empty() || !self.working.is_empty()
    }

    /// An abort is about to be sent for its holder.
    pub fn note_target(&mut self) {
        if let Some(holder) = &mut self.holder {
            holder.targeted_as = Some(holder.producer);
        }
    }

    pub fn is_aborting(&self, now: Moment) -> bool {
        self.aborting || self.pledge.as_ref().is_some_and(|it| now < it.until)
    }

    /// Whether this is the holder with an epoch that it was given through another replica.
    fn is_behind(&self, producer: Producer, caller: &Caller) -> bool {
        self.holder.as_deref().is_some_and(|holder| {
            let own = holder.producer;
            let is_later = own.id == producer.id && own.epoch < producer.epoch;
            is_later && caller.presence.in_group && holder.identity() == caller.identity()
        })
    }

    pub fn is_starting_elsewhere(&self, link: &Arc<Link>) -> bool {
        let mut starting = self.starting.iter();
        starting.any(|other| !Arc::ptr_eq(other, link) && other.closed().is_none())
    }

    /// Whether it says more than that the cluster knows the id.
    pub fn is_worth_keeping(&self) -> bool {
        self.holder.is_some() || self.is_busy()
    }

    /// Whether its holder can be forgotten, at no risk but that of sparing a later transaction.
    pub fn is_idle(&self, now: Moment) -> bool {
        !self.is_busy() && !(self.holder.as_deref()).is_some_and(|it| it.is_present(now))
    }

    fn is_busy(&self) -> bool {
        self.wants_watching() || self.has_requests_in_flight() || self.suspected
    }

    pub fn wants_watching(&self) -> bool {
        self.transaction().is_some() || !self.observations.is_empty()
    }

    /// Makes `producer`, which the broker has accepted from `caller`, the holder. `is_fresh` if it has
    /// just started. `None` if a later epoch is already known: answers on different connections come
    /// in any order.
    pub fn install(
        &mut self,
        id: &TransactionalId,
        (producer, is_fresh): (Producer, bool),
        caller: &Caller,
        ruling: impl FnOnce() -> MatchedRule,
        now: Moment,
    ) -> Option<&mut Holder> {
        self.known = true;
        self.last_used = now;
        let is_behind = !is_fresh && self.is_behind(producer, caller);
        if let Some(holder) = self.holder.as_deref_mut()
            && holder.producer.id == producer.id
        {
            if holder.producer.epoch > producer.epoch {
                return None;
            }
            if holder.producer == producer {
                return self.holder.as_deref_mut();
            }
            // The same process with a new epoch keeps its other connections.
            if is_behind || holder.has_link(&caller.link) {
                holder.advance(producer);
                return self.holder.as_deref_mut();
            }
        }
        let holder = self.seat(id, producer, &caller.presence, ruling(), now);
        holder.started_as = is_fresh.then_some(producer);
        Some(holder)
    }

    /// Puts a new holder in place of any other.
    pub fn seat(
        &mut self,
        id: &TransactionalId,
        producer: Producer,
        presence: &Arc<Presence>,
        ruling: MatchedRule,
        now: Moment,
    ) -> &mut Holder {
        let first_seen = self.depose(&presence.identity, now);
        let holder = Holder::new(id, producer, presence, ruling, (first_seen, now));
        presence.welcome(&holder.vitals);
        (self.watched, self.generation) = (false, self.generation.wrapping_add(1));
        self.holder.insert(Box::new(holder))
    }

    /// Drops the holder, and gives when its successor's instance was first seen.
    fn depose(&mut self, successor: &Identity, now: Moment) -> Moment {
        let deposed = self.holder.take();
        if let Some(contest) = &mut self.contest {
            contest.holder_changed();
        }
        if let Some(deposed) = deposed {
            if contest::is(deposed.identity(), &successor.principal, successor.source) {
                return deposed.first_seen;
            }
            let contest = self.contest.get_or_insert_default();
            let client = deposed.identity();
            contest.remember(&client.principal, client.source, deposed.first_seen);
        }
        let contest = self.contest.as_ref();
        let seen = contest.and_then(|contest| contest.first_seen(successor));
        seen.unwrap_or(now)
    }
}
