//! All that is known of one transactional id: its holder, and that holder's open transaction.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use smallvec::SmallVec;

use super::contest::{self, Contest};
use super::hindsight::Observation;
use super::moment::{Joint, Stamp};
use super::presence::Presence;
use super::pulse::Pulse;
use super::sharing::Claim;
use super::straggler::Case;
use super::waits::Waits;
use super::{Caller, Link, Loss, Moment};
use crate::domain::{Identity, Producer, TransactionalId};
use crate::policy::Ruling;

/// A producer has one connection to a broker, or two. Past this it is never taken for disconnected.
const MAX_LINKS: usize = 1024;

/// The usual few take no allocation, and so no cache miss.
type Links = SmallVec<[Arc<Link>; 2]>;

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
    pub claim: Option<Box<Claim>>,
    /// A digest of what the other replicas were last told.
    pub told: u64,
    /// It is on the ledger's list of ids to check for stragglers.
    pub watched: bool,
    /// Counts its holders.
    pub generation: u32,
    /// Aborts that observe mode reported, until it is known what became of their transaction.
    pub observations: Vec<Observation>,
}

#[derive(Debug)]
pub(super) struct Holder {
    pub producer: Producer,
    /// What its start was given, if that was seen. It tells a restart from a new epoch.
    pub started_as: Option<Producer>,
    /// Transactions that it has ended in this epoch.
    pub ends: u32,
    /// The last that it ended through this replica, and whether with a commit.
    pub last_end: Option<(Moment, bool)>,
    /// The last through another.
    pub end_heard_at: Moment,
    /// When a replica that had a connection of its was last heard, if that replica is gone.
    pub lost_sight_at: Moment,
    /// When it last showed a new connection.
    pub bound: Joint,
    /// When a request through this replica last started its transaction's clocks again.
    pub restarted_here: Moment,
    pub ruling: Ruling,
    pub presence: Arc<Presence>,
    pub links: Links,
    pub init_seen: bool,
    /// The proxy has seen it end a transaction.
    pub end_seen: bool,
    /// It has more connections than are followed.
    pub links_lost: bool,
    /// Its client id is Java's default, made from its transactional id, which only a rival for that id shares.
    pub names_itself: bool,
    /// When its principal and source were first seen with this id.
    pub first_seen: Moment,
    /// When it became the holder.
    pub since: Moment,
    /// Since its last start.
    pub has_written: bool,
    /// What has fenced it, as far as is known. It is only reported.
    pub loss: Option<Box<Loss>>,
    pub vitals: Arc<Vitals>,
    /// `transaction.timeout.ms`, if its start or its coordinator has shown it and it is not two-phase.
    pub timeout: Option<Duration>,
    /// What it asked for, if a clamp lowered that.
    pub clamped_from: Option<Duration>,
    pub transaction: Option<Transaction>,
}

/// What a holder's connections note directly, without the ledger.
#[derive(Debug, Default)]
pub(super) struct Vitals {
    /// When it sent the last request that the broker accepted.
    pub last_work: Joint,
    /// When one last failed in a way that a client retries.
    pub last_failure: Joint,
    pub writes: Waits,
    /// Heartbeats on its own connections, and on all that have its identity.
    pub own_pulse: Mutex<Pulse>,
    pub any_pulse: Mutex<Pulse>,
    /// The last of the former that other replicas have not been told of.
    pub beat: Stamp,
}

#[derive(Debug)]
pub(super) struct Transaction {
    /// At its opening.
    pub ruling: Ruling,
    pub opened_at: Moment,
    /// Until the broker has accepted a write in it, it may not exist.
    pub confirmed: bool,
    /// No evidence clock starts before this.
    pub restarted_at: Moment,
    /// When the last request that may have changed it was answered.
    pub touched_at: Moment,
    /// When it last ceased to be a suspect for being disconnected.
    pub dropped_at: Moment,
    /// Its coordinator says so. It is then not shown as open, and that is all.
    pub is_over: bool,
    /// It has been looked at for that.
    pub near_timeout: bool,
    pub case: Case,
}

impl Transaction {
    pub fn new(ruling: Ruling, now: Moment) -> Self {
        Self {
            ruling,
            opened_at: now,
            confirmed: false,
            restarted_at: now,
            touched_at: now,
            dropped_at: Moment::START,
            is_over: false,
            near_timeout: false,
            case: Case::default(),
        }
    }
}

