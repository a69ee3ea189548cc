//! One connection under one identity, and what it adds to that identity's activity.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::BETWEEN_CONNECTIONS;
use crate::base::{CloseCause, Identity, Library, Moment, RequestOutcome};
use crate::liveness::{ClientLease, ConnectionState};

/// A client whose connections were cut may take this long to come back.
const AFTER_A_CUT: Duration = Duration::from_secs(60);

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
    /// The connection has carried a request inside a transaction.
    has_written: AtomicBool,
    has_carried_heartbeat: AtomicBool,
}

/// A lookup that is with a broker.
#[derive(Debug)]
#[must_use]
pub struct InFlightLookup {
    connection: ClientConnection,
    is_metadata: bool,
}

impl ClientConnection {
    /// Counts a connection under the client's identity, until it changes identity or closes.
    pub fn new(state: Arc<ConnectionState>, client: ClientLease, now: Moment) -> Self {
        let is_first = client.open.fetch_add(1, Ordering::AcqRel) == 0;
        let is_past = |at: Moment, wait: Duration| at == Moment::START || now.since(at) > wait;
        let is_alone = is_first
            && is_past(client.last_close.local(), BETWEEN_CONNECTIONS)
            && is_past(client.last_cut.local(), AFTER_A_CUT);
        if is_alone {
            client.present_since.advance(now);
        }
        if state.is_bootstrap() {
            if is_alone {
                client.bootstraps.store(0, Ordering::Release);
            }
            client.bootstraps.fetch_add(1, Ordering::AcqRel);
            client.last_bootstrap.advance(now);
        }
        Self(Arc::new(Inner {
            state,
            client,
            has_worked: AtomicBool::new(false),
            has_written: AtomicBool::new(false),
            has_carried_heartbeat: AtomicBool::new(false),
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
        named.unwrap_or_else(|| self.client().library_without_api_versions())
    }

    pub fn is_open(&self) -> bool {
        self.state().is_open()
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
        *self.client().last_lookup_on.lock() = Arc::downgrade(self.state());
        self.client().last_lookup.advance(now);
    }

    /// Notes that a lookup is forwarded.
    pub fn begin_lookup(&self, is_metadata: bool, now: Moment) -> InFlightLookup {
        self.client().lookups.begin(now);
        self.note_lookup(now);
        InFlightLookup {
            connection: self.clone(),
            is_metadata,
        }
    }

    /// Notes a request that is no lookup, such as a Produce or a Fetch.
    pub fn note_work(&self) {
        if !self.0.has_worked.load(Ordering::Acquire) && self.is_open() {
            self.0.has_worked.store(true, Ordering::Release);
            self.client().working.fetch_add(1, Ordering::AcqRel);
        }
    }

    pub fn note_txn_request(&self) {
        self.0.has_written.store(true, Ordering::Release);
    }

    /// Notes that a broker has told the client to hold back. kafka-python then backs its timer off
    /// for longer than that, so the client must show its heartbeat again.
    pub fn note_throttle(&self, until: Moment) {
        self.client().last_disturbance.advance(until);
    }

    /// Notes that the connection goes on under another client id or principal.
    pub fn leave_identity(&self, now: Moment) {
        self.remove_from_client(CloseCause::ByProxy, now);
    }

    /// Only the first call for a connection counts.
    pub fn close(&self, cause: CloseCause, now: Moment) {
        if !self.state().close(cause, now) {
            return;
        }
        // A Fetch is meant to wait, so a consumer that closes during one says nothing about the
        // cluster.
        let is_consumer = self.0.has_worked.load(Ordering::Acquire)
            && !self.0.has_written.load(Ordering::Acquire);
        if cause != CloseCause::ByClient && !(cause == CloseCause::AfterWait && is_consumer) {
            self.client().last_cut.advance(now);
        }
        self.remove_from_client(cause, now);
    }

    fn remove_from_client(&self, cause: CloseCause, now: Moment) {
        let client = self.client();
        client.last_close.advance(now);
        if cause != CloseCause::ByClient {
            client.last_doubtful_close.advance(now);
        }
        if self.0.has_carried_heartbeat.load(Ordering::Acquire) {
            client.last_heartbeat_close.advance(now);
            client.note_heartbeat_close(now);
        }
        let had_worked = self.0.has_worked.swap(false, Ordering::AcqRel);
        client
            .working
            .fetch_sub(had_worked.into(), Ordering::AcqRel);
        client.open.fetch_sub(1, Ordering::AcqRel);
    }

    fn note_heartbeat(&self, now: Moment) {
        self.0.has_carried_heartbeat.store(true, Ordering::Release);
        if let Some(producer) = self.state().producer() {
            producer.note_own_heartbeat(now);
            producer.unexported_beat.advance(now);
        }
        self.client().note_heartbeat(now);
        self.client().unexported_beat.advance(now);
    }
}

impl InFlightLookup {
    /// Metadata that lacks a topic or a leader is no heartbeat, because clients ask again until
    /// they have it.
    pub fn on_response(self, outcome: RequestOutcome, throttle: Duration, now: Moment) {
        let client = self.connection.client();
        match outcome {
            _ if !self.is_metadata || !self.connection.is_open() => {}
            RequestOutcome::Accepted(_) => self.connection.note_heartbeat(now),
            RequestOutcome::Refused => client.last_disturbance.advance(now),
            _ => {
                client.last_disturbance.advance(now);
                client.last_leaderless.advance(now);
            }
        }
        client.lookups.end(throttle, now);
    }
}
