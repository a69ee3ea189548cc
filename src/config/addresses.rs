//! Works out the port on which each node is served, and the address that clients are given for it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::str::FromStr;

use fencepost_core::base::{HostPort, NodeId, parse_host};

/// This placeholder in the advertised host puts every node on one port, each under its own host
/// name.
const NODE: &str = "{node}";
/// How many ports are opened on a guess. A client needs only one of them to learn of the others.
const GUESSED_NODES: i32 = 4;

/// The value of `--advertise`. It is `HOST`, or `HOST:PORT` if clients reach the bootstrap port
/// under another number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advertise {
    pub host: String,
    pub port: Option<u16>,
}

impl FromStr for Advertise {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sample = text.replacen(NODE, "0", 1);
        let (host, port) = match parse_host(&sample) {
            Ok(host) => (host, None),
            Err(_) if sample.contains(':') => {
                let HostPort { host, port } = sample.parse()?;
                (host, Some(port))
            }
            Err(error) => return Err(error),
        };
        let Some((before, _)) = text.split_once(NODE) else {
            return Ok(Self { host, port });
        };
        let after = host.get(before.len() + 1..);
        let Some(after) = after.filter(|_| host.parse::<IpAddr>().is_err()) else {
            return Err(format!("{NODE} must be part of a host name"));
        };
        let host = format!("{before}{NODE}{after}").to_lowercase();
        Ok(Self { host, port })
    }
}

impl Advertise {
    pub fn is_by_name(&self) -> bool {
        self.host.contains(NODE)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// This node has the port after the bootstrap port, and each higher node id has the next port.
    Offset(NodeId),
    /// Each node has a listed port, and may have an advertised address of its own.
    Listed(BTreeMap<NodeId, (u16, Option<Advertise>)>),
    /// All nodes share the bootstrap port, and the TLS server name (SNI) tells them apart.
    ByName,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoPort {
    #[error(
        "node {0} has no port: it would be {1} (the --listen port + 1 + node id - first_node_id), \
        which is not between the --listen port and 65536. Set first_node_id to the cluster's \
        lowest node id, or give each node a port in `nodes`"
    )]
    OutOfRange(NodeId, i64),
    #[error("node {0} has no port: add it to `nodes` in the config file")]
    Unlisted(NodeId),
    #[error("node {0} has no port: shifted as --advertise shifts the bootstrap port, it is {1}")]
    Shifted(NodeId, i64),
}

#[derive(Debug, PartialEq, Eq)]
pub struct NodeEndpoint {
    /// This is `None` if the node shares the bootstrap port.
    pub port: Option<u16>,
    pub advertised: HostPort,
}

#[derive(Clone, Debug)]
pub struct Addresses {
    pub listen: HostPort,
    pub advertise: Advertise,
    pub layout: Layout,
}

impl Addresses {
    /// Returns the address that clients put in `bootstrap.servers`.
    pub fn bootstrap(&self) -> HostPort {
        HostPort {
            host: self.advertise.host.replace(NODE, "bootstrap"),
            port: self.advertise.port.unwrap_or(self.listen.port),
        }
    }

    /// Says in a line which addresses clients are given. Replicas compare these.
    pub fn summary(&self) -> String {
        let bootstrap = self.bootstrap();
        match &self.layout {
            Layout::Offset(first) => format!("{bootstrap} with first_node_id {first}"),
            Layout::ByName => format!("{}:{}", self.advertise.host, bootstrap.port),
            Layout::Listed(nodes) => {
                let place = |node: &NodeId| {
                    Some(format!("{node} at {}", self.place(*node).ok()?.advertised))
                };
                format!(
                    "{bootstrap} with nodes {}",
                    Vec::from_iter(nodes.keys().filter_map(place)).join(", ")
                )
            }
        }
    }

    pub fn place(&self, node: NodeId) -> Result<NodeEndpoint, NoPort> {
        let (port, own) = match &self.layout {
            Layout::Offset(first) => {
                let offset = i64::from(node.0) - i64::from(first.0);
                let port = i64::from(self.listen.port) + 1 + offset;
                let valid = u16::try_from(port).ok().filter(|_| offset >= 0);
                (Some(valid.ok_or(NoPort::OutOfRange(node, port))?), None)
            }
            Layout::Listed(nodes) => {
                let (port, own) = nodes.get(&node).ok_or(NoPort::Unlisted(node))?;
                (Some(*port), own.as_ref())
            }
            Layout::ByName => (None, None),
        };
        let shift = i64::from(self.bootstrap().port) - i64::from(self.listen.port);
        let shifted = i64::from(port.unwrap_or(self.listen.port)) + shift;
        let valid = u16::try_from(shifted).ok().filter(|port| *port != 0);
        let host = &own.unwrap_or(&self.advertise).host;
        let advertised = HostPort {
            host: host.replace(NODE, &node.to_string()),
            port: own
                .and_then(|own| own.port)
                .or(valid)
                .ok_or(NoPort::Shifted(node, shifted))?,
        };
        Ok(NodeEndpoint { port, advertised })
    }

