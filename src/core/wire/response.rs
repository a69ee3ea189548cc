//! Reads from a response what happened to a transactional request, and finds the broker addresses
//! and API versions that the proxy must rewrite.

use std::time::Duration;

use super::addresses::Endpoints;
use super::api::FETCH_WITH_ADDRESSES;
use super::reader::{Read, Reader};
use super::sasl::Answer;
use super::telemetry::{ApiList, BrokerSubscription, push_outcome};
use super::{Api, Edit, VersionedApi, code};
use crate::base::{BrokerError, ClientReaction, RequestOutcome, Topic, TxnOperation};

/// From this version on, a Produce response may end with broker addresses (KIP-951).
const PRODUCE_WITH_ADDRESSES: i16 = 10;
/// The longest Metadata response whose topics are read. A longer response describes a whole
/// cluster. It is streamed, and has no outcome.
const MAX_READ_METADATA_BYTES: usize = 1024 * 1024;

/// The first fields of a response, by which it is matched to its request.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// The length of the whole frame, including its size field.
    pub len: usize,
    pub correlation_id: i32,
}

/// What the proxy reads from the body of one response.
#[derive(Debug, Default)]
pub struct Content {
    /// The outcome of a transactional request, a telemetry push or Metadata. Metadata counts as
    /// failed if a partition has no leader, and otherwise as refused if a topic is unknown or
    /// forbidden.
    pub outcome: Option<RequestOutcome>,
    /// The first error in the response to a transactional request.
    pub error: Option<BrokerError>,
    /// The offset in the frame and the code of each fencing error.
    fencing_errors: Vec<(usize, i16)>,
    /// The response's `throttle_time_ms`, for which the broker asks the client to send nothing.
    pub throttle: Duration,
    /// The broker's answer to a SaslHandshake or a SaslAuthenticate.
    pub answer: Option<Answer>,
    /// For how long a login holds, if the broker limits that.
    pub session_lifetime: Option<Duration>,
    /// The APIs that an ApiVersions response offers.
    pub api_list: Option<Box<ApiList>>,
    pub subscription: Option<Box<BrokerSubscription>>,
    /// The broker addresses that the proxy must replace with its own.
    pub endpoints: Endpoints,
    /// Edits that the proxy must make besides the addresses. They lower the versions that
    /// ApiVersions offers to those that the proxy can read, or they replace fencing errors.
    pub edits: Vec<Edit>,
}

impl Content {
    /// A response with this outcome, for a driver that has no frame to read it from. For a fencing
    /// error, use [`Content::with_error`].
    pub fn with_outcome(outcome: RequestOutcome) -> Self {
        Self {
            outcome: Some(outcome),
            ..Self::default()
        }
    }

    /// A response with one error code, for a driver that has no frame to read it from.
    pub fn with_error(code: i16) -> Self {
        let mut content = Self::default();
        content.add_error_code(0, code);
        content
    }

    /// Whether the broker answered INVALID_PRODUCER_ID_MAPPING, as it does once the transactional
    /// id has expired.
    pub fn shows_expiry(&self) -> bool {
        (self.fencing_errors.iter()).any(|(_, code)| *code == code::INVALID_PRODUCER_ID_MAPPING)
    }

    /// Adds edits that replace each fencing error with the error that makes the client react as
    /// `reaction` asks. The frame keeps its length.
    pub fn replace_fencing_errors(
        &mut self,
        reaction: ClientReaction,
        call: VersionedApi,
        operation: TxnOperation,
    ) {
        for &(at, code) in &self.fencing_errors {
            self.edits.push(Edit {
                range: at..at + size_of::<i16>(),
                bytes: code::replacement(code, reaction, call, operation)
                    .to_be_bytes()
                    .into(),
            });
        }
    }

    /// Gives the client `frame` in place of this response, which must have arrived whole.
    pub fn replace(&mut self, head: &Head, frame: Vec<u8>) {
        self.endpoints = Endpoints::default();
        self.edits = vec![Edit {
            range: 0..head.len,
            bytes: frame,
        }];
    }

    /// Records one error code of the response, which lies at the offset `at`.
    fn add_error_code(&mut self, at: usize, code: i16) {
        let so_far = self.outcome.unwrap_or(RequestOutcome::Refused);
        self.outcome = Some(code::combine(so_far, code));
        let error = code::broker_error(code);
        if let Some(BrokerError::Fenced(_)) = error {
            self.fencing_errors.push((at, code));
        }
        self.error = self.error.or(error);
    }

