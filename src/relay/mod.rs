//! The data path: listeners, and one broker connection for each client connection.

mod connection;
mod dialer;
mod files;
mod handshake;
mod inquiry;
mod lane;
mod listener;
mod login;
mod lookups;
mod memory_use;
mod notes;
mod pipe;
mod ports;
mod quotas;
mod registry;
mod requests;
mod responses;
mod session;
mod settle;
mod survivors;
mod workers;

use std::sync::Arc;

pub use files::Files;
use ipnet::IpNet;
pub use listener::{Route, reserve_port};
pub use pipe::Pipes;
pub use ports::{NodePorts, PortError};
pub use quotas::Quotas;
pub use registry::Roster;
use tokio_util::sync::CancellationToken;
pub use workers::Workers;

use crate::clock::Clock;
use crate::config::{Limits, Principals, Sockets};
use crate::kafka::{Registry, Topology};
use crate::net::tls::Tls;
use crate::observe::Reporter;
use fencepost_core::hygiene::{Ledger, Lookout};

/// What every connection shares.
pub struct Relay {
    pub ledger: Arc<Ledger>,
    pub lookout: Lookout,
    pub topology: Arc<Topology>,
    pub registry: Arc<Registry>,
    pub reporter: Arc<Reporter>,
    pub clock: Clock,
    pub limits: Limits,
    pub sockets: Sockets,
    pub workers: Arc<Workers>,
    pub files: Files,
    pub quotas: Quotas,
    /// Only if both sides are plaintext.
    pub pipes: Option<Arc<Pipes>>,
    pub ports: NodePorts,
    pub tls: Arc<Tls>,
    /// Those that begin each connection with a PROXY header.
    pub balancers: Vec<IpNet>,
    pub principals: Principals,
    pub roster: Roster,
    /// Closes every port.
    pub closing: CancellationToken,
}

impl Relay {
    /// Those that are reached with nothing refused. It is for every few seconds.
    pub fn report_limits(&self) {
        let (reporter, buffers) = (&self.reporter, &self.quotas.buffers);
        reporter.tables(self.ledger.census(), self.limits.room());
        if buffers.is_spent() {
            let consequence =
                "slow peers hold the buffers, so connections are read 16 KiB at a time";
            reporter.limit_reached("max_buffer_bytes", buffers.limit, consequence);
        }
    }
}
