//! What `fencepost scan` asks besides its pass through the partitions. It changes nothing.

use fencepost_core::base::{HostPort, NodeId};

use super::configs::{BROKER, Configs, TOPIC};
use super::inspector::COORDINATORS_TOPIC;
use super::{ClientError, Inspector};

/// `__transaction_state` as it is, whatever the brokers would create it as today.
pub struct TransactionLog {
    /// Of the partition that has fewest.
    pub replicas: usize,
    /// `None` without DescribeConfigs on the topic.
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

    /// `None` before the cluster's first transactional id.
    pub async fn transaction_log(&self) -> Result<Option<TransactionLog>, ClientError> {
        const KEY: &str = "min.insync.replicas";
        let placements = self.placements(COORDINATORS_TOPIC).await?;
        let Some(replicas) = placements.iter().map(|it| it.replicas).min() else {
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
