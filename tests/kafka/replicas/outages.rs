//! Without the topic, traffic flows, aborts pause, and a metric says so.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Library, LossyNetwork, wait_until};

use crate::fixture::clusters::{self, LOSSY, LOSSY_NETWORK, THREE_BROKERS};
use crate::fixture::group::{ABORTS, AFTER, CATCH_UP, ReplicaGroup, attention};
use crate::fixture::unique_name;

/// Kills a producer during an outage that has begun.
fn traffic_flows_and_nothing_is_aborted(group: &ReplicaGroup, stale: [f64; 3]) {
    wait_until("the metrics", || {
        group.each_metric("fencepost_aborts_paused", "") == [1.0; 3]
            && group.each_metric("fencepost_state_topic_stale", "") == stale
    });
    let producer = group.in_transaction(Library::Librdkafka, &group.name);
    let used = group.each_metric("fencepost_connections", "");
    assert!(used.iter().filter(|it| **it > 0.0).count() > 1, "{used:?}");
    producer.kill();
    sleep(AFTER + Duration::from_secs(2));

    assert!(group.is_blocked() && group.events("abort").is_empty());
    assert!(
        group
            .replicas
            .iter()
            .all(|it| it.get("/readyz").unwrap().0 == 200)
    );
}

#[test]
fn with_one_replica_cut_off_traffic_flows_and_aborts_wait_for_it() {
    let network = &*LOSSY_NETWORK;
    let lossy = LossyNetwork::way_to(&THREE_BROKERS.address_on(LOSSY, 0));
    let upstreams = [THREE_BROKERS.bootstrap(), lossy, THREE_BROKERS.bootstrap()];
    let group = ReplicaGroup::on(
        Arc::clone(&THREE_BROKERS),
        unique_name(),
        &upstreams,
        ABORTS,
    );

    network.cut("fencepost");
    traffic_flows_and_nothing_is_aborted(&group, [0.0, 1.0, 0.0]);

    attention(&group.replicas[0], "replica_missing");
    let set = group.replicas[0].command(&["override", "--principal", "ANONYMOUS", "--for", "1s"]);
    set.assert(0, "has not yet reached");
    network.mend("fencepost");
    group.only_abort();
}

#[test]
fn with_the_topic_unavailable_traffic_flows_a_replica_starts_and_aborts_wait_for_it() {
    let (mut cluster, name) = (clusters::plan(1, 0).start(), unique_name());
    cluster.add_broker(1);
    cluster.create_topic_on(&format!("{name}-state"), &[vec![1]], &[]);
    let upstreams = [(); 3].map(|()| cluster.bootstrap());
    let mut group = ReplicaGroup::on(Arc::new(cluster), name, &upstreams, ABORTS);
    let doubt = group.replicas[0].event("state_topic_doubtful")["why"].take();
    assert!(
        doubt.as_str().unwrap().contains("replication factor is 1"),
        "{doubt}"
    );

    Arc::get_mut(&mut group.cluster).unwrap().stop(1);
    let launch = group.replicas.pop().unwrap().stop("TERM");
    let began = Instant::now();
    group.replicas.push(launch.ready());
    let waited = began.elapsed();
    assert!((CATCH_UP..CATCH_UP * 3).contains(&waited), "{waited:?}");
    group.replicas[2].event("not_caught_up");
    group.balancer.await_healthy(3);
    traffic_flows_and_nothing_is_aborted(&group, [1.0; 3]);

    let why = attention(&group.replicas[0], "state_topic_unavailable")["why"].take();
    assert!(why.as_str().unwrap().contains("has no leader"), "{why}");
    Arc::get_mut(&mut group.cluster).unwrap().resume(1);
    let why = group.only_abort()["why"].take();
    assert!(
        why.as_str().unwrap().contains("sent InitProducerId"),
        "{why}"
    );
}
