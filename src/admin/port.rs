//! Accepts the admin port's clients, and keeps them from using up the proxy's file descriptors.

use std::collections::VecDeque;
use std::net::IpAddr;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// Past this many clients the oldest is closed. The newest is not refused, because it may be a
/// health check.
const MAX_CLIENTS: usize = 64;

/// The address that a request came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

/// Serves `routes` for ever. `axum::serve` is not used, because it cannot close one chosen
/// connection.
pub async fn serve(mut listener: TcpListener, routes: Router) {
    let mut clients = VecDeque::<JoinHandle<()>>::new();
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
        clients.push_back(tokio::spawn(serve_client(client, peer, routes.clone())));
    }
}

async fn serve_client(client: TcpStream, peer: Peer, routes: Router) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        routes.call(request)
    });
    // An error here means that the client has gone or does not speak HTTP, which needs no report.
    if client.set_nodelay(true).is_ok() {
        let _ = http1::Builder::new()
            .serve_connection(TokioIo::new(client), service)
            .await;
    }
}
