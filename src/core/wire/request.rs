//! Reads the head of a request, which is as much of its start as the proxy needs to decide what to
//! do with it. For a Produce, the head ends inside the first record batch's header.

use std::ops::Range;
use std::time::Duration;

use super::reader::{Read, Reader};
use super::sasl::{Mechanism, Token};
use super::telemetry::Push;
use super::{Api, Edit, FrameError, SIZE_BYTES, VersionedApi};
use crate::base::{InstanceId, Producer, TxnOperation};

/// A head must lie within this many bytes. The longest real one has three strings of 32 KiB.
pub const MAX_HEAD_BYTES: usize = 128 * 1024;

/// The key type with which FindCoordinator asks for a transaction coordinator.
pub const TRANSACTION_KEY_TYPE: i8 = 1;

// The layout of a record batch's header, which is never compressed.
const MAGIC_OFFSET: usize = 16;
const FLAGS_OFFSET: usize = 22;
const TRANSACTIONAL_FLAG: u8 = 0x10;
const PRODUCER_OFFSET: usize = 43;
const BATCH_HEADER_BYTES: usize = 61;

/// What the proxy reads of one request.
#[derive(Debug, PartialEq, Eq)]
pub struct Head<'a> {
    /// The length of the whole frame, including its size field.
    pub len: usize,
    /// The correlation id, which the response repeats.
    pub correlation_id: i32,
    /// The API and the version, or `None` for a request that the proxy does not read.
    pub call: Option<VersionedApi>,
    /// The `client.id`. It is empty if it is null, or if `call` is `None`.
    pub client_id: &'a [u8],
    /// Whether the broker will respond. It does not respond to a Produce with acks=0.
    pub expects_response: bool,
    pub body: Body<'a>,
}

impl<'a> Head<'a> {
    /// A request in the newest version of `api`, for a driver that has no frame to read it from.
    /// Its correlation id is 0, as is that of the default response head.
    pub fn new(api: Api, client_id: &'a str, body: Body<'a>) -> Self {
        let version = api.max_version();
        Self {
            len: 0,
            correlation_id: 0,
            call: Some(VersionedApi { api, version }),
            client_id: client_id.as_bytes(),
            expects_response: true,
            body,
        }
    }
}

/// The kind of a request, with the fields of its body that the proxy uses.
#[derive(Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// A request whose body does not matter to the proxy.
    Other,
    /// GetTelemetrySubscriptions, with the id that the client was last given.
    GetTelemetrySubscriptions(InstanceId),
    PushTelemetry(Push),
    /// ApiVersions, with the client library's name and version. Both are empty before v3.
    ApiVersions {
        software: &'a [u8],
        version: &'a [u8],
    },
    /// ApiVersions in a version too new to read. The whole frame has arrived.
    UnsupportedApiVersions,
    /// SaslHandshake. `bare_tokens` is true for v0, where the SASL tokens that follow have no
    /// request header.
    SaslHandshake {
        mechanism: Mechanism,
        bare_tokens: bool,
    },
    /// SaslAuthenticate, with the client's token.
    SaslAuthenticate(Token<'a>),
    /// Metadata, for the topics that it names or for all.
    Metadata {
        all_topics: bool,
    },
    /// A FindCoordinator that is not for exactly one transactional id.
    FindOtherCoordinator,
    /// A FindCoordinator for exactly one transactional id.
    FindTxnCoordinator(FindTxnCoordinator<'a>),
    /// InitProducerId. The whole frame has arrived.
    InitProducerId(InitProducerId<'a>),
    /// Produce, AddPartitionsToTxn, AddOffsetsToTxn, TxnOffsetCommit or EndTxn, from a
    /// transactional producer.
    Transactional(TxnRequest<'a>),
}

/// The fields of an InitProducerId request.
#[derive(Debug, PartialEq, Eq)]
pub struct InitProducerId<'a> {
    pub version: i16,
    /// The transactional id, or `None` for a producer that is only idempotent.
    pub transactional_id: Option<&'a [u8]>,
    /// The `transaction.timeout.ms`. It is `None` where the broker applies no timeout: without a
    /// transactional id, and under two-phase commit.
    pub timeout: Option<Duration>,
    /// The producer's current id and epoch, which it sends when it recovers from an error
    /// (KIP-360).
    pub current: Option<Producer>,
    /// The bytes of the frame that hold the timeout.
    timeout_at: Range<usize>,
}

impl<'a> InitProducerId<'a> {
    /// A request in the newest version, for a driver that has no frame to read it from.
    pub fn new(
        transactional_id: Option<&'a [u8]>,
        timeout: Option<Duration>,
        current: Option<Producer>,
    ) -> Self {
        Self {
            version: Api::InitProducerId.max_version(),
            transactional_id,
            timeout,
            current,
            timeout_at: 0..size_of::<i32>(),
        }
    }

    /// The edit that makes the request ask for `timeout` instead. The frame keeps its length.
    pub fn with_timeout(&self, timeout: Duration) -> Edit {
        let millis = i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
        Edit {
            range: self.timeout_at.clone(),
            bytes: millis.max(1).to_be_bytes().into(),
        }
    }
}

/// A FindCoordinator for one transactional id, in a version whose response can carry an error
/// message.
#[derive(Debug, PartialEq, Eq)]
pub struct FindTxnCoordinator<'a> {
    pub version: i16,
    pub id: &'a [u8],
}

/// A request that is part of a transaction.
#[derive(Debug, PartialEq, Eq)]
pub struct TxnRequest<'a> {
    pub transactional_id: &'a [u8],
    pub producer: Producer,
    pub operation: TxnOperation,
}

