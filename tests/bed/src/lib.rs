//! Real Kafka brokers, real clients and the proxy, as processes on loopback.
//!
//! Whatever cannot be started panics, so a test without its broker fails and never skips.

mod access;
mod admin;
mod balancer;
mod browser;
mod client;
mod cluster;
mod command;
pub mod crowd;
mod dice;
pub mod documented;
mod fleet;
mod forwarder;
pub mod frameworks;
mod held_request;
mod http;
mod library;
mod line;
mod logins;
mod lossy_network;
mod name_service;
mod namespaces;
mod node;
mod pki;
mod pod_network;
mod ports;
mod process;
mod process_names;
mod proxy;
mod raw;
mod releases;
pub mod requests;
mod results;
mod tool;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use access::Access;
pub use balancer::{Balancer, HaProxy};
pub use browser::Browser;
pub use client::{Client, Record};
pub use cluster::Cluster;
pub use command::Ended;
pub use dice::Dice;
pub use fleet::{Fleet, Report, Step};
pub use forwarder::Forwarder;
pub use held_request::{HeldRequest, Meanwhile};
pub use http::http;
pub use library::Library;
pub use line::Line;
pub use logins::Logins;
pub use lossy_network::LossyNetwork;
pub use name_service::NameService;
pub use namespaces::{Host, Network};
pub use pki::{Authority, Certificate, NEW_KEY, openssl};
pub use pod_network::PodNetwork;
pub use ports::{free_ports, unused_address};
pub use process::{Driver, Process, scratch};
pub use proxy::{Launch, Proxy};
pub use raw::{Api, Direction, Raw, Request, Schema, batch, framed, response};
pub use releases::build_commit;
pub use results::save_result;
pub use tool::tool;

/// One test for each set of arguments to a function of the same name.
#[macro_export]
macro_rules! cases {
    ($test:ident: $($case:ident($($argument:expr),*)),+) => {
        mod $test {
            $(#[test] fn $case() { super::$test($($argument),*) })+
        }
    };
}

/// How long anything may take before it counts as hung. Generous, since JVMs share two cores.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Ends a client or a connection, late enough that the proxy cannot put that down to a slow response.
pub fn crash<T>(client: T) {
    sleep(Duration::from_millis(1_100));
    drop(client);
}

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
