//! The group as it is shipped: deploy/haproxy.cfg, the recommended policy, and clients with default settings.
//!
//! These tests wait out that policy's thresholds, so only `scripts/test --all` runs them.

mod balancer_restarts;
mod lost_machines;
mod membership;
mod names;
mod on_call;

use std::thread::sleep;
use std::time::Instant;

use testbed::{Library, crash};

use crate::fixture::group::{DISCONNECTED_AFTER, ReplicaGroup, SILENT_AFTER, SLACK};

/// Waits until any abort that has been set off would have happened.
#[track_caller]
fn assert_nobody_is_aborted(group: &ReplicaGroup) {
    sleep(SILENT_AFTER + SLACK);
    assert_eq!(group.events("abort").first(), None);
}

/// Shows that aborts work, and that nothing has slowed them.
#[track_caller]
fn assert_a_crash_is_aborted_on_time(group: &ReplicaGroup) {
    let mut producer = group.producers("crashing", &[Library::Sarama]);
    let id = producer.ids().remove(0);
    producer.open();

    crash(producer);

    let crashed = Instant::now();
    let (abort, waited) = (group.event_for("abort", &id), crashed.elapsed());
    println!("a crash was aborted after {waited:.1?}");
    assert_eq!(
        [&abort["outcome"], &abort["reason"]],
        ["aborted", "disconnected"]
    );
    assert!(waited < DISCONNECTED_AFTER + SLACK, "{waited:?}");
}
