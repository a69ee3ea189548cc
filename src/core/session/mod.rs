//! One client's Kafka conversation, with no I/O. The relay, the tests, the simulation and `policy
//! replay` all drive this type.
//!
//! A driver makes these calls:
//! 1. [`Session::handle_request`] for each request, in order, unless the session [`is_paused`]. A
//!    request that is held is offered again once the session is no longer [`holding`] it.
//! 2. [`Session::poll_reply`] before each response, for the proxy's own replies, which keep their
//!    place in the order. Then [`Session::handle_response`] for the broker's next response.
//! 3. [`Session::poll_query`] when a frame is held. It may name an id whose coordinator the driver
//!    must ask. The answer goes to [`Session::handle_description`].
//! 4. [`Session::handle_traffic`] when bytes have moved, until the connection closes.
//! 5. When the client closes, [`Session::classify_client_close`] at once, for the cause, and then
//!    [`Session::handle_end_of_requests`]. After the last request, [`Session::handle_close`] with
//!    that cause. A session that is dropped before that counts as closed by the proxy.
//!    [`Session::parting`] then says what to do with the broker's connection.
//! 6. [`Session::poll_event`] after any of those, until it gives `None`. [`Session::poll_timeout`]
//!    says when a held request is due.
//!
//! `src/relay/driver.rs` is the full driver, and `replay.rs` is a short one.
//!
//! [`is_paused`]: Session::is_paused
//! [`holding`]: Session::is_holding_request

mod context;
mod findings;
mod init;
mod keepalive;
mod late;
mod login;
mod parting;
mod pending;
mod query;
mod requests;
mod responses;
mod telemetry;
mod transactions;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use context::SessionScope;
pub use context::{SaslRequirement, SessionContext};
use findings::FindingSampler;
use init::InitGate;
use late::LateGate;
use login::LoginWatcher;
pub use parting::Parting;
use pending::PendingResponses;
pub use query::Waiter;
pub use requests::RequestAction;
pub use responses::ResponseAction;
use telemetry::Telemetry;
use transactions::TxnFollower;

use crate::abort::Description;
use crate::base::{
    CloseCause, Identity, Moment, NodeId, Principal, RequestOutcome, TransactionalId,
};
use crate::event::Event;
use crate::liveness::{ClientConnection, ConnectionState};

pub struct Session {
    context: Arc<SessionContext>,
    peer: SocketAddr,
    /// The broker that the connection is for. It is `None` at the bootstrap address.
    node: Option<NodeId>,
    state: SessionState,
    /// The principal of the client's certificate, until a login shows another.
    principal: Principal,
    socket: Arc<ConnectionState>,
    /// The connection under the identity of its last request.
    connection: Option<ClientConnection>,
    pending: PendingResponses,
    login: LoginWatcher,
    inits: InitGate,
    late: LateGate,
    transactions: TxnFollower,
    telemetry: Telemetry,
    /// How long the host may leave keepalive probes unanswered, as the driver was last told.
    probe_timeout: Option<Duration>,
    findings: FindingSampler,
    events: VecDeque<Event>,
    /// The client will send nothing more, so none of its requests is held.
    has_client_left: bool,
    /// The client has sent a Produce with acks=0, which the broker may have yet to read.
    wrote_unacknowledged: bool,
    /// The broker acts on no request that is sent from then on, because it has yet to be reached, or because
    /// the login has expired.
    unheeded_from: Option<Moment>,
    /// The time of the last request or response.
    last_frame_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionState {
    Serving,
    /// The client came for a node whose address is not known, and was given any broker. It can only
    /// log in.
    LoginOnly,
    /// The broker has accepted that login, and the proxy takes the connection to ask where the
    /// nodes are. The client is never told that it is logged in: it could at once write with
    /// acks=0, to the wrong broker.
    Borrowed,
    /// The connection is to end. Pending responses are delivered, and a request that expects a
    /// response is dropped, so that the client sends it again elsewhere. A Produce with acks=0
    /// would be lost, so it passes.
    Draining,
}

impl Session {
    pub fn new(
        context: Arc<SessionContext>,
        peer: SocketAddr,
        principal: Principal,
        node: Option<NodeId>,
    ) -> Self {
        Self {
            context,
            peer,
            node,
            state: SessionState::Serving,
            principal,
            socket: ConnectionState::new(node.is_none()),
            connection: None,
            pending: PendingResponses::default(),
            login: LoginWatcher::default(),
            inits: InitGate::default(),
            late: LateGate::default(),
            transactions: TxnFollower::default(),
            telemetry: Telemetry::default(),
            probe_timeout: None,
            findings: FindingSampler::default(),
            events: VecDeque::with_capacity(1),
            has_client_left: false,
            wrote_unacknowledged: false,
            unheeded_from: None,
            last_frame_at: Moment::START,
        }
    }

    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    pub fn state(&self) -> SessionState {
        self.state
    }

