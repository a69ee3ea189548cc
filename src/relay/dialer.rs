//! Connects a client's connection to its broker.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;

use fencepost_core::base::{HostPort, NodeId};
use fencepost_core::session::SessionContext;

use super::{ConnectionContext, ConnectionEvents, NodePorts};
use crate::clock::Clock;
use crate::config::Sockets;
use crate::kafka::{Topology, brokers_over, demands_sasl};
use crate::net::tls::{Credential, Tls, Upstream};
use crate::net::{self, Stream};

pub(super) struct Dialer {
    topology: Arc<Topology>,
    ports: Arc<NodePorts>,
    tls: Arc<Tls>,
    sockets: Sockets,
    events: Arc<ConnectionEvents>,
    sessions: Arc<SessionContext>,
    clock: Clock,
}

impl Dialer {
    pub fn new(context: &ConnectionContext, tls: Arc<Tls>, sockets: Sockets) -> Self {
        Self {
            topology: Arc::clone(&context.topology),
            ports: Arc::clone(&context.ports),
            tls,
            sockets,
            events: Arc::clone(&context.events),
            sessions: Arc::clone(&context.sessions),
            clock: context.clock,
        }
    }

    /// Returns a node's real address. A proxy that is locked out asks for it with the client's
    /// certificate, if the brokers need no SASL.
    pub(super) async fn find_node(
        &self,
        node: NodeId,
        peer: SocketAddr,
        identity: Option<Arc<Credential>>,
    ) -> Option<HostPort> {
        if self.topology.address_of(node).is_none() && !self.topology.sasl().is_required() {
            let dial = async || Some(self.dial(None, peer, identity.clone()).await?.0);
            if !self.learn_nodes(dial().await?).await && demands_sasl(dial().await?).await {
                self.topology.sasl().set(true);
            }
        }
        self.topology.address_of(node)
    }

    /// Asks a broker for the nodes' addresses, and then closes the connection. Returns false if the
    /// broker does not answer.
    pub(super) async fn learn_nodes(&self, broker: Stream) -> bool {
        let nodes = brokers_over(broker).await;
        for (node, own) in &nodes {
            self.ports.advertise(*node, own.clone());
        }
        !nodes.is_empty()
    }

    /// Connects to `node`, or to any broker if that is `None`. Only in the second case is another
    /// broker tried after a failure.
    pub(super) async fn dial(
        &self,
        node: Option<(NodeId, HostPort)>,
        peer: SocketAddr,
        identity: Option<Arc<Credential>>,
    ) -> Option<(Stream, Upstream)> {
        let (node, own) = node.unzip();
        for address in own.map_or_else(|| self.topology.any_broker(), |own| vec![own]) {
            let dialled = net::dial(&address).await;
            let dialled = dialled
                .and_then(|stream| net::size_buffers(&stream, &self.sockets).map(|()| stream));
            // The proxy has run out of files, so the broker must not be marked as unreachable.
            if let Err(error) = &dialled
                && net::is_out_of_files(error)
            {
                self.events.cannot_accept(error);
                return None;
            }
            if let (Some(node), Err(error)) = (node, &dialled)
                && error.kind() == ErrorKind::ConnectionRefused
            {
                (self.sessions.core().late_requests()).note_refusal(node, self.clock.now());
            }
            if self.topology.note_reachable(&address, dialled.is_ok()) {
                self.events.broker_dialled(&address, dialled.as_ref().err());
            }
            let Ok(broker) = dialled else { continue };
            let identity = identity.clone();
            let upstream = Upstream { address, identity };
            let Some(tls) = &self.tls.brokers else {
                return Some((Stream::Left(broker), upstream));
            };
            let (host, identity) = (&upstream.address.host, upstream.identity.as_deref());
            match tls.connect(broker, host, identity).await.0 {
                Ok(broker) => return Some((broker, upstream)),
                Err(cause) => self.events.upstream_tls_failed(peer, &upstream, &cause),
            }
        }
        self.events.no_broker();
        None
    }
}
