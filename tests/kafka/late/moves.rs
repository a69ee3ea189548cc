//! A coordinator that moves.

use std::sync::Arc;

use testbed::{Cluster, Library, LossyNetwork, Meanwhile};

use super::{Place, Scene};
use crate::fixture::clusters::{self, LOSSY};

fn scene() -> Scene {
    let cluster = Arc::new(clusters::plan(2, 0).with_lossy_listener(LOSSY).start());
    let back = LossyNetwork::before([0, 1].map(|node| cluster.address_on(LOSSY, node)));
    Scene::on(&cluster, Box::leak(Box::new(back)), "")
}

fn move_coordinators(cluster: &Cluster, to: i64) {
    for topic in ["__transaction_state", "__consumer_offsets"] {
        cluster.reassign(topic, &vec![vec![to, 1 - to]; cluster.leaders(topic).len()]);
    }
    ["a", "b", "c"]
        .iter()
        .for_each(|id| drop(cluster.describe(id)));
}

#[test]
fn no_library_fails_as_its_coordinator_moves_and_a_late_commit_is_still_stopped() {
    let scene = scene();
    let cluster = &scene.fixture.cluster;
    move_coordinators(cluster, 0);
    let libraries = Library::MAINSTREAM.into_iter().chain([Library::OldJava]);
    let mut producers =
        Vec::from_iter(libraries.map(|it| scene.producer(it, Place::BeforeTheProxy)));
    let mut late = scene.producer(Library::Librdkafka, Place::BeforeTheProxy);
    let held = late.commit_twice(Meanwhile::Close);

    // Each producer has a connection to both brokers, and so turns to an old one at each move.
    for to in [1, 0] {
        for producer in &mut producers {
            producer.open("moved").unwrap();
            (1..3).for_each(|partition| producer.client.send(&producer.id, partition, "").unwrap());
        }
        move_coordinators(cluster, to);
        for producer in &mut producers {
            producer.client.commit().unwrap();
        }
        move_coordinators(cluster, 1 - to);
        for producer in &mut producers {
            producer.client.transact(&producer.id, "back").unwrap();
        }
        move_coordinators(cluster, to);
    }
    late.abort_around(held).unwrap();

    assert_eq!(late.committed(), ["first", "committed"]);
    for producer in &producers {
        assert_eq!(
            producer.committed(),
            ["first", "moved", "back", "moved", "back"]
        );
    }
    let mut lines = scene.fixture.proxy.events("late_request").into_iter();
    assert!(lines.all(|line| line["reason"] == "old_connection"));

    // The broker that has the first commit is no longer the coordinator when the second comes.
    let mut behind = scene.producer(Library::Aiokafka, Place::BehindTheProxy);
    behind.open("committed").unwrap();
    let held = behind.hold_next(testbed::Api::EndTxn, Meanwhile::Silence);
    std::thread::scope(|scope| {
        let commit = scope.spawn(|| behind.client.commit());
        held.await_held();
        move_coordinators(cluster, 1);
        scene.front.drop_connections(LossyNetwork::EVERYONE);
        commit.join().unwrap().unwrap();
    });
    behind.abort_around(held).unwrap();
    assert_eq!(behind.committed(), ["first", "committed"]);
}
