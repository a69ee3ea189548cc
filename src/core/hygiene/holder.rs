//! The producer that last started or wrote with an id: its connections, and its open transaction.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::presence::Presence;
use super::pulse::Pulse;
use super::sharing::Incarnation;
use super::straggler::Case;
use super::unseen::Samples;
use super::waits::Waits;
use super::{Caller, Library, Link, Loss, Moment};
use crate::base::{Identity, Joint, Producer, Stamp, TransactionalId};
use crate::policy::MatchedRule;

/// A producer has one connection to a broker, or two. Past this it is never taken for disconnected.
pub(super) const MAX_LINKS: usize = 1024;

/// Of replicas that were given up. The latest decides.
const MAX_LOST: usize = 8;

/// The usual few take no allocation, and so no cache miss.
pub(super) type Links = SmallVec<[Arc<Link>; 2]>;

#[derive(Debug)]
pub(super) struct Holder {
    pub producer: Producer,
    /// What its start was given, if that was seen. It tells a restart from a new epoch.
    pub started_as: Option<Producer>,
    /// The producer id and epoch of its last accepted write.
    pub wrote_as: Option<Producer>,
    /// The producer id and epoch that its last EndTxn left it with. InitProducerId always changes them.
    pub after_end: Option<Producer>,
    /// The producer id and epoch at which an abort was last aimed. Even one that came too late may have fenced it.
    pub targeted_as: Option<Producer>,
    /// When this replica last replaced an error for it, as the survivor of an abort.
    pub survived_at: Moment,
    /// Its requests have proved that it commits for itself.
    pub proven: bool,
    /// What its own connections named. A neighbour with the same identity may use another library.
    pub library: Option<Library>,
    /// Transactions that it has ended in this epoch.
    pub ends: u32,
    /// The last that it ended through this replica, and whether with a commit.
    pub last_end: Option<(Moment, bool)>,
    /// The last through another.
    pub end_heard_at: Moment,
    /// The replicas that were given up while they had a connection of its, and when each was last heard.
    pub lost_sight: Vec<(Incarnation, Moment)>,
    /// When it last showed a new connection.
    pub bound: Joint,
    /// When a request through this replica last started its transaction's clocks again.
    pub restarted_here: Moment,
    pub ruling: MatchedRule,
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
    /// What has fenced it, as far as is known. `Aborted` also keeps late news from opening the transaction again.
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
    pub ruling: MatchedRule,
    pub opened_at: Moment,
    /// Until the broker has accepted a write in it, it may not exist.
    pub confirmed: bool,
    /// No evidence clock starts before this.
    pub restarted_at: Moment,
    /// When the last request that may have changed it was answered.
    pub touched_at: Moment,
    /// When it last ceased to be a suspect for being disconnected.
    pub dropped_at: Moment,
    /// Its coordinator says so. It is then neither shown nor told as open.
    pub is_over: bool,
    /// It has been looked at for that.
    pub near_timeout: bool,
    pub case: Case,
    pub samples: Samples,
}

impl Transaction {
    pub fn new(ruling: MatchedRule, now: Moment) -> Self {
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
            samples: Samples::default(),
        }
    }
}

impl Holder {
    pub fn new(
        id: &TransactionalId,
        producer: Producer,
        presence: &Arc<Presence>,
        ruling: MatchedRule,
        (first_seen, now): (Moment, Moment),
    ) -> Self {
        Self {
            producer,
            started_as: None,
            wrote_as: None,
            after_end: None,
            targeted_as: None,
            survived_at: Moment::START,
            proven: false,
            library: None,
            ends: 0,
            last_end: None,
            end_heard_at: Moment::START,
            lost_sight: Vec::new(),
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
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.presence.identity
    }

    pub fn library(&self) -> Library {
        self.library.unwrap_or(Library::Unknown)
    }

    pub fn has_link(&self, link: &Arc<Link>) -> bool {
        self.links.iter().any(|own| Arc::ptr_eq(own, link))
    }

    pub fn is_connected(&self) -> bool {
        self.links.iter().any(|link| link.closed().is_none())
    }

    /// A connection that starts one id after another keeps only the last of them present, and
    /// those that may be live. A `Writer` would go on noting writes where nobody looks.
    pub fn is_present(&self, now: Moment) -> bool {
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
        let ungreeted = || Some(self.presence.library_of_ungreeted());
        self.library = link.library().or(self.library).or_else(ungreeted);
        let last_work = self.surely_worked_at();
        self.links.retain(|link| is_current(link, last_work));
        // One that is not followed would seem new at each request, and its close would go unseen.
        if self.add_link(Arc::clone(link)) {
            link.set_owner(&self.vitals);
            self.bound.advance(link.last_traffic());
        }
    }

    pub fn was_seen_at_coordinator(&self) -> bool {
        self.init_seen || self.end_seen
    }

    /// False if there is no room for it.
    pub fn add_link(&mut self, link: Arc<Link>) -> bool {
        let has_room = self.links.len() < MAX_LINKS;
        match has_room {
            true => self.links.push(link),
            false => self.links_lost = true,
        }
        has_room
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

    pub fn lose_sight(&mut self, replica: Incarnation, last_heard: Moment) {
        let lost = &mut self.lost_sight;
        if lost.iter().all(|it| it.0 != replica) {
            lost.insert(
                lost.partition_point(|it| it.1 > last_heard),
                (replica, last_heard),
            );
            lost.truncate(MAX_LOST);
        }
    }

    fn lost_sight_at(&self) -> Moment {
        self.lost_sight.first().map_or(Moment::START, |it| it.1)
    }

    /// Whether it may be writing through a replica that is no longer heard. A producer whose replica
    /// has died makes a new connection, and one whose replica is only cut off has no need to.
    pub fn may_write_unseen(&self) -> bool {
        self.may_end_unseen() || self.bound.get() < self.lost_sight_at()
    }

    /// The same for its connection to its coordinator.
    pub fn may_end_unseen(&self) -> bool {
        let ended_here = self.last_end.map_or(Moment::START, |(at, _)| at);
        ended_here.max(self.end_heard_at) < self.lost_sight_at()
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

/// Once, though it may be there several times.
pub(super) fn remove_link(links: &mut Links, link: &Arc<Link>) {
    if let Some(place) = links.iter().position(|it| Arc::ptr_eq(it, link)) {
        links.swap_remove(place);
    }
}
