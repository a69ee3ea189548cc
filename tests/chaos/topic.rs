//! The topic as the brokers hold it, aborted records and markers included, read without the proxy.

use std::collections::{BTreeMap, HashMap};

use bytes::{Buf, Bytes};
use kafka_protocol::messages::FetchResponse;
use kafka_protocol::protocol::Decodable;
use serde::{Deserialize, Serialize};
use serde_json::json;
use testbed::{Api, Cluster, Raw, wait_for};

use crate::cast::TOPIC;
use crate::history::{End, Millis};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Value(String),
    Marker(End),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub partition: i32,
    pub offset: i64,
    pub producer_id: i64,
    pub epoch: i16,
    /// When its leader took it.
    pub at: Millis,
    #[serde(flatten)]
    pub body: Body,
}

/// A record, and the marker that ended its transaction in its partition.
pub struct Stored<'a> {
    pub value: &'a str,
    pub entry: &'a Entry,
    pub marker: Option<&'a Entry>,
}

impl Stored<'_> {
    pub fn ended_in(&self, end: End) -> bool {
        self.marker.is_some_and(|it| it.body == Body::Marker(end))
    }
}

/// In the order of the log.
pub fn stored(log: &[Entry]) -> Vec<Stored<'_>> {
    let (mut markers, mut records) = (HashMap::new(), Vec::new());
    for entry in log.iter().rev() {
        let key = (entry.partition, entry.producer_id);
        match &entry.body {
            Body::Marker(_) => drop(markers.insert(key, entry)),
            Body::Value(value) => records.push(Stored {
                value,
                entry,
                marker: markers.get(&key).copied(),
            }),
        }
    }
    records.reverse();
    records
}

#[derive(Default)]
pub struct Topic {
    pub log: Vec<Entry>,
    next: BTreeMap<i32, i64>,
}

impl Topic {
    /// Reads these partitions on to their ends, once no transaction is open in them.
    pub fn catch_up(&mut self, cluster: &Cluster, partitions: impl Iterator<Item = i32>) {
        for partition in partitions {
            wait_for("every transaction to end", || {
                let leader = cluster.leaders(TOPIC)[partition as usize];
                (leader >= 0 && self.fetch(cluster, leader, partition)).then_some(())
            });
        }
    }

    /// For each partition, the offset after its last committed record.
    pub fn ends(&self) -> BTreeMap<i32, i64> {
        let committed = stored(&self.log)
            .into_iter()
            .filter(|it| it.ended_in(End::Commit));
        committed
            .map(|it| (it.entry.partition, it.entry.offset + 1))
            .collect()
    }

    /// Whether it has reached the end.
    fn fetch(&mut self, cluster: &Cluster, leader: i64, partition: i32) -> bool {
        let next = self.next.entry(partition).or_default();
        let from =
            json!({"partition": partition, "fetchOffset": *next, "partitionMaxBytes": 1 << 22});
        let request = json!({"replicaId": -1, "maxWaitMs": 0, "minBytes": 0, "maxBytes": i32::MAX,
            "isolationLevel": 1, "topics": [{"topic": TOPIC, "partitions": [from]}]});
        let mut raw = Raw::connect(&cluster.address(leader));
        raw.send(Api::Fetch, 4, &request);
        // Kafka's own JSON leaves the records out.
        let mut body = Bytes::from(raw.read_frame().unwrap()).split_off(4);
        let response = FetchResponse::decode(&mut body, 4).unwrap();
        let found = &response.responses[0].partitions[0];
        let entries = parse(partition, found.records.as_deref().unwrap_or_default());
        *next = entries.last().map_or(*next, |it| it.offset + 1);
        self.log.extend(entries);
        found.error_code == 0 && found.high_watermark == *next
    }
}

/// Uncompressed batches of format 2. A response may end in part of one.
fn parse(partition: i32, mut bytes: &[u8]) -> Vec<Entry> {
    const CONTROL: i16 = 1 << 5;
    let mut entries = Vec::new();
    while bytes.len() >= 12 {
        let (base, length) = (bytes.get_i64(), bytes.get_u32() as usize);
        let Some(batch) = bytes.split_off(..length) else {
            break;
        };
        let is_control = (&batch[9..]).get_i16() & CONTROL != 0;
        let mut header = &batch[23..];
        let (at, producer_id, epoch) = (header.get_u64(), header.get_i64(), header.get_i16());
        let mut records = &batch[49..];
        while !records.is_empty() {
            let mut record = &sized(&mut records)[1..];
            let (_time, offset) = (varint(&mut record), base + varint(&mut record));
            let (key, value) = (sized(&mut record), sized(&mut record));
            let body = match is_control {
                true if key[3] == 0 => Body::Marker(End::Abort),
                true => Body::Marker(End::Commit),
                false => Body::Value(String::from_utf8_lossy(value).into()),
            };
            entries.push(Entry {
                partition,
                offset,
                producer_id,
                epoch,
                at,
                body,
            });
        }
    }
    entries
}

fn sized<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = varint(bytes).max(0) as usize;
    bytes.split_off(..length).unwrap()
}

fn varint(bytes: &mut &[u8]) -> i64 {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    let groups = bytes.split_off(..length).unwrap().iter().rev();
    let zigzag = groups.fold(0, |sum, byte| sum << 7 | i64::from(byte & 0x7f));
    (zigzag >> 1) ^ -(zigzag & 1)
}
