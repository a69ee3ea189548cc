//! Learns the transactional ids that one broker already has, however long that takes.

use std::fmt::Display;
use std::sync::Arc;

use fencepost_core::Core;
use fencepost_core::base::NodeId;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::warn;

use super::backoff::Backoff;
use crate::clock::Clock;
use crate::kafka::{ClientError, Connector};

pub(super) struct IdListing {
    pub node: NodeId,
    pub connector: Arc<Connector>,

    pub core: Arc<Core>,
    pub clock: Clock,
}

impl IdListing {
    /// Lists the ids until that succeeds, and signals `tried` after the first try. A try fails
    /// while a coordinator is loading.
    pub async fn run(self, tried: oneshot::Sender<()>) {
        let mut listed = self.list().await;
        if let Err(error) = &listed {
            log_unlisted(error);
        }
        let _ = tried.send(());
        let mut backoff = Backoff::default();
        while !matches!(listed, Ok(()) | Err(ClientError::Unsupported(..))) {
            sleep(backoff.next_pause()).await;
            listed = self.list().await;
        }
    }

    async fn list(&self) -> Result<(), ClientError> {
        let address = self.connector.topology.wait_until_live(self.node).await;
        let ids = self.connector.ids_on(address).await?;
        let (core, clock) = (Arc::clone(&self.core), self.clock);
        // Adding millions of ids would stall the runtime's other tasks.
        let learn = move || ids.iter().for_each(|id| core.learn_id(id, clock.now()));
        let _ = spawn_blocking(learn).await;
        Ok(())
    }
}

pub(super) fn log_unlisted(cause: &impl Display) {
    let message = "cannot list a broker's transactional ids: they count as new until it can";
    warn!(event = "ids_unlisted", why = cause.to_string(), "{message}");
}
