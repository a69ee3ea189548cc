//! Handles what comes before a client's first request: a load balancer's PROXY header, and the TLS
//! handshake.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use fencepost_core::base::{LoginClaim, Principal};
use fencepost_core::wire::starts_tls;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::balancers::BalancedConnection;
use super::echo::Echoes;
use super::events::Rejection;
use super::registry::SourceRegistration;
use super::{ConnectionContext, ConnectionRegistry, Route};
use crate::net::proxy_protocol::{HeaderError, read_header, starts_header};
use crate::net::tls::{Credential, NoIdentity, Tls, TlsSession};
use crate::net::{Stream, echo};

/// A client that has finished its handshake, and may now send requests.
pub(super) struct AcceptedClient {
    pub stream: Stream,
    /// The client's own address, which comes from the PROXY header if there is one.
    pub peer: SocketAddr,
    pub route: Route,
    /// The principal of the client's certificate, or the anonymous one.
    pub principal: Principal,
    /// The certificate that the proxy presents to brokers for this client.
    pub identity: Option<Arc<Credential>>,
    pub source_registration: SourceRegistration,
    /// This is set if the client came through a balancer that sends the PROXY header.
    pub balanced: Option<Box<BalancedConnection>>,
}

pub(super) struct Handshaker {
    context: Arc<ConnectionContext>,
    registry: Arc<ConnectionRegistry>,
    tls: Arc<Tls>,
    echoes: Arc<Echoes>,
}

impl Handshaker {
    pub fn new(
        context: Arc<ConnectionContext>,
        registry: Arc<ConnectionRegistry>,
        tls: Arc<Tls>,
        echoes: Arc<Echoes>,
    ) -> Self {
        Self {
            context,
            registry,
            tls,
            echoes,
        }
    }

    /// Completes a client's handshake. Returns `None` if the client was rejected, which is
    /// reported. It also does for a health check, which closes without sending anything, and for a
    /// proxy that wants an echo.
    pub(super) async fn receive(
        &self,
        client: TcpStream,
        mut peer: SocketAddr,
        route: Route,
    ) -> Option<AcceptedClient> {
        let arrival = self.handshake(client, &mut peer, route).await;
        if let Err(Some(rejection)) = &arrival {
            self.context.events.client_rejected(peer, rejection);
        }
        arrival.ok()
    }

    async fn handshake(
        &self,
        mut client: TcpStream,
        peer: &mut SocketAddr,
        route: Route,
    ) -> Result<AcceptedClient, Option<Rejection>> {
        let (from, time_limit) = (
            peer.ip().to_canonical(),
            self.context.limits.handshake_timeout,
        );
        let late = |_| Some(Rejection::SlowHandshake(time_limit));
        let mut first = [0; 4];
        let mut balanced = None;
        if self.context.balancers.contains(from) {
            peek(&client, &mut first).await?;
            let header = Box::pin(timeout(time_limit, read_header(&mut client))).await;
            let header = header.map_err(late)?.map_err(|error| match error {
                HeaderError::Closed => None,
                HeaderError::Invalid => Some(Rejection::NoHeader),
            })?;
            if let Some(source) = header.source {
                *peer = source;
                let balancers = &self.context.balancers;
                balanced = Some(balancers.register(from, header.process, source.ip()));
            }
        }
        let Some(source_registration) = self.registry.register_source(peer.ip().to_canonical())
        else {
            self.context
                .sessions
                .core()
                .stalls()
                .note_refused_source(peer.ip().to_canonical(), self.context.clock.now());
            let limit = self.context.limits.max_connections_per_source;
            return Err(Some(Rejection::TooManyFromSource(limit)));
        };
        let first = peek(&client, &mut first).await?;
        if starts_header(first) {
            return Err(Some(Rejection::UntrustedHeader));
        }
        if first == echo::GREETING {
            self.echoes.answer(client, balanced);
            return Err(None);
        }
        let greeted = match (&self.tls.clients, starts_tls(first)) {
            (Some(tls), true) => Box::pin(timeout(time_limit, tls.accept(client)))
                .await
                .map_err(late)?
                .map_err(handshake_failed)?,
            (Some(_), false) => return Err(Some(Rejection::Plaintext)),
            (None, true) => return Err(Some(Rejection::Tls)),
            (None, false) => TlsSession {
                stream: Stream::Left(client),
                server_name: None,
                subject: None,
            },
        };
        let TlsSession { subject, .. } = greeted;
        let identity = self.tls.identity_for(subject.as_deref());
        let identity = identity.map_err(|NoIdentity(subject)| Rejection::NoIdentity(subject))?;
        let principal = subject.and_then(|subject| {
            self.context
                .sessions
                .principals()
                .resolve(LoginClaim::Name(subject))
        });
        let named = greeted.server_name.as_deref();
        let named = named.and_then(|name| self.context.ports.addresses().node_named(name));
        Ok(AcceptedClient {
            stream: greeted.stream,
            peer: *peer,
            route: named.map_or(route, Route::Node),
            principal: principal.unwrap_or(Principal::Anonymous),
            identity,
            source_registration,
            balanced,
        })
    }
}

fn handshake_failed(cause: io::Error) -> Option<Rejection> {
    Some(Rejection::Handshake(cause))
}

/// Waits for at least one byte, and returns what has arrived without consuming it.
async fn peek<'a>(client: &TcpStream, room: &'a mut [u8]) -> Result<&'a [u8], Option<Rejection>> {
    match client.peek(room).await {
        Ok(count @ 1..) => Ok(&room[..count]),
        Ok(0) | Err(_) => Err(None),
    }
}
