//! One connection under one identity, and what it adds to that identity's activity.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::Unclaimed;
use crate::base::{CloseCause, Identity, Library, Moment, RequestOutcome, TransactionalId};
use crate::liveness::{ClientLease, ConnectionState};

/// A connection under the identity that its requests give. A login or a new client id makes a new
/// one of these for the same [`ConnectionState`]. Clones are cheap, and stand for the same
/// connection.
#[derive(Clone, Debug)]
pub struct ClientConnection(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    state: Arc<ConnectionState>,
    client: ClientLease,
    /// The connection has carried a request that is no lookup.
    has_worked: AtomicBool,
    /// The connection has shown whose it is, by such a request or by a telemetry push.
    is_claimed: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// Metadata for topics that the client names, and so uses.
    NamedTopics,
    /// Metadata for the whole cluster, which no error in one topic causes.
    AllTopics,
    Other,
}

/// A lookup that is with a broker.
#[derive(Debug)]
#[must_use]
pub struct InFlightLookup {
    connection: ClientConnection,
    lookup: Lookup,
    was_unclaimed: bool,
}

impl PartialEq for ClientConnection {
    fn eq(&self, other: &Self) -> bool {
        self.is_same_connection(other)
    }
}

impl ClientConnection {
    /// Counts a connection under the client's identity, until it changes identity or closes.
    pub fn new(state: Arc<ConnectionState>, client: ClientLease, now: Moment) -> Self {
        client.open.fetch_add(1, Ordering::AcqRel);
        if state.is_bootstrap() {
            client.last_bootstrap.advance(now);
        }
        let last_bootstrap = client.last_bootstrap.get();
        client.unclaimed.lock().insert(&state, last_bootstrap, now);
        Self(Arc::new(Inner {
            state,
            client,
            has_worked: AtomicBool::new(false),
            is_claimed: AtomicBool::new(false),
        }))
    }

    pub fn identity(&self) -> &Identity {
        &self.0.client.identity
    }

    pub fn state(&self) -> &Arc<ConnectionState> {
        &self.0.state
    }

    pub fn client(&self) -> &ClientLease {
        &self.0.client
    }

    pub fn library(&self) -> Library {
        let named = self.state().library();
        let named = named.unwrap_or_else(|| self.client().library_without_api_versions());
        named.or_named_by(&self.identity().client_id)
    }

    pub fn is_open(&self) -> bool {
        self.state().is_open()
    }

    /// Whether a broker has accepted any transactional producer's request on this connection.
    pub fn has_had_producer(&self) -> bool {
        self.state().has_had_producer()
    }

