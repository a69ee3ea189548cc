//! Each client library as a straggler: how soon consumers move, and that a healthy producer is left
//! alone.
//!
//! `scripts/test` runs the few cases in `quick`, and `--all` adds `lost_hosts`. `scripts/stragglers`
//! runs the rest.

macro_rules! slow_scenario {
    ($($scenario:tt)+) => {
        scenario!(#[ignore = "slow: scripts/stragglers runs it"] $($scenario)+);
    };
}

mod look_alikes;
mod lost_hosts;
mod metadata_timers;
mod neighbour;
mod pauses;
mod quick;
pub mod scenario;
pub mod site;
mod table;
