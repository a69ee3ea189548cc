//! Notices from the PROXY protocol that a balancer has dropped all of its connections.
//!
//! A host's crash closes the connections of one source. A balancer's restart closes those of many
//! at once, and leaves none. This also finds the nodes of a balancer that the proxy's connection to
//! its own address does not pass through.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::base::Moment;
use ipnet::IpNet;
use parking_lot::Mutex;

use crate::clock::Clock;

/// Closes that are this near each other may have one cause.
const TOGETHER: Duration = Duration::from_secs(1);

pub(super) struct Balancers {
    /// Connections from these networks must begin with a PROXY header.
    networks: Vec<IpNet>,
    core: Arc<Core>,
    clock: Clock,
    by_address: Mutex<HashMap<IpAddr, Balancer>>,
}

#[derive(Default)]
struct Balancer {
    /// When each open connection began, with a number that tells apart those of one moment.
    open: BTreeSet<(Moment, u64)>,
    last_number: u64,
    /// The last close, and its source.
    last_close: Option<(Moment, IpAddr)>,
    /// The last close before that which had another source.
    other_close: Option<Moment>,
}

/// Counts one connection as open through its balancer, until this is dropped.
pub(super) struct BalancedConnection {
    balancers: Arc<Balancers>,
    balancer: IpAddr,
    source: IpAddr,
    key: (Moment, u64),
}

impl Balancers {
    pub fn new(networks: Vec<IpNet>, core: Arc<Core>, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            networks,
            core,
            clock,
            by_address: Mutex::default(),
        })
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.networks
            .iter()
            .any(|network| network.contains(&address.to_canonical()))
    }

    pub fn register(self: &Arc<Self>, balancer: IpAddr, source: IpAddr) -> Box<BalancedConnection> {
        let by_address = &mut *self.by_address.lock();
        let state = by_address.entry(balancer).or_default();
        state.last_number += 1;
        let key = (self.clock.now(), state.last_number);
        state.open.insert(key);
        Box::new(BalancedConnection {
            balancers: Arc::clone(self),
            balancer,
            source,
            key,
        })
    }
}

impl Balancer {
    /// Gives when the closes began, if this one completes the loss of all connections.
    fn close(&mut self, key: (Moment, u64), source: IpAddr, now: Moment) -> Option<Moment> {
        self.open.remove(&key);
        if let Some((at, last_source)) = self.last_close.replace((now, source))
            && last_source != source
        {
            self.other_close = Some(at);
        }
        let began = self.other_close.filter(|at| now.since(*at) < TOGETHER)?;
        // Clients that have already come back through the restarted balancer do not count.
        let has_survivor = self
            .open
            .first()
            .is_some_and(|(opened_at, _)| *opened_at + TOGETHER < now);
        (!has_survivor && key.0 + TOGETHER < now).then_some(began)
    }
}

impl Drop for BalancedConnection {
    fn drop(&mut self) {
        let Balancers {
            core,
            clock,
            by_address,
            ..
        } = &*self.balancers;
        let (by_address, now) = (&mut *by_address.lock(), clock.now());
        let Some(state) = by_address.get_mut(&self.balancer) else {
            return;
        };
        if let Some(began) = state.close(self.key, self.source, now) {
            core.stalls().balancer().note_loss(began, now);
        }
        if state.open.is_empty() {
            by_address.remove(&self.balancer);
        }
    }
}
