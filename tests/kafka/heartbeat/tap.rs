//! A relay in front of the proxy, which records the client telemetry that passes, and can lose a push.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use testbed::{Api, Direction, free_ports, wait_for};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

/// The bootstrap port, and one for each of three nodes.
const PORTS: u16 = 4;
/// A response's size, correlation id, empty tags and throttle come before its error code.
const ERROR_AT: usize = 13;
/// A request's size, API, version and correlation id come before its client id.
const CLIENT_ID_AT: usize = 12;

pub const INVALID_REQUEST: i16 = 42;
pub const UNKNOWN_SUBSCRIPTION_ID: i16 = 117;

/// A telemetry request, with the error code of its response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    Subscribe(i16),
    Push(i16),
}

/// All the exchanges of one producer or consumer.
#[derive(Clone, Debug)]
pub struct History {
    /// The half of the instance id that stays the same when a client subscribes again.
    key: [u8; 8],
    pub exchanges: Vec<Exchange>,
    /// The client's end of the connection that carried the last of them.
    pub last_peer: SocketAddr,
}

impl History {
    pub fn accepted_pushes(&self) -> usize {
        let exchanges = self.exchanges.iter();
        exchanges.filter(|it| **it == Exchange::Push(0)).count()
    }
}

#[derive(Default)]
struct Shared {
    histories: Vec<History>,
    to_lose: Option<Direction>,
}

pub struct Tap {
    port: u16,
    shared: Arc<Mutex<Shared>>,
    _runtime: Runtime,
}

impl Tap {
    pub fn before(proxy_port: u16) -> Self {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_io().build().unwrap();
        let (port, shared) = (free_ports(PORTS), Arc::default());
        for offset in 0..PORTS {
            // A process that is being spawned can hold the socket that found the port free.
            let bind = || runtime.block_on(TcpListener::bind(("127.0.0.1", port + offset)));
            let (listener, shared) = (wait_for("a port", || bind().ok()), Arc::clone(&shared));
            runtime.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(relay(client, proxy_port + offset, Arc::clone(&shared)));
                }
            });
        }
        Self {
            port,
            shared,
            _runtime: runtime,
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The clients come in the order in which they first subscribed.
    pub fn histories(&self) -> Vec<History> {
        self.shared.lock().unwrap().histories.clone()
    }

    /// Closes the connection of the next push, in place of passing on its request or its response.
    /// Returns when that has happened.
    pub fn lose_next_push(&self, part: Direction) {
        self.shared.lock().unwrap().to_lose = Some(part);
        testbed::wait_until("a push to lose", || {
            self.shared.lock().unwrap().to_lose.is_none()
        });
    }
}

/// A telemetry request that has had no response yet.
struct Request {
    is_push: bool,
    key: [u8; 8],
}

struct Connection {
    peer: SocketAddr,
    shared: Arc<Mutex<Shared>>,
    by_correlation_id: Mutex<BTreeMap<[u8; 4], Request>>,
}

async fn relay(mut client: TcpStream, port: u16, shared: Arc<Mutex<Shared>>) -> io::Result<()> {
    let mut proxy = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    proxy.set_nodelay(true)?;
    let connection = Connection {
        peer: client.peer_addr()?,
        shared,
        by_correlation_id: Mutex::default(),
    };
    let ((from_client, to_client), (from_proxy, to_proxy)) = (client.split(), proxy.split());
    tokio::try_join!(
        carry(from_client, to_proxy, |frame| connection.on_request(frame)),
        carry(from_proxy, to_client, |frame| connection.on_response(frame)),
    )
    .map(drop)
}

/// Passes bytes on as they come. Each frame goes to `inspect` before its last byte leaves.
async fn carry(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    inspect: impl Fn(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut buffer, mut unread) = ([0; 16 * 1024], Vec::new());
    loop {
        let count = from.read(&mut buffer).await?;
        if count == 0 {
            return to.shutdown().await;
        }
        unread.extend(&buffer[..count]);
        while let Some(size) = unread.first_chunk()
            && let Some(frame) = unread.get(..4 + u32::from_be_bytes(*size) as usize)
        {
            inspect(frame)?;
            unread.drain(..frame.len());
        }
        to.write_all(&buffer[..count]).await?;
    }
}

fn field<const N: usize>(frame: &[u8], at: usize) -> [u8; N] {
    *frame[at..].first_chunk().unwrap()
}

impl Connection {
    fn on_request(&self, frame: &[u8]) -> io::Result<()> {
        let api = i16::from_be_bytes(field(frame, 4));
        let is_push = api == Api::PushTelemetry as i16;
        if !is_push && api != Api::GetTelemetrySubscriptions as i16 {
            return Ok(());
        }
        let len = u16::from_be_bytes(field(frame, CLIENT_ID_AT));
        // The header's empty tags come between the client id and the instance id.
        let instance_at = CLIENT_ID_AT + 2 + usize::from(len) + 1;
        let request = Request {
            is_push,
            key: field(frame, instance_at + 8),
        };
        self.maybe_lose(&request, Direction::Request)?;
        let mut in_flight = self.by_correlation_id.lock().unwrap();
        in_flight.insert(field(frame, 8), request);
        Ok(())
    }

    fn on_response(&self, frame: &[u8]) -> io::Result<()> {
        let mut in_flight = self.by_correlation_id.lock().unwrap();
        let Some(request) = in_flight.remove(&field(frame, 4)) else {
            return Ok(());
        };
        self.maybe_lose(&request, Direction::Response)?;
        let error = i16::from_be_bytes(field(frame, ERROR_AT));
        let (exchange, key) = match (request.is_push, error) {
            (true, _) => (Exchange::Push(error), request.key),
            (false, 0) => (Exchange::Subscribe(0), field(frame, ERROR_AT + 2 + 8)),
            (false, _) => (Exchange::Subscribe(error), request.key),
        };
        let histories = &mut self.shared.lock().unwrap().histories;
        match histories.iter_mut().find(|history| history.key == key) {
            Some(history) => {
                history.exchanges.push(exchange);
                history.last_peer = self.peer;
            }
            None => histories.push(History {
                key,
                exchanges: vec![exchange],
                last_peer: self.peer,
            }),
        }
        Ok(())
    }

    fn maybe_lose(&self, request: &Request, part: Direction) -> io::Result<()> {
        let to_lose = &mut self.shared.lock().unwrap().to_lose;
        match to_lose.take_if(|wanted| request.is_push && *wanted == part) {
            Some(_) => Err(io::ErrorKind::ConnectionAborted.into()),
            None => Ok(()),
        }
    }
}
