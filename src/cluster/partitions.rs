//! What the proxy asks of a partition's leader.

use std::collections::HashMap;
use std::sync::Arc;

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{
    DescribeProducersRequest, MetadataRequest, TopicName, WriteTxnMarkersRequest,
};
use kafka_protocol::protocol::StrBytes;

use super::{Client, ClientError};
use crate::domain::{HostPort, Partition, Producer};
use crate::hygiene::Blockage;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Placement {
    pub partition: Partition,
    pub leader: Option<HostPort>,
    pub leader_epoch: i32,
}

/// For each partition that was asked about.
pub(super) type Producers = Vec<(Partition, Result<Vec<Blockage>, ClientError>)>;

fn topic_name(name: &str) -> TopicName {
    StrBytes::from_string(name.to_owned()).into()
}

impl Client {
    /// The partitions of one topic, or of all that the login may describe, in order.
    pub(super) async fn placements(
        &mut self,
        topic: Option<&str>,
    ) -> Result<Vec<Placement>, ClientError> {
        let named = |name| vec![MetadataRequestTopic::default().with_name(Some(topic_name(name)))];
        let request = MetadataRequest::default()
            .with_topics(topic.map(named))
            .with_allow_auto_topic_creation(false);
        let metadata = self.call(&request, 4..=12).await?;
        let mut brokers = HashMap::new();
        for broker in &metadata.brokers {
            brokers.insert(broker.node_id, self.host_port(&broker.host, broker.port)?);
        }
        let mut placements = Vec::new();
        for found in &metadata.topics {
            if topic.is_some() {
                self.check(found.error_code)?;
            }
            let name: Arc<str> = found.name.as_ref().map_or("", |name| name.as_str()).into();
            placements.extend(found.partitions.iter().map(|it| Placement {
                partition: Partition {
                    topic: Arc::clone(&name),
                    index: it.partition_index,
                },
                leader: brokers.get(&it.leader_id).cloned(),
                leader_epoch: it.leader_epoch,
            }));
        }
        placements.sort_by(|a, b| a.partition.cmp(&b.partition));
        Ok(placements)
    }

    /// The open transactions of partitions that this broker leads.
    pub(super) async fn blockages(
        &mut self,
        partitions: &[Partition],
    ) -> Result<Producers, ClientError> {
        let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|same| {
            TopicRequest::default()
                .with_name(topic_name(&same[0].topic))
                .with_partition_indexes(same.iter().map(|it| it.index).collect())
        });
        let request = DescribeProducersRequest::default().with_topics(topics.collect());
        let mut answers = Vec::new();
        for topic in self.call(&request, 0..=0).await?.topics {
            for found in topic.partitions {
                let partition = Partition {
                    topic: topic.name.as_str().into(),
                    index: found.partition_index,
                };
                let producers = found.active_producers.iter();
                let open = producers
                    .filter(|it| it.current_txn_start_offset >= 0)
                    .filter_map(|it| {
                        Some(Blockage {
                            partition: partition.clone(),
                            producer: Producer::new(
                                it.producer_id.0,
                                it.producer_epoch.try_into().ok()?,
                            )?,
                            start_offset: it.current_txn_start_offset,
                            last_sequence: it.last_sequence,
                            last_timestamp_ms: it.last_timestamp,
                            coordinator_epoch: it.coordinator_epoch,
                        })
                    });
                let open = self.check(found.error_code).map(|()| open.collect());
                answers.push((partition, open));
            }
        }
        Ok(answers)
    }

    /// Bypasses the coordinator, and so tears any transaction that one still knows.
    pub(super) async fn write_abort_marker(
        &mut self,
        hanging: &Blockage,
    ) -> Result<(), ClientError> {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(topic_name(&hanging.partition.topic))
            .with_partition_indexes(vec![hanging.partition.index]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(hanging.producer.id.0.into())
            .with_producer_epoch(hanging.producer.epoch.0)
            // A higher one would fence the real coordinator.
            .with_coordinator_epoch(hanging.coordinator_epoch.max(0))
            .with_transaction_result(false)
            .with_topics(vec![topic]);
        let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        let markers = self.call(&request, 1..=1).await?.markers;
        let topics = markers.iter().flat_map(|marker| &marker.topics);
        let result = topics.flat_map(|topic| &topic.partitions).next();
        self.check(result.ok_or_else(|| self.not_kafka())?.error_code)
    }
}
