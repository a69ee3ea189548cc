//! Keeps a connection to the proxy's own advertised address, to notice when a balancer there
//! restarts or hangs. Its clients would otherwise seem to have crashed or frozen.
//!
//! This module finds the addresses, and reports those that lead to no proxy. An `EchoSet` chooses the
//! connections to one address, a `Pinger` pings on them, and the relay's `echo` module answers.

mod echo_set;
mod pinger;
mod search;
mod unheard;

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use echo_set::EchoSet;
use fencepost_core::Core;
use fencepost_core::base::HostPort;
use pinger::{Pinger, Reach};
use tokio::net::lookup_host;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::warn;
pub use unheard::{HearingCheck, NeverHeard};

use crate::clock::Clock;
use crate::observe::{Observers, Severity};
use crate::relay::Balancers;
use crate::supervisor::Jobs;

const EVENT: &str = "aborting_behind_balancer";
const POLICY_INTERVAL: Duration = Duration::from_millis(100);
const RESOLVE_INTERVAL: Duration = Duration::from_secs(5);
/// A balancer may take a while to find a proxy that has just started, so only a failure that lasts
/// this long is reported.
const REPORT_AFTER: Duration = Duration::from_secs(15);
/// A balancer's name may have an address for each of its nodes.
const MAX_ADDRESSES: usize = 16;

pub struct BalancerWatch {
    pub core: Arc<Core>,
    pub observers: Arc<Observers>,
    pub clock: Clock,
    /// The address at which the proxy reaches its balancer.
    pub address: HostPort,
    /// The address of the bootstrap port.
    pub listening: SocketAddr,
    pub balancers: Arc<Balancers>,
    /// The number that this proxy gives when it answers an echo.
    pub own_run: u64,
    /// This is cancelled when the proxy closes its ports, after which it cannot reach itself.
    pub closing: CancellationToken,
}

/// Dropping an entry stops its pinger.
type Pingers = BTreeMap<SocketAddr, (Arc<Pinger>, DropGuard)>;

impl BalancerWatch {
    /// Watches the advertised name whenever the policy has an abort trigger.
    pub async fn run(self, jobs: Jobs) {
        let watching = async {
            loop {
                self.until_aborts_are(true).await;
                tokio::select! {
                    () = self.watch_name(&jobs) => {}
                    () = self.until_aborts_are(false) => {}
                }
                self.observers.health.clear(EVENT);
            }
        };
        self.closing.run_until_cancelled(watching).await;
    }

    async fn until_aborts_are(&self, on: bool) {
        let policy = self.core.policy();
        while policy.get().all_rules().any(|rule| rule.may_abort()) != on {
            sleep(POLICY_INTERVAL).await;
        }
    }

    async fn watch_name(&self, jobs: &Jobs) {
        let (mut pingers, mut blind_since, mut is_reported) = (Pingers::new(), None, false);
        let HostPort { host, port } = &self.address;
        loop {
            let found = lookup_host((host.as_str(), *port))
                .await
                .map(Vec::from_iter);
            if let Ok(found) = &found {
                self.ping_each(found, &mut pingers, jobs);
            }
            let now = self.clock.now();
            match self.blind_spot(&found, &pingers) {
                None => {
                    (blind_since, is_reported) = (None, false);
                    self.observers.health.clear(EVENT);
                }
                Some(_) if now.since(*blind_since.get_or_insert(now)) < REPORT_AFTER => {}
                Some(cause) if !is_reported => {
                    is_reported = true;
                    self.report(&cause);
                }
                Some(_) => {}
            }
            // With the PROXY header, the relay itself sees a balancer drop all of its connections.
            if let Some(since) = blind_since.filter(|_| is_reported && self.balancers.is_empty()) {
                let balancer = self.core.stalls().balancer();
                balancer.note_unwatched(since..=now + RESOLVE_INTERVAL * 2);
            }
            sleep(RESOLVE_INTERVAL).await;
        }
    }

