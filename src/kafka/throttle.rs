//! The throttles that brokers put on the proxy's own connections, under a client quota.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fencepost_core::base::HostPort;
use kafka_protocol::messages::{self, ApiKey};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::warn;

use crate::observe::Observers;

/// A throttle is remembered for this long after its end. Brokers measure a rate over about as long.
const REMEMBERED: Duration = Duration::from_secs(10);

/// One throttle. A broker reads nothing more from a connection until its throttle is over.
#[derive(Clone, Debug)]
pub struct Throttle {
    pub broker: HostPort,
    /// The API of the response that announced the throttle.
    pub api: ApiKey,
    pub began: Instant,
    pub duration: Duration,
}

impl Throttle {
    pub fn ends(&self) -> Instant {
        self.began + self.duration
    }

    /// Names the quotas that apply to the throttled API. A response does not say which of them was
    /// exceeded.
    pub fn quota(&self) -> &'static str {
        match self.api {
            ApiKey::Produce => "producer_byte_rate or request_percentage",
            ApiKey::Fetch => "consumer_byte_rate or request_percentage",
            ApiKey::CreateTopics => "controller_mutation_rate or request_percentage",
            _ => "request_percentage",
        }
    }

    pub fn fix(&self) -> String {
        format!(
            "raise the {} quota of the proxy's login, or of its client id `fencepost`, with \
            kafka-configs.sh",
            self.quota()
        )
    }
}

impl fmt::Display for Throttle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let requests = match self.api {
            ApiKey::Produce => "writes",
            ApiKey::Fetch => "reads",
            _ => "requests",
        };
        let broker = &self.broker;
        write!(
            formatter,
            "{broker} throttles the proxy's own {requests} under a client quota"
        )
    }
}

/// The last throttle under each quota, across all of the proxy's own connections.
#[derive(Default)]
pub struct Throttles {
    last: Mutex<BTreeMap<&'static str, Throttle>>,
    observers: OnceLock<Arc<Observers>>,
}

impl Throttles {
    /// Logs throttles from now on. The running proxy calls this, and a command, which has no log,
    /// does not.
    pub fn report_to(&self, observers: &Arc<Observers>) {
        self.observers.get_or_init(|| Arc::clone(observers));
    }

    pub(super) fn note(&self, throttle: &Throttle) {
        self.last.lock().insert(throttle.quota(), throttle.clone());

        let (event, quota) = ("throttled", throttle.quota());
        if let Some(observers) = self.observers.get()
            && observers.log.allows_failure((event, quota))
        {
            warn!(
                event,
                broker = %throttle.broker,
                api = format!("{:?}", throttle.api),
                throttle_ms = throttle.duration.as_millis() as u64,
                quota,
                fix = throttle.fix(),
                "a broker throttles the proxy's own login"
            );
        }
    }

    /// Returns the throttles that are in force or have only just ended, the longest first.
    pub fn recent(&self) -> Vec<Throttle> {
        let mut recent: Vec<_> = self.last.lock().values().cloned().collect();
        recent.retain(|throttle| throttle.ends().elapsed() < REMEMBERED);
        recent.sort_by_key(|throttle| std::cmp::Reverse(throttle.duration));
        recent
    }

    /// Extends a message about a delay with any recent throttle, and the quota to raise.
    pub fn explain(&self, delay: String) -> String {
        match self.recent().first() {
            Some(throttle) => format!("{delay}, and {throttle}: {}", throttle.fix()),
            None => delay,
        }
    }
}

/// Every response that the proxy's own client reads implements this, so that no throttle is
/// overlooked.
pub(super) trait ThrottleTime {
    fn throttle_time_ms(&self) -> i32 {
        0
    }
}

impl ThrottleTime for messages::SaslAuthenticateResponse {}
impl ThrottleTime for messages::SaslHandshakeResponse {}
impl ThrottleTime for messages::WriteTxnMarkersResponse {}

macro_rules! with_throttle_time {
    ($($response:ident,)+) => {
        $(impl ThrottleTime for messages::$response {
            fn throttle_time_ms(&self) -> i32 {
                self.throttle_time_ms
            }
        })+
    };
}

with_throttle_time!(
    ApiVersionsResponse,
    ConsumerGroupDescribeResponse,
    CreateTopicsResponse,
    DescribeAclsResponse,
    DescribeConfigsResponse,
    DescribeGroupsResponse,
    DescribeProducersResponse,
    DescribeTransactionsResponse,
    EndTxnResponse,
    FetchResponse,
    FindCoordinatorResponse,
    InitProducerIdResponse,
    ListOffsetsResponse,
    ListTransactionsResponse,
    MetadataResponse,
    OffsetFetchResponse,
    ProduceResponse,
);