    /// Whether the response has an error that tells the producer it has lost its epoch or its
    /// transaction.
    pub fn has_fencing_error(&self) -> bool {
        !self.fencing_errors.is_empty()
    }
}

/// Reads the size and the correlation id of the response that `bytes` start with.
pub fn head(bytes: &[u8]) -> Read<Head> {
    let mut r = Reader::frame(bytes)?;
    Ok(Head {
        len: r.frame_len(),
        correlation_id: r.i32()?,
    })
}

/// Reads the response to `call` that `bytes` start with. The whole frame must have arrived, except
/// for a Fetch before v16 and a very long Metadata response, which are streamed.
pub fn content(bytes: &[u8], call: VersionedApi) -> Read<Content> {
    let VersionedApi { api, version } = call;
    let r = Reader::frame(bytes)?;
    let mut content = Content::default();
    match api {
        Api::Fetch if version < FETCH_WITH_ADDRESSES => return Ok(content),
        // The brokers come first, and the topics after them can take many megabytes.
        Api::Metadata if r.frame_len() > MAX_READ_METADATA_BYTES => {}
        _ => r.whole()?,
    }
    let r = &mut body(r, call)?;
    if starts_with_throttle(call) {
        content.throttle = throttle(r)?;
    }
    match api {
        Api::Produce => {
            content.outcome = Some(RequestOutcome::Refused);
            produce(r, version, |_, at, code| content.add_error_code(at, code))?;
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
            if r.frame_len() <= MAX_READ_METADATA_BYTES {
                content.outcome =
                    Some(topics(r, version, |_, _| ()).unwrap_or(RequestOutcome::Failed));
            }
        }
        Api::FindCoordinator => content.endpoints = find_coordinator(r, version)?,
        Api::DescribeCluster => content.endpoints = describe_cluster(r, version)?,
        Api::ShareFetch | Api::ShareAcknowledge => content.endpoints = share(r, call)?,
        Api::ApiVersions => api_versions(r, &mut content)?,
        Api::GetTelemetrySubscriptions => {
            content.subscription = BrokerSubscription::read(r)?.map(Box::new)
        }
        Api::PushTelemetry => content.outcome = Some(push_outcome(r.i16()?)),
        Api::SaslHandshake | Api::SaslAuthenticate => {
            let answer = *content.answer.insert(sasl(r, api)?);
            if api == Api::SaslAuthenticate && version >= 1 && answer != Answer::Error {
                let millis = u64::try_from(r.fixed().map(i64::from_be_bytes)?).unwrap_or(0);
                content.session_lifetime = (millis > 0).then(|| Duration::from_millis(millis));
            }
        }
        Api::InitProducerId => top_level_error(r, true, &mut content)?,
        Api::EndTxn => top_level_error(r, version >= 5, &mut content)?,
        Api::AddOffsetsToTxn => top_level_error(r, false, &mut content)?,
        Api::AddPartitionsToTxn => add_partitions(r, version, &mut content)?,
        Api::TxnOffsetCommit => partition_errors(r, version >= 6, &mut content)?,
    }
    Ok(content)
}

