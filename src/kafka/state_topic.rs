//! Creates, checks, writes and reads the single partition through which replicas talk.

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

use super::acl::DESCRIBE_CONFIGS;
use super::configs::{Configs, TOPIC, describe_configs};
use super::partitions::{LogEnd, Placement, topic_name};
use super::{Acl, Client, ClientError, Connector};

const RIGHTS: &[&str] = &["Create", "Read", "Write", "DescribeConfigs"];
/// This timeout and the long poll are both shorter than the client's own request timeout.
const BROKER_TIMEOUT_MS: i32 = 3_000;
const LONG_POLL_MS: i32 = 500;
const MAX_FETCH_BYTES: i32 = 1 << 20;
const MIN_MESSAGE_BYTES: u64 = 1_000_000;
const LONG_RETENTION: Duration = Duration::from_secs(86_400);
/// The topic's settings. Retention is short, because only the last few records are ever read again.
const SETTINGS: [(&str, &str); 5] = [
    ("cleanup.policy", "delete"),
    ("compression.type", "producer"),
    ("max.message.bytes", "1048588"),
    ("retention.ms", "3600000"),
    ("segment.bytes", "104857600"),
];

#[derive(Debug, thiserror::Error)]
pub enum TopicError {
    /// The topic cannot be used with its current settings.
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
    /// Returns whether the login lacks a permission on the topic.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Client(error) | Self::NotCreated(error) if error.is_denial())
    }

    /// Returns whether the same request would be refused again until a person changes something.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Unfit(_) => true,
            Self::NotCreated(ClientError::Broker(_, error, _)) => !error.is_retriable(),
            other => other.is_denial(),
        }
    }
}

/// The result of [`StateTopic::prepare`].
pub struct TopicCheck {
    pub was_created: bool,
    /// Warnings about settings that work, but may be mistakes.
    pub warnings: Vec<String>,
}

/// A connection to the state topic's leader.
pub struct StateTopic {
    leader: Client,
    name: TopicName,
}

impl StateTopic {
    /// Creates the topic if it is missing, and otherwise checks its settings.
    pub async fn prepare(connector: &Connector, name: &str) -> Result<TopicCheck, TopicError> {
        let mut any = connector.any().await?;
        let brokers = any.brokers().await?.len();
        let needs = || connector.needs(Acl::on_topics(RIGHTS, [name]));
        let placements = match any.placements(Some(name)).await {
            Err(ClientError::Broker(_, UnknownTopicOrPartition, _)) => {
                let created = create(&mut any, name, brokers.min(3) as i16)
                    .await
                    .map_err(needs());
                return Ok(TopicCheck {
                    was_created: created.map_err(TopicError::NotCreated)?,
                    warnings: Vec::new(),
                });
            }
            answer => answer.map_err(needs())?,
        };
        let keys = SETTINGS.map(|(key, _)| key);
        let configs = match describe_configs(&mut any, TOPIC, name.to_owned(), &keys).await {
            Err(error) if error.is_denial() => None,
            answer => Some(answer?),
        };
        let unchecked = configs.is_none().then(|| {
            let lack = connector.lacks(&Acl::on_topics(DESCRIBE_CONFIGS, [name]));
            format!("its settings were not checked: {lack}")
        });
        let mut warnings = check(&placements, configs, brokers).map_err(TopicError::Unfit)?;
        warnings.extend(unchecked);
        Ok(TopicCheck {
            was_created: false,
            warnings,
        })
    }

    pub async fn open(connector: &Connector, name: &str) -> Result<Self, TopicError> {
        let placements = connector.any().await?.placements(Some(name)).await?;
        let leader = placements
            .into_iter()
            .next()
            .and_then(|placement| placement.leader);
        Ok(Self {
            leader: connector
                .connect(leader.ok_or(TopicError::NoLeader)?)
                .await?,
            name: topic_name(name),
        })
    }

    /// Returns false once the connection's SASL session is about to expire.
    pub fn is_fresh(&self) -> bool {
        self.leader.is_fresh()
    }

    pub async fn wait_out_throttle(&mut self) -> Result<(), ClientError> {
        self.leader.wait_out_throttle().await
    }

    /// Returns the range of offsets that the topic holds.
    pub async fn offsets(&mut self) -> Result<Range<i64>, ClientError> {
        Ok(self.offset(LogEnd::Earliest).await?..self.offset(LogEnd::Latest).await?)
    }

