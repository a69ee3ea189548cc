//! Whether a producer is alive: its connections, its heartbeats, and the trouble that it is not to
//! blame for.
//!
//! Facts come in through a [`ClientConnection`], which each session has. Answers go out through a
//! [`ProducerLiveness`], which each holder has. Its `evidence` method has one arm for each abort
//! trigger.

mod balancer;
mod client;
mod client_table;
mod connection;
mod heartbeat;
mod in_flight;
mod producer;
mod producer_activity;
mod stall_clock;
mod waits;

pub use balancer::BalancerHealth;
pub(crate) use client::{ClientConnection, InFlightLookup, Lookup};
pub(crate) use client_table::{ClientLease, ClientTable};
pub(crate) use connection::ConnectionState;
pub(crate) use in_flight::InFlightRequests;
pub(crate) use producer::{NextPush, ProducerLiveness, Surroundings};
pub(crate) use producer_activity::ProducerActivity;
pub use stall_clock::StallClock;
