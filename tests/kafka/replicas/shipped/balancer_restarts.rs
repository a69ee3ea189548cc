//! HAProxy restarts or reloads, while healthy producers are idle in their transactions.

use std::thread::sleep;
use std::time::Duration;

use testbed::Library::{FranzGo, KafkaJs, Sarama};
use testbed::wait_until;

use super::{assert_a_crash_is_aborted_on_time, assert_nobody_is_aborted};
use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::group::{FIRST_PUSH, ReplicaGroup};
use crate::fixture::producers::EACH_KIND;

const HARD_STOP_AFTER: Duration = Duration::from_secs(12);

fn a_restart_aborts_nobody(signal: &str) {
    let mut group = ReplicaGroup::shipped(&THREE_BROKERS);
    let mut producers = group.producers("idle", &EACH_KIND);
    sleep(FIRST_PUSH);
    producers.open();
    sleep(Duration::from_secs(2));

    group
        .balancer
        .restart_by(signal, Duration::from_millis(200));

    assert_nobody_is_aborted(&group);
    producers.commit();
    assert_eq!(group.events("balancer_lost").len(), 3);
    assert_a_crash_is_aborted_on_time(&group);
}
cases!(a_restart_aborts_nobody: by_kill_9("KILL"), by_sigterm("TERM"));

#[test]
fn a_soft_reload_aborts_nobody_and_the_old_process_exits_after_its_last_client() {
    let mut group = ReplicaGroup::shipped(&THREE_BROKERS);
    let mut producers = group.producers("idle", &EACH_KIND);
    sleep(FIRST_PUSH);
    producers.open();

    group.balancer.reload();

    assert_a_crash_is_aborted_on_time(&group);
    producers.commit();
    assert_eq!(group.balancer.old_processes(), 1);
    drop(producers);
    wait_until("the old process to exit", || {
        group.balancer.old_processes() == 0
    });
    assert_eq!(group.events("abort").len(), 1);
    assert_eq!(group.events("balancer_lost").first(), None);
}

/// The second process ends while the third is at work. Only an echo that was opened between the two
/// reloads passes through it.
#[test]
fn two_reloads_within_hard_stop_after_abort_nobody() {
    let mut group = ReplicaGroup::shipped(&THREE_BROKERS);
    group.balancer.set_hard_stop_after(HARD_STOP_AFTER);
    group.balancer.restart(Duration::ZERO);
    let mut on_first = group.producers("first", &EACH_KIND);
    sleep(FIRST_PUSH);

    group.balancer.reload();
    let mut on_second = group.producers("second", &[FranzGo, Sarama, KafkaJs]);
    on_first.open();
    on_second.open();
    sleep(Duration::from_secs(2));
    assert_eq!(group.balancer.old_processes(), 1);
    group.balancer.reload();

    wait_until("both hard stops", || group.balancer.old_processes() == 0);
    assert_nobody_is_aborted(&group);
    on_first.commit();
    on_second.commit();
    assert_a_crash_is_aborted_on_time(&group);
}
