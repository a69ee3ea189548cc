//! The connections and the signs of life of one producer.

mod facts;
mod pushes;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

pub use facts::{GuessedEpoch, LostReplica, ProducerFacts};
pub use pushes::NextPush;
use pushes::Pushes;

use super::connection::Connections;
use super::observed::REORDERING;
use super::{
    ClientConnection, ClientLease, ConnectionState, InFlightRequests, Observation,
    ObservedProducer, ProducerActivity, StallClock,
};
use crate::base::{Epoch, Identity, Library, Moment, TransactionalId};

/// A producer has one or two connections to each broker. One with more than this is never taken for
/// disconnected.
const MAX_CONNECTIONS: usize = 1024;

/// All but the facts are only what this replica has seen itself.
#[derive(Debug)]
pub struct ProducerLiveness {
    client: ClientLease,
    activity: Arc<ProducerActivity>,
    facts: ProducerFacts,
    /// The connections that have carried the producer's id and epoch.
    connections: Connections,
    /// The producer has more connections than the list can hold.
    has_untracked_connections: bool,
    /// When a connection was last added to the list.
    last_new_connection: Moment,
    /// The client id holds the transactional id, as Java's default does.
    has_own_client_id: bool,
    pushes: Pushes,
    /// The last push that named the id, whoever sent it.
    last_named: Moment,
    unaware_until: Moment,
}

impl ProducerLiveness {
    pub fn new(id: &TransactionalId, client: ClientLease) -> Self {
        let (activity, has_own_client_id) = (Arc::default(), holds(&client.identity.client_id, id));
        client.note_new_holder(has_own_client_id.then_some(&activity));
        Self {
            has_own_client_id,
            pushes: Pushes::default(),
            last_named: Moment::START,
            unaware_until: Moment::START,
            client,
            activity,
            facts: ProducerFacts::default(),
            connections: Connections::new(),
            has_untracked_connections: false,
            last_new_connection: Moment::START,
        }
    }

    /// Notes that a broker has accepted a request of the producer on this connection.
    pub fn add_connection(&mut self, connection: &ClientConnection) {
        if self.has_connection(connection) {
            return;
        }
        let state = connection.state();
        let library = state.library().or(self.facts.library);
        let library = library.unwrap_or_else(|| self.client.library_without_api_versions());
        self.facts.library = Some(library.or_named_by(&self.identity().client_id));
        let last_work = self.last_work();
        self.connections
            .retain(|connection| is_current(connection, last_work));
        // A connection that is not in the list would seem new at each request, and its close would
        // go unseen.
        if self.connections.len() == MAX_CONNECTIONS {
            self.has_untracked_connections = true;
            return;
        }
        self.connections.push(Arc::clone(state));
        state.set_producer(&self.activity);
        self.last_new_connection = self.last_new_connection.max(state.last_traffic());
    }

    /// Takes over from the id's last holder, whose telemetry pushes may go on.
    pub fn succeed(&mut self, former: &mut Self) {
        self.pushes = mem::take(&mut former.pushes).for_successor();
    }

    /// Drops what is known of the process, because a successor has been given `epoch`. The connections
    /// that have carried that epoch or a later one are the successor's.
    pub fn note_restart(&mut self, epoch: Epoch) {
        let mut connections = mem::take(&mut self.connections);
        connections.retain(|connection| {
            let is_predecessors = self.was_used_before(connection, epoch);
            // The predecessor may live on, and its Metadata is no heartbeat of the successor.
            if is_predecessors {
                connection.set_producer(&Arc::default());
            }
            !is_predecessors
        });
        self.connections = connections;
        self.facts = ProducerFacts {
            library: self.facts.library,
            ..ProducerFacts::default()
        };
        self.pushes = mem::take(&mut self.pushes).for_successor();
        *self.activity.own_heartbeats.lock() = None;
        *self.activity.identity_heartbeats.lock() = None;
    }

    /// Whether the producer has a connection that it last used with an earlier epoch.
    pub fn has_connection_before(&self, epoch: Epoch) -> bool {
        (self.connections.iter()).any(|connection| self.was_used_before(connection, epoch))
    }

