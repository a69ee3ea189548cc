//! The config file's `[shutdown]` and `[scan]`.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

use super::values::{pause, written};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    /// The time from failing `/readyz` to closing the ports.
    #[serde(deserialize_with = "pause")]
    pub notice: Duration,
    /// The longest time from asking the first connection to end to asking the last.
    #[serde(deserialize_with = "pause")]
    pub spread: Duration,
    /// The longest time from the signal to the exit, whatever is still open.
    #[serde(deserialize_with = "pause")]
    pub timeout: Duration,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self {
            notice: Duration::from_secs(2),
            spread: Duration::from_secs(5),
            // This is within the 30 s that Kubernetes gives by default.
            timeout: Duration::from_secs(25),
        }
    }
}

/// The pace of the scan for hanging transactions.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scan {
    /// The time from the end of one pass to the start of the next. `None` turns the scan off.
    #[serde(deserialize_with = "written")]
    pub interval: Option<Duration>,
    pub partitions_per_second: NonZeroU32,
}

impl Default for Scan {
    fn default() -> Self {
        Self {
            interval: Some(Duration::from_secs(60)),
            partitions_per_second: const { NonZeroU32::new(500).unwrap() },
        }
    }
}
