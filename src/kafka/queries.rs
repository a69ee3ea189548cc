//! The requests that the proxy sends to any broker, or to a transaction coordinator.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::abort::{AbortMethod, AbortResponse, DescribedId, Description};
use fencepost_core::base::{HostPort, NodeId, Partition, Producer, ProducerId, TransactionalId};
use fencepost_core::wire::code;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{
    self, DescribeAclsRequest, DescribeTransactionsRequest, EndTxnRequest, FindCoordinatorRequest,
    InitProducerIdRequest, ListTransactionsRequest, MetadataRequest,
};
use kafka_protocol::protocol::StrBytes;

use super::{Client, ClientError};

const IDS_PER_REQUEST: usize = 500;

fn text(id: &TransactionalId) -> StrBytes {
    StrBytes::from_string(id.as_str().to_owned())
}

fn description(state: &TransactionState) -> Description {
    let mut partitions = Vec::new();
    for topic in &state.topics {
        let name: Arc<str> = topic.topic.as_str().into();
        partitions.extend(topic.partitions.iter().map(|&index| Partition {
            topic: Arc::clone(&name),
            index,
        }));
    }
    partitions.sort();
    Description {
        state: state.transaction_state.to_string(),
        producer: Producer::new(state.producer_id.0, state.producer_epoch)
            .filter(|_| state.error_code == code::NONE),
        start_time_ms: state.transaction_start_time_ms,
        timeout_ms: state.transaction_timeout_ms,
        partitions,
    }
}

fn described_id(state: &TransactionState) -> DescribedId {
    (state.transactional_id.as_str().into(), description(state))
}

impl Client {
    /// Returns the live brokers with their advertised addresses. The list is never empty.
    pub async fn brokers(&mut self) -> Result<Vec<(NodeId, HostPort)>, ClientError> {
        let no_topics = MetadataRequest::default().with_topics(Some(Vec::new()));
        let brokers = self.call(&no_topics, 1..=12).await?.brokers;
        if brokers.is_empty() {
            return Err(ClientError::NoBrokers(self.address.clone()));
        }
        let entry = |broker: &messages::metadata_response::MetadataResponseBroker| {
            let address = self.host_port(&broker.host, broker.port)?;
            Ok((NodeId(broker.node_id.0), address))
        };
        brokers.iter().map(entry).collect()
    }

