//! The head of a request: enough of its first bytes to decide what becomes of it.

use std::ops::Range;
use std::time::Duration;

use super::reader::{Read, Reader};
use super::sasl::{Mechanism, Token};
use super::{Api, Call, Edit, Fault, SIZE_BYTES};
use crate::base::{Producer, TxnOperation};

/// A head must lie within this many bytes. The longest real one has three strings of 32 KiB.
pub const MAX_HEAD_BYTES: usize = 128 * 1024;

/// FindCoordinator's, for a transactional id.
pub const TRANSACTION_KEY_TYPE: i8 = 1;

/// GetTelemetrySubscriptions and PushTelemetry.
const TELEMETRY_KEYS: [i16; 2] = [71, 72];

/// In a record batch's header, which is never compressed.
const MAGIC_OFFSET: usize = 16;
const FLAGS_OFFSET: usize = 22;
const TRANSACTIONAL_FLAG: u8 = 0x10;
const PRODUCER_OFFSET: usize = 43;
const BATCH_HEADER_BYTES: usize = 61;

#[derive(Debug, PartialEq, Eq)]
pub struct Head<'a> {
    /// Of the whole frame, with its size.
    pub len: usize,
    pub correlation: i32,
    /// `None` for an API that passes unread.
    pub call: Option<Call>,
    /// Empty where it is null, or the API passes unread.
    pub client_id: &'a [u8],
    /// False for a Produce with acks=0.
    pub expects_response: bool,
    pub body: Body<'a>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// Nothing in it matters to the proxy.
    Other,
    /// A client's metrics, which any kind of client sends on any of its connections.
    Telemetry,
    /// ApiVersions, with the client library's name and version if it gives them.
    Greeting {
        software: &'a [u8],
        version: &'a [u8],
    },
    /// ApiVersions in a version too new to read. The whole frame has arrived.
    FutureGreeting,
    /// SaslHandshake. After v0, tokens follow without headers.
    Handshake {
        mechanism: Mechanism,
        bare_tokens: bool,
    },
    /// SaslAuthenticate.
    Token(Token<'a>),
    /// Metadata, or a FindCoordinator that is not for one transactional id.
    Lookup,
    CoordinatorLookup(Lookup<'a>),
    /// InitProducerId. The whole frame has arrived.
    Init(Init<'a>),
    Work(Work<'a>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Init<'a> {
    pub version: i16,
    pub transactional_id: Option<&'a [u8]>,
    /// `None` where the broker does not apply one: no transactional id, or two-phase commit.
    pub timeout: Option<Duration>,
    /// Given by a producer that is recovering from an error.
    pub current: Option<Producer>,
    /// Where in the frame the timeout lies.
    timeout_at: Range<usize>,
}

impl Init<'_> {
    /// Has it ask for `timeout` instead. The frame keeps its length.
    pub fn with_timeout(&self, timeout: Duration) -> Edit {
        let millis = i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
        Edit {
            range: self.timeout_at.clone(),
            bytes: millis.max(1).to_be_bytes().into(),
        }
    }
}

/// A FindCoordinator for one transactional id, in a version whose response has a message.
#[derive(Debug, PartialEq, Eq)]
pub struct Lookup<'a> {
    pub version: i16,
    pub id: &'a [u8],
}

/// A request that is part of a transaction.
#[derive(Debug, PartialEq, Eq)]
pub struct Work<'a> {
    pub transactional_id: &'a [u8],
    pub producer: Producer,
    pub step: TxnOperation,
}

/// Reads the request that `bytes` start with.
pub fn head(bytes: &[u8], max_size: usize) -> Read<Head<'_>> {
    match read_head(bytes.get(..MAX_HEAD_BYTES).unwrap_or(bytes), max_size) {
        Err(Fault::Incomplete) if bytes.len() >= MAX_HEAD_BYTES => Err(Fault::Malformed(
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
        return Err(Fault::TooLarge { size, limit });
    }
    let (key, version, correlation) = (r.i16()?, r.i16()?, r.i32()?);
    let mut head = Head {
        len: r.frame_len(),
        correlation,
        call: None,
        client_id: &[],
        expects_response: true,
        body: Body::Other,
    };
    let Some(api) = Api::from_key(key) else {
        if TELEMETRY_KEYS.contains(&key) {
            head.body = Body::Telemetry;
        }
        return Ok(head);
    };
    if !(0..=api.newest_read()).contains(&version) {
        // A client cannot know our versions before it asks, so this one gets an answer.
        if api != Api::ApiVersions {
            return Err(Fault::Version { api, version });
        }
        r.whole()?;
        head.body = Body::FutureGreeting;
        return Ok(head);
    }
    let call = Call { api, version };
    head.call = Some(call);
    head.client_id = r.string()?.unwrap_or_default();
    r.flexible = call.is_flexible();
    r.skip_tags()?;
    head.body = match api {
        Api::Produce => {
            let id = if version >= 3 { r.string()? } else { None };
            head.expects_response = r.i16()? != 0;
            match id.filter(|_| head.expects_response) {
                Some(_) => work(
                    id,
                    first_batch_producer(&mut r, version)?,
                    TxnOperation::Write,
                ),
                None => Body::Other,
            }
        }
        Api::ApiVersions => {
            let mut word = || if version >= 3 { r.string() } else { Ok(None) };
            Body::Greeting {
                software: word()?.unwrap_or_default(),
                version: word()?.unwrap_or_default(),
            }
        }
        Api::SaslHandshake => Body::Handshake {
            mechanism: Mechanism::named(r.string()?.unwrap_or_default()),
            bare_tokens: version == 0,
        },
        Api::SaslAuthenticate => Body::Token(Token(r.bytes()?)),
        Api::FindCoordinator if version >= 1 => find_coordinator(&mut r, version)?,
        Api::Metadata | Api::FindCoordinator => Body::Lookup,
        Api::InitProducerId => Body::Init(init(&mut r, version)?),
        Api::AddPartitionsToTxn if version >= 4 => batched_add_partitions(&mut r)?,
        Api::AddPartitionsToTxn => work(r.string()?, r.producer()?, TxnOperation::Write),
        Api::AddOffsetsToTxn => work(r.string()?, r.producer()?, TxnOperation::Offsets),
        Api::TxnOffsetCommit => {
            let (id, _group) = (r.string()?, r.string()?);
            work(id, r.producer()?, TxnOperation::Offsets)
        }
        Api::EndTxn => {
            let (id, producer, commit) = (r.string()?, r.producer()?, r.bool()?);
            work(id, producer, TxnOperation::End { commit })
        }
        Api::Fetch | Api::DescribeCluster | Api::ShareFetch | Api::ShareAcknowledge => Body::Other,
    };
    Ok(head)
}

fn work(id: Option<&[u8]>, producer: Option<Producer>, step: TxnOperation) -> Body<'_> {
    let (Some(transactional_id), Some(producer)) = (id, producer) else {
        return Body::Other;
    };
    Body::Work(Work {
        transactional_id,
        producer,
        step,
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
    Ok(id.map_or(Body::Lookup, |id| {
        Body::CoordinatorLookup(Lookup { version, id })
    }))
}

fn init<'a>(r: &mut Reader<'a>, version: i16) -> Read<Init<'a>> {
    r.whole()?;
    let transactional_id = r.string()?;
    let at = r.position();
    let timeout_ms = u64::try_from(r.i32()?).unwrap_or(0);
    let timeout_at = at..r.position();
    let current = if version >= 3 { r.producer()? } else { None };
    let two_phase = version >= 6 && r.bool()?;
    let has_timeout = transactional_id.is_some() && !two_phase;
    Ok(Init {
        version,
        transactional_id,
        timeout: has_timeout.then_some(Duration::from_millis(timeout_ms)),
        current,
        timeout_at,
    })
}

/// Brokers use these versions among themselves, to add or to verify for many producers at once.
/// Only the form that a producer could send for itself is followed.
fn batched_add_partitions<'a>(r: &mut Reader<'a>) -> Read<Body<'a>> {
    if r.count()? != 1 {
        return Ok(Body::Other);
    }
    let (id, producer, verify_only) = (r.string()?, r.producer()?, r.bool()?);
    Ok(work(
        id,
        producer.filter(|_| !verify_only),
        TxnOperation::Write,
    ))
}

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