    /// Returns the node that a TLS server name stands for. Any other name means the bootstrap
    /// address.
    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        let (before, after) = self.advertise.host.split_once(NODE)?;
        let digits = name.strip_prefix(before)?.strip_suffix(after)?;
        digits.parse().ok().filter(|id| *id >= 0).map(NodeId)
    }

    /// Returns the hosts that clients are sent to. If each node has its own name, node 1 stands for
    /// all.
    pub fn hosts(&self) -> BTreeSet<String> {
        let listed = self.listed_nodes().into_iter();
        let listed = listed.filter_map(|node| Some(self.place(node).ok()?.advertised.host));
        listed
            .chain([self.advertise.host.replace(NODE, "1")])
            .collect()
    }

    /// Returns the nodes that the config file lists.
    pub fn listed_nodes(&self) -> Vec<NodeId> {
        match &self.layout {
            Layout::Listed(nodes) => nodes.keys().copied().collect(),
            Layout::Offset(_) | Layout::ByName => Vec::new(),
        }
    }

    /// Returns the nodes that a cluster most likely has, for a proxy that cannot ask.
    pub fn likely_nodes(&self) -> Vec<NodeId> {
        match self.layout {
            Layout::Offset(NodeId(first)) => {
                let ids = first..first.saturating_add(GUESSED_NODES);
                ids.map(NodeId).collect()
            }
            Layout::Listed(_) | Layout::ByName => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(advertise: &str, layout: Layout) -> Addresses {
        Addresses {
            listen: "0.0.0.0:19092".parse().unwrap(),
            advertise: advertise.parse().unwrap(),
            layout,
        }
    }

    fn place(addresses: &Addresses, node: i32) -> (Option<u16>, String) {
        let place = addresses.place(NodeId(node)).unwrap();
        (place.port, place.advertised.to_string())
    }

    #[test]
    fn an_advertised_port_shifts_every_nodes_port_alike() {
        for (advertise, node_2) in [
            ("nat", "nat:19094"),
            ("nat:9092", "nat:9094"),
            ("::1", "[::1]:19094"),
            ("[::1]:30000", "[::1]:30002"),
        ] {
            let addresses = addresses(advertise, Layout::Offset(NodeId(1)));
            assert_eq!(place(&addresses, 2), (Some(19094), node_2.into()));
        }
        let at_the_end = addresses("nat:65535", Layout::Offset(NodeId(0)));
        let error = NoPort::Shifted(NodeId(0), 65536);
        assert_eq!(at_the_end.place(NodeId(0)), Err(error));
    }

    #[test]
    fn a_listed_node_may_have_an_address_of_its_own_and_an_unlisted_one_has_none() {
        let nodes = [(1001, None), (7, Some("b:1")), (9, Some("c"))].map(|(id, own)| {
            let own = own.map(|own| own.parse().unwrap());
            (NodeId(id), (20_000 + id as u16, own))
        });
        let addresses = addresses("a", Layout::Listed(nodes.into()));
        assert_eq!(place(&addresses, 1001), (Some(21001), "a:21001".into()));
        assert_eq!(place(&addresses, 7), (Some(20007), "b:1".into()));
        assert_eq!(place(&addresses, 9), (Some(20009), "c:20009".into()));
        assert_eq!(addresses.place(NodeId(0)), Err(NoPort::Unlisted(NodeId(0))));
    }

    #[test]
    fn a_nodes_name_leads_back_to_it() {
        let addresses = addresses("B-{node}.Example.com:443", Layout::ByName);
        assert_eq!(place(&addresses, 12), (None, "b-12.example.com:443".into()));
        assert_eq!(addresses.node_named("b-12.example.com"), Some(NodeId(12)));
        for other in [&addresses.bootstrap().host, "b--1.example.com", "b-1.org"] {
            assert_eq!(addresses.node_named(other), None, "{other}");
        }
    }

    #[test]
    fn the_placeholder_must_be_in_a_name_and_only_once() {
        for text in ["10.0.0.{node}", "a:909{node}", "{node}.{node}", "b-{id}.x"] {
            assert!(text.parse::<Advertise>().is_err(), "{text}");
        }
    }
}
