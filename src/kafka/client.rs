//! One of the proxy's own connections to a broker, with one request in flight at a time. It never
//! retries.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fencepost_core::base::{HostPort, Side};
use fencepost_core::wire::{SIZE_BYTES, code, outline, set_size, starts_tls};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, RequestHeader, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep_until, timeout};

use super::throttle::{Throttle, ThrottleTime, Throttles};
use crate::net::tls::{advice, is_alert};
use crate::net::{Stream, is_hang_up};
use crate::observe::{plainly, truncated};

const NAME: &str = "fencepost";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// A broker walks all of its transactional ids or topics to list them, and it may have millions.
pub const LISTING_TIMEOUT: Duration = Duration::from_secs(120);
/// The longest that a request waits for a throttle. A broker keeps a throttle in force even after
/// the quota is raised, and a new connection has none.
const MAX_THROTTLE_WAIT: Duration = Duration::from_secs(30);
/// This leaves room for a listing of a few million transactional ids.
const MAX_RESPONSE_BYTES: usize = 256 * 1024 * 1024;
/// This is the first version whose response has the cluster's finalized features.
const API_VERSIONS_VERSION: i16 = 3;
const NO_TLS: &str = "if its listener has no TLS, remove [upstream_tls], or the SSL in the address or in security.protocol";

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0}: {cause}", cause = plainly(.1))]
    Io(HostPort, io::Error),
    #[error(
        "{0} closed the connection: is it a broker's listener, with TLS only if [upstream_tls] or --command-config has it?"
    )]
    Closed(HostPort),
    #[error(
        "{0} speaks TLS: add an [upstream_tls] section to the config file, or give a --command-config whose \
        security.protocol is SSL or SASL_SSL"
    )]
    SpeaksTls(HostPort),
    #[error("TLS with {0} failed: {1}; {fix}", fix = advice(Side::Broker, .1).unwrap_or(NO_TLS))]
    Tls(HostPort, io::Error),
    /// The cluster is reachable, and the proxy has no login that it accepts.
    #[error("{0}")]
    LockedOut(String),
    /// The words name the ACL that is missing.
    #[error("{0}")]
    Lacks(String),
    #[error("{0} sent no response within {1:?}")]
    Timeout(HostPort, Duration),
    /// The throttle outlasts [`MAX_THROTTLE_WAIT`], and the request was not sent.
    #[error("{0}: {fix}", fix = .0.fix())]
    Throttled(Throttle),
    #[error("{0} does not answer as a Kafka listener would: {1}")]
    NotKafka(HostPort, String),
    #[error(
        "{0} offers no version of {1} that fencepost can use: is it a controller, or older than Kafka 3?"
    )]
    Unsupported(HostPort, String),
    /// The last field is the broker's own message, if its response has one.
    #[error("{0} answered with error {code}, {1}{said}", code = .1.code(), said = in_brackets(.2))]
    Broker(HostPort, ResponseError, Option<String>),
    #[error("{0} knows no live broker yet")]
    NoBrokers(HostPort),
    #[error("no broker answers at its advertised address: {0}")]
    Advertised(Box<ClientError>),
    /// The reason that each address failed. They are sorted, so that the same failure always has
    /// the same text.
    #[error("{}", .0.join("; "))]
    Each(Vec<String>),
}

impl ClientError {
    /// Returns whether the proxy lacks a permission, in which case retrying cannot help.
    pub fn is_denial(&self) -> bool {
        use ResponseError::{
            ClusterAuthorizationFailed, GroupAuthorizationFailed, TopicAuthorizationFailed,
            TransactionalIdAuthorizationFailed,
        };
        matches!(
            self,
            Self::LockedOut(_)
                | Self::Lacks(_)
                | Self::Broker(
                    _,
                    TransactionalIdAuthorizationFailed
                        | TopicAuthorizationFailed
                        | GroupAuthorizationFailed
                        | ClusterAuthorizationFailed,
                    _
                )
        )
    }

    /// Returns whether the broker ended the connection, with or without a TLS alert.
    pub(super) fn is_hang_up(&self) -> bool {
        match self {
            Self::Tls(_, cause) => is_hang_up(cause) || is_alert(cause),
            other => matches!(other, Self::Closed(_)),
        }
    }
}

pub struct Client {
    stream: Stream,
    pub(super) address: HostPort,
    offered: ApiVersionsResponse,
    correlation: i32,
    /// When the connection's SASL session is about to expire.
    stale_at: Option<Instant>,
    /// The throttle that the last response announced, until it has been waited out.
    throttle: Option<Throttle>,
    throttles: Arc<Throttles>,
}

