//! Replicas that restart, crash again and again, or never come back.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::{Launch, Library, crash, wait_until};

use super::{assert_a_crash_is_aborted_on_time, assert_nobody_is_aborted};
use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::group::{DISCONNECTED_AFTER, FIRST_PUSH, ReplicaGroup, SLACK, launch_shipped};
use crate::fixture::producers::EACH_KIND;

#[test]
fn a_rolling_restart_aborts_nobody() {
    let mut group = ReplicaGroup::shipped(&THREE_BROKERS);
    let mut producers = group.producers("idle", &EACH_KIND);
    sleep(FIRST_PUSH);
    producers.open();

    (0..3).for_each(|replica| group.restart(replica, "TERM"));

    assert_nobody_is_aborted(&group);
    producers.commit();
    assert_eq!(group.events("balancer_lost").first(), None);
    assert_a_crash_is_aborted_on_time(&group);
}

#[test]
fn a_replica_with_no_clients_in_a_crash_loop_does_not_stop_aborts() {
    let group = ReplicaGroup::shipped(&THREE_BROKERS);
    let mut looping = launch_shipped(&group.cluster.bootstrap(), &group.name)
        .flags(&["--advertise", &group.balancer.bootstrap()]);
    let mut producer = group.producers("crashing", &[Library::Sarama]);
    let id = producer.ids().remove(0);
    let crash_once = |launch: Launch| {
        let replica = launch.ready();
        sleep(Duration::from_secs(1));
        let launch = replica.stop("KILL");
        sleep(Duration::from_secs(1));
        launch
    };
    looping = crash_once(crash_once(looping));
    producer.open();

    crash(producer);

    let (crashed, logs) = (Instant::now(), &group.replicas);
    thread::scope(|scope| {
        let aborted = scope.spawn(|| {
            wait_until("the abort", || {
                logs.iter().any(|it| !it.events("abort").is_empty())
            });
            crashed.elapsed()
        });
        while !aborted.is_finished() {
            looping = crash_once(looping);
        }
        let waited = aborted.join().unwrap();
        println!("the crash was aborted after {waited:.1?}");
        assert!(waited < DISCONNECTED_AFTER + SLACK * 2, "{waited:?}");
    });
    assert_eq!(group.only_abort()["transactional_id"], id);
}