/// Reads the head of the request that `bytes` start with. A request that declares more than
/// `max_size` bytes gives [`FrameError::TooLarge`].
pub fn head(bytes: &[u8], max_size: usize) -> Read<Head<'_>> {
    match read_head(bytes.get(..MAX_HEAD_BYTES).unwrap_or(bytes), max_size) {
        Err(FrameError::Incomplete) if bytes.len() >= MAX_HEAD_BYTES => Err(FrameError::Malformed(
            "the head of a request is longer than 128 KiB",
        )),
        result => result,
    }
}

fn read_head(bytes: &[u8], max_size: usize) -> Read<Head<'_>> {
    let mut r = Reader::frame(bytes)?;
    let size = r.frame_len() - SIZE_BYTES;
    if size > max_size {
        let limit = max_size;
        return Err(FrameError::TooLarge { size, limit });
    }
    let (key, version, correlation_id) = (r.i16()?, r.i16()?, r.i32()?);
    let mut head = Head {
        len: r.frame_len(),
        correlation_id,
        call: None,
        client_id: &[],
        expects_response: true,
        body: Body::Other,
    };
    let Some(api) = Api::from_key(key) else {
        return Ok(head);
    };
    if !(0..=api.max_version()).contains(&version) {
        // A client cannot know which versions are offered before it asks, so an ApiVersions that is
        // too new gets a response and not a fault.
        if api != Api::ApiVersions {
            return Err(FrameError::Version { api, version });
        }
        r.whole()?;
        head.body = Body::UnsupportedApiVersions;
        return Ok(head);
    }
    let call = VersionedApi { api, version };
    head.call = Some(call);
    head.client_id = r.string()?.unwrap_or_default();
    r.flexible = call.is_flexible();
    r.skip_tags()?;
    // The proxy's own error for one of these repeats its partitions.
    if matches!(
        (api, version),
        (Api::AddPartitionsToTxn, ..4) | (Api::TxnOffsetCommit, ..5)
    ) && r.frame_len() <= MAX_HEAD_BYTES
    {
        r.whole()?;
    }
    head.body = match api {
        Api::Produce => {
            let id = if version >= 3 { r.string()? } else { None };
            head.expects_response = r.i16()? != 0;
            match id.filter(|_| head.expects_response) {
                Some(_) => txn_request(
                    id,
                    first_batch_producer(&mut r, version)?,
                    TxnOperation::Write,
                ),
                None => Body::Other,
            }
        }
        Api::ApiVersions => {
            let mut string_from_v3 = || if version >= 3 { r.string() } else { Ok(None) };
            Body::ApiVersions {
                software: string_from_v3()?.unwrap_or_default(),
                version: string_from_v3()?.unwrap_or_default(),
            }
        }
        Api::SaslHandshake => Body::SaslHandshake {
            mechanism: Mechanism::named(r.string()?.unwrap_or_default()),
            bare_tokens: version == 0,
        },
        Api::SaslAuthenticate => Body::SaslAuthenticate(Token(r.bytes()?)),
        Api::FindCoordinator if version >= 1 => find_coordinator(&mut r, version)?,
        Api::FindCoordinator => Body::FindOtherCoordinator,
        Api::Metadata => {
            // All topics are asked for with a null array, or in v0 with an empty one.
            let count = r.nullable_count()?;
            Body::Metadata {
                all_topics: count.is_none() || version == 0 && count == Some(0),
            }
        }
        Api::GetTelemetrySubscriptions => Body::GetTelemetrySubscriptions(InstanceId(r.fixed()?)),
        Api::PushTelemetry => Body::PushTelemetry(Push::read(&mut r)?),
        Api::InitProducerId => Body::InitProducerId(init(&mut r, version)?),
        Api::AddPartitionsToTxn if version >= 4 => batched_add_partitions(&mut r)?,
        Api::AddPartitionsToTxn => txn_request(r.string()?, r.producer()?, TxnOperation::Write),
        Api::AddOffsetsToTxn => txn_request(r.string()?, r.producer()?, TxnOperation::Offsets),
        Api::TxnOffsetCommit => {
            let (id, _group) = (r.string()?, r.string()?);
            txn_request(id, r.producer()?, TxnOperation::Offsets)
        }
        Api::EndTxn => {
            // If only a part were forwarded, it would be unknown whether the rest had followed.
            r.whole()?;
            let (id, producer, commit) = (r.string()?, r.producer()?, r.bool()?);
            txn_request(id, producer, TxnOperation::End { commit })
        }
        Api::Fetch | Api::DescribeCluster | Api::ShareFetch | Api::ShareAcknowledge => Body::Other,
    };
    Ok(head)
}