    /// Returns the ids that this broker coordinates. `states` and `producers` filter them, unless
    /// they are empty.
    pub async fn transactional_ids(
        &mut self,
        states: &[&'static str],
        producers: &[ProducerId],
        limit: Duration,
    ) -> Result<Vec<TransactionalId>, ClientError> {
        let listed = self.list_transactions(states, producers, limit).await?;
        Ok(listed.into_iter().map(|(id, _)| id).collect())
    }

    pub(super) async fn list_transactions(
        &mut self,
        states: &[&'static str],
        producers: &[ProducerId],
        limit: Duration,
    ) -> Result<Vec<(TransactionalId, ProducerId)>, ClientError> {
        let request = ListTransactionsRequest::default()
            .with_state_filters(states.iter().map(|state| (*state).into()).collect())
            .with_producer_id_filters(producers.iter().map(|id| id.0.into()).collect());
        let listing = self.call_within(&request, 0..=1, limit).await?;
        self.check(listing.error_code)?;
        let states = listing.transaction_states.iter();
        Ok(states
            .map(|state| {
                (
                    state.transactional_id.as_str().into(),
                    ProducerId(state.producer_id.0),
                )
            })
            .collect())
    }

    pub(super) async fn coordinator(
        &mut self,
        key: &str,
        key_type: i8,
    ) -> Result<HostPort, ClientError> {
        let request = FindCoordinatorRequest::default()
            .with_key(StrBytes::from_string(key.to_owned()))
            .with_key_type(key_type);
        let found = self.call(&request, 1..=3).await?;
        self.check_with_message(found.error_code, found.error_message.as_ref())?;
        self.host_port(&found.host, found.port)
    }

    async fn state(&mut self, id: &TransactionalId) -> Result<TransactionState, ClientError> {
        let state = self.states(slice::from_ref(id)).await?.pop();
        let state = state.ok_or_else(|| self.not_kafka())?;
        self.check_state(&state).map(|()| state)
    }

    async fn states(
        &mut self,
        ids: &[TransactionalId],
    ) -> Result<Vec<TransactionState>, ClientError> {
        let mut states = Vec::new();
        for some in ids.chunks(IDS_PER_REQUEST) {
            let ids = some.iter().map(|id| text(id).into()).collect();
            let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
            states.extend(self.call(&request, 0..=0).await?.transaction_states);
        }
        Ok(states)
    }

    /// Checks a description's error code. "Not found" is not an error, since an id may have
    /// expired.
    fn check_state(&self, state: &TransactionState) -> Result<(), ClientError> {
        match state.error_code {
            code::TRANSACTIONAL_ID_NOT_FOUND => Ok(()),
            code => self.check(code),
        }
    }

    pub(super) async fn describe_many(
        &mut self,
        ids: &[TransactionalId],
    ) -> Result<Vec<DescribedId>, ClientError> {
        let states = self.states(ids).await?;
        let checked =
            |state: &TransactionState| self.check_state(state).map(|()| described_id(state));
        states.iter().map(checked).collect()
    }

    /// Describes those of the ids that this broker coordinates, and that the login may describe.
    pub(super) async fn describe_coordinated(
        &mut self,
        ids: &[TransactionalId],
    ) -> Result<Vec<DescribedId>, ClientError> {
        let mut described = Vec::new();
        // The responses take more memory than the descriptions, so only one is held at a time.
        for some in ids.chunks(IDS_PER_REQUEST) {
            let states = self.states(some).await?;
            let own = (states.iter()).filter(|state| self.check_state(state).is_ok());
            described.extend(own.map(described_id));
        }
        Ok(described)
    }

    /// Returns whether the login may describe all these ids. Any broker can say, whether or not it
    /// coordinates them.
    pub(super) async fn may_describe(
        &mut self,
        ids: &[TransactionalId],
    ) -> Result<bool, ClientError> {
        let mut states = self.states(ids).await?.into_iter();
        Ok(states.all(|state| state.error_code != code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED))
    }

    /// Returns the names and prefixes in the ACLs on one type of resource.
    pub(super) async fn names_in_acls(
        &mut self,
        resource_type: i8,
    ) -> Result<Vec<String>, ClientError> {
        const ANY: i8 = 1;
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(resource_type)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let acls = self.call(&request, 1..=3).await?;
        self.check_with_message(acls.error_code, acls.error_message.as_ref())?;
        Ok(acls
            .resources
            .iter()
            .map(|resource| resource.resource_name.to_string())
            .collect())
    }

    pub(super) async fn describe(
        &mut self,
        id: &TransactionalId,
    ) -> Result<Description, ClientError> {
        Ok(description(&self.state(id).await?))
    }

    pub(super) async fn abort(
        &mut self,
        method: AbortMethod,
        id: &TransactionalId,
        producer: Producer,
        timeout_ms: i32,
    ) -> Result<AbortResponse, ClientError> {
        let code = match method {
            AbortMethod::EndTxnV5 => {
                let request = EndTxnRequest::default()
                    .with_transactional_id(text(id).into())
                    .with_producer_id(producer.id.0.into())
                    .with_producer_epoch(producer.epoch.0)
                    .with_committed(false);
                self.call(&request, 5..=5).await?.error_code
            }
            AbortMethod::InitProducerId => {
                let request = InitProducerIdRequest::default()
                    .with_transactional_id(Some(text(id).into()))
                    .with_transaction_timeout_ms(timeout_ms)
                    .with_producer_id(producer.id.0.into())
                    .with_producer_epoch(producer.epoch.0);
                self.call(&request, 3..=4).await?.error_code
            }
        };
        if code == code::CONCURRENT_TRANSACTIONS {
            return Ok(AbortResponse::ConcurrentTransactions);
        }
        self.check(code).map(|()| AbortResponse::Accepted)
    }

    pub(super) fn host_port(&self, host: &str, port: i32) -> Result<HostPort, ClientError> {
        Ok(HostPort {
            host: host.to_owned(),
            port: port.try_into().map_err(|_| self.not_kafka())?,
        })
    }
}
