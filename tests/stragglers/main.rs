//! Each client library as a straggler: which trigger catches which fault, how soon consumers move,
//! and that a healthy producer is left alone.
//!
//! `cargo test` runs the few cases in `quick.rs`. `scripts/stragglers` runs all of them.

#[macro_use]
#[path = "../clients/scenario.rs"]
mod scenario;

macro_rules! slow_scenario {
    ($($scenario:tt)+) => {
        scenario!(#[ignore = "scripts/stragglers runs it"] $($scenario)+);
    };
}

mod brokers;
mod direct;
mod fault;
mod faults;
mod look_alikes;
mod neighbour;
mod pauses;
mod quick;
mod results;
mod scene;
mod witness;