impl Record {
    pub fn transaction(&self) -> Option<&Transaction> {
        self.holder.as_ref()?.transaction.as_ref()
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

    pub fn is_aborting(&self, now: Moment) -> bool {
        self.aborting || self.claim.as_ref().is_some_and(|it| now < it.until)
    }

    /// Whether this is the holder with an epoch that it was given through another replica.
    pub fn is_behind(&self, producer: Producer, caller: &Caller) -> bool {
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
        ruling: impl FnOnce() -> Ruling,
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
        ruling: Ruling,
        now: Moment,
    ) -> &mut Holder {
        let first_seen = self.depose(&presence.identity, now);
        let holder = Holder {
            producer,
            started_as: None,
            ends: 0,
            last_end: None,
            end_heard_at: Moment::START,
            lost_sight_at: Moment::START,
            bound: Joint::default(),
            restarted_here: Moment::START,
            ruling,
            presence: Arc::clone(presence),
            links: Links::new(),
            init_seen: false,
            end_seen: false,
            links_lost: false,
            names_itself: presence.identity.client_id.strip_prefix("producer-")
                == Some(id.as_str()),
            first_seen,
            since: now,
            has_written: false,
            loss: None,
            vitals: Arc::default(),
            timeout: None,
            clamped_from: None,
            transaction: None,
        };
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

impl Holder {
    pub fn identity(&self) -> &Identity {
        &self.presence.identity
    }

    pub fn has_link(&self, link: &Arc<Link>) -> bool {
        self.links.iter().any(|own| Arc::ptr_eq(own, link))
    }

    pub fn is_connected(&self) -> bool {
        self.links.iter().any(|link| link.closed().is_none())
    }

    /// A connection that starts one id after another keeps only the last of them present, and
    /// those that may be live. A `Writer` would go on noting writes where nobody looks.
    fn is_present(&self, now: Moment) -> bool {
        let is_recent = now.since(self.vitals.last_work.get()) < self.ruling.rule.holder_ttl;
        let owns = |link: &Link| {
            link.owner()
                .is_some_and(|it| Arc::ptr_eq(&it, &self.vitals))
        };
        let mut open = self.links.iter().filter(|link| link.closed().is_none());
        Arc::strong_count(&self.vitals) > 1 || open.any(|link| is_recent || owns(link))
    }

    /// The connections that were still open when it last worked, or opened since.
    pub fn current_links(&self) -> impl Iterator<Item = &Arc<Link>> {
        let last_work = self.surely_worked_at();
        self.links
            .iter()
            .filter(move |link| is_current(link, last_work))
    }

    /// Between replicas, a close and a write a second apart may be heard in either order.
    fn surely_worked_at(&self) -> Moment {
        self.vitals.last_work.get() - Duration::from_secs(self.presence.in_group.into())
    }

    pub fn bind(&mut self, link: &Arc<Link>) {
        if self.has_link(link) {
            return;
        }
        let last_work = self.surely_worked_at();
        self.links.retain(|link| is_current(link, last_work));
        link.set_owner(&self.vitals);
        self.bound.advance(link.last_traffic());
        self.add_link(Arc::clone(link));
    }

    pub fn add_link(&mut self, link: Arc<Link>) {
        match self.links.len() < MAX_LINKS {
            true => self.links.push(link),
            false => self.links_lost = true,
        }
    }

    /// Moves on to a new epoch, which no transaction outlives, or past an end in the same one.
    pub fn advance(&mut self, producer: Producer) {
        self.ends = match producer == self.producer {
            true => self.ends.saturating_add(1),
            false => 0,
        };
        self.producer = producer;
        (self.transaction, self.loss) = (None, None);
    }

    /// For a request that may have ended its transaction, or is the first to show that it exists.
    pub fn restart_clocks(&mut self, now: Moment) {
        self.restarted_here = now;
        if let Some(transaction) = &mut self.transaction {
            transaction.restarted_at = now;
        }
    }

    /// Whether it may be writing through a replica that is no longer heard. A producer whose replica
    /// has died makes a new connection, and one whose replica is only cut off has no need to.
    pub fn may_write_unseen(&self) -> bool {
        self.may_end_unseen() || self.bound.get() < self.lost_sight_at
    }

    /// The same for its connection to its coordinator.
    pub fn may_end_unseen(&self) -> bool {
        let ended_here = self.last_end.map_or(Moment::START, |(at, _)| at);
        ended_here.max(self.end_heard_at) < self.lost_sight_at
    }

    pub fn is_live(&self, challenger: &Caller, ttl: Duration, now: Moment) -> bool {
        self.idle_for(challenger, now)
            .is_some_and(|idle| idle < ttl)
    }

    /// Since it worked, or gave a sign of life in an open transaction. `None` with no connection.
    pub fn idle_for(&self, challenger: &Caller, now: Moment) -> Option<Duration> {
        let mut last = self.vitals.last_work.get();
        if self.transaction.is_some() {
            let signs = self.links.iter().map(|link| link.last_sign_of_life(now));
            last = signs.fold(last, Moment::max);
            // A challenger that looks the same would keep a frozen holder alive with its own lookups.
            if !Arc::ptr_eq(&self.presence, &challenger.presence) {
                last = last.max(self.presence.last_lookup.get());
            }
        }
        let is_connected = self.links.iter().any(|link| link.is_surely_open(now));
        is_connected.then(|| now.since(last))
    }
}

fn is_current(link: &Link, last_work: Moment) -> bool {
    link.closed().is_none_or(|(_, at)| at >= last_work)
}
