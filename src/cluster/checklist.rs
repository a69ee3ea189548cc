//! What `fencepost scan` asks besides its pass through the partitions. It changes nothing.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::protocol::StrBytes;

use super::inspector::COORDINATORS_TOPIC;
use super::{Client, ClientError, Inspector};
use crate::domain::{HostPort, NodeId, TransactionalId};

pub(super) const TOPIC: i8 = 2;
const BROKER: i8 = 4;
/// No ACL names it, so only a right to every topic lets a login describe it.
const ANY_TOPIC: &str = "fencepost.any-topic-that-no-acl-names";

pub type Configs = BTreeMap<String, String>;

/// `__transaction_state` as it is, whatever the brokers would create it as today.
pub struct TransactionLog {
    /// Of the partition that has fewest.
    pub replicas: usize,
    /// `None` without DescribeConfigs on the topic.
    pub min_in_sync: Option<String>,
}

impl Inspector {
    pub async fn ids_on(&self, broker: &HostPort) -> Result<Vec<TransactionalId>, ClientError> {
        let mut broker = self.connector.connect(broker.clone()).await?;
        broker.transactional_ids(&[], &[]).await
    }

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

    /// Metadata leaves out, in silence, the topics that a login may not describe.
    pub async fn may_describe_any_topic(&self) -> Result<bool, ClientError> {
        match self.placements(ANY_TOPIC).await {
            Err(ClientError::Broker(_, ResponseError::TopicAuthorizationFailed)) => Ok(false),
            answer => answer.map(|_| true),
        }
    }
}

impl Client {
    pub(super) async fn configs(
        &mut self,
        kind: i8,
        name: String,
        keys: &[&'static str],
    ) -> Result<Configs, ClientError> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(StrBytes::from_string(name))
            .with_configuration_keys(Some(keys.iter().map(|key| (*key).into()).collect()));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let result = self.call(&request, 4..=4).await?.results.pop();
        let result = result.ok_or_else(|| self.not_kafka())?;
        self.check(result.error_code)?;
        let configs = result.configs.into_iter();
        Ok(configs
            .filter_map(|it| Some((it.name.to_string(), it.value?.to_string())))
            .collect())
    }
}
