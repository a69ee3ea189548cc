//! Client telemetry (KIP-714), which the proxy offers and answers so that producers have a
//! heartbeat.

use std::ops::Range;
use std::time::Duration;

use bytes::BufMut;
use prost::Message;

use super::reader::{Read, Reader};
use super::reply::{NO_TAGS, frame};
use super::request::Head;
use super::{Api, Edit, SIZE_BYTES, VersionedApi, code, encode_string, encode_varint, set_size};
use crate::base::{InstanceId, Library, RequestOutcome, TransactionalId};

/// How much of a push's metrics is read. The attributes that name the client come first.
pub const MAX_READ_METRICS_BYTES: usize = 8 * 1024;
/// The subscription id of the proxy's own subscriptions. librdkafka logs a line for any other.
const OWN_SUBSCRIPTION: i32 = 0;
/// The default of the brokers' `telemetry.max.bytes`.
const MAX_PUSH_BYTES: i32 = 1024 * 1024;
/// How long a client with nothing to push waits before it asks again. librdkafka's timer overflows
/// at 30 minutes.
const QUIET_INTERVAL: Duration = Duration::from_secs(25 * 60);
/// A client names itself only if the subscription matches one of its metrics, and librdkafka 2.5.0
/// ends the process if it matches none. Before 2.10.1, librdkafka also reads a name up to the next
/// zero byte, so every name but the last must end in one. The other libraries need only the last.
const METRICS: [&[u8]; 2] = [
    b"org.apache.kafka.consumer.connection.creation.total\0",
    b"org.apache.kafka.producer.connection.creation.total",
];

/// The API and version of [`as_empty_metadata`]. Every broker that has transactions has it.
pub const EMPTY_METADATA: VersionedApi = VersionedApi {
    api: Api::Metadata,
    version: 4,
};

/// The fields of a PushTelemetry request.
#[derive(Debug, PartialEq, Eq)]
pub struct Push {
    pub instance: InstanceId,
    /// Whether the push is for a subscription that a proxy made, and not a broker.
    pub is_for_proxy: bool,
    /// The client is closing, and will push no more.
    pub is_last: bool,
    /// It is `None` if the client has no transactional id, or if its metrics cannot be read.
    pub transactional_id: Option<TransactionalId>,
}

impl Push {
    pub(super) fn read(r: &mut Reader<'_>) -> Read<Self> {
        let (instance, subscription) = (InstanceId(r.fixed()?), r.i32()?);
        let (is_last, is_compressed, len) = (r.bool()?, r.bool()?, r.count()?);
        let metrics = r.take(len.min(MAX_READ_METRICS_BYTES))?;
        Ok(Self {
            instance,
            is_for_proxy: subscription == OWN_SUBSCRIPTION && instance.interval().is_some(),
            is_last,
            transactional_id: (!is_compressed)
                .then(|| transactional_id(metrics))
                .flatten(),
        })
    }
}

/// OTLP's message of this name. This and the next two have only the fields that the proxy reads.
#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = 1)]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(bytes = "vec", tag = 1)]
    key: Vec<u8>,
    #[prost(message, optional, tag = 2)]
    value: Option<AnyValue>,
}

#[derive(Message)]
struct AnyValue {
    #[prost(bytes = "vec", tag = 1)]
    string_value: Vec<u8>,
}

/// Finds the id in the start of an OTLP `MetricsData`. Its first field is a `ResourceMetrics`,
/// whose first field is the `Resource`.
fn transactional_id(metrics: &[u8]) -> Option<TransactionalId> {
    let resource = Resource::decode(first_field(first_field(metrics)?)?).ok()?;
    let mut attributes = resource.attributes.into_iter();
    let found = attributes.find(|attribute| attribute.key == b"transactional_id")?;
    let id = found.value?.string_value;
    (!id.is_empty()).then(|| TransactionalId::from_bytes(&id))
}

/// Gives as much as `message` has of its field 1, if that comes first and is a message too.
fn first_field(message: &[u8]) -> Option<&[u8]> {
    let mut rest = message.strip_prefix(&[0x0a])?;
    let len = prost::decode_length_delimiter(&mut rest).ok()?;
    Some(rest.get(..len).unwrap_or(rest))
}

/// A GetTelemetrySubscriptions response that asks for one small metric at the interval in
/// `instance`. If `is_quiet`, it asks for nothing.
pub fn subscription(
    correlation_id: i32,
    instance: InstanceId,
    library: Library,
    is_quiet: bool,
) -> Vec<u8> {
    let interval = instance.interval().filter(|_| !is_quiet);
    let metrics = match (interval, library) {
        (None, _) => &[][..],
        // franz-go would write the other name's zero byte to its log.
        (Some(_), Library::FranzGo) => &METRICS[1..],
        (Some(_), _) => &METRICS,
    };
    response(correlation_id, code::NONE, |out| {
        out.extend(instance.0);
        out.put_i32(OWN_SUBSCRIPTION);
        out.extend(encode_varint(1)); // no compression
        out.put_i32(interval.unwrap_or(QUIET_INTERVAL).as_millis() as i32);
        out.put_i32(MAX_PUSH_BYTES);
        out.put_u8(1); // deltas, as brokers ask for
        out.extend(encode_varint(metrics.len() + 1));
        out.extend(metrics.iter().flat_map(|name| encode_string(name, true)));
    })
}

