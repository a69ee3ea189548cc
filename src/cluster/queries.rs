//! What the proxy asks of a broker.

use std::sync::Arc;

use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{
    self, DescribeTransactionsRequest, EndTxnRequest, FindCoordinatorRequest,
    InitProducerIdRequest, ListTransactionsRequest, MetadataRequest,
};
use kafka_protocol::protocol::StrBytes;

use super::{Client, ClientError};
use crate::domain::{HostPort, NodeId, Partition, Producer, TransactionalId};
use crate::hygiene::{Description, Method, Receipt};
use crate::wire::code;
use crate::wire::request::TRANSACTION_KEY_TYPE;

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
        producer: Producer::new(state.producer_id.0, state.producer_epoch),
        start_time_ms: state.transaction_start_time_ms,
        timeout_ms: state.transaction_timeout_ms,
        partitions,
    }
}

impl Client {
    /// The live brokers, at least one, with the addresses that they advertise.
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

    /// The ids that this broker coordinates.
    pub async fn transactional_ids(&mut self) -> Result<Vec<TransactionalId>, ClientError> {
        let request = ListTransactionsRequest::default();
        let listing = self.call(&request, 0..=1).await?;
        self.check(listing.error_code)?;
        let states = listing.transaction_states.iter();
        Ok(states
            .map(|state| state.transactional_id.as_str().into())
            .collect())
    }

    pub(super) async fn coordinator(
        &mut self,
        id: &TransactionalId,
    ) -> Result<HostPort, ClientError> {
        let request = FindCoordinatorRequest::default()
            .with_key(text(id))
            .with_key_type(TRANSACTION_KEY_TYPE);
        let found = self.call(&request, 1..=3).await?;
        self.check(found.error_code)?;
        self.host_port(&found.host, found.port)
    }

    /// False only if the coordinator says that it has no such id.
    pub(super) async fn knows(&mut self, id: &TransactionalId) -> Result<bool, ClientError> {
        Ok(self.state(id).await?.error_code != code::TRANSACTIONAL_ID_NOT_FOUND)
    }

    async fn state(&mut self, id: &TransactionalId) -> Result<TransactionState, ClientError> {
        let request =
            DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id).into()]);
        let mut states = self.call(&request, 0..=0).await?.transaction_states;
        let state = states.pop().ok_or_else(|| self.not_kafka())?;
        // An id that has expired has no state, which is an answer too.
        if state.error_code != code::TRANSACTIONAL_ID_NOT_FOUND {
            self.check(state.error_code)?;
        }
        Ok(state)
    }

    pub(super) async fn describe(
        &mut self,
        id: &TransactionalId,
    ) -> Result<Description, ClientError> {
        Ok(description(&self.state(id).await?))
    }

    pub(super) async fn abort(
        &mut self,
        method: Method,
        id: &TransactionalId,
        producer: Producer,
        timeout_ms: i32,
    ) -> Result<Receipt, ClientError> {
        let code = match method {
            Method::EndTxnV5 => {
                let request = EndTxnRequest::default()
                    .with_transactional_id(text(id).into())
                    .with_producer_id(producer.id.0.into())
                    .with_producer_epoch(producer.epoch.0)
                    .with_committed(false);
                self.call(&request, 5..=5).await?.error_code
            }
            Method::InitProducerId => {
                let request = InitProducerIdRequest::default()
                    .with_transactional_id(Some(text(id).into()))
                    .with_transaction_timeout_ms(timeout_ms)
                    .with_producer_id(producer.id.0.into())
                    .with_producer_epoch(producer.epoch.0);
                self.call(&request, 3..=4).await?.error_code
            }
        };
        if code == code::CONCURRENT_TRANSACTIONS {
            return Ok(Receipt::Busy);
        }
        self.check(code).map(|()| Receipt::Accepted)
    }

    fn host_port(&self, host: &str, port: i32) -> Result<HostPort, ClientError> {
        Ok(HostPort {
            host: host.to_owned(),
            port: port.try_into().map_err(|_| self.not_kafka())?,
        })
    }
}
