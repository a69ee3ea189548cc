//! Finds the cluster's brokers, and the transactional ids that they already have.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::base::{HostPort, NodeId};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::warn;

use super::id_listing::{IdListing, log_unlisted};
use crate::clock::Clock;
use crate::kafka::{Client, ClientError, Connector, first_to_answer};
use crate::net;
use crate::observe::{NO_FENCING, NO_FENCING_FIX, Observers, Severity};
use crate::supervisor::Jobs;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How long a proxy that is locked out waits to log in again. Each failed login is a line in a
/// broker's log, but the login can be fixed while the proxy runs.
const RETRY_LOGIN: Duration = Duration::from_secs(5);
const RETRY_WITHOUT_LOGIN: Duration = Duration::from_secs(600);
/// The longest that readiness waits for the brokers to list their ids.
const LISTING_WAIT: Duration = Duration::from_secs(5);

type Brokers = Vec<(NodeId, HostPort)>;

pub enum Discovered {
    Brokers(Brokers),
    /// The cluster is reachable, and accepts no login of the proxy's. Clients may still have logins
    /// of their own.
    LockedOut,
}

pub struct Discovery {
    connector: Arc<Connector>,
    observers: Arc<Observers>,
    jobs: Jobs,
    client: Option<Client>,
    /// Why the proxy is locked out, and when to try again.
    lockout: Option<(String, Instant)>,
    /// The brokers that have been asked for their ids.
    asked: HashSet<NodeId>,
}

impl Discovery {
    pub fn new(connector: Arc<Connector>, observers: Arc<Observers>, jobs: Jobs) -> Self {
        Self {
            connector,
            observers,
            jobs,
            client: None,
            lockout: None,
            asked: HashSet::new(),
        }
    }

    /// Lists the brokers, and keeps trying until one answers. Each cause of failure is reported
    /// once.
    pub async fn discover(&mut self) -> Discovered {
        let topology = Arc::clone(&self.connector.topology);
        // If the kept connection fails, that says nothing about the cluster, so it is not reported.
        if let Some(mut client) = self.client.take().filter(Client::is_fresh)
            && let Ok(brokers) = client.brokers().await
        {
            self.client = Some(client);
            topology.refresh(&brokers);
            return Discovered::Brokers(brokers);
        }
        if self
            .lockout
            .as_ref()
            .is_some_and(|(_, retry_at)| Instant::now() < *retry_at)
        {
            for address in topology.any_broker() {
                if net::dial(&address).await.is_ok() {
                    return Discovered::LockedOut;
                }
            }
        }
        let mut reported = String::new();
        loop {
            match self.reconnect().await {
                Ok(brokers) => {
                    self.lockout = None;
                    self.observers.health.set_logged_in();
                    return Discovered::Brokers(brokers);
                }
                Err(ClientError::LockedOut(why)) => {
                    topology.refresh(&[]);
                    self.note_lockout(why);
                    return Discovered::LockedOut;
                }
                Err(error) if error.to_string() != reported => {
                    reported = error.to_string();
                    self.observers.health.set_cluster_unreachable(&reported);
                }
                Err(_) => {}
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Asks each new broker to list its transactional ids, so that a producer that restarts with an
    /// existing id spends no budget. Only a proxy that is not yet ready waits for the listings, and
    /// only briefly.
    pub async fn learn_ids(&mut self, brokers: &Brokers, core: &Arc<Core>, clock: Clock) {
        let mut first_tries = Vec::new();
        for (node, _) in brokers.iter().filter(|(node, _)| self.asked.insert(*node)) {
            let listing = IdListing {
                node: *node,
                connector: Arc::clone(&self.connector),

                core: Arc::clone(core),
                clock,
            };
            let (tried, first_try) = oneshot::channel();
            self.jobs.spawn("listing ids", listing.run(tried));
            first_tries.push((node, first_try));
        }
        if self.observers.health.is_ready() {
            return;
        }
        let deadline = Instant::now() + LISTING_WAIT;
        for (node, first_try) in first_tries {
            if timeout_at(deadline, first_try).await.is_err() {
                let delay = format!("node {node} is still listing them after {LISTING_WAIT:?}");
                log_unlisted(&self.connector.throttles.explain(delay));
            }
        }
    }

    fn note_lockout(&mut self, why: String) {
        if self
            .lockout
            .as_ref()
            .is_none_or(|(before, _)| *before != why)
        {
            self.observers.health.set_locked_out(&why);
        }
        let pause = if self.connector.has_login() {
            RETRY_LOGIN
        } else {
            RETRY_WITHOUT_LOGIN
        };
        self.lockout = Some((why, Instant::now() + pause));
    }

    /// Raises or clears the concern that an abort is not known to fence its producer on this
    /// cluster.
    fn report_fencing(&self, is_known: bool) {
        let (event, fix) = ("no_fencing", NO_FENCING_FIX);
        if is_known {
            return self.observers.health.clear(event);
        }
        let why = format!("no transaction is aborted: {NO_FENCING}");
        if self.observers.log.allows_failure(event) {
            warn!(event, fix, "{why}");
        }
        self.observers
            .health
            .raise(Severity::Warning, event, why, fix);
    }

    async fn reconnect(&mut self) -> Result<Brokers, ClientError> {
        let connector = &*self.connector;
        let brokers = connector.brokers().await?;
        // Clients are relayed to the addresses that brokers advertise, not to those of --upstream.
        let advertised = brokers.iter().map(|(_, own)| own.clone()).collect();
        let client = first_to_answer(advertised, |address| connector.connect(address)).await;
        let client = client.map_err(|error| ClientError::Advertised(Box::new(error)))?;
        self.report_fencing(connector.fences(&client));
        self.client = Some(client);
        Ok(brokers)
    }
}
