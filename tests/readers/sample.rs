//! The messages that the tests share, each with its frame, and ways to look into their JSON.

use std::fmt;
use std::sync::{Arc, LazyLock};

use base64::prelude::*;
use fencepost_core::base::Producer;
use fencepost_core::wire::VersionedApi;
use serde_json::Value;
use testbed::{Dice, Direction, Schema};

use crate::draw::Draw;
use crate::invariants::responses::CALLS;

const PER_VERSION: usize = 60;

pub static REQUESTS: LazyLock<Vec<(VersionedApi, Sample)>> =
    LazyLock::new(|| all(Direction::Request));
pub static RESPONSES: LazyLock<Vec<(VersionedApi, Sample)>> =
    LazyLock::new(|| all(Direction::Response));

fn all(direction: Direction) -> Vec<(VersionedApi, Sample)> {
    let of_call = |&(key, call): &(i16, VersionedApi)| {
        let samples = Sample::draw(Schema::of(key, call.version, direction));
        samples.take(PER_VERSION).map(move |sample| (call, sample))
    };
    CALLS.iter().flat_map(of_call).collect()
}

pub struct Sample {
    pub schema: Arc<Schema>,
    index: usize,
    pub header: Value,
    pub body: Value,
    pub frame: Vec<u8>,
}

impl Sample {
    pub fn draw(schema: Schema) -> impl Iterator<Item = Self> {
        let mut dice = Dice::new(&format!("{} {}", schema.definition["name"], schema.version));
        let schema = Arc::new(schema);
        (0..).map(move |index| {
            let (header, body) = Draw::message(&schema, &mut dice);
            Self {
                frame: schema.encode(&header, &body),
                schema: Arc::clone(&schema),
                index,
                header,
                body,
            }
        })
    }

    pub fn correlation_id(&self) -> i32 {
        int(&self.header["correlationId"]) as i32
    }

    /// Panics unless `frame` is what Kafka writes for `body` under this header.
    #[track_caller]
    pub fn assert_encodes(&self, body: &Value, frame: &[u8]) {
        let expected = self.schema.encode(&self.header, body);
        let at = frame.iter().zip(&expected).take_while(|(a, b)| a == b);
        assert!(frame == expected, "{self} differs at byte {}", at.count());
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, version) = (&self.schema.definition["name"], self.schema.version);
        let body = self.body.to_string();
        write!(f, "{name} v{version}, draw {}: {body:.2000}", self.index)
    }
}

pub fn int(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

pub fn text(value: &Value) -> Option<&[u8]> {
    value.as_str().map(str::as_bytes)
}

/// Null counts as empty.
pub fn bytes(value: &Value) -> Vec<u8> {
    let encoded = value.as_str().unwrap_or_default();
    BASE64_STANDARD.decode(encoded).unwrap()
}

/// Null counts as empty.
pub fn entries(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn producer(object: &Value) -> Option<Producer> {
    let (id, epoch) = (&object["producerId"], &object["producerEpoch"]);
    Producer::new(id.as_i64()?, int(epoch) as i16)
}