    async fn offset(&mut self, log_end: LogEnd) -> Result<i64, ClientError> {
        let (topic, index) = (self.name.as_str().into(), 0);
        let answers = self
            .leader
            .offsets(&[Partition { topic, index }], log_end)
            .await?;
        self.only(answers.into_iter())?.1
    }

    /// Appends one record with acks=all. `timestamp_ms` matters only to the broker's retention.
    pub async fn append(&mut self, value: Bytes, timestamp_ms: i64) -> Result<(), ClientError> {
        let partition =
            PartitionProduceData::default().with_records(Some(batch(value, timestamp_ms)));
        let topic = TopicProduceData::default().with_name(self.name.clone());
        let request = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(BROKER_TIMEOUT_MS)
            .with_topic_data(vec![topic.with_partition_data(vec![partition])]);
        let topics = self.leader.call(&request, 8..=8).await?.responses;
        let answer = self.only(
            topics
                .into_iter()
                .flat_map(|topic| topic.partition_responses),
        )?;
        self.leader
            .check_with_message(answer.error_code, answer.error_message.as_ref())
    }

    /// Returns record batches, or nothing after half a second. A throttled fetch returns nothing at
    /// once.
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
        let found = self.only(topics.into_iter().flat_map(|topic| topic.partitions))?;
        self.leader.check(found.error_code)?;
        Ok(found.records.unwrap_or_default())
    }

    fn only<T>(&self, mut answers: impl Iterator<Item = T>) -> Result<T, ClientError> {
        answers.next().ok_or_else(|| self.leader.not_kafka())
    }
}

/// Creates the topic. Returns false if another replica created it first.
async fn create(client: &mut Client, name: &str, replicas: i16) -> Result<bool, ClientError> {
    let config = |(key, value): (&'static str, &'static str)| {
        CreatableTopicConfig::default()
            .with_name(key.into())
            .with_value(Some(value.into()))
    };
    let topic = CreatableTopic::default()
        .with_name(topic_name(name))
        .with_num_partitions(1)
        .with_replication_factor(replicas)
        .with_configs(SETTINGS.map(config).into());
    let request = CreateTopicsRequest::default()
        .with_topics(vec![topic])
        .with_timeout_ms(BROKER_TIMEOUT_MS);
    let answer = client.call(&request, 4..=4).await?.topics.pop();
    let answer = answer.ok_or_else(|| client.not_kafka())?;
    match client.check_with_message(answer.error_code, answer.error_message.as_ref()) {
        Err(ClientError::Broker(_, TopicAlreadyExists, _)) => Ok(false),
        answer => answer.map(|()| true),
    }
}

/// Returns warnings about the topic, or why it cannot be used. `configs` is `None` if the login may
/// not read them.
fn check(
    placements: &[Placement],
    configs: Option<Configs>,
    brokers: usize,
) -> Result<Vec<String>, String> {
    let (mut faults, mut warnings) = (Vec::new(), Vec::new());
    match placements {
        [Placement { replicas, .. }] if *replicas < brokers.min(2) => warnings.push(
            "its replication factor is 1, so aborts pause whenever that broker is down".to_owned(),
        ),
        [_] => {}
        _ => faults.push(format!(
            "it has {} partitions, and must have one",
            placements.len()
        )),
    }
    for (key, value) in configs.iter().flatten() {
        let number = value.parse::<u64>();
        let wanted = match key.as_str() {
            "cleanup.policy" if value != "delete" => "delete",
            "compression.type" if !["producer", "uncompressed"].contains(&&**value) => "producer",
            "max.message.bytes"
                if number
                    .as_ref()
                    .is_ok_and(|bytes| *bytes < MIN_MESSAGE_BYTES) =>
            {
                "1000000 or more"
            }
            "retention.ms"
                if !number.is_ok_and(|millis| Duration::from_millis(millis) <= LONG_RETENTION) =>
            {
                warnings.push(format!(
                    "its retention.ms is {value}, where an hour would do"
                ));
                continue;
            }
            _ => continue,
        };
        faults.push(format!("its {key} is {value}, and must be {wanted}"));
    }
    match faults.is_empty() {
        true => Ok(warnings),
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
