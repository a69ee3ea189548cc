//! Real Kafka brokers, real clients and the proxy, as processes on loopback.
//!
//! Whatever cannot be started panics, so a test without its broker fails and never skips.

mod client;
mod cluster;
mod ports;
mod process;
mod proxy;
mod raw;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use client::{Client, Library, Record};
pub use cluster::Cluster;
pub use ports::free_ports;
pub use proxy::Proxy;
pub use raw::{Api, Raw, Request, batch, framed, response};

/// How long anything may take before it counts as hung. Generous, since JVMs share two cores.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(50));
    }
}

/// Polls until `holds` is true.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
