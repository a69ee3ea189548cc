//! The requests that the proxy sends to a partition's leader.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fencepost_core::abort::PartitionTransaction;
use fencepost_core::base::{HostPort, Partition, Producer, ProducerId};
use fencepost_core::wire::code;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{
    DescribeProducersRequest, ListOffsetsRequest, MetadataRequest, MetadataResponse, TopicName,
    WriteTxnMarkersRequest,
};
use kafka_protocol::protocol::StrBytes;

use super::{Client, ClientError, LISTING_TIMEOUT};

pub(super) const PARTITIONS_PER_REQUEST: usize = 50;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Placement {
    pub partition: Partition,
    pub leader: Option<HostPort>,
    /// A change in the epoch shows a leader that left and came back.
    pub leader_epoch: i32,
    pub replicas: usize,
}

/// The producers that a leader keeps for one partition.
pub(super) struct Producers {
    pub ids: Vec<ProducerId>,
    pub open: Vec<PartitionTransaction>,
}

/// An end of a partition's log. The values are the timestamps that ListOffsets uses for them.
#[derive(Clone, Copy)]
pub(super) enum LogEnd {
    Earliest = -2,
    Latest = -1,
}

pub(super) fn topic_name(name: &str) -> TopicName {
    StrBytes::from_string(name.to_owned()).into()
}

/// Groups sorted partitions by topic, as Kafka's requests list them.
pub(super) fn by_topic(partitions: &[Partition]) -> impl Iterator<Item = (TopicName, Vec<i32>)> {
    let topics = partitions.chunk_by(|a, b| a.topic == b.topic);
    topics.map(|same| {
        (
            topic_name(&same[0].topic),
            same.iter().map(|partition| partition.index).collect(),
        )
    })
}

pub(super) fn by_leader(
    led: impl IntoIterator<Item = (HostPort, Partition)>,
) -> BTreeMap<HostPort, Vec<Partition>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (leader, partition) in led {
        groups.entry(leader).or_default().push(partition);
    }
    groups
}

impl Client {
    /// Returns the partitions of one topic, or of all topics that the login may describe, in order.
    pub(super) async fn placements(
        &mut self,
        topic: Option<&str>,
    ) -> Result<Vec<Placement>, ClientError> {
        let metadata = self
            .metadata(topic.map(|topic| [topic].into()).as_ref())
            .await?;
        if topic.is_some() {
            metadata
                .topics
                .iter()
                .try_for_each(|found| self.check(found.error_code))?;
        }
        self.place(&metadata)
    }

    /// Returns the partitions of these topics, in order. It leaves out any topic that does not
    /// exist or that the login may not describe.
    pub(super) async fn placements_of(
        &mut self,
        topics: &BTreeSet<&str>,
    ) -> Result<Vec<Placement>, ClientError> {
        let metadata = self.metadata(Some(topics)).await?;
        self.place(&metadata)
    }

    /// Returns those of these names that the login may not describe, whether or not such a topic
    /// exists.
    pub async fn denied_topics(
        &mut self,
        names: &BTreeSet<&str>,
    ) -> Result<BTreeSet<String>, ClientError> {
        let topics = self.metadata(Some(names)).await?.topics.into_iter();
        let denied = topics.filter(|topic| topic.error_code == code::TOPIC_AUTHORIZATION_FAILED);
        Ok(denied
            .filter_map(|topic| Some(topic.name?.to_string()))
            .collect())
    }