/// Skips the response header, and returns a reader at the start of the body.
pub(super) fn body(mut r: Reader<'_>, call: VersionedApi) -> Read<Reader<'_>> {
    r.skip(4)?; // correlation id
    r.flexible = call.is_flexible();
    // The header of ApiVersions never has tagged fields, because a client must be able to read it
    // before it knows the broker's versions.
    if call.api != Api::ApiVersions {
        r.skip_tags()?;
    }
    Ok(r)
}

fn starts_with_throttle(VersionedApi { api, version }: VersionedApi) -> bool {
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

/// Reads a response that has one error code for the whole request. With `gives_producer`, a
/// producer id and epoch follow the code.
fn top_level_error(r: &mut Reader<'_>, gives_producer: bool, content: &mut Content) -> Read<()> {
    content.add_error_code(r.position(), r.i16()?);
    if gives_producer && let Some(RequestOutcome::Accepted(next)) = &mut content.outcome {
        *next = r.producer()?;
    }
    Ok(())
}

/// Reads a response that has an error code for each partition.
fn partition_errors(r: &mut Reader<'_>, topics_by_id: bool, content: &mut Content) -> Read<()> {
    content.outcome = Some(RequestOutcome::Refused);
    r.each(|r| {
        r.topic(topics_by_id)?;
        r.each(|r| {
            r.skip(4)?; // partition
            content.add_error_code(r.position(), r.i16()?);
            Ok(())
        })
    })
}

fn add_partitions(r: &mut Reader<'_>, version: i16, content: &mut Content) -> Read<()> {
    if version >= 4 {
        top_level_error(r, false, content)?;
        if content.error.is_some() || r.count()? == 0 {
            return Ok(());
        }
        r.skip_string()?; // transactional id
    }
    partition_errors(r, false, content)
}

/// Reads the partitions of a Produce response. For each, it calls `found` with the topic, the
/// offset of the error code in the frame, and the code.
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

/// Reads the brokers of a Metadata response.
pub(super) fn metadata(r: &mut Reader<'_>, version: i16) -> Read<Endpoints> {
    Endpoints::in_array(r, |r| {
        if version >= 1 {
            r.skip_string()
        } else {
            Ok(())
        }
    })
}

/// Reads what follows the brokers of a Metadata response. It calls `on_topic_id` with the id and
/// the name of each topic that has both.
pub(super) fn topics<'a>(
    r: &mut Reader<'a>,
    version: i16,
    mut on_topic_id: impl FnMut([u8; 16], &'a [u8]),
) -> Read<RequestOutcome> {
    let since = |first: i16| usize::from(version >= first);
    if version >= 2 {
        r.skip_string()?; // cluster id
    }
    r.skip(4 * since(1))?; // controller
    let (mut all_found, mut all_have_leaders) = (true, true);
    r.each(|r| {
        match r.i16()? {
            code::NONE => {}
            code::UNKNOWN_TOPIC_OR_PARTITION
            | code::INVALID_TOPIC_EXCEPTION
            | code::TOPIC_AUTHORIZATION_FAILED
            | code::UNKNOWN_TOPIC_ID => all_found = false,
            _ => all_have_leaders = false,
        }
        let name = r.string()?;
        if version >= 10
            && let (Some(name), id) = (name, r.fixed()?)
            && id != [0; 16]
        {
            on_topic_id(id, name);
        }
        r.skip(since(1))?; // internal
        r.each(|r| {
            r.skip(2 + 4)?; // error, partition
            all_have_leaders &= r.i32()? >= 0;
            r.skip(4 * since(7))?; // leader epoch
            // The replicas, those in sync, and those that are offline.
            (0..2 + since(5)).try_for_each(|_| r.skip_ints())
        })?;
        r.skip(4 * since(8)) // operations
    })?;
    Ok(match (all_have_leaders, all_found) {
        (false, _) => RequestOutcome::Failed,
        (true, false) => RequestOutcome::Refused,
        (true, true) => RequestOutcome::Accepted(None),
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

/// Reads the broker addresses that end a ShareFetch or a ShareAcknowledge response.
fn share(r: &mut Reader<'_>, call: VersionedApi) -> Read<Endpoints> {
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

/// Skips an error code and its message.
fn skip_error(r: &mut Reader<'_>) -> Read<()> {
    r.skip(2)?;
    r.skip_string()
}

/// Reads the list of APIs, and adds the edits that lower each one's newest version to the newest
/// that the proxy offers.
fn api_versions(r: &mut Reader<'_>, content: &mut Content) -> Read<()> {
    let error_code = r.i16()?;
    // A broker that lacks the version asked for answers in v0.
    if error_code == code::UNSUPPORTED_VERSION {
        r.flexible = false;
    }
    let (start, count) = (r.position(), r.count()?);
    let (count_at, mut has_telemetry) = (start..r.position(), false);
    for _ in 0..count {
        let (api, min) = (Api::from_key(r.i16()?), r.i16()?);
        let (at, max) = (r.position(), r.i16()?);
        has_telemetry |= matches!(
            api,
            Some(Api::GetTelemetrySubscriptions | Api::PushTelemetry)
        );
        let offered = api.map_or(max, |api| api.newest_offered(min));
        if offered < max {
            content.edits.push(Edit {
                range: at..r.position(),
                bytes: offered.to_be_bytes().into(),
            });
        }
        r.skip_tags()?;
    }
    if error_code == code::NONE && r.flexible {
        let end = r.position();
        content.api_list = Some(Box::new(ApiList {
            has_telemetry,
            count,
            count_at,
            end,
        }));
    }
    Ok(())
}
