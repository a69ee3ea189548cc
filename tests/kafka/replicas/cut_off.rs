//! One replica cannot reach the topic, though it can serve clients.

use std::net::TcpStream;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::requests::{add_partition, end, open, start, succeed};
use testbed::{Api, Balancer, Launch, Library, LossyNetwork, wait_until};

use crate::fixture::clusters::{self, LOSSY};
use crate::fixture::group::{ReplicaGroup, SILENT_AFTER, attention, launch_shipped};
use crate::fixture::producers::EACH_KIND;
use crate::fixture::unique_name;

const CUT_OFF: usize = 2;

/// The first broker has all that clients need, and the second has only the state topic.
struct Site {
    group: ReplicaGroup,
    _way_to_clients_broker: LossyNetwork,
    way_to_topic: LossyNetwork,
}

impl Site {
    fn start() -> Self {
        let mut cluster = clusters::plan(1, 2).with_lossy_listener(LOSSY).start();
        cluster.add_broker(1);
        let name = unique_name();
        cluster.create_topic_on(&format!("{name}-state"), &[vec![1]], &[]);
        let [first, second] =
            [0, 1].map(|node| LossyNetwork::before([cluster.address_on(LOSSY, node)]));
        let lossy = LossyNetwork::way_to(&cluster.address_on(LOSSY, 0));
        let upstreams = [cluster.bootstrap(), cluster.bootstrap(), lossy];
        let launches = upstreams.map(|upstream| launch_shipped(&upstream, &name));
        let behind = Balancer::shipped("127.0.0.1", launches.into());
        Self {
            group: ReplicaGroup::start(Arc::new(cluster), name, behind),
            _way_to_clients_broker: first,
            way_to_topic: second,
        }
    }
}

#[test]
fn a_replica_that_serves_for_long_without_the_topic_causes_no_abort() {
    let Site {
        group,
        way_to_topic,
        ..
    } = &mut Site::start();
    // KafkaJS asks a random broker for its coordinator before each request, and would hang on the second.
    let libraries = EACH_KIND
        .into_iter()
        .filter(|kind| *kind != Library::KafkaJs);
    let mut producers = group.producers("spread", &Vec::from_iter(libraries));
    let id = format!("{}-moving", group.name);

    way_to_topic.cut(LossyNetwork::EVERYONE);

    let cut_at = Instant::now();
    attention(&group.replicas[0], "replica_missing");
    while cut_at.elapsed() < Duration::from_secs(65) {
        producers.open();
        sleep(SILENT_AFTER + Duration::from_secs(2));
        producers.commit();
    }
    // To the other replicas, this move looks like a crash.
    let (mut before, mut after) = (group.raw(0, 7, &id), group.raw(CUT_OFF, 7, &id));
    let producer = start(&mut before, &id);
    open(&mut before, &id, producer, &group.name);
    succeed(
        &mut after,
        Api::AddPartitionsToTxn,
        3,
        &add_partition(&id, producer, &group.name),
    );
    testbed::crash(before);
    producers.open();
    sleep(SILENT_AFTER / 2);
    assert_eq!(group.each_metric("fencepost_aborts_paused", ""), [1.0; 3]);
    way_to_topic.mend(LossyNetwork::EVERYONE);
    group.await_whole();
    sleep(SILENT_AFTER + Duration::from_secs(2));

    assert_eq!(group.events("abort").first(), None);
    producers.commit();
    succeed(&mut after, Api::EndTxn, 3, &end(&id, producer, true));
}

#[test]
fn a_replica_that_was_never_heard_serves_only_with_the_topic_or_alone() {
    let Site {
        group,
        way_to_topic,
        ..
    } = &mut Site::start();
    let restart_unheard = |group: &mut ReplicaGroup| {
        let replica = group.replicas.remove(CUT_OFF);
        let waits = replica.events("waiting_for_state_topic").len();
        let launch = replica.stop("TERM");
        way_to_topic.reset(LossyNetwork::EVERYONE);
        let replica = launch.spawn();
        wait_until("it to say why it waits", || {
            replica.events("waiting_for_state_topic").len() > waits
        });
        replica
    };

    let unheard = restart_unheard(group);

    attention(&unheard, "waiting_for_state_topic");
    sleep(Duration::from_secs(5));
    assert_eq!(unheard.get("/readyz").unwrap().0, 503);
    for address in [unheard.bootstrap(), unheard.address(0)] {
        assert!(TcpStream::connect(address).is_err());
    }
    way_to_topic.mend(LossyNetwork::EVERYONE);
    group.replicas.push(unheard.ready());
    group.await_whole();
    let status = group.replicas[CUT_OFF].api("status").to_string();
    assert!(!status.contains("waiting_for_state_topic"), "{status}");

    let unheard = restart_unheard(group);
    group.replicas.clear();
    unheard.ready();
}

#[test]
fn a_replica_that_was_never_heard_drains_and_exits_when_others_come_with_the_topic() {
    let Site {
        group,
        way_to_topic,
        ..
    } = &mut Site::start();
    let mut launches = Vec::from_iter(group.replicas.drain(..).map(|replica| replica.stop("INT")));
    way_to_topic.reset(LossyNetwork::EVERYONE);
    let mut unheard = launches.remove(CUT_OFF).ready();
    group.balancer.await_healthy(1);
    let mut producers = group.producers("early", &[Library::Librdkafka, Library::Sarama]);

    producers.work_during(|| {
        group
            .replicas
            .extend(launches.into_iter().map(Launch::ready));
        assert_eq!(unheard.exit_code(), Some(1));
    });

    let log = unheard.log();
    assert!(log.contains("has never reached the state topic"), "{log}");
    assert_eq!(log.matches(r#""event":"stopping""#).count(), 2, "{log}");
    assert_eq!(group.cluster.aborted_transactions(&group.name), [0; 3]);
    let restarted = unheard.into_launch().spawn();
    wait_until("its admin port", || restarted.get("/readyz").is_some());
    attention(&restarted, "waiting_for_state_topic");
    way_to_topic.mend(LossyNetwork::EVERYONE);
    restarted.ready();
}
