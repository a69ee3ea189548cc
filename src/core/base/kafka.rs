//! Kafka's value types: brokers, producers, transactional ids, topics and partitions.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A broker's `node.id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub i32);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The id that InitProducerId assigns to a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProducerId(pub i64);

/// A producer epoch. A broker fences a producer whose epoch is older than the current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch(pub i16);

/// A producer id with an epoch. A broker fences by this pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: Epoch,
}

impl Producer {
    /// Returns `None` for a negative id, which the protocol uses for "no producer".
    pub fn new(id: i64, epoch: i16) -> Option<Self> {
        (id >= 0).then_some(Self {
            id: ProducerId(id),
            epoch: Epoch(epoch),
        })
    }
}

/// A producer's `transactional.id`. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TransactionalId(Arc<str>);

impl TransactionalId {
    /// How many slots of a table the id takes, so that long ids cannot break the table's bound.
    pub(crate) fn slots(&self) -> usize {
        const BYTES_PER_SLOT: usize = 256;
        1 + self.as_str().len() / BYTES_PER_SLOT
    }

    /// Decodes an id from a request. Invalid UTF-8 is replaced, as the broker replaces it.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for TransactionalId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl FromStr for TransactionalId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let fits = (1..=i16::MAX as usize).contains(&text.len());
        (fits.then(|| text.into())).ok_or("a transactional id has from 1 to 32767 bytes")
    }
}

/// One partition of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
}

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

impl Partition {
    /// Whether this is a partition of `__consumer_offsets`.
    pub fn holds_offsets(&self) -> bool {
        &*self.topic == OFFSETS_TOPIC
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

pub const MAX_TOPIC_BYTES: usize = 249;

/// Whether `text` is a valid name for a topic or a host. Both allow the same characters.
pub(super) fn is_valid_name(text: &str, max_bytes: usize) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    (1..=max_bytes).contains(&text.len()) && text.chars().all(allowed)
}

/// Checks a topic name that a person wrote.
pub fn parse_topic(text: &str) -> Result<Arc<str>, &'static str> {
    (is_valid_name(text, MAX_TOPIC_BYTES).then(|| text.into()))
        .ok_or("a topic's name has up to 249 letters, digits, `-`, `.` and `_`")
}

/// A topic as a request or a response refers to it. Newer versions use the topic id in place of the
/// name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic<'a> {
    Name(&'a [u8]),
    Id([u8; 16]),
}
