//! A crash behind HAProxy, before and after HAProxy's own restart.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Library, wait_until};

use crate::aborts::trouble::balancers::{
    AFTER, Header, SESSION_TIMEOUTS, behind_haproxy, commit_each, open_each, start_producers,
};
use crate::fixture::begin_timed_test;

fn a_crash_is_aborted_on_time_and_a_balancers_restart_is_not(header: Header) {
    begin_timed_test();
    let (fixture, mut balancer) = behind_haproxy(header, "", SESSION_TIMEOUTS);
    let (cluster, topic) = (&fixture.cluster, &fixture.name);
    let mut producers = start_producers(&balancer, topic, &[Library::FranzGo, Library::Sarama]);
    let assert_freed_on_time = |crashed: Instant| {
        wait_until("the partition to be free", || {
            cluster.last_stable_offset(topic, 0) == cluster.end_offset(topic, 0)
        });
        let (waited, on_time) = (
            crashed.elapsed(),
            AFTER * 2 / 3..AFTER + Duration::from_secs(1),
        );
        assert!(on_time.contains(&waited), "{waited:?}");
    };

    open_each(&mut producers[..1], topic, "abandoned");
    drop(producers.remove(0));
    assert_freed_on_time(Instant::now());

    open_each(&mut producers, topic, "idle");
    balancer.restart(Duration::ZERO);
    assert_eq!(fixture.proxy.event("spared")["reason"], "balancer_lost");
    sleep(AFTER + Duration::from_secs(1));
    commit_each(&mut producers);

    open_each(&mut producers, topic, "abandoned");
    drop(producers);
    assert_freed_on_time(Instant::now());
    assert_eq!(fixture.committed(), ["first", "first", "idle"]);
}
cases!(a_crash_is_aborted_on_time_and_a_balancers_restart_is_not:
    with_header(super::Header::Sent), without_header(super::Header::NotSent));
