//! A connection's task: it waits for the client's first bytes, dials a broker, and relays until the end.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::time::timeout;
use tracing::debug;

use super::{Connection, Inflow};
use crate::net::Stream;
use crate::relay::dialer::Dialer;
use crate::relay::handshake::{Arrival, Handshaker};
use crate::relay::lane::Lane;
use crate::relay::registry::Seat;
use crate::relay::session::{Session, Standing};
use crate::relay::{Route, SessionContext};

/// Runs each client's connection, from its handshake to its end.
pub(in crate::relay) struct ConnectionRunner {
    context: Arc<SessionContext>,
    handshaker: Handshaker,
    dialer: Dialer,
}

impl ConnectionRunner {
    pub fn new(context: Arc<SessionContext>, handshaker: Handshaker, dialer: Dialer) -> Self {
        Self {
            context,
            handshaker,
            dialer,
        }
    }

    pub async fn serve(
        self: Arc<Self>,
        mut seat: Seat,
        client: std::net::TcpStream,
        peer: SocketAddr,
        route: Route,
    ) {
        // Boxed, so that an open connection does not carry the state of opening.
        let opening = Box::pin(timeout(
            self.context.limits.first_request_timeout,
            self.open(client, peer, route),
        ));
        let mut opened = tokio::select! {
            opened = opening => opened.inspect_err(|_| self.context.events.never_spoke()),
            () = poll_fn(|cx| seat.poll_dismissal(cx)) => return,
        };
        // Moved out, they would take room in the task twice.
        let Ok(Some((connection, client, broker))) = &mut opened else {
            return;
        };
        poll_fn(|cx| {
            if connection.dismissed_at.is_none() && seat.poll_dismissal(cx).is_ready() {
                connection.dismissed_at = Some(self.context.clock.now());
            }
            connection.poll(cx, client, broker)
        })
        .await;
        debug!(event = "closed", peer = %connection.session.peer, "a connection ended");
        if connection.session.standing == Standing::Lent {
            // The client stays connected meanwhile, so that its next try finds its node.
            Box::pin(async {
                if let Ok(Some((_connection, _client, broker))) = opened {
                    self.dialer.learn_nodes(broker).await;
                }
            })
            .await;
        }
    }

    async fn open(
        &self,
        client: std::net::TcpStream,
        peer: SocketAddr,
        route: Route,
    ) -> Option<(Connection, Stream, Stream)> {
        let client = TcpStream::from_std(client).ok()?;
        let Arrival {
            stream: mut client,
            peer,
            route,
            principal,
            identity,
            origin,
        } = self.handshaker.receive(client, peer, route).await?;
        let mut connection = Connection {
            session: Session::new(
                Arc::clone(&self.context),
                peer,
                principal.clone(),
                route,
                origin,
            ),
            unheard: None,
            requests: Lane::default(),
            responses: Lane::default(),
            inflow: Inflow::Open,
            broker_ended: false,
            client_deaf: false,
            dismissed_at: None,
            said_goodbye: false,
            last_progress: self.context.clock.now(),
            timer: None,
        };
        // The client speaks first. So a health check costs no broker anything, and a producer that is
        // trying to reach a dead broker still shows that it is alive.
        let first_bytes = poll_fn(|cx| {
            connection.requests.wake();
            let filled = (connection.requests).poll_fill(
                cx,
                &mut client,
                (None, &self.context.quotas.buffers),
            );
            connection.requests.rest(&self.context.quotas.buffers);
            filled
        });
        first_bytes.await.ok().filter(|count| *count > 0)?;
        let mut node = None;
        if let Route::Node(wanted) = route {
            node = self.dialer.find_node(wanted, peer, identity.clone()).await;
            if node.is_none() {
                if !self.context.topology.demands_sasl() {
                    return None;
                }
                connection.session.standing = Standing::Borrowed;
            }
        }
        connection.decide_requests(self.context.clock.now());
        connection.note_traffic(self.context.clock.now());
        if connection.inflow != Inflow::Open
            && connection.session.queue.is_empty()
            && !connection.requests.has_output()
        {
            return None;
        }
        let (broker, upstream) = self.dialer.dial(node, peer, identity).await?;
        let principal = principal.name();
        debug!(event = "connected", %peer, ?route, broker = %upstream.address, principal, "relaying a client");
        connection.unheard = Some(upstream);
        connection.last_progress = self.context.clock.now();
        Some((connection, client, broker))
    }
}