    async fn metadata(
        &mut self,
        topics: Option<&BTreeSet<&str>>,
    ) -> Result<MetadataResponse, ClientError> {
        let named = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|names| names.iter().map(named).collect()))
            .with_allow_auto_topic_creation(false);
        match topics {
            Some(_) => self.call(&request, 4..=12).await,
            None => self.call_within(&request, 4..=12, LISTING_TIMEOUT).await,
        }
    }

    fn place(&self, metadata: &MetadataResponse) -> Result<Vec<Placement>, ClientError> {
        let mut brokers = HashMap::new();
        for broker in &metadata.brokers {
            brokers.insert(broker.node_id, self.host_port(&broker.host, broker.port)?);
        }
        let mut placements = Vec::new();
        for found in &metadata.topics {
            let name: Arc<str> = found.name.as_ref().map_or("", |name| name.as_str()).into();
            placements.extend(found.partitions.iter().map(|metadata| Placement {
                partition: Partition {
                    topic: Arc::clone(&name),
                    index: metadata.partition_index,
                },
                leader: brokers.get(&metadata.leader_id).cloned(),
                leader_epoch: metadata.leader_epoch,
                replicas: metadata.replica_nodes.len(),
            }));
        }
        placements.sort_by(|a, b| a.partition.cmp(&b.partition));
        Ok(placements)
    }

    /// Returns the producers of each of these partitions, which this broker must lead.
    pub(super) async fn producers(
        &mut self,
        partitions: &[Partition],
    ) -> Result<Vec<(Partition, Result<Producers, ClientError>)>, ClientError> {
        let topics = by_topic(partitions).map(|(name, indexes)| {
            TopicRequest::default()
                .with_name(name)
                .with_partition_indexes(indexes)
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
                    .filter(|producer| producer.current_txn_start_offset >= 0)
                    .filter_map(|other| {
                        Some(PartitionTransaction {
                            partition: partition.clone(),
                            producer: Producer::new(
                                other.producer_id.0,
                                other.producer_epoch.try_into().ok()?,
                            )?,
                            start_offset: other.current_txn_start_offset,
                            last_sequence: other.last_sequence,
                            last_timestamp_ms: other.last_timestamp,
                            coordinator_epoch: other.coordinator_epoch,
                        })
                    });
                let checked =
                    self.check_with_message(found.error_code, found.error_message.as_ref());
                let producers = checked.map(|()| Producers {
                    ids: (found.active_producers.iter())
                        .map(|producer| ProducerId(producer.producer_id.0))
                        .collect(),
                    open: open.collect(),
                });
                answers.push((partition, producers));
            }
        }
        Ok(answers)
    }

    /// Returns the high watermark of each partition for which this broker has one.
    pub(super) async fn ends(
        &mut self,
        partitions: &[Partition],
    ) -> Result<HashMap<Partition, i64>, ClientError> {
        let answers = self.offsets(partitions, LogEnd::Latest).await?.into_iter();
        Ok(answers
            .filter_map(|(partition, end)| Some((partition, end.ok()?)))
            .collect())
    }

    /// Returns the first or the last offset of each of these partitions, which this broker must
    /// lead.
    pub(super) async fn offsets(
        &mut self,
        partitions: &[Partition],
        log_end: LogEnd,
    ) -> Result<Vec<(Partition, Result<i64, ClientError>)>, ClientError> {
        const CONSUMER: i32 = -1;
        let asked = |index: i32| {
            ListOffsetsPartition::default()
                .with_partition_index(index)
                .with_timestamp(log_end as i64)
        };
        let topics = by_topic(partitions).map(|(name, indexes)| {
            let partitions = indexes.into_iter().map(asked).collect();
            ListOffsetsTopic::default()
                .with_name(name)
                .with_partitions(partitions)
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id(CONSUMER.into())
            .with_topics(topics.collect());
        let mut answers = Vec::new();
        for found in self.call(&request, 6..=6).await?.topics {
            for answer in &found.partitions {
                let (topic, index) = (found.name.as_str().into(), answer.partition_index);
                let offset = self.check(answer.error_code).map(|()| answer.offset);
                answers.push((Partition { topic, index }, offset));
            }
        }
        Ok(answers)
    }

    /// Writes an abort marker to one partition. This bypasses the coordinator, and so breaks the
    /// atomicity of any transaction that a coordinator still knows.
    pub(super) async fn write_abort_marker(
        &mut self,
        hanging: &PartitionTransaction,
    ) -> Result<(), ClientError> {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(topic_name(&hanging.partition.topic))
            .with_partition_indexes(vec![hanging.partition.index]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(hanging.producer.id.0.into())
            .with_producer_epoch(hanging.producer.epoch.0)
            // A higher coordinator epoch would fence the real coordinator.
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