    fn ping_each(&self, found: &[SocketAddr], pingers: &mut Pingers, jobs: &Jobs) {
        // A balancer's node leaves the name some time before it closes its connections.
        pingers.retain(|address, (pinger, _)| {
            found.contains(address) || pinger.reach() == Reach::Connected
        });
        for address in found {
            if pingers.len() == MAX_ADDRESSES
                || pingers.contains_key(address)
                || is_own(*address, self.listening)
            {
                continue;
            }
            let (core, observers) = (Arc::clone(&self.core), Arc::clone(&self.observers));
            let pinger = Arc::new(Pinger::new(*address, core, observers, self.clock));
            let balancers = Arc::clone(&self.balancers);
            let echoes = EchoSet::new(Arc::clone(&pinger), balancers, self.own_run);
            let stop = self.closing.child_token();
            pingers.insert(*address, (pinger, stop.clone().drop_guard()));
            jobs.spawn("watching a balancer", async move {
                stop.run_until_cancelled(echoes.run()).await;
            });
        }
    }

    /// Says why a balancer could restart unnoticed, if one could.
    fn blind_spot(&self, found: &io::Result<Vec<SocketAddr>>, pingers: &Pingers) -> Option<String> {
        let name = &self.address;
        let found = match found {
            Ok(found) => found,
            Err(cause) if pingers.is_empty() => {
                return Some(format!("the proxy cannot resolve {name} ({cause})"));
            }
            // The addresses of the last answer are still watched.
            Err(_) => &pingers.keys().copied().collect(),
        };
        if !self.balancers.is_empty() && pingers.is_empty() {
            return Some(format!(
                "{name} leads the proxy straight to itself, past the balancer of proxy_protocol_from"
            ));
        }
        let failure = |address: &SocketAddr| match pingers.get(address)?.0.reach() {
            Reach::NotYet(cause) => Some(cause),
            Reach::Connected | Reach::Lost => None,
        };
        // A name's IPv4 and IPv6 addresses lead to the same nodes, so either family will do.
        let first_failure = |is_ipv6: bool| {
            let mut family = found.iter().filter(|address| address.is_ipv6() == is_ipv6);
            family.find_map(|address| Some((address, failure(address)?)))
        };
        if found
            .iter()
            .any(|address| first_failure(address.is_ipv6()).is_none())
        {
            return None;
        }
        let (address, cause) = first_failure(false).or_else(|| first_failure(true))?;
        Some(format!(
            "the proxy cannot reach itself at {address} ({cause})"
        ))
    }

    fn report(&self, cause: &str) {
        let why = match self.balancers.is_empty() {
            false => format!(
                "{cause}, so it notices a balancer's restart only if that closes the connections of several sources"
            ),
            true => format!(
                "{cause}, so it cannot tell a balancer's restart from a crash, and only reports crashed franz-go, sarama and KafkaJS producers"
            ),
        };
        let fix = "let the proxy connect to its advertised address, by the way that clients take, or set balancer_address";
        warn!(event = EVENT, why, fix, "cannot watch the balancer");
        self.observers
            .health
            .raise(Severity::Notice, EVENT, why, fix);
    }
}

/// Whether the address is the port that the proxy listens on, with no balancer between.
fn is_own(address: SocketAddr, listening: SocketAddr) -> bool {
    let is_of_this_machine = || UdpSocket::bind((address.ip(), 0)).is_ok();
    address.port() == listening.port()
        && (address.ip() == listening.ip()
            || listening.ip().is_unspecified() && is_of_this_machine())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_the_proxy_listens_on_is_its_own() {
        for (address, listening, expected) in [
            ("127.0.0.1:9092", "127.0.0.1:9092", true),
            ("127.0.0.1:9092", "0.0.0.0:9092", true),
            ("127.0.0.1:443", "0.0.0.0:9092", false),
            // A balancer on the same machine can have the same port at another address.
            ("127.0.0.2:9092", "127.0.0.1:9092", false),
        ] {
            let found = is_own(address.parse().unwrap(), listening.parse().unwrap());
            assert_eq!(found, expected, "{address} for {listening}");
        }
    }
}
