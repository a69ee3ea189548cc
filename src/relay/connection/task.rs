//! A connection's task: it waits for the client's first bytes, dials a broker, and relays until the
//! connection ends.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Poll, ready};

use fencepost_core::base::Moment;
use fencepost_core::session::{Session, SessionState};
use tokio::net::TcpStream;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};
use tracing::debug;

use super::{Connection, RequestFlow};
use crate::net::Stream;
use crate::relay::dialer::Dialer;
use crate::relay::driver::SessionDriver;
use crate::relay::handshake::{AcceptedClient, Handshaker};
use crate::relay::lane::Lane;
use crate::relay::registry::Registration;
use crate::relay::turns::Turns;
use crate::relay::{ConnectionContext, Route};

/// Runs each client's connection, from its handshake to its end.
pub(in crate::relay) struct ConnectionRunner {
    context: Arc<ConnectionContext>,
    handshaker: Handshaker,
    dialer: Dialer,
}

impl ConnectionRunner {
    pub fn new(context: Arc<ConnectionContext>, handshaker: Handshaker, dialer: Dialer) -> Self {
        Self {
            context,
            handshaker,
            dialer,
        }
    }

    /// Returns the task. It keeps only what an open connection needs: opening is boxed, and an `async fn` would hold
    /// each argument twice.
    pub fn serve(
        self: Arc<Self>,
        mut registration: Registration,
        client: std::net::TcpStream,
        peer: SocketAddr,
        route: Route,
    ) -> impl Future<Output = ()> + Send + 'static {
        let runner = Arc::clone(&self);
        let mut opening = Box::pin(async move { runner.open(client, peer, route).await });
        async move {
            let mut turns = Turns::default();
            let mut opened = poll_fn(|cx| {
                if registration.poll_drain_request(cx).is_ready() {
                    return Poll::Ready(None);
                }
                ready!(turns.poll_next(cx));
                opening.as_mut().poll(cx)
            })
            .await;
            drop(opening);
            // These are borrowed, because moving them out would make them take room in the task twice.
            let Some((connection, client, broker)) = &mut opened else {
                return;
            };
            poll_fn(|cx| {
                if connection.drain_requested_at.is_none()
                    && registration.poll_drain_request(cx).is_ready()
                {
                    connection.drain_requested_at = Some(self.context.clock.now());
                }
                ready!(turns.poll_next(cx));
                let polled = connection.poll(cx, client, broker);
                turns.note_moved(connection.requests.taken() + connection.responses.taken());
                turns.note_starts(connection.driver.take_starts());
                polled
            })
            .await;
            debug!(event = "closed", peer = %connection.peer(), "a connection ended");
            if connection.state() == SessionState::Borrowed {
                // The client stays connected meanwhile, so that its next attempt finds its node known.
                Box::pin(async {
                    if let Some((_connection, _client, broker)) = opened {
                        self.dialer.learn_nodes(broker).await;
                    }
                })
                .await;
            }
        }
    }

    /// Takes a client from its handshake to its broker connection, within `first_request_timeout`.
    async fn open(
        &self,
        client: std::net::TcpStream,
        peer: SocketAddr,
        route: Route,
    ) -> Option<(Connection, Stream, Stream)> {
        let client = TcpStream::from_std(client).ok()?;
        let accepted_at = self.context.clock.now();
        let deadline = Instant::now() + self.context.limits.first_request_timeout;
        let late = |_: &Elapsed| self.context.events.first_request_timed_out();
        let accepted = timeout_at(deadline, self.handshaker.receive(client, peer, route)).await;
        let accepted = accepted.inspect_err(late).ok()??;
        timeout_at(deadline, self.connect(accepted, accepted_at))
            .await
            .inspect_err(late)
            .ok()?
    }

    async fn connect(
        &self,
        accepted: AcceptedClient,
        accepted_at: Moment,
    ) -> Option<(Connection, Stream, Stream)> {
        let AcceptedClient {
            stream: mut client,
            peer,
            route,
            principal,
            identity,
            source_registration,
            balanced,
        } = accepted;
        let wanted = match route {
            Route::Node(node) => Some(node),
            Route::Bootstrap => None,
        };
        let mut session = Session::new(
            Arc::clone(&self.context.sessions),
            peer,
            principal.clone(),
            wanted,
        );
        session.note_accepted(accepted_at);
        session.set_dialling(true);
        let mut connection = Connection {
            driver: SessionDriver::new(Arc::clone(&self.context), session, source_registration),
            unanswered_upstream: None,
            requests: Lane::default(),
            responses: Lane::default(),
            request_flow: RequestFlow::Open,
            broker_ended: false,
            client_write_failed: false,
            is_host_lost: false,
            balanced,
            drain_requested_at: None,
            has_half_closed: false,
            last_progress: self.context.clock.now(),
            timer: None,
        };
        // The broker is dialled only after the client's first bytes. A health check therefore costs
        // no broker anything, and a producer that tries to reach a dead broker still shows that it
        // is alive.
        let first_bytes = poll_fn(|cx| {
            connection.requests.wake();
            let filled = connection.requests.poll_fill(
                cx,
                &mut client,
                (None, &self.context.quotas.buffers),
            );
            connection.requests.rest(&self.context.quotas.buffers);
            filled
        });
        first_bytes.await.ok().filter(|count| *count > 0)?;
        let mut node = None;
        if let Some(wanted) = wanted {
            node = self.dialer.find_node(wanted, peer, identity.clone()).await;
            if node.is_none() {
                if !self.context.topology.sasl().is_required() {
                    return None;
                }
                connection.driver.allow_only_login();
            }
        }
        connection.decide_requests(self.context.clock.now());
        connection.note_traffic(self.context.clock.now());
        if connection.request_flow != RequestFlow::Open
            && connection.driver.session().pending_responses() == 0
            && !connection.requests.has_output()
        {
            return None;
        }
        let (broker, upstream) = self.dialer.dial(wanted.zip(node), peer, identity).await?;
        connection.driver.note_broker_reached();
        let principal = principal.name();
        debug!(event = "connected", %peer, ?route, broker = %upstream.address, principal, "relaying a client");
        connection.unanswered_upstream = Some(Box::new(upstream));
        connection.last_progress = self.context.clock.now();
        Some((connection, client, broker))
    }
}
