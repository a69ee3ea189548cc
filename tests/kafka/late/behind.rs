//! A request that is late between the proxy and the broker, or is never answered.

use std::thread;

use testbed::{Api, Library, LossyNetwork, Meanwhile};

use super::{Place, Scene};

fn the_retry_waits_for_the_answer_to_the_first_commit(library: Library) {
    let scene = Scene::new("");
    let mut producer = scene.producer(library, Place::BehindTheProxy);
    producer.open("committed").unwrap();
    let held = producer.hold_next(Api::EndTxn, Meanwhile::Silence);

    thread::scope(|scope| {
        let commit = scope.spawn(|| producer.client.commit());
        held.await_held();
        scene.front.drop_connections(LossyNetwork::EVERYONE);
        assert_eq!(scene.logged("earlier_unanswered")["request"], "EndTxn");
        held.release();
        commit.join().unwrap().unwrap();
    });
    producer.open("aborted").unwrap();
    producer.client.abort().unwrap();

    assert_eq!(producer.committed(), ["first", "committed"]);
    assert_eq!(producer.cluster.describe(&producer.id)["producerEpoch"], 0);
}
cases!(the_retry_waits_for_the_answer_to_the_first_commit:
    librdkafka(testbed::Library::Librdkafka), sarama(testbed::Library::Sarama),
    aiokafka(testbed::Library::Aiokafka), kafka_python(testbed::Library::KafkaPython),
    old_java(testbed::Library::OldJava));

/// A library that `recovers` takes the new epoch by itself. Any other needs a new producer.
fn a_commit_that_is_never_answered_costs_an_epoch(library: Library, recovers: bool) {
    let scene = Scene::new("");
    let mut producer = scene.producer(library, Place::BehindTheProxy);
    let held = producer.commit_twice(Meanwhile::Close);

    assert!(producer.open("refused").is_err());
    assert_eq!(
        scene.logged("needs_new_epoch")["request"],
        "AddPartitionsToTxn"
    );
    match recovers {
        true => producer.client.abort().unwrap(),
        false => producer.client.init(&producer.id, &[]).unwrap(),
    }
    producer.abort_around(held).unwrap();
    producer.client.transact(&producer.id, "last").unwrap();

    assert_eq!(producer.committed(), ["first", "committed", "last"]);
}
cases!(a_commit_that_is_never_answered_costs_an_epoch:
    librdkafka(testbed::Library::Librdkafka, true), sarama(testbed::Library::Sarama, true),
    aiokafka(testbed::Library::Aiokafka, false), kafka_python(testbed::Library::KafkaPython, false),
    old_java(testbed::Library::OldJava, true));

#[test]
fn an_addition_that_is_never_answered_costs_nothing() {
    let scene = Scene::new("");
    let mut producer = scene.producer(Library::Librdkafka, Place::BehindTheProxy);
    let held = producer.hold_next(Api::AddPartitionsToTxn, Meanwhile::Close);

    producer.client.transact(&producer.id, "second").unwrap();
    producer.open("third").unwrap();
    held.release();
    producer.client.commit().unwrap();

    assert_eq!(producer.committed(), ["first", "second", "third"]);
}