impl Client {
    pub(super) async fn negotiate_versions(
        stream: Stream,
        address: HostPort,
        throttles: Arc<Throttles>,
    ) -> Result<Self, ClientError> {
        let mut client = Self {
            stream,
            address,
            stale_at: None,
            throttle: None,
            throttles,
            offered: ApiVersionsResponse::default(),
            // The first correlation id is one that another protocol's greeting would not contain by
            // chance.
            correlation: 0x0f0e_0c00,
        };
        let request = ApiVersionsRequest::default()
            .with_client_software_name(NAME.into())
            .with_client_software_version(env!("CARGO_PKG_VERSION").into());
        client.offered = client
            .call_version(&request, API_VERSIONS_VERSION, REQUEST_TIMEOUT)
            .await?;
        client.check(client.offered.error_code)?;
        Ok(client)
    }

    pub(super) fn expire_after(&mut self, lifetime: Option<Duration>) {
        self.stale_at = lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime));
    }

    pub fn is_fresh(&self) -> bool {
        self.stale_at.is_none_or(|at| Instant::now() < at)
    }

    /// Returns a feature's finalized level, as it was when this connection was made.
    pub(super) fn finalized_level(&self, feature: &str) -> i16 {
        let mut features = self.offered.finalized_features.iter();
        let found = features.find(|found| found.name.as_str() == feature);
        found.map_or(0, |found| found.max_version_level)
    }

    /// Returns whether the broker runs Apache Kafka's code. The protocol does not name a broker's
    /// software, so this goes by the APIs that it offers. Redpanda lacks the first four, and
    /// Pulsar's Kafka handler offers even Vote, which only a controller serves.
    pub(super) fn is_apache_kafka(&self) -> bool {
        let offers = |api: ApiKey| {
            self.offered
                .api_keys
                .iter()
                .any(|offered| offered.api_key == api as i16)
        };
        let its_own = [
            ApiKey::WriteTxnMarkers,
            ApiKey::AlterReplicaLogDirs,
            ApiKey::ElectLeaders,
            ApiKey::UpdateFeatures,
            ApiKey::DescribeTransactions,
        ];
        its_own.into_iter().all(offers) && !offers(ApiKey::Vote)
    }

    /// Sends `request` in the newest of `versions` that the broker has. After an error other than
    /// [`ClientError::Broker`], the connection must be dropped.
    pub(super) async fn call<R: Request<Response: ThrottleTime>>(
        &mut self,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Result<R::Response, ClientError> {
        self.call_within(request, versions, REQUEST_TIMEOUT).await
    }

    /// Does the same as [`Self::call`], with another timeout. The wait for a throttle does not
    /// count against it.
    pub(super) async fn call_within<R: Request<Response: ThrottleTime>>(
        &mut self,
        request: &R,
        versions: RangeInclusive<i16>,
        limit: Duration,
    ) -> Result<R::Response, ClientError> {
        let mut offered = self.offered.api_keys.iter();
        let version = offered.find(|api| api.api_key == R::KEY).and_then(|api| {
            let mut shared = api.min_version..=api.max_version;
            shared.rfind(|version| versions.contains(version))
        });
        let version = version.ok_or_else(|| self.unsupported::<R>())?;
        self.wait_out_throttle().await?;
        self.call_version(request, version, limit).await
    }

    /// Waits until the last response's throttle is over. Every request does this first. Call it
    /// directly if the request must be built from data that is fresh after the wait.
    pub(super) async fn wait_out_throttle(&mut self) -> Result<(), ClientError> {
        let Some(throttle) = self.throttle.take() else {
            return Ok(());
        };
        let waited = timeout(MAX_THROTTLE_WAIT, sleep_until(throttle.ends())).await;
        waited.map_err(|_| ClientError::Throttled(throttle))
    }

    pub(super) fn check(&self, code: i16) -> Result<(), ClientError> {
        self.check_with_message(code, None)
    }

    /// Checks a response that has an error message beside its code.
    pub(super) fn check_with_message(
        &self,
        code: i16,
        message: Option<&StrBytes>,
    ) -> Result<(), ClientError> {
        let Some(error) = ResponseError::try_from_code(code) else {
            return Ok(());
        };
        let message = message.filter(|message| !message.is_empty());
        let message = message.map(|message| truncated(message).into_owned());
        Err(ClientError::Broker(self.address.clone(), error, message))
    }

    pub(super) fn not_kafka(&self) -> ClientError {
        self.protocol_error("its response does not fit the request")
    }

    fn protocol_error(&self, how: impl ToString) -> ClientError {
        ClientError::NotKafka(self.address.clone(), how.to_string())
    }

    fn unsupported<R: Request>(&self) -> ClientError {
        let name = ApiKey::try_from(R::KEY).map_or(R::KEY.to_string(), |key| format!("{key:?}"));
        ClientError::Unsupported(self.address.clone(), name)
    }

    async fn call_version<R: Request<Response: ThrottleTime>>(
        &mut self,
        request: &R,
        version: i16,
        limit: Duration,
    ) -> Result<R::Response, ClientError> {
        debug_assert!(outline::exists(R::KEY, version), "add it to wire::outline");
        self.correlation = self.correlation.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation)
            .with_client_id(Some(NAME.into()));
        let mut frame = vec![0; SIZE_BYTES];
        header
            .encode(&mut frame, R::header_version(version))
            .and_then(|()| request.encode(&mut frame, version))
            .map_err(|_| self.unsupported::<R>())?;
        set_size(&mut frame);

        let response = timeout(limit, self.exchange(&frame)).await;
        let response =
            response.map_err(|_| ClientError::Timeout(self.address.clone(), limit))??;
        if R::KEY == ApiVersionsRequest::KEY && lacks_version(&response) {
            return Err(self.unsupported::<R>());
        }
        outline::check(&response, R::KEY, version).map_err(|fault| self.protocol_error(fault))?;
        let mut response = Bytes::from(response).split_off(SIZE_BYTES);
        let response = ResponseHeader::decode(&mut response, R::Response::header_version(version))
            .and_then(|_| R::Response::decode(&mut response, version))
            .map_err(|_| self.not_kafka())?;
        if let (Ok(api), Ok(millis @ 1..)) =
            (R::KEY.try_into(), response.throttle_time_ms().try_into())
        {
            self.throttles.note(self.throttle.insert(Throttle {
                broker: self.address.clone(),
                api,
                began: Instant::now(),
                duration: Duration::from_millis(millis),
            }));
        }
        Ok(response)
    }

    /// Sends `frame`, and returns the whole response frame.
    async fn exchange(&mut self, frame: &[u8]) -> Result<Vec<u8>, ClientError> {
        let (stream, address) = (&mut self.stream, &self.address);
        let failed = |cause: io::Error| match advice(Side::Broker, &cause) {
            Some(_) => ClientError::Tls(address.clone(), cause),
            None if is_hang_up(&cause) => ClientError::Closed(address.clone()),
            None => ClientError::Io(address.clone(), cause),
        };
        stream.write_all(frame).await.map_err(failed)?;
        stream.flush().await.map_err(failed)?;
        let size = stream.read_u32().await.map_err(failed)?;
        if starts_tls(&size.to_be_bytes()) {
            return Err(ClientError::SpeaksTls(address.clone()));
        }
        if !(size_of::<i32>()..=MAX_RESPONSE_BYTES).contains(&(size as usize)) {
            return Err(self.protocol_error(no_size(size)));
        }
        let correlation = stream.read_i32().await.map_err(failed)?;
        let mut response = [size.to_be_bytes(), correlation.to_be_bytes()].concat();
        if frame.starts_with(&response) {
            return Err(self.protocol_error("it sends the request back"));
        }
        if correlation != self.correlation {
            return Err(self.protocol_error("its response lacks the request's correlation id"));
        }
        // The buffer grows with the bytes that arrive, and not by the size that the peer declares.
        let mut rest = stream.take(u64::from(size) - size_of::<i32>() as u64);
        rest.read_to_end(&mut response).await.map_err(failed)?;
        if rest.limit() > 0 {
            return Err(failed(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(response)
    }
}

fn in_brackets(message: &Option<String>) -> String {
    message
        .as_ref()
        .map_or(String::new(), |message| format!(" ({message})"))
}

/// Returns whether an ApiVersions response says UNSUPPORTED_VERSION. Such a response comes in v0,
/// whatever was asked for.
fn lacks_version(response: &[u8]) -> bool {
    let body = &response[SIZE_BYTES + size_of::<i32>()..];
    body.starts_with(&code::UNSUPPORTED_VERSION.to_be_bytes())
}

/// Describes the bytes that came in place of a frame's size. The first letters of a greeting often
/// name its protocol.
fn no_size(size: u32) -> String {
    let bytes = size.to_be_bytes();
    if bytes.iter().all(|byte| matches!(byte, b' '..=b'~')) {
        format!("it sends text that begins with `{}`", bytes.escape_ascii())
    } else {
        format!("it declares a response of {} bytes", size.cast_signed())
    }
}
