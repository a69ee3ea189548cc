//! The one partition through which replicas talk: making it, checking it, appending and reading.

use std::ops::Range;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use fencepost_core::base::Partition;
use kafka_protocol::ResponseError::{TopicAlreadyExists, UnknownTopicOrPartition};
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{CreateTopicsRequest, FetchRequest, ProduceRequest, TopicName};
use kafka_protocol::records::{
    Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use super::configs::{Configs, TOPIC};
use super::partitions::{Edge, Placement, topic_name};
use super::{Client, ClientError, Connector};

/// Each is under the client's own timeout.
const BROKER_TIMEOUT_MS: i32 = 3_000;
const LONG_POLL_MS: i32 = 500;
const MAX_FETCH_BYTES: i32 = 1 << 20;
const MIN_MESSAGE_BYTES: u64 = 1_000_000;
const LONG_RETENTION: Duration = Duration::from_secs(86_400);
/// Only the last few records are ever read again.
const SETTINGS: [(&str, &str); 5] = [
    ("cleanup.policy", "delete"),
    ("compression.type", "producer"),
    ("max.message.bytes", "1048588"),
    ("retention.ms", "3600000"),
    ("segment.bytes", "104857600"),
];

#[derive(Debug, thiserror::Error)]
pub enum TopicError {
    /// It cannot serve as it is set up.
    #[error("{0}")]
    Unfit(String),
    #[error("its partition has no leader")]
    NoLeader,
    #[error("it does not exist, and could not be created: {0}")]
    NotCreated(ClientError),
    #[error(transparent)]
    Client(#[from] ClientError),
}

impl TopicError {
    /// Whether the login lacks a right on the topic.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Client(error) | Self::NotCreated(error) if error.is_denial())
    }

    /// Whether the same request would be refused again until a person changes something.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Unfit(_) => true,
            Self::NotCreated(ClientError::Broker(_, error, _)) => !error.is_retriable(),
            other => other.is_denial(),
        }
    }
}

/// What came of [`StateTopic::prepare`].
pub struct TopicCheck {
    pub was_created: bool,
    /// Settings that work, and may not be meant.
    pub doubts: Vec<String>,
}

/// A connection to its leader.
pub struct StateTopic {
    leader: Client,
    name: TopicName,
}

impl StateTopic {
    /// Creates it if it is missing, and else checks it.
    pub async fn prepare(connector: &Connector, name: &str) -> Result<TopicCheck, TopicError> {
        let mut any = connector.any().await?;
        let brokers = any.brokers().await?.len();
        let placements = match any.placements(Some(name)).await {
            Err(ClientError::Broker(_, UnknownTopicOrPartition, _)) => {
                let created = any.create(name, brokers.min(3) as i16).await;
                return Ok(TopicCheck {
                    was_created: created.map_err(TopicError::NotCreated)?,
                    doubts: Vec::new(),
                });
            }
            answer => answer?,
        };
        let keys = SETTINGS.map(|(key, _)| key);
        let configs = match any.configs(TOPIC, name.to_owned(), &keys).await {
            Err(error) if error.is_denial() => None,
            answer => Some(answer?),
        };
        Ok(TopicCheck {
            was_created: false,
            doubts: check(&placements, configs, brokers).map_err(TopicError::Unfit)?,
        })
    }

    pub async fn open(connector: &Connector, name: &str) -> Result<Self, TopicError> {
        let placements = connector.any().await?.placements(Some(name)).await?;
        let leader = placements.into_iter().next().and_then(|it| it.leader);
        Ok(Self {
            leader: connector
                .connect(leader.ok_or(TopicError::NoLeader)?)
                .await?,
            name: topic_name(name),
        })
    }

    /// False once its login is about to run out.
    pub fn is_fresh(&self) -> bool {
        self.leader.is_fresh()
    }

    pub async fn wait_out_throttle(&mut self) -> Result<(), ClientError> {
        self.leader.wait_out_throttle().await
    }

    /// The offsets that it holds.
    pub async fn offsets(&mut self) -> Result<Range<i64>, ClientError> {
        Ok(self.offset(Edge::Earliest).await?..self.offset(Edge::Latest).await?)
    }

    async fn offset(&mut self, edge: Edge) -> Result<i64, ClientError> {
        let (topic, index) = (self.name.as_str().into(), 0);
        let answers = self
            .leader
            .offsets(&[Partition { topic, index }], edge)
            .await?;
        self.only(answers.into_iter())?.1
    }

