//! Reads the settings that `fencepost scan` reports on. It changes nothing.

use fencepost_core::base::{HostPort, NodeId};

use super::configs::{BROKER, Configs, TOPIC, describe_configs};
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

pub async fn broker_configs(
    inspector: &Inspector,
    (node, broker): &(NodeId, HostPort),
    keys: &[&'static str],
) -> Result<Configs, ClientError> {
    let mut broker = inspector.connector.connect(broker.clone()).await?;
    describe_configs(&mut broker, BROKER, node.to_string(), keys).await
}

/// Returns `None` if the topic does not exist, as before the cluster's first transactional id.
pub async fn transaction_log(inspector: &Inspector) -> Result<Option<TransactionLog>, ClientError> {
    const KEY: &str = "min.insync.replicas";
    let placements = inspector.placements(COORDINATORS_TOPIC).await?;
    let Some(replicas) = placements.iter().map(|placement| placement.replicas).min() else {
        return Ok(None);
    };
    let mut any = inspector.connector.any().await?;
    let min_in_sync =
        match describe_configs(&mut any, TOPIC, COORDINATORS_TOPIC.into(), &[KEY]).await {
            Err(error) if error.is_denial() => None,
            answer => answer?.remove(KEY),
        };
    Ok(Some(TransactionLog {
        replicas,
        min_in_sync,
    }))
}
