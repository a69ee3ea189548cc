//! Findings. Each file here tests the detector in the file of the same name in `core/findings`.
//!
//! A test plays the client's fault, and then checks `proxy.events.take_findings()`. It also plays
//! the nearest behaviour that is no fault. For a finding that samples a frame's bytes, see
//! `topics.rs`.

mod changing_ids;
mod churn;
mod fencing;
mod flink;
mod near_timeout;
mod shared_prefix;
mod tenants;
mod topics;
