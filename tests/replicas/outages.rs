//! Without the topic, traffic flows, aborts pause, and a metric says so.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Cluster, Library, LossyNetwork, PATIENCE, wait_until};

use crate::scene::*;

/// Kills a producer during an outage that has begun.
fn traffic_flows_and_nothing_is_aborted(scene: &Scene, stale: [f64; 3]) {
    wait_until("the metrics", || {
        scene.each_metric("fencepost_aborts_paused", "") == [1.0; 3]
            && scene.each_metric("fencepost_state_topic_stale", "") == stale
    });
    let producer = scene.in_transaction(Library::Librdkafka, &scene.name);
    let used = scene.each_metric("fencepost_connections", "");
    assert!(used.iter().filter(|it| **it > 0.0).count() > 1, "{used:?}");
    producer.kill();
    sleep(AFTER + Duration::from_secs(2));

    assert!(scene.is_blocked() && scene.events("abort").is_empty());
    assert!(
        scene
            .replicas
            .iter()
            .all(|it| it.get("/readyz").unwrap().0 == 200)
    );
}

#[test]
fn with_one_replica_cut_off_traffic_flows_and_aborts_wait_for_it() {
    let network = LossyNetwork::before((0..3).map(|node| SHARED.address_on(LOSSY, node)));
    let lossy = LossyNetwork::way_to(&SHARED.address_on(LOSSY, 0));
    let upstreams = [SHARED.bootstrap(), lossy, SHARED.bootstrap()];
    let scene = Scene::patient(
        Arc::clone(&SHARED),
        fresh_name(),
        &upstreams,
        (ABORTS, PATIENCE),
    );

    network.cut("fencepost");
    traffic_flows_and_nothing_is_aborted(&scene, [0.0, 1.0, 0.0]);

    attention(&scene.replicas[0], "replica_missing");
    let set = scene.replicas[0].command(&["override", "--principal", "ANONYMOUS", "--for", "1s"]);
    set.assert(0, "has not yet reached");
    network.mend("fencepost");
    scene.only_abort();
}

#[test]
fn with_the_topic_unavailable_traffic_flows_a_replica_starts_and_aborts_wait_for_it() {
    let (mut cluster, name) = (Cluster::plan(1, 0).start(), fresh_name());
    cluster.add_broker(1);
    cluster.create_topic_on(&format!("{name}-state"), &[vec![1]], &[]);
    let upstreams = [(); 3].map(|()| cluster.bootstrap());
    let mut scene = Scene::on(Arc::new(cluster), name, &upstreams, ABORTS);
    let doubt = scene.replicas[0].event("state_topic_doubtful")["why"].take();
    assert!(
        doubt.as_str().unwrap().contains("replication factor is 1"),
        "{doubt}"
    );

    Arc::get_mut(&mut scene.cluster).unwrap().stop(1);
    let launch = scene.replicas.pop().unwrap().stop("TERM");
    let began = Instant::now();
    scene.replicas.push(launch.ready());
    let waited = began.elapsed();
    assert!((CATCH_UP..CATCH_UP * 3).contains(&waited), "{waited:?}");
    scene.replicas[2].event("not_caught_up");
    scene.balancer.await_healthy(3);
    traffic_flows_and_nothing_is_aborted(&scene, [1.0; 3]);

    let why = attention(&scene.replicas[0], "state_topic_unavailable")["why"].take();
    assert!(why.as_str().unwrap().contains("has no leader"), "{why}");
    Arc::get_mut(&mut scene.cluster).unwrap().resume(1);
    let why = scene.only_abort()["why"].take();
    assert!(
        why.as_str().unwrap().contains("after InitProducerId"),
        "{why}"
    );
}
