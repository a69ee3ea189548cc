//! The connections and the signs of life of one producer.

mod departure;
mod evidence;
mod pushes;
mod replication;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

pub use evidence::Surroundings;
pub use pushes::NextPush;
use pushes::Pushes;

use super::connection::Connections;
use super::{ClientConnection, ClientLease, ConnectionState, ProducerActivity};
use crate::abort::Routes;
use crate::base::{CloseCause, Identity, Library, Moment, ReplicatedMoment, TransactionalId};
use crate::peers::ReplicaId;

/// A producer has one or two connections to each broker. One with more than this is never taken for
/// disconnected.
const MAX_CONNECTIONS: usize = 1024;

#[derive(Debug)]
pub struct ProducerLiveness {
    client: ClientLease,
    activity: Arc<ProducerActivity>,
    /// The connections that have carried the producer's id and epoch.
    connections: Connections,
    /// The producer has more connections than the list can hold.
    has_untracked_connections: bool,
    /// When a connection was last added to the list.
    last_new_connection: ReplicatedMoment,
    /// The library that the producer's own connections named. A neighbour with the same identity
    /// may use another.
    library: Option<Library>,
    /// The client id holds the transactional id, as Java's default does.
    has_own_client_id: bool,
    /// Another client with the same identity has wanted the id. A heartbeat that was not known
    /// before then counts only on the producer's own connections.
    has_rival: bool,
    pushes: Pushes,
    /// A replica has seen the producer's InitProducerId.
    init_seen: bool,
    /// A replica has seen the producer end a transaction.
    end_seen: bool,
    /// The producer's last EndTxn through this replica, and whether that was a commit.
    last_local_end: Option<(Moment, bool)>,
    last_remote_end: Moment,
    /// The replicas that went silent while they had a connection of the producer, and when each
    /// was last heard. The latest comes first.
    lost_replicas: Vec<(ReplicaId, Moment)>,
}

impl ProducerLiveness {
    pub fn new(id: &TransactionalId, client: ClientLease) -> Self {
        let (activity, has_own_client_id) = (Arc::default(), holds(&client.identity.client_id, id));
        client.note_new_holder(has_own_client_id.then_some(&activity));
        Self {
            has_own_client_id,
            has_rival: false,
            pushes: Pushes::default(),
            client,
            activity,
            connections: Connections::new(),
            has_untracked_connections: false,
            last_new_connection: ReplicatedMoment::default(),
            library: None,
            init_seen: false,
            end_seen: false,
            last_local_end: None,
            last_remote_end: Moment::START,
            lost_replicas: Vec::new(),
        }
    }

    /// Notes that a broker has accepted a request of the producer on this connection.
    pub fn add_connection(&mut self, connection: &ClientConnection) {
        if self.has_connection(connection) {
            return;
        }
        let state = connection.state();
        let library = state.library().or(self.library);
        let library = library.unwrap_or_else(|| self.client.library_without_api_versions());
        self.library = Some(library.or_named_by(&self.identity().client_id));
        let last_work = self.surely_worked_at();
        self.connections
            .retain(|connection| is_current(connection, last_work));
        // A connection that is not in the list would seem new at each request, and its close would
        // go unseen.
        if self.push_connection(Arc::clone(state)) {
            state.set_producer(&self.activity);
            self.last_new_connection.advance(state.last_traffic());
        }
    }

    /// Takes over from the id's last holder, whose telemetry pushes may go on.
    pub fn succeed(&mut self, former: &mut Self) {
        self.pushes = mem::take(&mut former.pushes).for_successor();
    }

    /// Notes a telemetry push that names the producer's transactional id.
    pub fn note_push(
        &mut self,
        connection: &ClientConnection,
        client_key: u64,
        next: NextPush,
        now: Moment,
    ) {
        let is_own = self.has_connection(connection);
        // Any other producer's connection is a zombie's, or a rival's.
        let may_be_own = || self.is_same_kind(connection) && !connection.state().has_had_producer();
        if is_own || self.pushes.has_pusher(client_key) || may_be_own() {
            // The holder's first push comes soon after its first write, so a later newcomer is a
            // standby or a successor that has yet to send InitProducerId.
            let age = now.since(self.last_new_connection.get());
            if !self.is_connected()
                || matches!(next, NextPush::After(interval) if age > interval * 2)
            {
                self.trust_only_pusher();
            }
            self.has_rival |= !self
                .pushes
                .note(client_key, is_own, connection.state(), next, now);
        }
    }