/// A GetTelemetrySubscriptions response with only an error.
pub fn subscription_error(correlation_id: i32, error_code: i16) -> Vec<u8> {
    response(correlation_id, error_code, |out| {
        out.put_bytes(0, 16 + 4); // instance id, subscription id
        out.extend(encode_varint(1)); // no compression
        out.put_bytes(0, 4 + 4 + 1); // interval, size limit, deltas
        out.extend(encode_varint(1)); // no metrics
    })
}

pub fn push_response(correlation_id: i32, error_code: i16) -> Vec<u8> {
    response(correlation_id, error_code, |_| {})
}

fn response(correlation_id: i32, error_code: i16, rest: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    frame(correlation_id, |out| {
        out.put_u8(NO_TAGS);
        out.put_i32(0); // throttle
        out.put_i16(error_code);
        rest(out);
        out.put_u8(NO_TAGS);
    })
}

/// The edit that makes a whole request into a Metadata request for no topics.
pub fn as_empty_metadata(head: &Head<'_>) -> Edit {
    let mut bytes = vec![0; SIZE_BYTES];
    bytes.put_i16(EMPTY_METADATA.api as i16);
    bytes.put_i16(EMPTY_METADATA.version);
    bytes.put_i32(head.correlation_id);
    bytes.extend(encode_string(head.client_id, false));
    bytes.put_i32(0); // topics
    bytes.put_u8(0); // whether to create them
    set_size(&mut bytes);
    Edit {
        range: 0..head.len,
        bytes,
    }
}

/// A push counts as refused if it is too large, and as failed after any other error.
pub(super) fn push_outcome(error_code: i16) -> RequestOutcome {
    match error_code {
        code::NONE => RequestOutcome::Accepted(None),
        code::TELEMETRY_TOO_LARGE => RequestOutcome::Refused,
        _ => RequestOutcome::Failed,
    }
}

/// The answer to GetTelemetrySubscriptions from a broker that has a telemetry plugin.
#[derive(Debug, PartialEq, Eq)]
pub enum BrokerSubscription {
    /// The client has asked again before the broker's interval was up.
    TooEarly,
    NoMetrics,
    Metrics {
        interval: Duration,
        compression: CompressionTypes,
    },
}

impl BrokerSubscription {
    /// Reads from the error code on. Gives `None` for any other error.
    pub(super) fn read(r: &mut Reader<'_>) -> Read<Option<Self>> {
        match r.i16()? {
            code::NONE => {}
            code::THROTTLING_QUOTA_EXCEEDED => return Ok(Some(Self::TooEarly)),
            _ => return Ok(None),
        }
        r.skip(16 + 4)?; // instance id, subscription id
        let start = r.position();
        r.skip_bytes()?;
        let compression = CompressionTypes(start..r.position());
        let interval = Duration::from_millis(r.i32()?.try_into().unwrap_or(0));
        r.skip(4 + 1)?; // size limit, deltas
        Ok(Some(match r.count()? {
            0 => Self::NoMetrics,
            _ => Self::Metrics {
                interval,
                compression,
            },
        }))
    }
}

/// The bytes of a subscription's frame that list the compression types.
#[derive(Debug, PartialEq, Eq)]
pub struct CompressionTypes(Range<usize>);

impl CompressionTypes {
    /// The edits that empty the list in a frame of `len` bytes, so that the proxy can read the
    /// pushes.
    pub fn remove(&self, len: usize) -> Vec<Edit> {
        let (range, bytes) = (self.0.clone(), encode_varint(1));
        with_new_size(len, vec![Edit { range, bytes }])
    }
}

/// The list of APIs in an ApiVersions response that has tagged fields.
#[derive(Debug, PartialEq, Eq)]
pub struct ApiList {
    /// Whether the broker offers client telemetry, which it does only with a plugin.
    pub has_telemetry: bool,
    pub(super) count: usize,
    pub(super) count_at: Range<usize>,
    pub(super) end: usize,
}

impl ApiList {
    /// Adds both telemetry APIs to a frame of `len` bytes, whose list already has these `edits`.
    pub fn add_telemetry(&self, len: usize, mut edits: Vec<Edit>) -> Vec<Edit> {
        let apis = [Api::GetTelemetrySubscriptions, Api::PushTelemetry];
        let count = encode_varint(self.count + apis.len() + 1);
        let mut entries = Vec::new();
        for api in apis {
            entries.put_i16(api as i16);
            entries.put_i16(0);
            entries.put_i16(api.max_version());
            entries.put_u8(NO_TAGS);
        }
        edits.insert(
            0,
            Edit {
                range: self.count_at.clone(),
                bytes: count,
            },
        );
        edits.push(Edit {
            range: self.end..self.end,
            bytes: entries,
        });
        with_new_size(len, edits)
    }
}

fn with_new_size(len: usize, mut edits: Vec<Edit>) -> Vec<Edit> {
    let size = (Edit::resized(len, &edits) - SIZE_BYTES) as u32;
    edits.insert(
        0,
        Edit {
            range: 0..SIZE_BYTES,
            bytes: size.to_be_bytes().into(),
        },
    );
    edits
}
