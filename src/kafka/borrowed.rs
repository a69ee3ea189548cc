//! Requests that a locked-out proxy sends over a connection that it opened with a client's
//! identity.

use std::sync::Arc;

use fencepost_core::base::{HostPort, NodeId};

use super::Client;
use super::login::sasl_mechanisms;
use crate::net::Stream;

/// Returns the live brokers, or an empty list if this broker does not answer.
pub async fn brokers_over(stream: Stream) -> Vec<(NodeId, HostPort)> {
    let brokers = async { open_without_login(stream).await?.brokers().await.ok() };
    brokers.await.unwrap_or_default()
}

pub async fn demands_sasl(stream: Stream) -> bool {
    let mechanisms = async { sasl_mechanisms(open_without_login(stream).await?).await };
    mechanisms.await.is_some()
}

async fn open_without_login(stream: Stream) -> Option<Client> {
    // A `Client` uses its broker's address only in errors, which are dropped here.
    let (host, port) = Default::default();
    let address = HostPort { host, port };
    Client::negotiate_versions(stream, address, Arc::default())
        .await
        .ok()
}
