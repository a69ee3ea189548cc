//! Gives real clients on one host the different source addresses that pods have.

use std::io;
use std::net::Ipv4Addr;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

use crate::{Launch, free_ports, wait_for};

/// Where a request's client id begins, after its size, API, version, correlation id and length.
const CLIENT_ID_AT: usize = 14;
/// A proxy's connection to its own advertised address begins with this.
const ECHO_GREETING: &[u8] = b"FNCP";

/// A balancer that speaks the PROXY protocol to a proxy with one node. A client names its address in
/// its `client.id`, as in `10.0.0.1`: every client is told of the same ports, so those cannot.
pub struct PodNetwork {
    port: u16,
    _runtime: Runtime,
}

impl PodNetwork {
    pub fn before(proxy: &Launch) -> Self {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_io().build().unwrap();
        let port = free_ports(2);
        for offset in 0..2 {
            // A process that is being spawned can hold the socket that found the port free.
            let bind = || runtime.block_on(TcpListener::bind(("127.0.0.1", port + offset)));
            let (listener, target) = (wait_for("a port", || bind().ok()), proxy.port + offset);
            runtime.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(forward(client, target));
                }
            });
        }
        Self {
            port,
            _runtime: runtime,
        }
    }

    /// The top-level keys that the proxy's config needs.
    pub fn config(&self) -> String {
        let address = self.bootstrap();
        format!("advertise = '{address}'\nproxy_protocol_from = '127.0.0.1'\n")
    }

    pub fn bootstrap(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }
}

/// Reads a connection's first request as far as its client id. Gives those bytes, and the id. A proxy's
/// connection to its own advertised address has no id.
pub(crate) async fn read_client_id(
    client: &mut TcpStream,
) -> io::Result<(Vec<u8>, Option<String>)> {
    let mut head = vec![0; ECHO_GREETING.len()];
    client.read_exact(&mut head).await?;
    if head == ECHO_GREETING {
        return Ok((head, None));
    }
    head.resize(CLIENT_ID_AT, 0);
    client.read_exact(&mut head[ECHO_GREETING.len()..]).await?;
    let length = u16::from_be_bytes([head[CLIENT_ID_AT - 2], head[CLIENT_ID_AT - 1]]);
    head.resize(CLIENT_ID_AT + usize::from(length), 0);
    client.read_exact(&mut head[CLIENT_ID_AT..]).await?;
    let id = String::from_utf8_lossy(&head[CLIENT_ID_AT..]).into_owned();
    Ok((head, Some(id)))
}

async fn forward(mut client: TcpStream, port: u16) -> io::Result<()> {
    let (head, id) = read_client_id(&mut client).await?;
    let source = id.map_or(Ipv4Addr::LOCALHOST, |id| {
        id.parse().expect("a client.id that is an address")
    });

    let mut proxy = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    proxy.set_nodelay(true)?;
    let header = format!("PROXY TCP4 {source} 127.0.0.1 40000 {port}\r\n");
    proxy
        .write_all(&[header.as_bytes(), &head].concat())
        .await?;
    copy_bidirectional(&mut client, &mut proxy).await.map(drop)
}
