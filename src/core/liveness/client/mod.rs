//! The activity of all connections that share one identity: a producer's, and those of any
//! neighbour with the same principal, source and client id.
//!
//! A *lookup* is a Metadata, FindCoordinator, ApiVersions or SASL request. A client sends these as
//! it connects, and while it has nothing else to send. They name no producer.

mod connection;
mod replication;
mod unclaimed;

use std::iter::once;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

pub use connection::{ClientConnection, InFlightLookup, Lookup};
use parking_lot::Mutex;
use replication::ReplicaShare;
pub(super) use unclaimed::Unclaimed;
use unclaimed::UnclaimedConnections;

use super::waits::BrokerWaits;
use super::{ClientLease, ConnectionState, ProducerActivity};
use crate::base::{AtomicMoment, Identity, Library, Moment, ReplicatedMoment};
use crate::peers::ReplicaId;

#[derive(Debug)]
pub struct ClientActivity {
    pub(super) identity: Identity,
    /// False if the table had no room for this identity, so that its other connections cannot find
    /// it.
    pub(super) is_in_table: bool,
    /// Other replicas may have some of the connections.
    pub(super) in_group: bool,
    /// The activity of this client's source and client id with no principal, which is how its
    /// connections look before their login.
    pub(super) before_login: Option<ClientLease>,
    pub(super) last_lookup: ReplicatedMoment,
    pub(super) lookups: BrokerWaits,
    /// The lookups of the connections that had not shown whose they are. Other replicas are not
    /// told of these, because this one objects when it is asked.
    pub(super) unclaimed_lookups: BrokerWaits,
    /// The last Metadata response that lacked a topic or a leader, or the end of the last
    /// throttle. A client changes the pace of its Metadata requests after either.
    pub(super) last_disturbance: ReplicatedMoment,
    /// The last Metadata response that lacked a leader for a named topic, on a connection that is
    /// no producer's own.
    pub(super) last_leaderless: ReplicatedMoment,
    pub(super) last_close: ReplicatedMoment,
    /// The last close of a connection that had carried only lookups and telemetry.
    pub(super) last_idle_close: ReplicatedMoment,
    /// When an unclaimed connection was last closed by anything but its client.
    pub(super) last_cut: ReplicatedMoment,
    /// When the newest of those connections had opened.
    pub(super) last_failed_arrival: ReplicatedMoment,
    pub(super) last_bootstrap: ReplicatedMoment,
    /// The last InitProducerId of a producer that had no producer id yet.
    pub(super) last_new_producer: ReplicatedMoment,
    pub(super) unclaimed: Mutex<UnclaimedConnections>,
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
    /// The last heartbeat, until it has been exported to the other replicas.
    unexported_beat: AtomicMoment,
    /// A producer with this identity has held a transactional id.
    has_held: AtomicBool,
    /// A digest of the last export.
    exported: AtomicU64,
    remote_shares: Mutex<Vec<(ReplicaId, ReplicaShare)>>,
}

impl ClientActivity {
    pub(super) fn new(
        identity: Identity,
        has_room: bool,
        in_group: bool,
        before_login: Option<ClientLease>,
    ) -> Self {
        Self {
            identity,
            is_in_table: has_room && before_login.as_ref().is_none_or(|other| other.is_in_table),
            in_group,
            before_login,
            last_lookup: ReplicatedMoment::default(),
            lookups: BrokerWaits::default(),
            unclaimed_lookups: BrokerWaits::default(),
            last_disturbance: ReplicatedMoment::default(),
            last_leaderless: ReplicatedMoment::default(),
            last_close: ReplicatedMoment::default(),
            last_idle_close: ReplicatedMoment::default(),
            last_cut: ReplicatedMoment::default(),
            last_failed_arrival: ReplicatedMoment::default(),
            last_bootstrap: ReplicatedMoment::default(),
            last_new_producer: ReplicatedMoment::default(),
            unclaimed: Mutex::default(),
            has_franz_go: AtomicBool::new(false),
            has_unknown_library: AtomicBool::new(false),
            software: Mutex::default(),
            newest_producer: Mutex::default(),
            open: AtomicU32::new(0),
            working: AtomicU32::new(0),
            unexported_beat: AtomicMoment::default(),
            has_held: AtomicBool::new(false),
            exported: AtomicU64::new(0),
            remote_shares: Mutex::default(),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// This activity, and that of the same connections before their login.
    pub(super) fn and_before_login(&self) -> impl Iterator<Item = &Self> {
        once(self).chain(self.before_login.as_deref())
    }

    /// The later of a moment before the login and the same moment after it.
    pub(super) fn latest(&self, moment: impl Fn(&Self) -> Moment) -> Moment {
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

    pub(super) fn is_connected(&self) -> bool {
        self.shares().iter().any(|share| share.open > 0)
    }

    /// Whether a client is at work besides the producer that has the connections `own`.
    pub(super) fn has_workers_besides(&self, own: &[Arc<ConnectionState>]) -> bool {
        let open = own.iter().filter(|connection| connection.is_open()).count();
        let working = self
            .shares()
            .into_iter()
            .map(|share| share.working as usize);
        working.sum::<usize>() > open
    }

    pub(super) fn note_new_holder(&self, credited: Option<&Arc<ProducerActivity>>) {
        *self.newest_producer.lock() = credited.map_or_else(Weak::new, Arc::downgrade);
        for client in self.and_before_login() {
            client.has_held.store(true, Ordering::Release);
        }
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
