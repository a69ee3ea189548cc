//! The data path: listeners, and one broker connection for each client connection.

mod connection;
mod lane;
mod listener;
mod ports;
mod requests;
mod responses;
mod session;

use std::sync::Arc;

pub use listener::{Route, reserve_port};
pub use ports::{NodePorts, PortError};

use crate::clock::Clock;
use crate::cluster::Topology;
use crate::config::Limits;
use crate::hygiene::Ledger;
use crate::report::Reporter;

/// What every connection shares.
pub struct Relay {
    pub ledger: Arc<Ledger>,
    pub topology: Arc<Topology>,
    pub reporter: Arc<Reporter>,
    pub clock: Clock,
    pub limits: Limits,
    pub ports: NodePorts,
}
