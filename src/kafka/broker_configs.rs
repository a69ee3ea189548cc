//! Reads the settings that `fencepost scan` reports on. It changes nothing.

use fencepost_core::base::{HostPort, NodeId};

use super::configs::{BROKER, Configs, TOPIC};
use super::inspector::COORDINATORS_TOPIC;
use super::{ClientError, Inspector};

/// The actual replication of `__transaction_state`, which can differ from the brokers' current
/// defaults for it.
pub struct TransactionLog {
    /// The lowest replica count among its partitions.
    pub replicas: usize,
    /// This is `None` if the login lacks DescribeConfigs on the topic.
    pub min_in_sync: Option<String>,
}

impl Inspector {
    pub async fn configs_of(
        &self,
        (node, broker): &(NodeId, HostPort),
        keys: &[&'static str],
    ) -> Result<Configs, ClientError> {
        let mut broker = self.connector.connect(broker.clone()).await?;
        broker.configs(BROKER, node.to_string(), keys).await
    }

    /// Returns `None` if the topic does not exist, as before the cluster's first transactional id.
    pub async fn transaction_log(&self) -> Result<Option<TransactionLog>, ClientError> {
        const KEY: &str = "min.insync.replicas";
        let placements = self.placements(COORDINATORS_TOPIC).await?;
        let Some(replicas) = placements.iter().map(|placement| placement.replicas).min() else {
            return Ok(None);
        };
        let mut any = self.connector.any().await?;
        let min_in_sync = match any.configs(TOPIC, COORDINATORS_TOPIC.into(), &[KEY]).await {
            Err(error) if error.is_denial() => None,
            answer => answer?.remove(KEY),
        };
        Ok(Some(TransactionLog {
            replicas,
            min_in_sync,
        }))
    }
}