    /// Notes a new producer's InitProducerId for the same transactional id.
    pub fn note_challenger(&mut self, connection: &ClientConnection) {
        if self.is_same_kind(connection) && !self.has_connection(connection) {
            self.note_rival();
        }
    }

    fn note_rival(&mut self) {
        self.trust_only_pusher();
        self.has_rival = true;
    }

    fn trust_only_pusher(&mut self) {
        if !self.has_rival {
            self.pushes.trust_only_pusher();
        }
    }

    fn is_same_kind(&self, connection: &ClientConnection) -> bool {
        connection.identity() == self.identity() && connection.library() == self.library()
    }

    /// Notes that the broker has granted the InitProducerId that was forwarded at `sent_at`.
    pub fn note_init(&mut self, connection: &ClientConnection, sent_at: Moment) {
        self.init_seen = true;
        self.activity.last_work.advance(sent_at);
        self.add_connection(connection);
    }

    /// Notes that the broker has accepted an EndTxn, which shows the producer's connection to its
    /// coordinator.
    pub fn note_end(&mut self, commit: bool, now: Moment) {
        (self.end_seen, self.last_local_end) = (true, Some((now, commit)));
    }

    /// Makes the producer's last work as old as an audit record says, for a replay of that record.
    pub fn restage(&mut self, connection: &ClientConnection, last_work: Moment) {
        self.activity = Arc::default();
        self.activity.last_work.advance(last_work);
        self.add_connection(connection);
    }

    pub fn identity(&self) -> &Identity {
        &self.client.identity
    }

    pub fn activity(&self) -> &Arc<ProducerActivity> {
        &self.activity
    }

    pub fn library(&self) -> Library {
        self.library.unwrap_or(Library::Unknown)
    }

    /// The name and version of the client's library.
    pub fn software(&self) -> Option<Arc<str>> {
        self.client.software()
    }

    /// Whether other replicas may have some of the producer's connections.
    pub fn in_group(&self) -> bool {
        self.client.in_group
    }

    pub fn init_seen(&self) -> bool {
        self.init_seen
    }

    pub fn end_seen(&self) -> bool {
        self.end_seen
    }

    /// Whether the producer itself has pushed telemetry within `span`, on a connection that is
    /// still open.
    pub fn has_pushed_within(&self, span: Duration, now: Moment) -> bool {
        (self.pushes.is_certain() || !self.has_rival)
            && now.since(self.pushes.last()) < span
            && (self.pushes.connections()).any(|connection| connection.is_surely_open(now))
    }

    /// Whether the producer's connection to its coordinator is known to go through the proxy.
    pub fn was_seen_at_coordinator(&self) -> bool {
        self.init_seen || self.end_seen
    }

    /// When the producer sent the last request that a broker accepted.
    pub fn last_work(&self) -> Moment {
        self.activity.last_work.get()
    }

    pub fn last_local_work(&self) -> Moment {
        self.activity.last_work.local()
    }

    /// When the producer last ended a transaction, through any replica.
    pub fn last_end(&self) -> Moment {
        let local = self.last_local_end.map_or(Moment::START, |(at, _)| at);
        local.max(self.last_remote_end)
    }

    pub fn has_connection(&self, connection: &ClientConnection) -> bool {
        self.connections
            .iter()
            .any(|own| Arc::ptr_eq(own, connection.state()))
    }

    pub fn is_connected(&self) -> bool {
        self.open_connections().next().is_some()
    }

    /// An open connection of the producer's own, or one on which it may have pushed telemetry. A
    /// connection that a lost host would close comes first.
    pub fn any_open_connection(&self) -> Option<&Arc<ConnectionState>> {
        let mut connections = self.connections.iter().chain(self.pushes.connections());
        let probed = self.open_connections().find(|open| open.is_probed());
        probed.or_else(|| connections.find(|connection| connection.is_open()))
    }

