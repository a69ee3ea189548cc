//! Learns the transactional ids that one broker already has, however long that takes.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{HostPort, NodeId};
use fencepost_core::hygiene::Ledger;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::backoff::Backoff;
use crate::clock::Clock;
use crate::kafka::{ClientError, Connector};
use crate::observe::Reporter;

pub(super) struct IdListing {
    pub node: NodeId,
    pub connector: Arc<Connector>,
    pub reporter: Arc<Reporter>,
    pub ledger: Arc<Ledger>,
    pub clock: Clock,
}

impl IdListing {
    /// Signals `tried` after the first try. That may fail, as it does while a coordinator is loading.
    pub async fn run(self, tried: oneshot::Sender<()>) {
        let mut listed = self.list().await;
        if let Err(error) = &listed {
            self.reporter.ids_unlisted(error);
        }
        let _ = tried.send(());
        let mut backoff = Backoff::default();
        while !matches!(listed, Ok(()) | Err(ClientError::Unsupported(..))) {
            sleep(backoff.next_pause()).await;
            listed = self.list().await;
        }
    }

    async fn list(&self) -> Result<(), ClientError> {
        let ids = self.connector.ids_on(self.live_address().await).await?;
        let (ledger, clock) = (Arc::clone(&self.ledger), self.clock);
        // Millions of ids would hold up the runtime's other tasks.
        let learn = move || ids.iter().for_each(|id| ledger.learn_id(id, clock.now()));
        let _ = spawn_blocking(learn).await;
        Ok(())
    }

    /// Waits while the cluster does not list the broker, or keeps the proxy out.
    async fn live_address(&self) -> HostPort {
        let topology = &self.connector.topology;
        loop {
            match topology.address_of(self.node) {
                Some(address) if topology.live().contains(&address) => return address,
                _ => sleep(Duration::from_secs(1)).await,
            }
        }
    }
}