    /// With acks=all. `timestamp_ms` is for the broker's retention alone.
    pub async fn append(&mut self, value: Bytes, timestamp_ms: i64) -> Result<(), ClientError> {
        let partition =
            PartitionProduceData::default().with_records(Some(batch(value, timestamp_ms)));
        let topic = TopicProduceData::default().with_name(self.name.clone());
        let request = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(BROKER_TIMEOUT_MS)
            .with_topic_data(vec![topic.with_partition_data(vec![partition])]);
        let topics = self.leader.call(&request, 8..=8).await?.responses;
        let answer = self.only(topics.into_iter().flat_map(|it| it.partition_responses))?;
        (self.leader).check_with_message(answer.error_code, answer.error_message.as_ref())
    }

    /// Gives record batches, or after half a second none. A fetch that is throttled gives none at once.
    pub async fn fetch(&mut self, offset: i64) -> Result<Bytes, ClientError> {
        let partition = FetchPartition::default()
            .with_fetch_offset(offset)
            .with_partition_max_bytes(MAX_FETCH_BYTES);
        let topic = FetchTopic::default().with_topic(self.name.clone());
        let request = FetchRequest::default()
            .with_max_wait_ms(LONG_POLL_MS)
            .with_min_bytes(1)
            .with_max_bytes(MAX_FETCH_BYTES)
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let response = self.leader.call(&request, 10..=10).await?;
        self.leader.check(response.error_code)?;
        let topics = response.responses;
        if topics.is_empty() && response.throttle_time_ms > 0 {
            return Ok(Bytes::new());
        }
        let found = self.only(topics.into_iter().flat_map(|it| it.partitions))?;
        self.leader.check(found.error_code)?;
        Ok(found.records.unwrap_or_default())
    }

    fn only<T>(&self, mut answers: impl Iterator<Item = T>) -> Result<T, ClientError> {
        answers.next().ok_or_else(|| self.leader.not_kafka())
    }
}

impl Client {
    /// False if another replica was first.
    async fn create(&mut self, name: &str, replicas: i16) -> Result<bool, ClientError> {
        let config = |(key, value): (&'static str, &'static str)| {
            (CreatableTopicConfig::default().with_name(key.into())).with_value(Some(value.into()))
        };
        let topic = CreatableTopic::default()
            .with_name(topic_name(name))
            .with_num_partitions(1)
            .with_replication_factor(replicas)
            .with_configs(SETTINGS.map(config).into());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(BROKER_TIMEOUT_MS);
        let answer = self.call(&request, 4..=4).await?.topics.pop();
        let answer = answer.ok_or_else(|| self.not_kafka())?;
        match self.check_with_message(answer.error_code, answer.error_message.as_ref()) {
            Err(ClientError::Broker(_, TopicAlreadyExists, _)) => Ok(false),
            answer => answer.map(|()| true),
        }
    }
}

/// Gives the doubts, or why it cannot serve. `configs` is `None` if the login may not read them.
fn check(
    placements: &[Placement],
    configs: Option<Configs>,
    brokers: usize,
) -> Result<Vec<String>, String> {
    let (mut faults, mut doubts) = (Vec::new(), Vec::new());
    match placements {
        [Placement { replicas, .. }] if *replicas < brokers.min(2) => doubts.push(
            "its replication factor is 1, so aborts pause whenever that broker is down".to_owned(),
        ),
        [_] => {}
        _ => faults.push(format!(
            "it has {} partitions, and must have one",
            placements.len()
        )),
    }
    if configs.is_none() {
        doubts.push(
            "its settings were not checked: the login lacks DescribeConfigs on it".to_owned(),
        );
    }
    for (key, value) in configs.iter().flatten() {
        let number = value.parse::<u64>();
        let wanted = match key.as_str() {
            "cleanup.policy" if value != "delete" => "delete",
            "compression.type" if !["producer", "uncompressed"].contains(&&**value) => "producer",
            "max.message.bytes" if number.as_ref().is_ok_and(|it| *it < MIN_MESSAGE_BYTES) => {
                "1000000 or more"
            }
            "retention.ms"
                if !number.is_ok_and(|it| Duration::from_millis(it) <= LONG_RETENTION) =>
            {
                doubts.push(format!(
                    "its retention.ms is {value}, where an hour would do"
                ));
                continue;
            }
            _ => continue,
        };
        faults.push(format!("its {key} is {value}, and must be {wanted}"));
    }
    match faults.is_empty() {
        true => Ok(doubts),
        false => Err(faults.join("; ")),
    }
}

fn batch(value: Bytes, timestamp: i64) -> Bytes {
    let record = Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: -1,
        producer_epoch: -1,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence: -1,
        timestamp,
        key: None,
        value: Some(value),
        headers: Default::default(),
    };
    let (mut bytes, compression) = (BytesMut::new(), Compression::None);
    let options = RecordEncodeOptions {
        version: 2,
        compression,
    };
    RecordBatchEncoder::encode(&mut bytes, [&record], &options)
        .expect("it is small and uncompressed");
    bytes.freeze()
}
