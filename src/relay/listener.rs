//! Accepts clients, and gives each to a thread.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::NodeId;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::sleep;

use super::{Relay, connection};
use crate::net;

const BACKLOG: u32 = 1024;
/// Whatever made accepting fail would do so again at once.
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
    // So that `[::]` serves IPv4 too, whatever the system's default.
    if address.is_ipv6() {
        SockRef::from(&socket).set_only_v6(false)?;
    }
    // Or a restart would have to wait for the last run's connections to time out.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

impl Relay {
    /// Serves a reserved port from now on.
    pub fn listen(self: &Arc<Self>, socket: TcpSocket, route: Route) -> io::Result<()> {
        let accepting = Arc::clone(self).accept(socket.listen(BACKLOG)?, route);
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(accepting));
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, route: Route) {
        loop {
            let (client, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    self.ledger.turned_away(self.clock.now());
                    self.reporter.cannot_accept(&error);
                    if !(net::is_out_of_files(&error) && self.turn_one_away(&listener)) {
                        sleep(ACCEPT_BACKOFF).await;
                    }
                    continue;
                }
            };
            let Some(seat) = self.seat() else {
                let limit = self.max_connections();
                let for_want_of_files = limit < self.limits.max_connections;
                self.reporter
                    .too_many_connections(peer, limit, for_want_of_files);
                self.ledger.turned_away(self.clock.now());
                continue;
            };
            let relay = Arc::clone(&self);
            // These fail only for a connection that has already gone.
            let tuned = net::tune(&client).and_then(|()| net::size_buffers(&client, &self.sockets));
            let Ok(client) = tuned.and_then(|()| client.into_std()) else {
                continue;
            };
            (self.workers).spawn(connection::serve(relay, seat, client, peer, route));
        }
    }

    /// Left in the backlog, it would wait for its own timeout before trying another address.
    fn turn_one_away(&self, listener: &TcpListener) -> bool {
        (self.files).with_spare(|| SockRef::from(listener).accept().is_ok())
    }
}
