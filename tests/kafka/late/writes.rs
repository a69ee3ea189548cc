//! A late Produce or TxnOffsetCommit.

use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::json;
use testbed::requests::{self, end, error, open, produce_in, start, succeed};
use testbed::{Api, Library, LossyNetwork, Meanwhile, Raw, wait_for};

use super::{Place, Producer, Scene};
use crate::fixture::clusters::LOSSY;
use crate::fixture::{committed, new_topic};

fn committed_offset(producer: &Producer<'_>) -> i64 {
    let Producer { id, cluster, .. } = producer;
    let request = json!({"groupId": id, "requireStable": true,
        "topics": [{"name": id, "partitionIndexes": [0]}]});
    wait_for("a stable offset", || {
        let response = cluster.call(
            cluster.group_coordinator_of(id),
            Api::OffsetFetch,
            7,
            &request,
        );
        let offset = response["topics"][0]["partitions"][0]["committedOffset"].as_i64();
        offset.filter(|_| error(&response) == 0)
    })
}

/// Commits the offset 1 with a second TxnOffsetCommit, and gives the first.
fn commit_offset_twice(producer: &mut Producer<'_>) -> testbed::HeldRequest {
    producer.client.subscribe(&producer.id, &producer.id);
    assert_eq!(producer.client.poll_values(1, testbed::PATIENCE), ["first"]);
    producer.open("second").unwrap();
    let held = producer.hold_next(Api::TxnOffsetCommit, Meanwhile::Close);
    producer.client.send_offset(&producer.id, 0, 1).unwrap();
    producer.client.commit().unwrap();
    held
}

fn a_late_offset_commit_undoes_the_next_only_on_a_direct_connection(library: Library) {
    let scene = Scene::new("");
    for (place, offset) in [(Place::Direct, 1), (Place::BeforeTheProxy, 2)] {
        let mut producer = scene.producer(library, place);
        let held = commit_offset_twice(&mut producer);

        producer.open("third").unwrap();
        producer.client.send_offset(&producer.id, 0, 2).unwrap();
        // sarama sends its offsets only as it commits.
        let end = producer.hold_next(Api::EndTxn, Meanwhile::Silence);
        thread::scope(|scope| {
            let commit = scope.spawn(|| producer.client.commit());
            end.await_held();
            held.release();
            end.release();
            commit.join().unwrap().unwrap();
        });

        assert_eq!(committed_offset(&producer), offset, "{place:?}");
    }
    assert_eq!(scene.logged("old_connection")["request"], "TxnOffsetCommit");
}
cases!(a_late_offset_commit_undoes_the_next_only_on_a_direct_connection:
    librdkafka(testbed::Library::Librdkafka), sarama(testbed::Library::Sarama),
    aiokafka(testbed::Library::Aiokafka), kafka_python(testbed::Library::KafkaPython),
    old_java(testbed::Library::OldJava));

#[test]
fn an_offset_commit_that_is_never_answered_costs_an_epoch() {
    let scene = Scene::new("");
    let mut producer = scene.producer(Library::Librdkafka, Place::BehindTheProxy);
    let held = commit_offset_twice(&mut producer);

    assert!(producer.open("refused").is_err());
    producer.client.abort().unwrap();
    producer.open("third").unwrap();
    producer.client.send_offset(&producer.id, 0, 2).unwrap();
    held.release();
    producer.client.commit().unwrap();

    assert_eq!(committed_offset(&producer), 2);
}

fn the_broker_drops_the_late_copy_of_a_produce(library: Library) {
    let scene = Scene::new("");
    let mut producer = scene.producer(library, Place::Direct);
    let held = producer.hold_next(Api::Produce, Meanwhile::Close);
    producer.open("aborted").unwrap();
    producer.client.abort().unwrap();

    producer.open("committed").unwrap();
    held.release();
    producer.client.commit().unwrap();

    assert_eq!(producer.committed(), ["first", "committed"]);
}
cases!(the_broker_drops_the_late_copy_of_a_produce:
    librdkafka(testbed::Library::Librdkafka), old_java(testbed::Library::OldJava));

/// A library gives a Produce up only after all of its retries have failed, so single requests stand for it.
fn a_produce_that_was_given_up_joins_the_next_transaction_only_on_a_direct_connection(
    place: Place,
) {
    let scene = Scene::new("");
    let (cluster, proxy) = (&scene.fixture.cluster, &scene.fixture.proxy);
    let id = &new_topic(cluster);
    let connect = |node| {
        Raw::connect(&LossyNetwork::way_to(&match place {
            Place::Direct => cluster.address_on(LOSSY, node),
            _ => proxy.address(node),
        }))
    };
    let network = match place {
        Place::BeforeTheProxy => &scene.front,
        _ => scene.back,
    };
    let mut coordinator = connect(cluster.coordinator_of(id));
    let mut leader = connect(cluster.leaders(id)[0]);
    succeed(&mut leader, Api::ApiVersions, 3, &requests::api_versions());
    let producer = start(&mut coordinator, id);
    open(&mut coordinator, id, producer, id);
    let held = network.hold_next(Api::Produce, id, Meanwhile::Silence);
    leader.send(Api::Produce, 9, &produce_in(cluster, id, producer, id, 0));
    held.await_held();
    sleep(Duration::from_secs(1));
    drop(leader);
    succeed(&mut coordinator, Api::EndTxn, 3, &end(id, producer, false));

    if place == Place::BehindTheProxy {
        let next = requests::add_partition(id, producer, id);
        assert_eq!(
            error(&coordinator.call(Api::AddPartitionsToTxn, 3, &next)),
            47
        );
        scene.logged("needs_new_epoch");
        return;
    }
    open(&mut coordinator, id, producer, id);
    held.release();
    succeed(&mut coordinator, Api::EndTxn, 3, &end(id, producer, true));

    assert_eq!(
        committed(cluster, id).len(),
        usize::from(place == Place::Direct)
    );
}
cases!(a_produce_that_was_given_up_joins_the_next_transaction_only_on_a_direct_connection:
    direct(super::Place::Direct), before_the_proxy(super::Place::BeforeTheProxy),
    behind_the_proxy(super::Place::BehindTheProxy));
