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
use crate::net::proxy_protocol::BalancerProcess;

/// Closes that are this near each other may have one cause.
const TOGETHER: Duration = Duration::from_secs(1);

pub struct Balancers {
    /// Connections from these networks must begin with a PROXY header.
    networks: Vec<IpNet>,
    core: Arc<Core>,
    clock: Clock,
    by_address: Mutex<HashMap<(IpAddr, BalancerProcess), Balancer>>,
}

/// The connections through one process of one balancer.
#[derive(Default)]
struct Balancer {
    /// When each open connection began, with a number that tells apart those of one moment.
    open: BTreeSet<(Moment, u64)>,
    last_number: u64,
    /// How many of the open connections are proxies' echoes.
    echoes: usize,
    /// The last close of an established connection, and its source.
    last_close: Option<(Moment, IpAddr)>,
    /// The last close before that which had another source.
    other_close: Option<Moment>,
}

/// Counts one connection as open through its balancer, until this is dropped.
pub(super) struct BalancedConnection {
    balancers: Arc<Balancers>,
    balancer: (IpAddr, BalancerProcess),
    /// The client's address. An echo has none.
    source: Option<IpAddr>,
    key: (Moment, u64),
}

impl Balancers {
    pub(super) fn new(networks: Vec<IpNet>, core: Arc<Core>, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            networks,
            core,
            clock,
            by_address: Mutex::default(),
        })
    }

    /// Whether the config names no balancer that sends the PROXY header.
    pub fn is_empty(&self) -> bool {
        self.networks.is_empty()
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.networks
            .iter()
            .any(|network| network.contains(&address.to_canonical()))
    }

    /// The processes that carry clients of this proxy.
    pub fn processes_in_use(&self) -> BTreeSet<BalancerProcess> {
        let by_address = self.by_address.lock();
        let in_use = by_address
            .iter()
            .filter(|(_, state)| state.open.len() > state.echoes);
        in_use.map(|((_, process), _)| *process).collect()
    }

    pub(super) fn register(
        self: &Arc<Self>,
        address: IpAddr,
        process: BalancerProcess,
        source: IpAddr,
    ) -> Box<BalancedConnection> {
        let balancer = (address, process);
        let by_address = &mut *self.by_address.lock();
        let state = by_address.entry(balancer).or_default();
        state.last_number += 1;
        let key = (self.clock.now(), state.last_number);
        state.open.insert(key);
        Box::new(BalancedConnection {
            balancers: Arc::clone(self),
            balancer,
            source: Some(source),
            key,
        })
    }
}

impl Balancer {
    /// Gives when the closes began, if this one completes the loss of all connections.
    fn close(&mut self, key: (Moment, u64), source: Option<IpAddr>, now: Moment) -> Option<Moment> {
        self.open.remove(&key);
        // Clients that come and go, or that are already back after a restart, show nothing.
        let is_established = |(opened_at, _): &(Moment, u64)| *opened_at + TOGETHER < now;
        if !is_established(&key) {
            return None;
        }
        // A proxy closes its echoes for reasons of its own, so only clients count as sources.
        if let Some(source) = source
            && let Some((at, last_source)) = self.last_close.replace((now, source))
            && last_source != source
        {
            self.other_close = Some(at);
        }
        let began = self.other_close.filter(|at| now.since(*at) < TOGETHER)?;
        let has_survivor = self.open.first().is_some_and(is_established);
        (!has_survivor).then_some(began)
    }
}

impl BalancedConnection {
    pub fn process(&self) -> BalancerProcess {
        self.balancer.1
    }

    pub fn mark_as_echo(&mut self) {
        if self.source.take().is_some()
            && let Some(state) = self.balancers.by_address.lock().get_mut(&self.balancer)
        {
            state.echoes += 1;
        }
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
        state.echoes -= usize::from(self.source.is_none());
        if let Some(began) = state.close(self.key, self.source, now) {
            core.stalls().balancer().note_loss(began, now);
        }
        if state.open.is_empty() {
            by_address.remove(&self.balancer);
            // No echo passes through this process, and none can once a reload has replaced it. So
            // its last close may be its own end.
            let (address, process) = self.balancer;
            let is_successor = |other: &(IpAddr, _)| other.0 == address && other.1 > process;
            if self.source.is_some() && by_address.keys().any(is_successor) {
                core.stalls().balancer().note_loss(now, now);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A connection's opening and closing times in milliseconds, and the last byte of its source.
    type Span = (u64, Option<u64>, u8);
    /// This stands for the source of an echo.
    const ECHO: u8 = 0;

    fn at(millis: u64) -> Moment {
        Moment::START + Duration::from_millis(millis)
    }

    /// When each loss that these connections show began. Their closes must be in order.
    fn losses(connections: &[Span]) -> Vec<Moment> {
        let keyed = || connections.iter().zip(0..);
        let mut balancer = Balancer {
            open: keyed().map(|(span, number)| (at(span.0), number)).collect(),
            ..Balancer::default()
        };
        let close = |(&(opened, closed, host), number): (&Span, u64)| {
            let source = (host != ECHO).then(|| [192, 0, 2, host].into());
            balancer.close((at(opened), number), source, at(closed?))
        };
        keyed().filter_map(close).collect()
    }

    #[test]
    fn the_close_of_every_connection_of_two_sources_is_a_loss() {
        let restart = [
            (0, Some(9_000), 1),
            (0, Some(9_010), 2),
            (0, Some(9_020), 2),
        ];
        assert_eq!(losses(&restart), [at(9_000)]);
    }

    #[test]
    fn the_crash_of_the_only_host_is_no_loss() {
        assert_eq!(losses(&[(0, Some(9_000), 1), (0, Some(9_010), 1)]), []);
    }

    #[test]
    fn the_crash_of_two_hosts_is_no_loss_while_another_connection_stays() {
        let crashes = [(0, Some(9_000), 1), (0, Some(9_010), 2), (0, None, 3)];
        assert_eq!(losses(&crashes), []);
    }

    #[test]
    fn a_crash_together_with_a_replica_whose_echo_ends_here_is_no_loss() {
        assert_eq!(losses(&[(0, Some(9_000), ECHO), (0, Some(9_010), 1)]), []);
    }

    #[test]
    fn an_echo_that_closes_last_hides_no_loss() {
        let restart = [
            (0, Some(9_000), 1),
            (0, Some(9_010), 2),
            (0, Some(9_020), ECHO),
        ];
        assert_eq!(losses(&restart), [at(9_000)]);
    }

    #[test]
    fn two_crashes_a_second_apart_are_no_loss() {
        assert_eq!(losses(&[(0, Some(9_000), 1), (0, Some(10_000), 2)]), []);
    }

    #[test]
    fn a_client_that_is_back_before_the_last_close_hides_no_loss() {
        let restart = [(0, Some(9_000), 1), (9_050, None, 1), (0, Some(9_100), 2)];
        assert_eq!(losses(&restart), [at(9_000)]);
    }

    #[test]
    fn a_short_connection_just_after_a_crash_makes_no_loss_of_it() {
        assert_eq!(losses(&[(0, Some(9_000), 1), (9_100, Some(9_200), 2)]), []);
    }

    #[test]
    fn a_short_connection_just_before_a_crash_makes_no_loss_of_it() {
        assert_eq!(losses(&[(8_800, Some(8_900), 2), (0, Some(9_000), 1)]), []);
    }
}