    /// Notes when the connection was accepted. None of its requests can be older.
    pub fn note_accepted(&mut self, at: Moment) {
        self.late.note_accepted(at);
    }

    /// Notes that the driver has begun to dial the broker, or has reached it.
    pub fn set_dialling(&mut self, is_dialling: bool) {
        self.unheeded_from = is_dialling.then_some(Moment::START);
    }

    /// Puts a new session in the state [`SessionState::LoginOnly`].
    pub fn allow_only_login(&mut self) {
        self.state = SessionState::LoginOnly;
    }

    /// Begins to end the connection between two requests.
    pub fn drain(&mut self, now: Moment) {
        self.state = SessionState::Draining;
        self.handle_close(CloseCause::ByProxy, now);
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// When the held request is to be offered again, or else when [`Session::review_keepalive`] is
    /// due.
    pub fn poll_timeout(&self) -> Option<Moment> {
        self.held_until()
            .or(self.transactions.keepalive_review_at())
    }

    fn held_until(&self) -> Option<Moment> {
        self.inits.held_until().or(self.late.held_until())
    }

    /// Gives true if [`Session::probe_timeout`] has changed. A driver that can reach the client's
    /// host with TCP keepalive probes calls this before it waits.
    pub fn review_keepalive(&mut self, now: Moment) -> bool {
        let timeout = self.transactions.review_keepalive(self.context.core(), now);
        let has_changed = std::mem::replace(&mut self.probe_timeout, timeout) != timeout;
        if has_changed {
            self.socket.set_probed(timeout.is_some());
        }
        has_changed
    }

    /// How long the client's host may leave quick keepalive probes unanswered before the connection
    /// is to fail. It is `None` while no such probes are needed.
    pub fn probe_timeout(&self) -> Option<Duration> {
        self.probe_timeout
    }

    /// Says how to count it that the client's host has stopped answering.
    pub fn classify_lost_host(&self, now: Moment) -> CloseCause {
        let Some(timeout) = self.probe_timeout else {
            return CloseCause::ByProxy;
        };
        self.socket.note_probe_answer(now - timeout);
        CloseCause::Unreachable
    }

    /// The id that must be described before the held request or response can go on. It stays the
    /// same until the description is handled, or the frame no longer needs it.
    pub fn poll_query(&self, waiter: Waiter) -> Option<&TransactionalId> {
        match waiter {
            Waiter::Request => self.inits.query().asks_about(),
            Waiter::Response => self.transactions.query().asks_about(),
        }
    }

    /// Takes the answer to [`Session::poll_query`]. `None` means that the coordinator could not be
    /// asked.
    pub fn handle_description(&mut self, waiter: Waiter, description: Option<Description>) {
        match waiter {
            Waiter::Request => self.inits.query_mut().answer(description),
            Waiter::Response => self.transactions.query_mut().answer(description),
        }
    }

    /// Whether the next request must wait for the broker's answer to a step of the login.
    pub fn is_paused(&self) -> bool {
        self.login.awaits_broker()
    }

    /// Whether the next request has been held, and has not yet been given another action.
    pub fn has_held_request(&self) -> bool {
        self.held_until().is_some() || self.poll_query(Waiter::Request).is_some()
    }

    /// Whether the held request would only be held again if it were offered now.
    pub fn is_holding_request(&self, now: Moment) -> bool {
        let is_early = self.held_until().is_some_and(|until| now < until);
        !self.has_client_left && (is_early || self.poll_query(Waiter::Request).is_some())
    }

    pub fn is_logging_in(&self) -> bool {
        self.login.is_under_way()
    }

    /// How many responses the client is owed.
    pub fn pending_responses(&self) -> usize {
        self.pending.len()
    }

    /// Frees the memory that a burst of requests took, if at most `keep` responses are pending.
    /// Gives how many the session has room for.
    pub fn shrink_pending(&mut self, keep: usize) -> usize {
        self.pending.shrink(keep)
    }

    /// Whether cutting the connection could lose a write, or leave the client in doubt about one.
    pub fn may_be_writing(&self) -> bool {
        self.wrote_unacknowledged || self.pending.has_write()
    }

    /// Notes that bytes have moved. A client that has sent only a part of its last request is not
    /// waiting for the response, unless it is the broker that `is_slow_to_read`.
    pub fn handle_traffic(&self, is_in_mid_request: bool, is_slow_to_read: bool, now: Moment) {
        let is_owed = self.pending.len() > usize::from(is_in_mid_request);
        self.socket
            .note_traffic(is_owed || is_slow_to_read || self.has_held_request(), now);
    }

    /// Notes that the client will send nothing more. What it has sent behind a held request must
    /// still reach the broker, so from now on nothing is held.
    pub fn handle_end_of_requests(&mut self) {
        self.has_client_left = true;
    }

    /// Says how to count it that the client has just closed the connection.
    pub fn classify_client_close(&self, now: Moment) -> CloseCause {
        let (waited, is_unanswered) = self.pending.longest_recent_wait(now);
        let held_for = self.late.held_since().map(|since| now.since(since));
        let waited = waited.max(held_for.unwrap_or_default());
        (self.context.core().stalls()).classify_close(
            waited,
            is_unanswered || held_for.is_some(),
            now,
        )
    }

    /// Notes that no more requests will be read. Only the first call counts. Responses may still
    /// follow.
    pub fn handle_close(&mut self, cause: CloseCause, now: Moment) {
        let scope = &mut SessionScope::new(&self.context, &mut self.events, now);
        self.inits.cancel(scope);
        self.late.cancel(scope);
        self.note_abandoned_writes(cause, now);
        if let Some(connection) = self
            .connection
            .as_ref()
            .filter(|connection| connection.is_open())
        {
            if self.context.core().stalls().may_read_late(now) {
                connection.state().note_late_close();
            }
            connection.close(cause, now);
            if let Some(id) = self.transactions.last_id().or(self.telemetry.last_id()) {
                self.context.core().peers().publish_soon(id);
            }
        }
    }

    /// Ends the session, and counts each pending request as unanswered. Dropping the session does
    /// this too, but with no chance to poll the last events.
    pub fn finish(&mut self, now: Moment) {
        self.handle_close(CloseCause::ByProxy, now);
        if let Some(connection) = &self.connection {
            self.findings.note_close(
                self.context.core(),
                connection.identity(),
                self.transactions.last_id(),
                now,
            );
        }
        while let Some(request) = self.pending.abandon_next() {
            self.end_request(
                request,
                Some(RequestOutcome::Unanswered),
                Duration::ZERO,
                now,
            );
        }
    }

    /// Whether the broker will act on nothing that this client asks, so that the proxy must not
    /// either.
    fn has_yet_to_log_in(&self) -> bool {
        !self.login.is_done() && self.context.sasl().is_required()
    }

    /// The connection under this client id. Kafka takes a client id from each request, so it can
    /// change.
    fn identify(&mut self, client_id: &[u8], now: Moment) -> ClientConnection {
        let principal = match self.has_yet_to_log_in() {
            true => &Principal::Anonymous,
            false => &self.principal,
        };
        let is_stale = |connection: &mut ClientConnection| {
            let identity = connection.identity();
            let own = &*identity.client_id;
            own.as_bytes() != client_id && own != Identity::client_id(client_id)
                || identity.principal != *principal
        };
        if let Some(previous) = self.connection.take_if(is_stale) {
            previous.leave_identity();
        }
        let connection = self.connection.get_or_insert_with(|| {
            let client = self.context.core().clients().lease(Identity {
                principal: principal.clone(),
                source: self.peer.ip().to_canonical(),
                client_id: Identity::client_id(client_id).into(),
            });
            ClientConnection::new(Arc::clone(&self.socket), client, now)
        });
        connection.clone()
    }
}

/// However a connection ends, the tables are left waiting for nothing.
impl Drop for Session {
    fn drop(&mut self) {
        self.finish(self.last_frame_at);
    }
}
