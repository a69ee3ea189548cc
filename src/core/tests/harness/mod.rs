//! A proxy with no network and no real time.
//!
//! A test makes a [`Proxy`] from a policy, and connects [`Client`]s to it. Each request takes the
//! broker's response as an argument, or is left in flight until [`Client::respond`]. Time passes
//! only in [`Proxy::wait`], which also sweeps and runs the aborts against a fake coordinator.
//!
//! ```text
//! let proxy = Proxy::new(&rule("abort_disconnected_after = '3s'"));
//! let client = proxy.connect(1);
//! client.init("id", 0);
//! client.write("id", 0);
//! client.crash();
//! proxy.assert_aborted_in(seconds(3), Trigger::Disconnected);
//! ```

mod aborts;
mod client;
mod clock;
mod coordinator;
mod events;
pub mod frames;
mod init;
mod proxy;
mod requests;
mod telemetry;

use std::time::Duration;

pub use aborts::CALLED_OFF;
pub use client::Client;
pub use init::{Init, Verdict};
pub use proxy::{Proxy, TICK};
pub use telemetry::Pusher;

use crate::base::{Producer, RequestOutcome, TxnOperation};

/// The Java client's name in ApiVersions.
pub const JAVA: &str = "apache-kafka-java";
pub const LIBRDKAFKA: &str = "librdkafka";
pub const FRANZ_GO: &str = "kgo";
pub const UUID: &str = "3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f";
pub const COMMIT: TxnOperation = TxnOperation::End { commit: true };
/// A response with no error, that gives no new epoch.
pub const ACCEPTED: RequestOutcome = RequestOutcome::Accepted(None);

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// All producers have the producer id 7, so a test tells them apart by their epochs.
pub fn producer(epoch: i16) -> Producer {
    Producer::new(7, epoch).unwrap()
}

/// A response with no error, that gives the producer this epoch.
pub fn granted(epoch: i16) -> RequestOutcome {
    RequestOutcome::Accepted(Some(producer(epoch)))
}

/// A policy with one rule, which has these `keys` and matches the transactional id `id`.
pub fn rule(keys: &str) -> String {
    format!("[[rule]]\nname = 'r'\nmatch.transactional_id = 'id'\n{keys}\n")
}
