//! A port for each node, at a fixed offset from the bootstrap port.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use super::{Relay, Route, reserve_port};
use crate::domain::{HostPort, NodeId};
use crate::sync::lock;

/// Given for a node that has no port. Nothing listens there, so to clients that one broker is down,
/// where the broker's own address would take them round the proxy and a busy port to a stranger.
const NO_PORT: u16 = 0;

#[derive(Debug, thiserror::Error)]
pub enum PortError {
    #[error(
        "node {node} has no port: it would be {port} (the --listen port + 1 + node id - \
        first_node_id), which is not between the --listen port and 65536. Set first_node_id to the \
        cluster's lowest node id, or listen on a lower port"
    )]
    OutOfRange { node: NodeId, port: i64 },
    #[error("cannot listen on {address} for node {node}: {cause}")]
    Unavailable {
        node: NodeId,
        address: SocketAddr,
        cause: io::Error,
    },
}

pub struct NodePorts {
    bootstrap: SocketAddr,
    first_node: NodeId,
    advertised_host: String,
    /// [`NO_PORT`] where opening one has failed. A port stays open when its node leaves.
    ports: Mutex<HashMap<NodeId, u16>>,
}

impl NodePorts {
    pub fn new(bootstrap: SocketAddr, first_node: NodeId, advertised_host: String) -> Self {
        Self {
            bootstrap,
            first_node,
            advertised_host,
            ports: Mutex::default(),
        }
    }

    fn port_of(&self, node: NodeId) -> Result<u16, PortError> {
        let offset = i64::from(node.0) - i64::from(self.first_node.0);
        let port = i64::from(self.bootstrap.port()) + 1 + offset;
        let valid = u16::try_from(port).ok().filter(|_| offset >= 0);
        valid.ok_or(PortError::OutOfRange { node, port })
    }
}

impl Relay {
    /// Opens a node's port unless it is open. An error is `Some` the first time.
    pub fn open_port(self: &Arc<Self>, node: NodeId) -> Result<u16, Option<PortError>> {
        let mut ports = lock(&self.ports.ports);
        let before = ports.get(&node).copied();
        if let Some(port) = before.filter(|port| *port != NO_PORT) {
            return Ok(port);
        }
        let opened = self.ports.port_of(node).and_then(|port| {
            let address = SocketAddr::new(self.ports.bootstrap.ip(), port);
            reserve_port(address)
                .and_then(|socket| self.listen(socket, Route::Node(node)))
                .map_err(|cause| PortError::Unavailable {
                    node,
                    address,
                    cause,
                })?;
            self.reporter.node_served(node, address);
            Ok(port)
        });
        ports.insert(node, *opened.as_ref().unwrap_or(&NO_PORT));
        let unserved = ports.values().filter(|port| **port == NO_PORT).count();
        self.reporter.set_nodes(ports.len() - unserved, unserved);
        opened.map_err(|error| before.is_none().then_some(error))
    }

    /// Opens a node's port while the proxy runs, when a failure is reported and is not fatal.
    pub fn serve_node(self: &Arc<Self>, node: NodeId) -> u16 {
        self.open_port(node).unwrap_or_else(|error| {
            if let Some(error) = error {
                self.reporter.node_unserved(&error);
            }
            NO_PORT
        })
    }

    /// The address that clients are given for a node. Its port is open before they can learn it.
    pub fn advertise(self: &Arc<Self>, node: NodeId, own: HostPort) -> HostPort {
        self.topology.learn(node, own);
        let port = self.serve_node(node);
        let host = self.ports.advertised_host.clone();
        HostPort { host, port }
    }
}
