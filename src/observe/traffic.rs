//! Events about connections, brokers and readiness.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;

use fencepost_core::base::{HostPort, NodeId, Side};
use fencepost_core::wire::Fault;
use tracing::{error, info, warn};

use super::{Reporter, Severity};

impl Reporter {
    pub fn set_connections(&self, open: usize) {
        self.metrics.connections.set(open as i64);
    }

    pub fn bad_frame(&self, side: Side, peer: SocketAddr, fault: Fault) {
        let (event, message) = match side {
            Side::Client => (
                "bad_request",
                "closed a connection for what the client sent",
            ),
            Side::Broker => (
                "bad_response",
                "closed a connection for what the broker sent",
            ),
        };
        let fix = match (side, fault) {
            (Side::Client, Fault::TooLarge { .. }) => Some(
                "check that the client speaks Kafka; if the request is meant to be \
                this large, raise limits.max_request_bytes",
            ),
            (Side::Broker, Fault::TooLarge { .. }) => Some("raise limits.max_whole_response_bytes"),
            _ => None,
        };
        self.connection_failed(event);
        let why = fault.to_string();
        if self.repeats.is_due((event, peer.ip(), &why)) {
            warn!(event, %peer, why, fix, "{message}");
        }
    }

    pub fn lingered(&self, peer: SocketAddr) {
        self.connection_failed("lingered");
        warn!(event = "lingered", %peer, "gave up on a half-closed connection that had stalled");
    }

    pub fn no_broker(&self) {
        self.connection_failed("broker_unreachable");
    }

    /// For the first failure to reach a broker, and the first success after it.
    pub fn broker_dialled(&self, broker: &HostPort, failure: Option<&io::Error>) {
        let broker = broker.to_string();
        match failure.map(ToString::to_string) {
            Some(why) => warn!(
                event = "broker_unreachable",
                broker, why, "cannot reach a broker"
            ),
            None => info!(event = "broker_reachable", broker, "reached a broker again"),
        }
    }

    pub fn node_served(&self, node: NodeId, listen: SocketAddr, advertised: &HostPort) {
        info!(event = "node_served", node = node.0, %listen, %advertised, "serving a node");
    }

    pub fn node_unserved(&self, cause: &impl Display) {
        let why = cause.to_string();
        error!(
            event = "node_unserved",
            why, "clients will find this node down"
        );
    }

    /// `unserved` has each one's cause.
    pub fn set_nodes(&self, served: usize, unserved: &[String]) {
        self.metrics.nodes_served.set(served as i64);
        self.metrics.nodes_unserved.set(unserved.len() as i64);
        let fix = "clients find that node down until it has a port";
        self.raise_while(
            unserved,
            (Severity::Critical, "node_unserved"),
            |it| it,
            fix,
        );
    }

    pub fn ready(&self, bootstrap: &HostPort) {
        if self.metrics.ready.set(1) == 0 {
            self.clear("cluster_unreachable");
            info!(event = "ready", %bootstrap, "ready for clients");
        }
    }

    pub fn not_ready(&self, why: &str) {
        self.metrics.ready.set(0);
        let fix = "check the brokers, --upstream, and the network between them and the proxy";
        self.raise(
            Severity::Critical,
            "cluster_unreachable",
            why.to_owned(),
            fix,
        );
        warn!(
            event = "cluster_unreachable",
            why, "waiting for the cluster"
        );
    }

    pub fn stopping(&self, connections: usize) {
        self.metrics.ready.set(0);
        info!(event = "stopping", connections, "no longer ready");
    }

    /// `cut` connections had not ended by themselves.
    pub fn stopped(&self, cut: usize) {
        info!(event = "stopped", cut, "stopped by a signal");
        if let Some(audit) = &self.audit {
            audit.flush();
        }
    }

    pub fn ids_unlisted(&self, cause: &impl Display) {
        let message = "cannot list a broker's transactional ids: they count as new until it can";
        warn!(event = "ids_unlisted", why = cause.to_string(), "{message}");
    }

    pub fn is_ready(&self) -> bool {
        self.metrics.ready.get() == 1
    }

    pub(super) fn connection_failed(&self, cause: &'static str) {
        let failures = &self.metrics.connection_failures;
        failures.get_or_create(&[("cause", cause)]).inc();
    }
}
