//! How a proxy takes part in a group of replicas.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{HostPort, parse_topic};
use serde::{Deserialize, Deserializer};

use super::values::pause;

/// The least `gone_after`. It must be longer than the three seconds after which a replica counts as
/// missing.
pub(super) const LEAST_GONE_AFTER: Duration = Duration::from_secs(5);

/// These field names are the keys of `[replicas]`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Timing {
    #[serde(deserialize_with = "optional_pause")]
    pub gone_after: Option<Duration>,
    #[serde(deserialize_with = "pause")]
    pub catch_up: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            gone_after: None,
            catch_up: Duration::from_secs(10),
        }
    }
}

fn optional_pause<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    pause(deserializer).map(Some)
}

/// Parses `--state-topic`. Kafka's internal topics are refused, because on a new cluster the proxy
/// would create one with settings that break it.
pub(super) fn parse_state_topic(text: &str) -> Result<Arc<str>, &'static str> {
    match text {
        "__consumer_offsets"
        | "__transaction_state"
        | "__share_group_state"
        | "__cluster_metadata" => {
            Err("that is one of Kafka's own topics: name a new one, such as fencepost-state")
        }
        _ => parse_topic(text),
    }
}

#[derive(Clone, Debug)]
pub struct GroupSettings {
    pub topic: Arc<str>,
    /// The replica's name as operators see it. It is the admin address, with this machine's host
    /// name in place of a loopback or wildcard address.
    pub name: Arc<str>,
    /// When a missing replica is dismissed with no command.
    pub gone_after: Option<Duration>,
    /// The longest that a starting replica waits for the others' state.
    pub catch_up: Duration,
}

impl GroupSettings {
    pub(super) fn new(topic: Arc<str>, timing: Timing, admin: &HostPort) -> Self {
        let system = rustix::system::uname();
        let name = match ["127.0.0.1", "::1", "localhost", "0.0.0.0", "::"].contains(&&*admin.host)
        {
            true => format!("{}:{}", system.nodename().to_string_lossy(), admin.port),
            false => admin.to_string(),
        };
        Self {
            topic,
            name: name.into(),
            gone_after: timing.gone_after,
            catch_up: timing.catch_up,
        }
    }
}
