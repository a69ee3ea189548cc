//! Each client library as a straggler: which trigger catches which fault, how soon consumers move,
//! and that a healthy producer is left alone.
//!
//! `scripts/test` runs the few cases in `quick`. `scripts/stragglers` runs all of them.

macro_rules! slow_scenario {
    ($($scenario:tt)+) => {
        scenario!(#[ignore = "scripts/stragglers runs it"] $($scenario)+);
    };
}

mod direct;
mod fault;
pub mod faults;
mod look_alikes;
mod neighbour;
mod pauses;
mod proxy_log;
mod quick;
mod results;
mod scenario;
