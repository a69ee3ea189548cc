//! How quickly the proxy stops, and scans.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

use super::values::{pause, written};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    /// From turning `/readyz` off to closing the ports.
    #[serde(deserialize_with = "pause")]
    pub notice: Duration,
    /// At most this long from asking the first connection to end to asking the last.
    #[serde(deserialize_with = "pause")]
    pub spread: Duration,
    /// From the signal to the exit, whatever is still open.
    #[serde(deserialize_with = "pause")]
    pub timeout: Duration,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self {
            notice: Duration::from_secs(2),
            spread: Duration::from_secs(5),
            // Within the 30 s that Kubernetes gives.
            timeout: Duration::from_secs(25),
        }
    }
}

/// For hanging transactions.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scan {
    /// From the end of one pass to the next. `None` for no scan.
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
