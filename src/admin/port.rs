//! Accepts the admin port's clients, and keeps them from using up the proxy's file descriptors.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use fencepost_core::wire::starts_tls;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::net::Stream;
use crate::net::proxy_protocol::{may_start_header, read_header, starts_header};
use crate::net::tls::Tls;
use crate::relay::Balancers;

/// Past this many clients the oldest is closed. The newest is not refused, because it may be a
/// health check.
const MAX_CLIENTS: usize = 64;
/// A lone `P` may begin `POST` or `PROXY`. A peek cannot wait for more, so it is repeated.
const MAX_PEEKS: usize = 100;
const PEEK_INTERVAL: Duration = Duration::from_millis(10);

/// The address that a request came from. A PROXY header does not change it.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub struct Port {
    pub routes: Router,
    /// With TLS, these are all that plain HTTP from another host is served.
    pub open_routes: Router,
    pub tls: Arc<Tls>,
    pub balancers: Option<Arc<Balancers>>,
}

/// Serves the port for ever. `axum::serve` is not used, because it cannot close one chosen
/// connection.
pub async fn serve(mut listener: TcpListener, port: Port) {
    let port = Arc::new(port);
    let mut clients = VecDeque::<JoinHandle<Option<()>>>::new();
    loop {
        // Axum's `accept` waits and tries again after a failure.
        let (client, address) = Listener::accept(&mut listener).await;
        clients.retain(|task| !task.is_finished());
        if clients.len() >= MAX_CLIENTS
            && let Some(oldest) = clients.pop_front()
        {
            oldest.abort();
            let _ = oldest.await;
        }
        let peer = Peer(address.ip().to_canonical());
        clients.push_back(tokio::spawn(serve_client(client, peer, Arc::clone(&port))));
    }
}

/// Drops the PROXY header that some balancers, such as AWS's, send to their health checks too.
/// Returns false if the connection is of no further use.
async fn skip_header(client: &mut TcpStream) -> bool {
    let mut room = [0; 4];
    for _ in 0..MAX_PEEKS {
        let Ok(count @ 1..) = client.peek(&mut room).await else {
            break;
        };
        let first = &room[..count];
        if !may_start_header(first) {
            return !starts_header(first) || read_header(client).await.is_ok();
        }
        sleep(PEEK_INTERVAL).await;
    }
    false
}

/// An error here means that the client has gone or does not speak HTTP, which needs no report.
async fn serve_client(mut client: TcpStream, peer: Peer, port: Arc<Port>) -> Option<()> {
    let is_balancer = (port.balancers.as_ref()).is_some_and(|known| known.contains(peer.0));
    if is_balancer && !skip_header(&mut client).await {
        return None;
    }
    client.set_nodelay(true).ok()?;
    let mut first = [0];
    let count = client.peek(&mut first).await.ok()?;
    // What a host sends to its own address crosses no network.
    let is_local = client.local_addr().ok()?.ip().to_canonical() == peer.0 && !is_balancer;
    let (stream, routes) = match &port.tls.admin {
        Some(tls) if starts_tls(&first[..count]) => {
            (tls.accept(client).await.ok()?.stream, &port.routes)
        }
        Some(_) if !is_local => (Stream::Left(client), &port.open_routes),
        _ => (Stream::Left(client), &port.routes),
    };
    let routes = TowerToHyperService::new(routes.clone());
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        routes.call(request)
    });
    let serving = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    serving.await.ok()
}
