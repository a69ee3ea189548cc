//! Keeps the admin port's clients from taking the proxy's file descriptors.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use tokio::io::{DuplexStream, copy_bidirectional, duplex};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// Past this the oldest is closed, and not the newest refused, which may be a health check.
const MAX_CLIENTS: usize = 64;
const BUFFER_BYTES: usize = 16 * 1024;

pub struct AdminPort {
    listener: TcpListener,
    /// Each task owns a client's socket.
    clients: VecDeque<JoinHandle<io::Result<(u64, u64)>>>,
}

#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

impl Connected<IncomingStream<'_, AdminPort>> for Peer {
    fn connect_info(stream: IncomingStream<'_, AdminPort>) -> Self {
        Self(stream.remote_addr().ip().to_canonical())
    }
}

impl AdminPort {
    pub fn new(listener: TcpListener) -> Self {
        let clients = VecDeque::new();
        Self { listener, clients }
    }
}

impl Listener for AdminPort {
    type Io = DuplexStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (DuplexStream, SocketAddr) {
        let (mut client, peer) = Listener::accept(&mut self.listener).await;
        self.clients.retain(|task| !task.is_finished());
        if self.clients.len() >= MAX_CLIENTS
            && let Some(oldest) = self.clients.pop_front()
        {
            oldest.abort();
            let _ = oldest.await;
        }
        let (mut near, far) = duplex(BUFFER_BYTES);
        let relaying = async move {
            client.set_nodelay(true)?;
            copy_bidirectional(&mut client, &mut near).await
        };
        self.clients.push_back(tokio::spawn(relaying));
        (far, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
