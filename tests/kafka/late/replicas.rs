//! A late request and its retry, on different replicas.

use std::sync::Arc;
use std::thread;

use testbed::{Api, Balancer, Library, LossyNetwork, Meanwhile, wait_until};

use super::Producer;
use crate::fixture::clusters::{LOSSY, LOSSY_NETWORK, THREE_BROKERS};
use crate::fixture::group::{ReplicaGroup, launch_shipped};
use crate::fixture::unique_name;

/// Three replicas as they are shipped, with a network before their balancer and one behind them.
fn group() -> (ReplicaGroup, LossyNetwork) {
    let (name, upstream) = (unique_name(), THREE_BROKERS.bootstrap_on(LOSSY));
    let _: &LossyNetwork = &LOSSY_NETWORK;
    let launches = [(); 3].map(|()| launch_shipped(&LossyNetwork::way_to(&upstream), &name));
    let (balancer, launches) = Balancer::shipped(LossyNetwork::HOST, launches.into());
    let addresses = (0..3).map(|node| balancer.address(node));
    let front = LossyNetwork::before(addresses.chain([balancer.bootstrap()]));
    let group = ReplicaGroup::start(Arc::clone(&THREE_BROKERS), name, (balancer, launches));
    (group, front)
}

/// All of its connections go through the first replica.
fn producer<'a>(
    group: &'a ReplicaGroup,
    library: Library,
    network: &'a LossyNetwork,
) -> Producer<'a> {
    let bootstrap = LossyNetwork::way_to(&group.balancer.bootstrap());
    (group.balancer).steer_to(0, || {
        Producer::start(library, &bootstrap, network, &group.cluster)
    })
}

fn await_line(group: &ReplicaGroup, replica: usize, reason: &str) {
    group.replicas[replica].event_with("late_request", "reason", reason);
}

#[test]
fn a_commit_that_is_late_before_one_replica_is_stopped_once_the_retry_has_passed_another() {
    let (group, front) = group();
    let mut producer = producer(&group, Library::Librdkafka, &front);
    let held = (group.balancer).steer_to(1, || producer.commit_twice(Meanwhile::Close));

    producer.abort_around(held).unwrap();

    assert_eq!(producer.committed(), ["first", "committed"]);
    await_line(&group, 0, "old_connection");
}

#[test]
fn one_replica_waits_for_the_answer_that_another_will_get_and_takes_over_one_that_is_lost() {
    let (group, front) = group();
    let mut producer = producer(&group, Library::Librdkafka, &LOSSY_NETWORK);
    producer.open("waited").unwrap();
    let held = producer.hold_next(Api::EndTxn, Meanwhile::Silence);
    thread::scope(|scope| {
        let commit = scope.spawn(|| producer.client.commit());
        held.await_held();
        group.balancer.steer_to(1, || {
            front.drop_connections(LossyNetwork::EVERYONE);
            await_line(&group, 1, "earlier_unanswered");
        });
        held.release();
        commit.join().unwrap().unwrap();
    });

    let held = (group.balancer).steer_to(2, || producer.commit_twice(Meanwhile::Close));
    assert!(producer.open("refused").is_err());
    await_line(&group, 2, "needs_new_epoch");
    producer.client.abort().unwrap();
    producer.abort_around(held).unwrap();

    assert_eq!(producer.committed(), ["first", "waited", "committed"]);
}

#[test]
fn a_commit_that_has_lain_in_a_frozen_replica_is_stopped_when_that_wakes() {
    let (group, front) = group();
    let mut producer = producer(&group, Library::Librdkafka, &front);
    producer.open("committed").unwrap();
    let held = producer.hold_next(Api::EndTxn, Meanwhile::Close);
    group.balancer.steer_to(1, || {
        group.replicas[0].signal("STOP");
        thread::scope(|scope| {
            let commit = scope.spawn(|| producer.client.commit());
            held.await_held();
            drop(held);
            commit.join().unwrap().unwrap();
        });
        await_line(&group, 1, "replica_unheard");
        front.drop_connections(LossyNetwork::EVERYONE);
        producer.open("aborted").unwrap();
    });

    group.replicas[0].signal("CONT");
    wait_until("the late commit to be stopped", || {
        !group.replicas[0].events("late_request").is_empty()
    });
    producer.client.abort().unwrap();

    assert_eq!(producer.committed(), ["first", "committed"]);
}
