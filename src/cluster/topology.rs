//! Where the brokers really are.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::domain::{HostPort, NodeId};
use crate::sync::lock;

#[derive(Debug)]
pub struct Topology {
    /// The `--upstream` addresses.
    seeds: Vec<HostPort>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Every node that a broker has named, since clients may still ask for one that has left.
    nodes: HashMap<NodeId, HostPort>,
    /// The brokers of the last refresh.
    live: Vec<HostPort>,
    /// Where the last try to connect failed.
    unreachable: Vec<HostPort>,
    turn: usize,
}

impl Topology {
    pub fn new(seeds: Vec<HostPort>) -> Self {
        let state = Mutex::default();
        Self { seeds, state }
    }

    pub fn learn(&self, node: NodeId, address: HostPort) {
        lock(&self.state).nodes.insert(node, address);
    }

    pub fn refresh(&self, brokers: &[(NodeId, HostPort)]) {
        let state = &mut *lock(&self.state);
        state.nodes.extend(brokers.iter().cloned());
        state.live = brokers.iter().map(|(_, own)| own.clone()).collect();
        state.unreachable.retain(|address| {
            self.seeds.contains(address) || state.nodes.values().any(|own| own == address)
        });
    }

    pub fn address_of(&self, node: NodeId) -> Option<HostPort> {
        lock(&self.state).nodes.get(&node).cloned()
    }

    /// Addresses to try in order. The live brokers take turns at coming first, so that one that
    /// accepts and then hangs costs a client one try. The seeds follow, and the unreachable go last.
    pub fn any_broker(&self) -> Vec<HostPort> {
        let mut state = lock(&self.state);
        state.turn = state.turn.wrapping_add(1);
        let mut addresses = state.live.clone();
        addresses.rotate_left(state.turn % state.live.len().max(1));
        let seeds = self.seeds.iter().filter(|seed| !state.live.contains(seed));
        addresses.extend(seeds.cloned());
        addresses.sort_by_key(|address| state.unreachable.contains(address));
        addresses
    }

    /// True if that is news.
    pub fn note_reachable(&self, address: &HostPort, reachable: bool) -> bool {
        let unreachable = &mut lock(&self.state).unreachable;
        let changed = unreachable.contains(address) == reachable;
        unreachable.retain(|other| other != address);
        if !reachable {
            unreachable.push(address.clone());
        }
        changed
    }
}
