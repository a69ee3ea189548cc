//! fencepost's decisions. This crate does no I/O, reads no clock and has no async runtime.

#![deny(clippy::disallowed_methods)]

pub mod base;
pub mod hygiene;
pub mod policy;
pub mod wire;