/// The body of a transactional request, or [`Body::Other`] if it lacks an id or a producer.
fn txn_request(id: Option<&[u8]>, producer: Option<Producer>, operation: TxnOperation) -> Body<'_> {
    let (Some(transactional_id), Some(producer)) = (id, producer) else {
        return Body::Other;
    };
    Body::Transactional(TxnRequest {
        transactional_id,
        producer,
        operation,
    })
}

fn find_coordinator<'a>(r: &mut Reader<'a>, version: i16) -> Read<Body<'a>> {
    let is_transactional =
        |r: &mut Reader<'_>| Ok(r.take(1)? == TRANSACTION_KEY_TYPE.to_be_bytes());
    let id = if version < 4 {
        let key = r.string()?;
        is_transactional(r)?.then_some(key).flatten()
    } else if is_transactional(r)? && r.count()? == 1 {
        r.string()?
    } else {
        None
    };
    Ok(id.map_or(Body::FindOtherCoordinator, |id| {
        Body::FindTxnCoordinator(FindTxnCoordinator { version, id })
    }))
}

fn init<'a>(r: &mut Reader<'a>, version: i16) -> Read<InitProducerId<'a>> {
    r.whole()?;
    let transactional_id = r.string()?;
    let at = r.position();
    let timeout_ms = u64::try_from(r.i32()?).unwrap_or(0);
    let timeout_at = at..r.position();
    let current = if version >= 3 { r.producer()? } else { None };
    let two_phase = version >= 6 && r.bool()?;
    let has_timeout = transactional_id.is_some() && !two_phase;
    Ok(InitProducerId {
        version,
        transactional_id,
        timeout: has_timeout.then_some(Duration::from_millis(timeout_ms)),
        current,
        timeout_at,
    })
}

/// Reads AddPartitionsToTxn from v4 on. Brokers use these versions among themselves, to add or
/// verify partitions for many producers at once. The proxy tracks only the form that a producer
/// could send for itself: one transaction, and not `verify_only`.
fn batched_add_partitions<'a>(r: &mut Reader<'a>) -> Read<Body<'a>> {
    if r.count()? != 1 {
        return Ok(Body::Other);
    }
    let (id, producer, verify_only) = (r.string()?, r.producer()?, r.bool()?);
    Ok(txn_request(
        id,
        producer.filter(|_| !verify_only),
        TxnOperation::Write,
    ))
}

/// Reads the producer id and epoch from the first record batch of a Produce, if that batch is
/// transactional.
fn first_batch_producer(r: &mut Reader<'_>, version: i16) -> Read<Option<Producer>> {
    r.skip(4)?; // timeout
    if r.count()? == 0 {
        return Ok(None);
    }
    r.topic(version >= 13)?;
    if r.count()? == 0 {
        return Ok(None);
    }
    r.skip(4)?; // partition
    if r.count()? < BATCH_HEADER_BYTES {
        return Ok(None);
    }
    let header = r.take(PRODUCER_OFFSET)?;
    // The broker checks a client's right to the id only for a transactional batch.
    let transactional = header[MAGIC_OFFSET] == 2 && header[FLAGS_OFFSET] & TRANSACTIONAL_FLAG != 0;
    Ok(r.producer()?.filter(|_| transactional))
}
