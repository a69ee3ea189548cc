//! The data path: listeners, and one broker connection for each client connection.

mod connection;
mod doorway;
mod lane;
mod listener;
mod login;
mod lookups;
mod ports;
mod requests;
mod responses;
mod roster;
mod session;

use std::sync::Arc;

use ipnet::IpNet;
pub use listener::{Route, reserve_port};
pub use ports::{NodePorts, PortError};
pub use roster::Roster;
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::cluster::{Registry, Topology};
use crate::config::{Limits, Principals};
use crate::hygiene::Ledger;
use crate::report::Reporter;
use crate::tls::Tls;

/// What every connection shares.
pub struct Relay {
    pub ledger: Arc<Ledger>,
    pub topology: Arc<Topology>,
    pub registry: Arc<Registry>,
    pub reporter: Arc<Reporter>,
    pub clock: Clock,
    pub limits: Limits,
    pub ports: NodePorts,
    pub tls: Arc<Tls>,
    /// Those that begin each connection with a PROXY header.
    pub balancers: Vec<IpNet>,
    pub principals: Principals,
    pub roster: Roster,
    /// Closes every port.
    pub closing: CancellationToken,
}
