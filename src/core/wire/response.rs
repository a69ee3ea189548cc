//! What a response says of a transaction, and where in it the broker's addresses and versions are.

use std::time::Duration;

use super::addresses::Endpoints;
use super::api::FETCH_WITH_ADDRESSES;
use super::reader::{Read, Reader};
use super::sasl::Answer;
use super::{Api, Call, Edit, code};
use crate::base::{BrokerError, Outcome, Remedy, Topic, TxnOperation};

const PRODUCE_WITH_ADDRESSES: i16 = 10;
/// A longer Metadata response is for a whole cluster. It streams, and for all that is known
/// of its topics, one has no leader.
const MAX_READ_METADATA_BYTES: usize = 1024 * 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Head {
    /// Of the whole frame, with its size.
    pub len: usize,
    pub correlation: i32,
}

#[derive(Debug, Default)]
pub struct Content {
    /// For the APIs that transactions use. Metadata is refused if it lacks a topic, and has failed
    /// if it lacks a leader.
    pub outcome: Option<Outcome>,
    /// For the same but Metadata.
    pub complaint: Option<BrokerError>,
    /// Each fencing error among them, with where in the frame it lies.
    fencings: Vec<(usize, i16)>,
    /// For the same, and FindCoordinator: how long the broker tells the client to hold back.
    pub throttle: Duration,
    /// For SaslHandshake and SaslAuthenticate.
    pub answer: Option<Answer>,
    pub endpoints: Endpoints,
    /// Lowers the versions that ApiVersions offers to those that the proxy can read, or replaces errors.
    pub edits: Vec<Edit>,
}

impl Content {
    /// Whether the broker says that the id no longer has the request's producer id.
    pub fn shows_expiry(&self) -> bool {
        (self.fencings.iter()).any(|(_, code)| *code == code::INVALID_PRODUCER_ID_MAPPING)
    }

    /// Changes the fencing errors to those that bring `remedy` about. The frame keeps its length.
    pub fn replace_fencings(&mut self, remedy: Remedy, call: Call, step: TxnOperation) {
        for &(at, code) in &self.fencings {
            self.edits.push(Edit {
                range: at..at + size_of::<i16>(),
                bytes: code::replacement(code, remedy, call, step)
                    .to_be_bytes()
                    .into(),
            });
        }
    }

    /// Takes the error code of one of the partitions that a request was for.
    fn add(&mut self, at: usize, code: i16) {
        let so_far = self.outcome.unwrap_or(Outcome::Refused);
        self.outcome = Some(code::combine(so_far, code));
        let complaint = code::complaint(code);
        if let Some(BrokerError::Fenced(_)) = complaint {
            self.fencings.push((at, code));
        }
        self.complaint = self.complaint.or(complaint);
    }

    pub fn is_fencing(&self) -> bool {
        !self.fencings.is_empty()
    }
}

pub fn head(bytes: &[u8]) -> Read<Head> {
    let mut r = Reader::frame(bytes)?;
    Ok(Head {
        len: r.frame_len(),
        correlation: r.i32()?,
    })
}

/// Reads the response to `call` that `bytes` start with. What lies beyond the last field of
/// interest need not have arrived.
pub fn content(bytes: &[u8], call: Call) -> Read<Content> {
    let Call { api, version } = call;
    let r = Reader::frame(bytes)?;
    let mut content = Content::default();
    match api {
        Api::Fetch if version < FETCH_WITH_ADDRESSES => return Ok(content),
        // Its brokers come first, and its topics can be many megabytes.
        Api::Metadata if r.frame_len() > MAX_READ_METADATA_BYTES => {}
        _ => r.whole()?,
    }
    let r = &mut body(r, call)?;
    if starts_with_throttle(call) {
        content.throttle = throttle(r)?;
    }
    match api {
        Api::Produce => {
            content.outcome = Some(Outcome::Refused);
            produce(r, version, |_, at, code| content.add(at, code))?;
            if version >= 1 {
                content.throttle = throttle(r)?;
            }
            if version >= PRODUCE_WITH_ADDRESSES {
                content.endpoints = Endpoints::in_first_tag(r)?;
            }
        }
        Api::Fetch => content.endpoints = fetch(r)?,
        Api::Metadata => {
            content.endpoints = metadata(r, version)?;
            let is_short = r.frame_len() <= MAX_READ_METADATA_BYTES;
            let outcome = is_short
                .then(|| topics(r, version, |_, _| ()).ok())
                .flatten();
            content.outcome = Some(outcome.unwrap_or(Outcome::Failed));
        }
        Api::FindCoordinator => content.endpoints = find_coordinator(r, version)?,
        Api::DescribeCluster => content.endpoints = describe_cluster(r, version)?,
        Api::ShareFetch | Api::ShareAcknowledge => content.endpoints = share(r, call)?,
        Api::ApiVersions => content.edits = api_versions(r)?,
        Api::SaslHandshake | Api::SaslAuthenticate => content.answer = Some(sasl(r, api)?),
        Api::InitProducerId => single(r, true, &mut content)?,
        Api::EndTxn => single(r, version >= 5, &mut content)?,
        Api::AddOffsetsToTxn => single(r, false, &mut content)?,
        Api::AddPartitionsToTxn => add_partitions(r, version, &mut content)?,
        Api::TxnOffsetCommit => by_partition(r, version >= 6, &mut content)?,
    }
    Ok(content)
}

