//! The activity of all connections that share one identity: a producer's, and those of any
//! neighbour with the same principal, source and client id.
//!
//! A *lookup* is a Metadata, FindCoordinator, ApiVersions or SASL request. A client sends these as
//! it connects, and while it has nothing else to send. They name no producer.

mod connection;
mod unclaimed;

use std::iter::once;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Weak};

pub use connection::{ClientConnection, InFlightLookup, Lookup};
use parking_lot::Mutex;
use unclaimed::{Unclaimed, UnclaimedConnections};

use super::observation::{ClientSeen, UnclaimedSeen};
use super::waits::BrokerWaits;
use super::{BalancerHealth, ClientLease, ProducerActivity};
use crate::base::{AtomicMoment, Identity, Library, Moment, TransactionalId};

#[derive(Debug)]
pub struct ClientActivity {
    pub(super) identity: Identity,
    /// False if the table had no room for this identity, so that its other connections cannot find
    /// it.
    is_in_table: bool,
    /// The activity of this client's source and client id with no principal, which is how its
    /// connections look before their login.
    before_login: Option<ClientLease>,
    last_lookup: AtomicMoment,
    lookups: BrokerWaits,
    /// The lookups of the connections that had not shown whose they are.
    unclaimed_lookups: BrokerWaits,
    /// The last Metadata response that lacked a topic or a leader, or the end of the last
    /// throttle. A client changes the pace of its Metadata requests after either.
    last_disturbance: AtomicMoment,
    /// The last Metadata response that lacked a leader for a named topic, on a connection that is
    /// no producer's own.
    last_leaderless: AtomicMoment,
    last_close: AtomicMoment,
    /// The last close of a connection that had carried only lookups and telemetry.
    last_idle_close: AtomicMoment,
    /// When an unclaimed connection was last closed by anything but its client.
    last_cut: AtomicMoment,
    /// When the newest of those connections had opened.
    last_failed_arrival: AtomicMoment,
    last_bootstrap: AtomicMoment,
    /// The last InitProducerId of a producer that had no producer id yet.
    last_new_producer: AtomicMoment,
    unclaimed: Mutex<UnclaimedConnections>,
    /// Whether an ApiVersions request has named franz-go.
    has_franz_go: AtomicBool,
    /// Whether an ApiVersions request has named a library that the proxy does not know.
    has_unknown_library: AtomicBool,
    /// The library name and version that were last given.
    software: Mutex<Option<Arc<str>>>,
    /// The producer that last started with this identity, if the client id holds its
    /// transactional id. It is credited with Metadata on any connection.
    newest_producer: Mutex<Weak<ProducerActivity>>,
    open: AtomicU32,
    /// How many of the open connections have carried more than lookups.
    working: AtomicU32,
}

