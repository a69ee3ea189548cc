//! Finds the cluster's brokers, and the transactional ids that they already have.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{Client, ClientError, Topology};
use crate::clock::Clock;
use crate::domain::{HostPort, NodeId};
use crate::hygiene::Ledger;
use crate::report::Reporter;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

type Brokers = Vec<(NodeId, HostPort)>;

pub struct Discovery {
    topology: Arc<Topology>,
    reporter: Arc<Reporter>,
    client: Option<Client>,
    /// Whether each broker that was asked for its ids has given them.
    listed: HashMap<NodeId, bool>,
}

impl Discovery {
    pub fn new(topology: Arc<Topology>, reporter: Arc<Reporter>) -> Self {
        Self {
            topology,
            reporter,
            client: None,
            listed: HashMap::new(),
        }
    }

    /// Asks until a broker names the others. Each cause of failure is reported once.
    pub async fn brokers(&mut self) -> Brokers {
        // One broker closing our connection says nothing of the cluster.
        if let Some(client) = &mut self.client
            && let Ok(brokers) = client.brokers().await
        {
            self.topology.refresh(&brokers);
            return brokers;
        }
        let mut reported = String::new();
        loop {
            match self.reconnect().await {
                Ok(brokers) => return brokers,
                Err(why) if why != reported => {
                    self.reporter.not_ready(&why);
                    reported = why;
                }
                Err(_) => {}
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Lists the ids of each broker that has not given them yet, so that a producer that restarts
    /// with an id from before the proxy spends no budget. A coordinator may still be loading.
    pub async fn learn_ids(&mut self, brokers: &Brokers, ledger: &Arc<Ledger>, clock: Clock) {
        let mut listings = JoinSet::new();
        for (node, address) in brokers.iter().cloned() {
            if self.listed.get(&node) == Some(&true) {
                continue;
            }
            let ledger = Arc::clone(ledger);
            let listing = async move {
                for id in Client::connect(address).await?.transactional_ids().await? {
                    ledger.learn_id(&id, clock.now());
                }
                Ok(())
            };
            listings.spawn(async move { (node, listing.await) });
        }
        for (node, listing) in listings.join_all().await {
            let done = matches!(listing, Ok(()) | Err(ClientError::Unsupported(..)));
            if let (None, Err(error)) = (self.listed.insert(node, done), listing) {
                self.reporter.ids_unlisted(&error);
            }
        }
    }

    async fn reconnect(&mut self) -> Result<Brokers, String> {
        let ask = |address: HostPort| async { Client::connect(address).await?.brokers().await };
        let brokers = first_to_answer(self.topology.any_broker(), ask).await;
        let brokers = brokers.map_err(|error| error.to_string())?;
        self.topology.refresh(&brokers);
        // Clients are relayed to the addresses that brokers advertise, not to those of --upstream.
        let advertised = brokers.iter().map(|(_, own)| own.clone()).collect();
        let client = first_to_answer(advertised, Client::connect).await;
        let unreachable = |error| format!("no broker answers at its advertised address: {error}");
        self.client = Some(client.map_err(unreachable)?);
        Ok(brokers)
    }
}

/// Puts a whole question to each address in turn, since one that connects may still not answer it.
pub(super) async fn first_to_answer<T, F: Future<Output = Result<T, ClientError>>>(
    addresses: Vec<HostPort>,
    ask: impl Fn(HostPort) -> F,
) -> Result<T, ClientError> {
    let mut errors = Vec::new();
    for address in addresses {
        match ask(address).await {
            Ok(answer) => return Ok(answer),
            Err(error) if error.is_denial() => return Err(error),
            Err(error) => errors.push(error.to_string()),
        }
    }
    errors.sort();
    Err(ClientError::Each(errors))
}
