//! fencepost's decisions, and its side of a client's Kafka conversation. This crate does no I/O,
//! reads no clock and has no async runtime. It is given facts and `now`, and gives actions and
//! events.
//!
//! A module imports only from those above it in this list. docs/internals/architecture.md gives the
//! job of each.

#![deny(clippy::disallowed_methods)]

// Values, bytes and rules.
pub mod base;

pub mod wire;

pub mod policy;

pub mod shape;

// The parts of an abort, and the questions to other replicas.
pub mod abort;

pub mod peers;

// The tables.
pub mod liveness;

pub mod ids;

// The decisions.
pub mod admission;

pub mod transactions;

pub mod late;

pub mod findings;

pub mod explain;

pub mod event;

pub mod stragglers;

// The ways in.
pub mod replicator;

pub mod inspector;

mod parts;

pub mod session;

pub mod replay;

#[cfg(test)]
mod tests;

pub use event::Event;
pub use parts::Core;