    fn was_used_before(&self, connection: &ConnectionState, epoch: Epoch) -> bool {
        connection.epoch() < epoch && connection.was_last_used_by(&self.activity)
    }

    pub fn facts(&self) -> ProducerFacts {
        self.facts
    }

    /// Takes the facts that another replica has found, and the name that it has for the library.
    pub fn learn(&mut self, facts: ProducerFacts, software: Option<&Arc<str>>) {
        if facts.has_rival {
            self.note_rival();
        }
        self.facts.merge(facts);
        if let Some(proven) = self.facts.pusher {
            self.pushes.keep_only(proven);
        }
        if let Some(software) = software {
            self.client.learn_software(software);
        }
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
        self.last_named = now;
        if is_own {
            self.facts.pusher = Some(client_key);
        }
        // Any other producer's connection is a zombie's, or a rival's.
        let may_be_own = || self.is_same_kind(connection) && !connection.state().has_had_producer();
        let is_proven = self.facts.pusher == Some(client_key);
        let is_presumed = || self.pushes.has_pusher(client_key) || may_be_own();
        if is_proven || self.facts.pusher.is_none() && is_presumed() {
            // The holder's first push comes soon after its first write, so a later newcomer is a
            // standby or a successor that has yet to send InitProducerId.
            let age = now.since(self.last_new_connection);
            if !self.is_connected()
                || matches!(next, NextPush::After(interval) if age > interval * 2)
            {
                self.trust_only_pusher();
            }
            self.facts.has_rival |=
                !self
                    .pushes
                    .note(client_key, is_proven, connection.state(), next, now);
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
        self.facts.has_rival = true;
    }

    fn trust_only_pusher(&mut self) {
        if !self.facts.has_rival {
            (self.pushes).trust_only_pusher(self.activity.last_close.get());
        }
    }

    fn is_same_kind(&self, connection: &ClientConnection) -> bool {
        connection.identity() == self.identity() && connection.library() == self.library()
    }

    /// Notes that the broker has granted the InitProducerId that was forwarded at `sent_at`.
    pub fn note_init(&mut self, connection: &ClientConnection, sent_at: Moment) {
        self.facts.init_seen = true;
        self.activity.last_work.advance(sent_at);
        self.add_connection(connection);
    }

    /// Notes that the broker has accepted an EndTxn, which shows the producer's connection to its
    /// coordinator.
    pub fn note_end(&mut self, raises_epoch: bool) {
        self.facts.end_seen = true;
        self.facts.raises_epochs |= raises_epoch;
    }

    pub fn note_guess(&mut self, guess: GuessedEpoch) {
        self.facts.guess = Some(guess);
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
        self.facts.library.unwrap_or(Library::Unknown)
    }

    /// The name and version of the client's library.
    pub fn software(&self) -> Option<Arc<str>> {
        self.client.software()
    }

    /// When the producer sent the last request that a broker accepted.
    pub fn last_work(&self) -> Moment {
        self.activity.last_work.get()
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

    fn open_connections(&self) -> impl Iterator<Item = &Arc<ConnectionState>> {
        self.connections
            .iter()
            .filter(|connection| connection.is_open())
    }

    /// Whether the id table must keep the producer. A connection that starts one id after another
    /// keeps only the last of them, and those that have worked within `ttl`.
    pub fn is_in_use(&self, ttl: Duration, now: Moment) -> bool {
        let is_recent = now.since(self.last_work()) < ttl;
        self.activity.is_in_use()
            || self
                .open_connections()
                .any(|open| is_recent || open.was_last_used_by(&self.activity))
    }

    /// Whether a connection is open that keeps the producer in the id table, or has its pushes.
    pub fn is_present(&self, ttl: Duration, now: Moment) -> bool {
        self.is_connected() && self.is_in_use(ttl, now)
            || self
                .pushes
                .connections()
                .any(|pushed_on| pushed_on.is_open())
    }

    /// Notes that this replica has only now heard that the producer started at `since`.
    pub fn note_start_heard(&mut self, since: Moment, now: Moment) {
        if self.client.was_connected_since(since) {
            self.unaware_until = now;
        }
    }

    /// Whether this replica has ever had a connection of the producer.
    pub fn was_present(&self) -> bool {
        !self.connections.is_empty() || self.pushes.connections().next().is_some()
    }

    /// Whether the pushes that this replica sees are steady enough for `threshold`, and go on.
    pub fn is_pushing(&self, threshold: Duration, now: Moment) -> bool {
        self.pushes.are_steady(self.facts.has_rival, threshold, now)
    }

    /// Whether that holds for Metadata on the producer's own connections.
    pub fn has_timer(&self, threshold: Duration, now: Moment) -> bool {
        let beats = self.activity.own_heartbeats.lock();
        beats.as_ref().is_some_and(|beats| {
            self.library().refreshes_metadata_on_a_timer()
                && now.since(beats.last()) < threshold
                && beats.is_steady(threshold, Moment::START, self.last_work(), true)
        })
    }

    /// `in_flight` has the requests for the producer's id. This leaves out the unclaimed connections, of
    /// which an identity can have thousands.
    pub fn observe(
        &self,
        in_flight: &InFlightRequests,
        stalls: &StallClock,
        in_group: bool,
        now: Moment,
    ) -> ObservedProducer {
        let (activity, balancer) = (&self.activity, stalls.balancer());
        let (writes, is_in_mid_request) = (&activity.writes, self.is_in_mid_request(in_flight));
        let write = match is_in_mid_request {
            true => (self.connections.iter().chain(in_flight.txn_requests()))
                .map(|connection| connection.last_traffic())
                .fold(writes.last_busy(Moment::START), Moment::max),
            false => writes.last_busy(now),
        };
        let may_end = in_flight.may_end_transaction();
        let seen = Observation {
            connections: (self.connections.iter())
                .map(|own| own.observe(balancer, self.last_work(), now))
                .collect(),
            has_more_connections: self.has_untracked_connections,
            pushes: self.pushes.observe(balancer, self.last_work(), now),
            named: self.last_named,
            former_pushers: self.pushes.former().to_vec(),
            work: self.last_work(),
            failure: activity.last_failure.get(),
            close: activity.last_close.get(),
            write,
            waited: writes.last_hindered(now),
            hindered: writes.last_hindered(if is_in_mid_request {
                Moment::START
            } else {
                now
            }),
            has_request: !in_flight.is_empty(),
            may_end,
            is_waiting: may_end || !in_flight.txn_requests().is_empty() && !is_in_mid_request,
            own_beats: activity
                .own_heartbeats
                .lock()
                .as_deref()
                .cloned()
                .unwrap_or_default(),
            identity_beats: activity
                .identity_heartbeats
                .lock()
                .as_deref()
                .cloned()
                .unwrap_or_default(),
            client: self.client.observe(now),
            balancer_down: balancer.down_since(),
            balancer_lost: balancer.last_loss(),
            unaware_until: self.unaware_until,
            runs_over: stalls.runs_over(),
        };
        ObservedProducer {
            facts: self.facts,
            has_own_client_id: self.has_own_client_id,
            in_group,
            seen,
        }
    }

    /// Adds the unclaimed connections, if the producer may have left and come back on one of them.
    pub fn observe_returns(
        &self,
        observed: &mut ObservedProducer,
        id: &TransactionalId,
        stalls: &StallClock,
        now: Moment,
    ) {
        if observed.in_group || !observed.is_connected() || observed.is_unreachable() {
            let last_work = self.last_work();
            let left_at =
                (self.facts.lost_replica).map_or(last_work, |lost| lost.heard_at.min(last_work));
            let from = (left_at - REORDERING).max(Moment::START + REORDERING);
            observed.seen.client.unclaimed =
                self.client
                    .observe_unclaimed(id, from, stalls.balancer(), now);
        }
    }

    /// Whether a write waits for the client and not for the broker, because the client has sent
    /// only a part of it.
    fn is_in_mid_request(&self, in_flight: &InFlightRequests) -> bool {
        let last_work = self.last_work();
        let current =
            (self.connections.iter()).filter(|connection| is_current(connection, last_work));
        self.activity.writes.is_waiting()
            && !(current.chain(in_flight.txn_requests()))
                .any(|connection| connection.was_left_waiting())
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
