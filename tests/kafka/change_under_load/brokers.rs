//! The cluster changes under one load and one proxy process.

use std::time::Duration;

use testbed::{Access, Client, Cluster, Library, Proxy, wait_until};

use super::guarded_cluster::{GuardedCluster, UPSTREAM};
use super::idlers::Idlers;
use super::journal::PARTITIONS;
use super::load::Load;
use super::workers::{TOPIC, init};
use crate::fixture::schedule;

/// The leaders of these topics' partitions are the coordinators.
const COORDINATING: [&str; 2] = ["__transaction_state", "__consumer_offsets"];
const FOUNDERS: [i64; 3] = [0, 1, 2];
/// Longer than every threshold, and shorter than a broker's session.
const STALL: Duration = Duration::from_secs(7);
const NEWCOMER: i64 = 3;
const WITH_NEWCOMER: [i64; 3] = [NEWCOMER, 0, 1];

#[test]
#[ignore = "slow: scripts/test --slow change_under_load:: runs it"]
fn nothing_is_lost_doubled_or_sent_direct_while_the_cluster_changes() {
    schedule::run_alone();
    let mut guarded = GuardedCluster::new(0);
    place_everything(&guarded.cluster, FOUNDERS);
    let proxy = guarded.launch().ready();
    let load = Load::start(&proxy.bootstrap(), &Access::default());
    load.await_progress("the start");
    let cluster = &mut guarded.cluster;
    let idlers = Idlers::start(cluster, &proxy);

    move_leaders_and_coordinators(cluster, &load, [1, 2, 0]);
    crash_a_producer(&proxy, &load, "crashed-at-0", "InitProducerId");
    raise_transaction_version(cluster, &load);
    crash_a_producer(&proxy, &load, "crashed-at-2", "EndTxn v5");
    restart_each_broker(cluster, &load);
    await_protocol_v2(cluster);
    move_leaders_and_coordinators(cluster, &load, [2, 0, 1]);
    cluster.stall(2, STALL);
    load.await_progress("a broker stalled");
    add_a_broker(cluster, &load);
    move_the_first_upstream_broker(cluster, &load, &proxy);
    remove_the_added_broker(cluster, &load);

    idlers.commit();
    guarded.verify(load, &proxy, &["crashed-at-0", "crashed-at-2"]);
}

/// Puts a topic on these nodes, with partition `n` led by `nodes[n]`.
fn place(cluster: &Cluster, topic: &str, nodes: [i64; 3]) {
    let led_by = |n| [&nodes[n..], &nodes[..n]].concat();
    let layout: Vec<_> = (0..nodes.len()).map(led_by).collect();
    cluster.reassign(topic, &layout);
}

fn place_everything(cluster: &Cluster, nodes: [i64; 3]) {
    for topic in [TOPIC].iter().chain(&COORDINATING) {
        place(cluster, topic, nodes);
    }
}

fn coordinators(cluster: &Cluster) -> Vec<i64> {
    let ids = Load::transactional_ids().into_iter();
    let of_groups = Load::groups().map(|group| cluster.group_coordinator_of(&group));
    let of_ids = ids.map(|id| cluster.coordinator_of(&id));
    of_ids.chain(of_groups).collect()
}

#[track_caller]
fn assert_each_moved(before: &[i64], after: &[i64]) {
    let moved = before.iter().zip(after).all(|(was, is)| was != is);
    assert!(moved, "from {before:?} to {after:?}");
}

fn move_leaders_and_coordinators(cluster: &Cluster, load: &Load, nodes: [i64; 3]) {
    let before = cluster.leaders(TOPIC);
    place(cluster, TOPIC, nodes);
    assert_each_moved(&before, &cluster.leaders(TOPIC));
    load.await_progress("the leaders moved");

    let before = coordinators(cluster);
    for topic in COORDINATING {
        place(cluster, topic, nodes);
        load.await_progress(&format!("the coordinators of {topic} moved"));
    }
    assert_each_moved(&before, &coordinators(cluster));
}

/// Its transaction blocks the load's consumers until the proxy aborts it.
fn crash_a_producer(proxy: &Proxy, load: &Load, id: &str, method: &str) {
    let mut producer = Client::start(Library::Librdkafka, &proxy.bootstrap());
    init(&mut producer, id, &[]);
    producer.begin().unwrap();
    for partition in 0..PARTITIONS {
        producer.send(TOPIC, partition.into(), id).unwrap();
    }
    testbed::crash(producer);

    let line = proxy.event_with("abort", "transactional_id", id);
    assert_eq!(line["outcome"], "aborted", "{line}");
    assert!(line["why"].as_str().unwrap().contains(method), "{line}");
    load.await_progress(&format!("an abort by {method}"));
}

fn raise_transaction_version(cluster: &Cluster, load: &Load) {
    let levels = || FOUNDERS.map(|node| cluster.transaction_version(node));
    assert_eq!(levels(), [0; 3]);
    cluster.raise_transaction_version(2);
    assert_eq!(levels(), [2; 3]);
    load.await_progress("transaction.version was raised");
}

/// Java learns of the raised level when it next connects. From then on every transaction of its
/// running producer has a new epoch.
fn await_protocol_v2(cluster: &Cluster) {
    let epoch = || cluster.describe("java-transactional")["producerEpoch"].as_i64();
    let goal = epoch().map(|now| now + 3);
    wait_until("Java to speak protocol v2", || epoch() >= goal);
}

fn restart_each_broker(cluster: &mut Cluster, load: &Load) {
    for node in FOUNDERS {
        assert!(cluster.leaders(TOPIC).contains(&node));
        cluster.stop(node);
        load.await_progress(&format!("node {node} stopped"));
        assert!(!cluster.leaders(TOPIC).contains(&node));
        cluster.resume(node);
        place_everything(cluster, FOUNDERS);
        load.await_progress(&format!("node {node} came back"));
    }
}

fn add_a_broker(cluster: &mut Cluster, load: &Load) {
    cluster.add_broker(NEWCOMER);
    place_everything(cluster, WITH_NEWCOMER);
    load.await_progress("a broker was added");
    assert!(cluster.leaders(TOPIC).contains(&NEWCOMER));
}

/// This leaves the first address of `--upstream` dead for good.
fn move_the_first_upstream_broker(cluster: &mut Cluster, load: &Load, proxy: &Proxy) {
    let before = cluster.address_on(UPSTREAM, 0);
    cluster.stop(0);
    let mut latecomer = Client::start(Library::Librdkafka, &proxy.bootstrap());
    init(&mut latecomer, "latecomer", &[]);

    cluster.resume_elsewhere(0);
    assert_ne!(cluster.address_on(UPSTREAM, 0), before);
    place_everything(cluster, WITH_NEWCOMER);
    load.await_progress("a broker moved to a new address");
    assert!(cluster.leaders(TOPIC).contains(&0));
}

fn remove_the_added_broker(cluster: &mut Cluster, load: &Load) {
    place_everything(cluster, FOUNDERS);
    cluster.stop(NEWCOMER);
    assert!(cluster.registered().contains(&NEWCOMER));
    cluster.unregister(NEWCOMER);
    assert_eq!(cluster.registered(), FOUNDERS);
    load.await_progress("a broker was removed");
}