/// Passes the header.
pub(super) fn body(mut r: Reader<'_>, call: Call) -> Read<Reader<'_>> {
    r.skip(4)?; // correlation id
    r.flexible = call.is_flexible();
    // A client must be able to read this one header before it knows any version.
    if call.api != Api::ApiVersions {
        r.skip_tags()?;
    }
    Ok(r)
}

fn starts_with_throttle(Call { api, version }: Call) -> bool {
    match api {
        Api::Produce | Api::ApiVersions | Api::SaslHandshake | Api::SaslAuthenticate => false,
        Api::Metadata => version >= 3,
        Api::FindCoordinator => version >= 1,
        _ => true,
    }
}

fn throttle(r: &mut Reader<'_>) -> Read<Duration> {
    Ok(Duration::from_millis(r.i32()?.try_into().unwrap_or(0)))
}

fn sasl(r: &mut Reader<'_>, api: Api) -> Read<Answer> {
    if r.i16()? != code::NONE {
        return Ok(Answer::Error);
    }
    if api == Api::SaslHandshake {
        return Ok(Answer::Empty);
    }
    r.skip_string()?; // error message
    Ok(Answer::of(r.bytes()?))
}

fn single(r: &mut Reader<'_>, gives_producer: bool, content: &mut Content) -> Read<()> {
    content.add(r.position(), r.i16()?);
    if gives_producer && let Some(Outcome::Accepted(next)) = &mut content.outcome {
        *next = r.producer()?;
    }
    Ok(())
}

fn by_partition(r: &mut Reader<'_>, topics_by_id: bool, content: &mut Content) -> Read<()> {
    content.outcome = Some(Outcome::Refused);
    r.each(|r| {
        r.topic(topics_by_id)?;
        r.each(|r| {
            r.skip(4)?; // partition
            content.add(r.position(), r.i16()?);
            Ok(())
        })
    })
}

fn add_partitions(r: &mut Reader<'_>, version: i16, content: &mut Content) -> Read<()> {
    if version >= 4 {
        single(r, false, content)?;
        if content.complaint.is_some() || r.count()? == 0 {
            return Ok(());
        }
        r.skip_string()?; // transactional id
    }
    by_partition(r, false, content)
}

/// `found` is given each partition's topic, where its error code lies, and that code.
pub(super) fn produce<'a>(
    r: &mut Reader<'a>,
    version: i16,
    mut found: impl FnMut(Topic<'a>, usize, i16),
) -> Read<()> {
    r.each(|r| {
        let topic = r.topic(version >= 13)?;
        r.each(|r| {
            r.skip(4)?; // partition
            found(topic, r.position(), r.i16()?);
            // The base offset, then the append time from v2 and the log's start from v5.
            r.skip(8 * (1 + usize::from(version >= 2) + usize::from(version >= 5)))?;
            if version >= 8 {
                r.each(|r| r.skip(4).and_then(|()| r.skip_string()))?; // errors by record
                r.skip_string()?; // error message
            }
            Ok(())
        })
    })
}

fn fetch(r: &mut Reader<'_>) -> Read<Endpoints> {
    r.skip(2 + 4)?; // error, session
    r.each(|r| {
        r.topic(true)?;
        r.each(|r| {
            r.skip(4 + 2 + 3 * 8)?; // partition, error, three offsets
            r.each(|r| r.skip(2 * 8))?; // aborted transactions
            r.skip(4)?; // preferred replica
            r.skip_bytes() // records
        })
    })?;
    Endpoints::in_first_tag(r)
}

pub(super) fn metadata(r: &mut Reader<'_>, version: i16) -> Read<Endpoints> {
    Endpoints::in_array(r, |r| {
        if version >= 1 {
            r.skip_string()
        } else {
            Ok(())
        }
    })
}

/// Reads what follows a Metadata response's brokers. `named` is given each topic that has an id.
pub(super) fn topics<'a>(
    r: &mut Reader<'a>,
    version: i16,
    mut named: impl FnMut([u8; 16], &'a [u8]),
) -> Read<Outcome> {
    let since = |first: i16| usize::from(version >= first);
    if version >= 2 {
        r.skip_string()?; // cluster id
    }
    r.skip(4 * since(1))?; // controller
    let (mut found, mut led) = (true, true);
    r.each(|r| {
        match r.i16()? {
            code::NONE => {}
            code::UNKNOWN_TOPIC_OR_PARTITION
            | code::INVALID_TOPIC_EXCEPTION
            | code::TOPIC_AUTHORIZATION_FAILED
            | code::UNKNOWN_TOPIC_ID => found = false,
            _ => led = false,
        }
        let name = r.string()?;
        if version >= 10
            && let (Some(name), id) = (name, r.fixed()?)
            && id != [0; 16]
        {
            named(id, name);
        }
        r.skip(since(1))?; // internal
        r.each(|r| {
            r.skip(2 + 4)?; // error, partition
            led &= r.i32()? >= 0;
            r.skip(4 * since(7))?; // leader epoch
            // The replicas, those in sync, and those that are offline.
            (0..2 + since(5)).try_for_each(|_| r.skip_ints())
        })?;
        r.skip(4 * since(8)) // operations
    })?;
    Ok(match (led, found) {
        (false, _) => Outcome::Failed,
        (true, false) => Outcome::Refused,
        (true, true) => Outcome::Accepted(None),
    })
}

fn find_coordinator(r: &mut Reader<'_>, version: i16) -> Read<Endpoints> {
    let mut endpoints = Endpoints::default();
    if version >= 4 {
        r.each(|r| {
            r.skip_string()?; // key
            endpoints.read_one(r)?;
            skip_error(r)
        })?;
        return Ok(endpoints);
    }
    if version >= 1 {
        skip_error(r)
    } else {
        r.skip(2)
    }?;
    endpoints.read_one(r)?;
    Ok(endpoints)
}

fn describe_cluster(r: &mut Reader<'_>, version: i16) -> Read<Endpoints> {
    skip_error(r)?;
    r.skip(usize::from(version >= 1))?; // endpoint type
    r.skip_string()?; // cluster id
    r.skip(4)?; // controller
    Endpoints::in_array(r, |r| {
        r.skip_string()?; // rack
        r.skip(usize::from(version >= 2)) // fenced
    })
}

fn share(r: &mut Reader<'_>, call: Call) -> Read<Endpoints> {
    let fetch = call.api == Api::ShareFetch;
    skip_error(r)?;
    if call.version >= if fetch { 1 } else { 2 } {
        r.skip(4)?; // lock timeout
    }
    r.each(|r| {
        r.topic(true)?;
        r.each(|r| {
            r.skip(4)?; // partition
            skip_error(r)?;
            if fetch {
                skip_error(r)?; // of the acknowledgement
            }
            r.skip(4 + 4)?; // leader and its epoch, a structure with tags of its own
            r.skip_tags()?;
            if fetch {
                r.skip_bytes()?; // records
                r.each(|r| r.skip(8 + 8 + 2))?; // acquired ranges
            }
            Ok(())
        })
    })?;
    Endpoints::in_array(r, Reader::skip_string)
}

fn skip_error(r: &mut Reader<'_>) -> Read<()> {
    r.skip(2)?;
    r.skip_string()
}

fn api_versions(r: &mut Reader<'_>) -> Read<Vec<Edit>> {
    // A broker that lacks the version asked for answers in v0.
    if r.i16()? == code::UNSUPPORTED_VERSION {
        r.flexible = false;
    }
    let mut edits = Vec::new();
    r.each(|r| {
        let (key, min) = (r.i16()?, r.i16()?);
        let (at, max) = (r.position(), r.i16()?);
        let offered = Api::from_key(key).map_or(max, |api| api.newest_offered(min));
        if offered < max {
            edits.push(Edit {
                range: at..r.position(),
                bytes: offered.to_be_bytes().into(),
            });
        }
        Ok(())
    })?;
    Ok(edits)
}
