//! Internal to the `fencepost` binary, its tests and its benchmarks. Nothing here is a stable API.

#![doc(hidden)]

mod assess;
pub mod cli;
mod clock;
mod cluster;
mod config;
mod jobs;
mod net;
mod overrides;
mod relay;
mod reload;
mod replicas;
mod report;
mod review;
mod service;
mod staging;
mod tls;
