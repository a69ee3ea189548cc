//! Internal to the `fencepost` binary, its tests and its benchmarks. Nothing here is a stable API.

#![doc(hidden)]

pub mod cli;
mod clock;
mod cluster;
mod config;
pub mod domain;
pub mod hygiene;
mod net;
pub mod policy;
mod relay;
mod reload;
mod report;
mod review;
mod service;
mod sync;
mod tls;
pub mod wire;
