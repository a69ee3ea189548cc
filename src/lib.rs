//! Internal to the `fencepost` binary, its tests and its benchmarks. Nothing here is a stable API.

#![doc(hidden)]

mod admin;
mod atomic_file;
pub mod cli;
mod clock;
mod config;
mod jobs;
mod kafka;
mod net;
mod observe;
mod overrides;
mod relay;
pub mod replication;
mod service;
mod supervisor;
mod tools;
