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

/// The port that is advertised for a node that could not be given one. Nothing listens there, so
/// clients see that one broker as down. The broker's own address would take them round the proxy,
/// and a port that is in use would take them to another program.
const NO_PORT: u16 = 0;

const BACKLOG: u32 = 1024;

/// Which broker a port's clients are relayed to.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// Any broker that answers will do.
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
    /// Each node's advertised address, or why its port could not be opened. A port stays open when
    /// its node leaves.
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

    /// Starts to listen on a port from [`reserve_port`]. Clients can connect as soon as this
    /// returns.
    pub fn listen(&self, socket: TcpSocket, route: Route) -> io::Result<()> {
        // The acceptor is gone only while the process exits, and the port then closes here.
        let _ = self.listeners.send((socket.listen(BACKLOG)?, route));
        Ok(())
    }

    /// Opens a node's port unless it is already open, and returns its advertised address. The error
    /// is `Some` only the first time that the node fails.
    pub fn open_port(&self, node: NodeId) -> Result<HostPort, Option<PortError>> {
        self.try_port(node, true)
    }

    /// Opens the port of a node that may not exist, and ignores a failure.
    pub fn guess_port(&self, node: NodeId) {
        let _ = self.try_port(node, false);
    }

    /// Opens a node's port while the proxy runs, and returns its advertised address. A failure is
    /// reported, and is not fatal.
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

    /// Records a node's real address, and returns the address to give to clients. The node's port
    /// is open before any client can learn of it.
    pub(super) fn advertise(&self, node: NodeId, own: HostPort) -> HostPort {
        self.topology.learn(node, own);
        self.serve_node(node)
    }

    fn try_port(&self, node: NodeId, exists: bool) -> Result<HostPort, Option<PortError>> {
        let mut nodes = self.nodes.lock();
        let is_first_try = match nodes.get(&node) {
            Some(Ok(advertised)) => return Ok(advertised.clone()),
            before => before.is_none(),
        };
        let opened = self.listen_for(node);
        if exists || opened.is_ok() {
            nodes.insert(node, opened.as_ref().cloned().map_err(ToString::to_string));
        }
        let unserved = nodes
            .values()
            .filter_map(|opened| opened.as_ref().err().cloned());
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
        opened.map_err(|error| is_first_try.then_some(error))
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

/// Binds a port without listening on it yet, so that clients are refused and try another address.
pub fn reserve_port(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    // This makes `[::]` serve IPv4 too, whatever the system's default is.
    if address.is_ipv6() {
        SockRef::from(&socket).set_only_v6(false)?;
    }
    // Without this, a restart would have to wait for the last run's connections to time out.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}