impl ClientActivity {
    pub(super) fn new(
        identity: Identity,
        has_room: bool,
        before_login: Option<ClientLease>,
    ) -> Self {
        Self {
            identity,
            is_in_table: has_room && before_login.as_ref().is_none_or(|other| other.is_in_table),
            before_login,
            last_lookup: AtomicMoment::default(),
            lookups: BrokerWaits::default(),
            unclaimed_lookups: BrokerWaits::default(),
            last_disturbance: AtomicMoment::default(),
            last_leaderless: AtomicMoment::default(),
            last_close: AtomicMoment::default(),
            last_idle_close: AtomicMoment::default(),
            last_cut: AtomicMoment::default(),
            last_failed_arrival: AtomicMoment::default(),
            last_bootstrap: AtomicMoment::default(),
            last_new_producer: AtomicMoment::default(),
            unclaimed: Mutex::default(),
            has_franz_go: AtomicBool::new(false),
            has_unknown_library: AtomicBool::new(false),
            software: Mutex::default(),
            newest_producer: Mutex::default(),
            open: AtomicU32::new(0),
            working: AtomicU32::new(0),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// This activity, and that of the same connections before their login.
    fn and_before_login(&self) -> impl Iterator<Item = &Self> {
        once(self).chain(self.before_login.as_deref())
    }

    /// The later of a moment before the login and the same moment after it.
    fn latest(&self, moment: impl Fn(&Self) -> Moment) -> Moment {
        self.and_before_login()
            .map(moment)
            .max()
            .unwrap_or_default()
    }

    /// The library behind a connection that sent no ApiVersions. Older franz-go names itself only
    /// on its first connection to each broker. The other known libraries do so on all, so their
    /// names say nothing.
    pub(super) fn library_without_api_versions(&self) -> Library {
        let has = |flag: fn(&Self) -> &AtomicBool| {
            self.and_before_login()
                .any(|client| flag(client).load(Ordering::Acquire))
        };
        match has(|client| &client.has_franz_go) && !has(|client| &client.has_unknown_library) {
            true => Library::FranzGo,
            false => Library::NotJava,
        }
    }

    pub(super) fn software(&self) -> Option<Arc<str>> {
        let own = self.software.lock().clone();
        own.or_else(|| self.before_login.as_ref()?.software())
    }

    /// Takes the name of the client's library from another replica.
    pub(super) fn learn_software(&self, software: &Arc<str>) {
        self.software
            .lock()
            .get_or_insert_with(|| Arc::clone(software));
    }

    pub(super) fn was_connected_since(&self, since: Moment) -> bool {
        self.open.load(Ordering::Acquire) > 0
            || self.latest(|client| client.last_close.get()) >= since
    }

    /// Leaves out the unclaimed connections.
    pub(super) fn observe(&self, now: Moment) -> ClientSeen {
        ClientSeen {
            is_partial: !self.is_in_table,
            open: self.open.load(Ordering::Acquire),
            working: self.working.load(Ordering::Acquire),
            own_lookup: self.last_lookup.get(),
            lookup: self
                .latest(|client| client.lookups.last_busy(now).max(client.last_lookup.get())),
            unclaimed_lookup: self.latest(|client| client.unclaimed_lookups.last_busy(now)),
            hindered: self.latest(|client| client.lookups.last_hindered(now)),
            disturbance: self.last_disturbance.get(),
            leaderless: self.last_leaderless.get(),
            close: self.latest(|client| client.last_close.get()),
            idle_close: self.latest(|client| client.last_idle_close.get()),
            cut: self.latest(|client| client.last_cut.get()),
            failed_arrival: self.latest(|client| client.last_failed_arrival.get()),
            bootstrap: self.latest(|client| client.last_bootstrap.get()),
            new_producer: self.last_new_producer.get(),
            unclaimed: Vec::new(),
        }
    }

    /// The unclaimed connections that have made a lookup at `from` or later, and may be those of the
    /// producer with this `id`.
    pub(super) fn observe_unclaimed(
        &self,
        id: &TransactionalId,
        from: Moment,
        balancer: &BalancerHealth,
        now: Moment,
    ) -> Vec<UnclaimedSeen> {
        let mut seen = Vec::new();
        for client in self.and_before_login() {
            let is_before_login = client.identity.principal != self.identity.principal;
            let observe = |other: &Unclaimed| UnclaimedSeen {
                connection: other.state.observe(balancer, Moment::START, now),
                opened: other.opened_at,
                lookup: other.last_lookup,
                bootstrap: other.last_bootstrap,
                is_arriving: other.state.is_open()
                    && (is_before_login || other.state.was_left_waiting()),
                asked: (other.asked_for.as_ref()).map(|(asked, at)| (*at, asked == id)),
            };
            let unclaimed = client.unclaimed.lock();
            let recent = unclaimed.iter().filter(|other| other.last_lookup >= from);
            seen.extend(recent.map(observe));
        }
        seen
    }

    pub(super) fn note_new_holder(&self, credited: Option<&Arc<ProducerActivity>>) {
        *self.newest_producer.lock() = credited.map_or_else(Weak::new, Arc::downgrade);
    }

    fn note_library(&self, library: Library) {
        match library {
            Library::FranzGo => self.has_franz_go.store(true, Ordering::Release),
            Library::Unknown => self.has_unknown_library.store(true, Ordering::Release),
            _ => {}
        }
    }

    fn note_heartbeat(&self, at: Moment) {
        if let Some(newest) = self.newest_producer.lock().upgrade() {
            newest.note_identity_heartbeat(at);
        }
    }
}
