//! Accepts clients on every open port, and gives each to a relay thread.

use std::sync::Arc;
use std::time::Duration;

use socket2::SockRef;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::connection::ConnectionRunner;
use super::{ConnectionContext, ConnectionRegistry, Files, Route, Workers};
use crate::config::Sockets;
use crate::net;

/// The pause after a failure to accept, whose cause would otherwise recur at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub(super) struct Acceptor {
    runner: Arc<ConnectionRunner>,
    context: Arc<ConnectionContext>,
    registry: Arc<ConnectionRegistry>,
    workers: Arc<Workers>,
    files: Files,
    sockets: Sockets,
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
        let ConnectionContext {
            sessions,
            clock,
            events,
            limits,
            ..
        } = &*self.context;
        loop {
            let (client, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    sessions
                        .core()
                        .stalls()
                        .note_refused_connection(clock.now());
                    events.cannot_accept(&error);
                    if !(net::is_out_of_files(&error) && self.reject_one(&listener)) {
                        sleep(ACCEPT_BACKOFF).await;
                    }
                    continue;
                }
            };
            let Some(registration) = self.registry.register() else {
                let limit = self.registry.max_connections();
                let is_short_of_files = limit < limits.max_connections;
                events.too_many_connections(peer, limit, is_short_of_files);
                sessions
                    .core()
                    .stalls()
                    .note_refused_connection(clock.now());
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
    fn reject_one(&self, listener: &TcpListener) -> bool {
        self.files
            .with_spare(|| SockRef::from(listener).accept().is_ok())
    }
}
