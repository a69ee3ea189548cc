//! Whether a producer is alive: its connections, its heartbeats, and the trouble that it is not to
//! blame for.
//!
//! Facts come in through a [`ClientConnection`], which each session has. They are kept in a
//! [`ProducerLiveness`], which each holder has, and which gives an [`ObservedProducer`]. That type
//! makes the decisions, and its `evidence` method has one arm for each abort trigger.

mod balancer;
mod client;
mod client_table;
mod connection;
mod heartbeat;
mod in_flight;
mod observation;
mod observed;
mod producer;
mod producer_activity;
mod stall_clock;
mod waits;

pub use balancer::BalancerHealth;
pub(crate) use client::{ClientConnection, InFlightLookup, Lookup};
pub(crate) use client_table::{ClientLease, ClientTable};
pub(crate) use connection::ConnectionState;
pub(crate) use in_flight::InFlightRequests;
pub(crate) use observation::Observation;
pub(crate) use observed::ObservedProducer;
pub(crate) use producer::{GuessedEpoch, LostReplica, NextPush, ProducerFacts, ProducerLiveness};
pub(crate) use producer_activity::ProducerActivity;
pub use stall_clock::StallClock;