    pub fn is_connected_locally(&self) -> bool {
        self.open_connections()
            .any(|connection| connection.is_local())
    }

    pub fn open_connections(&self) -> impl Iterator<Item = &Arc<ConnectionState>> {
        self.connections
            .iter()
            .filter(|connection| connection.is_open())
    }

    /// A connection that has closed is no route, because it may have been opened again elsewhere.
    /// A connection to a lost host stays a route, as it would if no probe had closed it.
    pub fn routes(&self) -> Routes {
        let routes = || {
            self.current_connections().filter(|connection| {
                matches!(
                    connection.closed(),
                    None | Some((CloseCause::Unreachable, _))
                )
            })
        };
        Routes {
            records: routes().filter_map(|route| route.records_to()).collect(),
            offsets: routes().filter_map(|route| route.offsets_to()).collect(),
        }
    }

    /// Whether the id table must keep the producer. A connection that starts one id after another
    /// keeps only the last of them, and those that have worked within `ttl`.
    pub fn is_in_use(&self, ttl: Duration, now: Moment) -> bool {
        let is_recent = now.since(self.last_work()) < ttl;
        let is_last_user = |connection: &ConnectionState| {
            connection
                .producer()
                .is_some_and(|last| Arc::ptr_eq(&last, &self.activity))
        };
        self.activity.is_in_use()
            || self
                .open_connections()
                .any(|open| is_recent || is_last_user(open))
    }

    /// How long ago the producer worked, or gave a sign of life `in_transaction`. Gives `None` if
    /// it has no connection.
    pub fn idle_for(
        &self,
        challenger: &ClientConnection,
        in_transaction: bool,
        now: Moment,
    ) -> Option<Duration> {
        let mut last = self.last_work();
        if in_transaction {
            let signs = self
                .connections
                .iter()
                .map(|connection| connection.last_sign_of_life(now));
            last = signs.fold(last, Moment::max);
            // A challenger with the same identity would keep a frozen holder alive with its own
            // lookups.
            if !self.client.is_same_client(challenger.client()) {
                last = last.max(self.client.last_lookup.get());
            }
        }
        let is_connected = self
            .connections
            .iter()
            .any(|connection| connection.is_surely_open(now));
        is_connected.then(|| now.since(last))
    }

    /// The connections that were still open when the producer last worked, or have opened since.
    fn current_connections(&self) -> impl Iterator<Item = &Arc<ConnectionState>> {
        let last_work = self.surely_worked_at();
        self.connections
            .iter()
            .filter(move |connection| is_current(connection, last_work))
    }

    /// In a group, a close and a write that are a second apart may be reported in either order.
    fn surely_worked_at(&self) -> Moment {
        self.last_work() - Duration::from_secs(self.in_group().into())
    }

    /// Gives false if the list is full.
    fn push_connection(&mut self, connection: Arc<ConnectionState>) -> bool {
        let has_room = self.connections.len() < MAX_CONNECTIONS;
        match has_room {
            true => self.connections.push(connection),
            false => self.has_untracked_connections = true,
        }
        has_room
    }
}

/// Whether the transactional id is a whole word of the client id, or several.
fn holds(client_id: &str, id: &TransactionalId) -> bool {
    // These are defaults, which every client of a library shares.
    let is_default = ["rdkafka", "sarama", "kgo", "kafkajs"].contains(&client_id)
        || ["aiokafka-", "kafka-python-"]
            .iter()
            .any(|start| client_id.starts_with(start));
    let is_whole = |(at, found): (usize, &str)| {
        !client_id[..at].ends_with(char::is_alphanumeric)
            && !client_id[at + found.len()..].starts_with(char::is_alphanumeric)
    };
    !is_default && client_id.match_indices(id.as_str()).any(is_whole)
}

fn is_current(connection: &ConnectionState, last_work: Moment) -> bool {
    connection.closed().is_none_or(|(_, at)| at >= last_work)
}
