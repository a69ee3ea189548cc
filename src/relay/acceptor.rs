//! Accepts clients on every open port, and gives each to a relay thread.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Quota;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::connection::ConnectionRunner;
use super::{ConnectionContext, ConnectionRegistry, Files, Route, Workers};
use crate::config::Sockets;
use crate::net;
use crate::net::proxy_protocol::{HeaderError, read_header};

/// The pause after a failure to accept, whose cause would otherwise recur at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// How many clients that are turned away may have their PROXY header read at once, and for how
/// long.
const MAX_HEADER_READERS: usize = 8;
const HEADER_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) struct Acceptor {
    runner: Arc<ConnectionRunner>,
    context: Arc<ConnectionContext>,
    registry: Arc<ConnectionRegistry>,
    workers: Arc<Workers>,
    files: Files,
    sockets: Sockets,
    header_readers: Arc<Quota>,
}

impl Acceptor {
    pub fn new(
        runner: ConnectionRunner,
        context: Arc<ConnectionContext>,
        registry: Arc<ConnectionRegistry>,
        workers: Arc<Workers>,
        files: Files,
        sockets: Sockets,
    ) -> Self {
        Self {
            runner: Arc::new(runner),
            context,
            registry,
            workers,
            files,
            sockets,
            header_readers: Quota::new(MAX_HEADER_READERS),
        }
    }

    /// Accepts clients on each port that arrives through `listeners`, until the proxy drains.
    pub async fn run(self, mut listeners: mpsc::UnboundedReceiver<(TcpListener, Route)>) {
        let acceptor = Arc::new(self);
        while let Some((listener, route)) = listeners.recv().await {
            let accepting = Arc::clone(&acceptor).accept(listener, route);
            tokio::spawn(
                acceptor
                    .registry
                    .closing()
                    .run_until_cancelled_owned(accepting),
            );
        }
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, route: Route) {
        let ConnectionContext { events, limits, .. } = &*self.context;
        loop {
            let (client, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    events.cannot_accept(&error);
                    let peer = net::is_out_of_files(&error)
                        .then(|| self.reject_one(&listener))
                        .flatten();
                    self.note_refusal(
                        peer.filter(|peer| !self.context.balancers.contains(peer.ip())),
                    );
                    if peer.is_none() {
                        sleep(ACCEPT_BACKOFF).await;
                    }
                    continue;
                }
            };
            let Some(registration) = self.registry.register() else {
                let limit = self.registry.max_connections();
                let is_short_of_files = limit < limits.max_connections;
                events.too_many_connections(peer, limit, is_short_of_files);
                self.turn_away(client, peer);
                continue;
            };

            // These calls fail only for a connection that has already gone.
            let tuned = net::tune(&client).and_then(|()| net::size_buffers(&client, &self.sockets));
            let Ok(client) = tuned.and_then(|()| client.into_std()) else {
                continue;
            };
            self.workers
                .spawn(Arc::clone(&self.runner).serve(registration, client, peer, route));
        }
    }

    /// Accepts one client with the spare descriptor, and closes it. Left in the backlog, the client
    /// would wait for its own timeout before it tried another address.
    fn reject_one(&self, listener: &TcpListener) -> Option<SocketAddr> {
        self.files
            .with_spare(|| SockRef::from(listener).accept().ok()?.1.as_socket())
    }

    /// Closes a connection. If it is a balancer's, its PROXY header first shows whose it is.
    fn turn_away(self: &Arc<Self>, mut client: TcpStream, peer: SocketAddr) {
        if !self.context.balancers.contains(peer.ip()) {
            return self.note_refusal(Some(peer));
        }
        let Some(reading) = self.header_readers.try_reserve(1) else {
            return self.note_refusal(None);
        };
        let acceptor = Arc::clone(self);
        tokio::spawn(async move {
            match timeout(HEADER_TIMEOUT, read_header(&mut client)).await {
                Ok(Ok(header)) if header.source.is_some() => acceptor.note_refusal(header.source),
                // A health check has no client.
                Ok(Ok(_) | Err(HeaderError::Closed)) => {}
                Ok(Err(HeaderError::Invalid)) | Err(_) => acceptor.note_refusal(None),
            }
            drop(reading);
        });
    }

    /// A client that is turned away may be a producer coming back, so the aborts of its source
    /// wait. With no `source`, all aborts wait.
    fn note_refusal(&self, source: Option<SocketAddr>) {
        let (stalls, now) = (
            self.context.sessions.core().stalls(),
            self.context.clock.now(),
        );
        match source {
            Some(source) => stalls.note_refused_source(source.ip().to_canonical(), now),
            None => stalls.note_refused_connection(now),
        }
    }
}
