//! Accepts clients, and finds each one its broker.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;

use super::{Relay, connection};
use crate::domain::NodeId;
use crate::net;

const BACKLOG: u32 = 1024;
/// Accepting fails when file descriptors run out, and would fail again at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Where a port leads.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// To any broker that answers.
    Bootstrap,
    Node(NodeId),
}

/// Takes a port without listening on it yet, so that clients are refused and try elsewhere.
pub fn reserve_port(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    // Or a restart would have to wait for the last run's connections to time out.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

impl Relay {
    /// Serves a reserved port from now on.
    pub fn listen(self: &Arc<Self>, socket: TcpSocket, route: Route) -> io::Result<()> {
        tokio::spawn(Arc::clone(self).accept(socket.listen(BACKLOG)?, route));
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, route: Route) {
        loop {
            let (client, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    self.ledger.turned_away(self.clock.now());
                    self.reporter.cannot_accept(&error);
                    sleep(ACCEPT_BACKOFF).await;
                    continue;
                }
            };
            let Some(seat) = self.reporter.seat(peer, self.limits.max_connections) else {
                self.ledger.turned_away(self.clock.now());
                continue;
            };
            // This fails only for a connection that has already gone.
            if net::tune(&client).is_ok() {
                let relay = Arc::clone(&self);
                tokio::spawn(async move {
                    connection::serve(relay, client, peer, route).await;
                    drop(seat);
                });
            }
        }
    }

    /// Another broker is tried only for a bootstrap connection, and only before a byte is forwarded.
    pub(super) async fn dial(&self, route: Route) -> Option<TcpStream> {
        let candidates = match route {
            Route::Bootstrap => self.topology.any_broker(),
            Route::Node(node) => self.topology.address_of(node).into_iter().collect(),
        };
        for address in candidates {
            let dialled = net::dial(&address).await;
            if self.topology.note_reachable(&address, dialled.is_ok()) {
                self.reporter
                    .broker_dialled(&address, dialled.as_ref().err());
            }
            if let Ok(broker) = dialled {
                return Some(broker);
            }
        }
        self.reporter.no_broker();
        None
    }
}