    pub fn is_same_connection(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.state(), other.state())
    }

    pub fn is_same_client(&self, other: &Self) -> bool {
        self.client().is_same_client(other.client())
    }

    /// Notes the library's name and version from ApiVersions. Both may be empty.
    pub fn note_api_versions(&self, software: &str, version: &str) {
        let library = Library::named(software);
        self.state().set_library(library);
        self.client().note_library(library);
        if !software.is_empty() {
            *self.client().software.lock() = Some(format!("{software} {version}").into());
        }
    }

    /// Notes a lookup as a sign of life, whether or not it is forwarded.
    pub fn note_lookup(&self, now: Moment) {
        self.client().last_lookup.advance(now);
        self.edit_unclaimed(|connection| connection.last_lookup = now);
    }

    /// Notes a FindCoordinator for a transactional id.
    pub fn note_asked_for(&self, id: &[u8], now: Moment) {
        self.note_lookup(now);
        self.edit_unclaimed(|connection| {
            connection.asked_for = Some((TransactionalId::from_bytes(id), now))
        });
    }

    fn edit_unclaimed(&self, edit: impl FnOnce(&mut Unclaimed)) {
        if !self.is_claimed()
            && let Some(connection) = self.client().unclaimed.lock().get_mut(self.state())
        {
            edit(connection);
        }
    }

    /// Notes that a lookup is forwarded.
    pub fn begin_lookup(&self, lookup: Lookup, now: Moment) -> InFlightLookup {
        self.client().lookups.begin(now);
        self.note_lookup(now);
        let was_unclaimed = !self.is_claimed();
        if was_unclaimed {
            self.client().unclaimed_lookups.begin(now);
        }
        InFlightLookup {
            connection: self.clone(),
            lookup,
            was_unclaimed,
        }
    }

    /// Notes a request that is no lookup, such as a Produce or a Fetch.
    pub fn note_work(&self) {
        if !self.0.has_worked.load(Ordering::Acquire) && self.is_open() {
            self.0.has_worked.store(true, Ordering::Release);
            self.client().working.fetch_add(1, Ordering::AcqRel);
            self.claim();
        }
    }

    /// Notes an InitProducerId of a producer that has no producer id yet.
    pub fn note_new_producer(&self, now: Moment) {
        self.client().last_new_producer.advance(now);
    }

    /// Notes that the connection has shown whose it is. Its lookups are then no sign that another
    /// producer is coming back.
    pub fn claim(&self) {
        if !self.0.is_claimed.swap(true, Ordering::AcqRel) {
            self.client().unclaimed.lock().remove(self.state());
        }
    }

    fn is_claimed(&self) -> bool {
        self.0.is_claimed.load(Ordering::Acquire)
    }

    /// Notes that a broker has told the client to hold back. kafka-python then backs its timer off
    /// for longer than that, so the client must show its heartbeat again.
    pub fn note_throttle(&self, until: Moment) {
        self.client().last_disturbance.advance(until);
        self.state().note_throttle(until);
    }

    /// Notes that the connection goes on under another client id or principal.
    pub fn leave_identity(&self) {
        self.claim();
        self.remove_from_client();
    }

    /// Only the first call for a connection counts.
    pub fn close(&self, cause: CloseCause, now: Moment) {
        if !self.state().close(cause, now) {
            return;
        }
        let (client, is_cut) = (self.client(), cause != CloseCause::ByClient);
        if let Some(producer) = self.state().producer() {
            producer.last_close.advance(now);
            if is_cut {
                producer.last_failure.advance(now);
            }
        }
        if !self.0.has_worked.load(Ordering::Acquire) {
            client.last_idle_close.advance(now);
        }
        let unclaimed = &mut *client.unclaimed.lock();
        if let Some(connection) = unclaimed.remove(self.state()) {
            if is_cut {
                client.last_cut.advance(now);
                client.last_failed_arrival.advance(connection.opened_at);
            }
            unclaimed.keep_closed(connection);
        }
        client.last_close.advance(now);
        self.remove_from_client();
    }

    fn remove_from_client(&self) {
        let (client, had_worked) = (
            self.client(),
            self.0.has_worked.swap(false, Ordering::AcqRel),
        );
        client
            .working
            .fetch_sub(had_worked.into(), Ordering::AcqRel);
        client.open.fetch_sub(1, Ordering::AcqRel);
    }

    /// Notes that a topic which the client uses has no leader.
    fn note_leaderless(&self, now: Moment) {
        match self.state().producer() {
            Some(producer) => producer.writes.note_hindrance(now),
            None => self.client().last_leaderless.advance(now),
        }
    }

    fn note_heartbeat(&self, now: Moment) {
        if let Some(producer) = self.state().producer() {
            producer.note_own_heartbeat(now);
        }
        self.client().note_heartbeat(now);
    }
}

impl InFlightLookup {
    /// Metadata that lacks a named topic or its leader is no heartbeat, because clients ask again
    /// until they have it. `outcome` is `None` for a response that was too long to read.
    pub fn on_response(self, outcome: Option<RequestOutcome>, throttle: Duration, now: Moment) {
        let (connection, client) = (&self.connection, self.connection.client());
        match (self.lookup, outcome) {
            _ if !connection.is_open() => {}
            (Lookup::Other, _) | (Lookup::NamedTopics, None) => {}
            (Lookup::AllTopics, _) | (_, Some(RequestOutcome::Accepted(_))) => {
                connection.note_heartbeat(now)
            }
            (_, Some(RequestOutcome::Refused)) => client.last_disturbance.advance(now),
            (_, Some(_)) => {
                client.last_disturbance.advance(now);
                connection.note_leaderless(now);
            }
        }
        client.lookups.end(throttle, now);
        if self.was_unclaimed {
            client.unclaimed_lookups.end(throttle, now);
        }
    }
}
