//! What a proxy that is locked out asks on a connection that was opened as one of its clients.

use std::sync::Arc;

use fencepost_core::base::{HostPort, NodeId};

use super::Client;
use crate::net::Stream;

/// The live brokers. There are none if this one does not say.
pub async fn brokers_over(stream: Stream) -> Vec<(NodeId, HostPort)> {
    let brokers = async { greet(stream).await?.brokers().await.ok() };
    brokers.await.unwrap_or_default()
}

pub async fn demands_sasl(stream: Stream) -> bool {
    let mechanisms = async { greet(stream).await?.sasl_mechanisms().await };
    mechanisms.await.is_some()
}

async fn greet(stream: Stream) -> Option<Client> {
    // A client has its broker's address only for its errors, which are dropped here.
    let (host, port) = Default::default();
    let address = HostPort { host, port };
    Client::greet(stream, address, Arc::default()).await.ok()
}
