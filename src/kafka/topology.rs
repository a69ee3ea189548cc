//! The brokers' real addresses, and whether they demand a SASL login.

use std::collections::BTreeMap;
use std::sync::Arc;

use fencepost_core::base::{HostPort, NodeId};
use fencepost_core::session::SaslRequirement;
use parking_lot::Mutex;
use strum::IntoStaticStr;
use tokio::sync::Notify;

#[derive(Debug)]
pub struct Topology {
    /// The `--upstream` addresses.
    seeds: Vec<HostPort>,
    state: Mutex<State>,
    sasl: Arc<SaslRequirement>,
    /// Wakes the tasks that wait for a broker to be listed as live.
    refreshed: Notify,
}

#[derive(Debug, Default)]
struct State {
    /// Every node that a broker has ever named, since clients may still ask for one that has left.
    nodes: BTreeMap<NodeId, HostPort>,
    /// The brokers at the last refresh. It is empty while the proxy is locked out.
    live: Vec<HostPort>,
    /// The addresses at which the last attempt to connect failed.
    unreachable: Vec<HostPort>,
    turn: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NodeState {
    Up,
    /// The last attempt to connect a client to the node failed.
    Unreachable,
    /// The cluster no longer lists the node.
    Absent,
    /// The proxy cannot ask the cluster.
    Unknown,
}

impl NodeState {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Topology {
    pub fn new(seeds: Vec<HostPort>) -> Self {
        Self {
            seeds,
            state: Mutex::default(),
            sasl: Arc::default(),
            refreshed: Notify::new(),
        }
    }

    pub fn sasl(&self) -> &Arc<SaslRequirement> {
        &self.sasl
    }

    pub fn learn(&self, node: NodeId, address: HostPort) {
        self.state.lock().nodes.insert(node, address);
    }

    pub fn refresh(&self, brokers: &[(NodeId, HostPort)]) {
        let state = &mut *self.state.lock();
        state.nodes.extend(brokers.iter().cloned());
        state.live = brokers.iter().map(|(_, own)| own.clone()).collect();
        state.unreachable.retain(|address| {
            self.seeds.contains(address) || state.nodes.values().any(|own| own == address)
        });
        self.refreshed.notify_waiters();
    }

    /// Waits until the cluster lists the node as a live broker, and returns its address.
    pub async fn wait_until_live(&self, node: NodeId) -> HostPort {
        loop {
            let refreshed = self.refreshed.notified();
            match self.address_of(node) {
                Some(address) if self.live().contains(&address) => return address,
                _ => refreshed.await,
            }
        }
    }

    pub fn live(&self) -> Vec<HostPort> {
        self.state.lock().live.clone()
    }

    pub fn nodes(&self) -> Vec<(NodeId, HostPort, NodeState)> {
        let state = self.state.lock();
        let state_of = |address: &HostPort| {
            if !state.live.is_empty() && !state.live.contains(address) {
                NodeState::Absent
            } else if state.unreachable.contains(address) {
                NodeState::Unreachable
            } else if state.live.is_empty() {
                NodeState::Unknown
            } else {
                NodeState::Up
            }
        };
        let nodes = state.nodes.iter();
        nodes
            .map(|(node, address)| (*node, address.clone(), state_of(address)))
            .collect()
    }

    pub fn address_of(&self, node: NodeId) -> Option<HostPort> {
        self.state.lock().nodes.get(&node).cloned()
    }

    /// Returns the addresses to try, in order, when any broker will do.
    ///
    /// The live brokers take turns at coming first, so that one that accepts and then hangs costs a
    /// client only one try. The seeds follow, and unreachable addresses go last. If the proxy
    /// cannot ask which brokers are live, the seeds take turns, and every known node follows.
    pub fn any_broker(&self) -> Vec<HostPort> {
        let mut state = self.state.lock();
        state.turn = state.turn.wrapping_add(1);
        let (mut addresses, others) = if state.live.is_empty() {
            (self.seeds.clone(), state.nodes.values().cloned().collect())
        } else {
            (state.live.clone(), self.seeds.clone())
        };
        let turn = state.turn % addresses.len().max(1);
        addresses.rotate_left(turn);
        for address in others {
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        addresses.sort_by_key(|address| state.unreachable.contains(address));
        addresses
    }

    /// Records whether a broker could be reached. Returns true if that has changed.
    pub fn note_reachable(&self, address: &HostPort, reachable: bool) -> bool {
        let unreachable = &mut self.state.lock().unreachable;
        let changed = unreachable.contains(address) == reachable;
        unreachable.retain(|other| other != address);
        if !reachable {
            unreachable.push(address.clone());
        }
        changed
    }
}
