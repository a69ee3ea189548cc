//! The config file's `[limits]` and `[sockets]`. docs/reference/limits.md says what happens past
//! each limit.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use fencepost_core::ids::TableLimits;
use fencepost_core::policy::Policy;
use serde::{Deserialize, Deserializer};

use super::values::written;

const MIB: usize = 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "positive")]
    pub max_connections: usize,
    #[serde(deserialize_with = "positive")]
    pub max_connections_per_source: usize,
    /// The time allowed from a connection's opening to its first request.
    #[serde(deserialize_with = "written")]
    pub first_request_timeout: Duration,
    /// The time allowed for a PROXY header, and again for a TLS handshake, each from its first
    /// byte.
    #[serde(deserialize_with = "written")]
    pub handshake_timeout: Duration,
    /// The time allowed from a request's first byte until the proxy has enough of it to decide.
    #[serde(deserialize_with = "written")]
    pub head_timeout: Duration,
    #[serde(deserialize_with = "positive")]
    pub max_request_bytes: usize,
    /// The most connections that may have sent over 16 KiB of a request's head without finishing
    /// it.
    #[serde(deserialize_with = "positive")]
    pub max_long_heads: usize,
    /// The most unanswered requests on one connection.
    #[serde(deserialize_with = "positive")]
    pub max_requests_in_flight: usize,
    #[serde(deserialize_with = "positive")]
    pub max_held_requests: usize,
    /// The total memory of all the connections that wait for a slow peer.
    #[serde(deserialize_with = "positive")]
    pub max_buffer_bytes: usize,
    /// The total memory of all the responses that must arrive whole before they are forwarded.
    #[serde(deserialize_with = "positive")]
    pub max_whole_response_bytes: usize,
    #[serde(deserialize_with = "positive")]
    pub max_tracked_ids: usize,
    #[serde(deserialize_with = "positive")]
    pub max_holders: usize,
    #[serde(deserialize_with = "positive")]
    pub max_budgets: usize,
    /// The total size of the policy's files.
    #[serde(deserialize_with = "positive")]
    pub max_policy_bytes: usize,
    #[serde(deserialize_with = "positive")]
    pub max_policy_rules: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_connections: 20_000,
            max_connections_per_source: 10_000,
            // This is a broker's default for idle connections. sarama opens some long before it
            // uses them.
            first_request_timeout: Duration::from_secs(600),
            // This is the longest that Java and librdkafka give a connection to be set up.
            handshake_timeout: Duration::from_secs(30),
            // Clients give up on a request sooner than this.
            head_timeout: Duration::from_secs(60),
            // This is the broker's own default for `socket.request.max.bytes`.
            max_request_bytes: 100 * MIB,
            max_long_heads: 256,
            max_requests_in_flight: 1_024,
            max_held_requests: 10_000,
            max_buffer_bytes: 64 * MIB,
            // The largest such response is a ShareFetch, which brokers keep to 55 MiB by default.
            max_whole_response_bytes: 256 * MIB,
            max_tracked_ids: 2_000_000,
            max_holders: 200_000,
            max_budgets: 100_000,
            max_policy_bytes: 4 * MIB,
            max_policy_rules: Policy::MAX_RULES,
        }
    }
}

impl Limits {
    pub fn tables(&self) -> TableLimits {
        TableLimits {
            ids: self.max_tracked_ids,
            holders: self.max_holders,
            budgets: self.max_budgets,
        }
    }
}

/// The socket options of relayed connections, towards both clients and brokers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sockets {
    /// `None` leaves the size to the kernel, which grows it as the connection needs.
    pub receive_buffer_bytes: Option<NonZeroU32>,
    pub send_buffer_bytes: Option<NonZeroU32>,
    /// Whether large plaintext frames pass without being copied, on Linux.
    pub splice: bool,
}

impl Default for Sockets {
    fn default() -> Self {
        Self {
            receive_buffer_bytes: None,
            send_buffer_bytes: None,
            splice: true,
        }
    }
}

fn positive<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    NonZeroUsize::deserialize(input).map(NonZeroUsize::get)
}
