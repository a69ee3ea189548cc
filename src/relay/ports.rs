//! Opens each node's port as the node becomes known.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use fencepost_core::base::{HostPort, NodeId};
use parking_lot::Mutex;

use super::{Relay, Route, reserve_port};
use crate::config::{Addresses, NoPort};

/// Given for a node that has no port. Nothing listens there, so to clients that one broker is down,
/// where the broker's own address would take them round the proxy and a busy port to a stranger.
const NO_PORT: u16 = 0;

#[derive(Debug, thiserror::Error)]
pub enum PortError {
    #[error(transparent)]
    None(#[from] NoPort),
    #[error("cannot listen on {address} for node {node}: {cause}")]
    Unavailable {
        node: NodeId,
        address: SocketAddr,
        cause: io::Error,
    },
}

pub struct NodePorts {
    pub addresses: Addresses,
    listen: IpAddr,
    /// What clients are told, or why opening has failed. A port stays open when its node leaves.
    nodes: Mutex<BTreeMap<NodeId, Result<HostPort, String>>>,
}

impl NodePorts {
    pub fn new(addresses: Addresses, listen: IpAddr) -> Self {
        Self {
            addresses,
            listen,
            nodes: Mutex::default(),
        }
    }
}

impl Relay {
    /// Opens a node's port unless it is open, and gives the address for clients. An error is `Some`
    /// the first time.
    pub fn open_port(self: &Arc<Self>, node: NodeId) -> Result<HostPort, Option<PortError>> {
        self.try_port(node, true)
    }

    /// Opens the port of a node that may not exist, if it can.
    pub fn guess_port(self: &Arc<Self>, node: NodeId) {
        let _ = self.try_port(node, false);
    }

    /// Opens a node's port while the proxy runs, when a failure is reported and is not fatal.
    pub fn serve_node(self: &Arc<Self>, node: NodeId) -> HostPort {
        self.open_port(node).unwrap_or_else(|error| {
            if let Some(error) = error {
                self.reporter.node_unserved(&error);
            }
            HostPort {
                port: NO_PORT,
                ..self.ports.addresses.bootstrap()
            }
        })
    }

    /// The address that clients are given for a node. Its port is open before they can learn it.
    pub fn advertise(self: &Arc<Self>, node: NodeId, own: HostPort) -> HostPort {
        self.topology.learn(node, own);
        self.serve_node(node)
    }

    fn try_port(
        self: &Arc<Self>,
        node: NodeId,
        exists: bool,
    ) -> Result<HostPort, Option<PortError>> {
        let mut nodes = self.ports.nodes.lock();
        let is_news = match nodes.get(&node) {
            Some(Ok(advertised)) => return Ok(advertised.clone()),
            before => before.is_none(),
        };
        let opened = self.listen_for(node);
        if exists || opened.is_ok() {
            nodes.insert(node, opened.as_ref().cloned().map_err(ToString::to_string));
        }
        let unserved = nodes.values().filter_map(|it| it.as_ref().err().cloned());
        let unserved: Vec<_> = unserved.collect();
        self.reporter
            .set_nodes(nodes.len() - unserved.len(), &unserved);
        opened.map_err(|error| is_news.then_some(error))
    }

    fn listen_for(self: &Arc<Self>, node: NodeId) -> Result<HostPort, PortError> {
        let NodePorts {
            addresses, listen, ..
        } = &self.ports;
        let place = addresses.place(node)?;
        let address = SocketAddr::new(*listen, place.port.unwrap_or(addresses.listen.port));
        if place.port.is_some() {
            reserve_port(address)
                .and_then(|socket| self.listen(socket, Route::Node(node)))
                .map_err(|cause| PortError::Unavailable {
                    node,
                    address,
                    cause,
                })?;
        }
        self.reporter.node_served(node, address, &place.advertised);
        Ok(place.advertised)
    }
}
