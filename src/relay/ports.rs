//! Opens each node's port as the node becomes known.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use fencepost_core::base::{HostPort, NodeId};
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc;
use tracing::{error, info};

use crate::config::{Addresses, NoPort};
use crate::kafka::Topology;
use crate::observe::{Observers, Severity};

/// Given for a node that has no port. Nothing listens there, so to clients that one broker is down,
/// where the broker's own address would take them round the proxy and a busy port to a stranger.
const NO_PORT: u16 = 0;

const BACKLOG: u32 = 1024;

/// Where a port leads.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// To any broker that answers.
    Bootstrap,
    Node(NodeId),
}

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
    addresses: Addresses,
    listen: IpAddr,
    topology: Arc<Topology>,
    observers: Arc<Observers>,
    /// Hands each port that has begun to listen to the acceptor.
    listeners: mpsc::UnboundedSender<(TcpListener, Route)>,
    /// What clients are told, or why opening has failed. A port stays open when its node leaves.
    nodes: Mutex<BTreeMap<NodeId, Result<HostPort, String>>>,
}

impl NodePorts {
    pub(super) fn new(
        addresses: Addresses,
        listen: IpAddr,
        topology: Arc<Topology>,
        observers: Arc<Observers>,
        listeners: mpsc::UnboundedSender<(TcpListener, Route)>,
    ) -> Self {
        Self {
            addresses,
            listen,
            topology,
            observers,
            listeners,
            nodes: Mutex::default(),
        }
    }

    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// Starts to listen on a port from [`reserve_port`]. Clients can connect as soon as this returns.
    pub fn listen(&self, socket: TcpSocket, route: Route) -> io::Result<()> {
        // The acceptor is gone only while the process exits, and the port then closes here.
        let _ = self.listeners.send((socket.listen(BACKLOG)?, route));
        Ok(())
    }

    /// Opens a node's port unless it is open, and gives the address for clients. An error is `Some`
    /// the first time.
    pub fn open_port(&self, node: NodeId) -> Result<HostPort, Option<PortError>> {
        self.try_port(node, true)
    }

    /// Opens the port of a node that may not exist, if it can.
    pub fn guess_port(&self, node: NodeId) {
        let _ = self.try_port(node, false);
    }

    /// Opens a node's port while the proxy runs, when a failure is reported and is not fatal.
    pub fn serve_node(&self, node: NodeId) -> HostPort {
        self.open_port(node).unwrap_or_else(|error| {
            if let Some(error) = error {
                let why = error.to_string();
                error!(
                    event = "node_unserved",
                    why, "clients will find this node down"
                );
            }
            HostPort {
                port: NO_PORT,
                ..self.addresses.bootstrap()
            }
        })
    }

    /// The address that clients are given for a node. Its port is open before they can learn it.
    pub(super) fn advertise(&self, node: NodeId, own: HostPort) -> HostPort {
        self.topology.learn(node, own);
        self.serve_node(node)
    }

    fn try_port(&self, node: NodeId, exists: bool) -> Result<HostPort, Option<PortError>> {
        let mut nodes = self.nodes.lock();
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
        self.observers
            .metrics
            .set_nodes(nodes.len() - unserved.len(), unserved.len());
        let fix = "clients find that node down until it has a port";
        self.observers.health.raise_while(
            &unserved,
            Severity::Critical,
            "node_unserved",
            |causes| causes,
            fix,
        );
        opened.map_err(|error| is_news.then_some(error))
    }

    fn listen_for(&self, node: NodeId) -> Result<HostPort, PortError> {
        let Self {
            addresses, listen, ..
        } = self;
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
        info!(event = "node_served", node = node.0, listen = %address, advertised = %place.advertised, "serving a node");
        Ok(place.advertised)
    }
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
