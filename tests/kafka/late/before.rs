//! A request that is late between the client and the proxy, beside the same on a direct connection.

use testbed::{Api, Library, Meanwhile};

use super::{Place, Scene};

fn a_late_commit_is_read_only_on_a_direct_connection(library: Library) {
    check_late_commit(library, Meanwhile::Close);
}
cases!(a_late_commit_is_read_only_on_a_direct_connection:
    librdkafka(testbed::Library::Librdkafka), sarama(testbed::Library::Sarama),
    aiokafka(testbed::Library::Aiokafka), kafka_python(testbed::Library::KafkaPython),
    old_java(testbed::Library::OldJava));

#[test]
fn a_commit_that_outlasts_the_request_timeout_is_read_only_on_a_direct_connection() {
    check_late_commit(Library::OldJava, Meanwhile::Silence);
}

fn check_late_commit(library: Library, meanwhile: Meanwhile) {
    let scene = Scene::new("");
    let mut direct = scene.producer(library, Place::Direct);
    let held = direct.commit_twice(meanwhile);
    assert!(direct.abort_around(held).is_err());
    assert_eq!(direct.committed(), ["first", "committed", "aborted"]);

    let mut proxied = scene.producer(library, Place::BeforeTheProxy);
    let held = proxied.commit_twice(meanwhile);
    proxied.abort_around(held).unwrap();
    proxied.client.transact(&proxied.id, "last").unwrap();

    assert_eq!(proxied.committed(), ["first", "committed", "last"]);
    let line = scene.logged("old_connection");
    assert_eq!(line["transactional_id"], proxied.id);
    assert_eq!(line["request"], "EndTxn");
    assert_eq!(line["message"], "stopped a request");
    let proxy = &scene.fixture.proxy;
    assert_eq!(
        proxy.metric("fencepost_late_requests_total", "old_connection"),
        1.0
    );
    proxy
        .command(&["why", &proxied.id])
        .assert(0, "stopped a request");
}

/// KafkaJS never sends an EndTxn again, and begins no transaction after one that has failed.
#[test]
fn kafkajs_has_no_next_transaction_for_a_late_commit_to_end() {
    let scene = Scene::new("");
    for place in [Place::Direct, Place::BeforeTheProxy] {
        let mut producer = scene.producer(Library::KafkaJs, place);
        producer.open("in doubt").unwrap();
        let held = producer.hold_next(Api::EndTxn, Meanwhile::Close);

        assert!(producer.client.commit().is_err());
        assert!(producer.client.abort().is_err());
        assert!(producer.open("next").is_err());

        held.release();
        assert_eq!(producer.committed(), ["first", "in doubt"]);
    }
}

fn a_late_abort_tears_a_transaction_only_on_a_direct_connection(library: Library) {
    let scene = Scene::new("");
    for (place, expected) in [
        (Place::Direct, &["first"][..]),
        (Place::BeforeTheProxy, &["first", "first half"]),
    ] {
        let mut producer = scene.producer(library, place);
        producer.open("aborted").unwrap();
        let held = producer.hold_next(Api::EndTxn, Meanwhile::Close);
        producer.client.abort().unwrap();

        producer.open("first half").unwrap();
        held.release();
        producer
            .client
            .send(&producer.id, 1, "second half")
            .unwrap();
        producer.client.commit().unwrap();

        assert_eq!(producer.committed(), expected, "{place:?}");
    }
}
cases!(a_late_abort_tears_a_transaction_only_on_a_direct_connection:
    librdkafka(testbed::Library::Librdkafka), old_java(testbed::Library::OldJava));

fn a_late_addition_opens_an_empty_transaction_only_on_a_direct_connection(api: Api) {
    let scene = Scene::new("");
    for (place, state) in [
        (Place::Direct, "Ongoing"),
        (Place::BeforeTheProxy, "CompleteCommit"),
    ] {
        let mut producer = scene.producer(Library::Librdkafka, place);
        producer.client.assign(&producer.id, &producer.id);
        let held = producer.hold_next(api, Meanwhile::Close);
        producer.open("committed").unwrap();
        producer.client.send_offset(&producer.id, 0, 1).unwrap();
        producer.client.commit().unwrap();
        assert_eq!(producer.state(), "CompleteCommit");

        held.release();

        assert_eq!(producer.state(), state, "{place:?}");
    }
}
cases!(a_late_addition_opens_an_empty_transaction_only_on_a_direct_connection:
    of_partitions(testbed::Api::AddPartitionsToTxn), of_offsets(testbed::Api::AddOffsetsToTxn));

#[test]
fn observe_mode_reports_a_late_commit_and_lets_it_pass() {
    let scene = Scene::new("[default]\nmode = 'observe'");
    let mut producer = scene.producer(Library::Librdkafka, Place::BeforeTheProxy);
    let held = producer.commit_twice(Meanwhile::Close);

    assert!(producer.abort_around(held).is_err());

    assert_eq!(producer.committed(), ["first", "committed", "aborted"]);
    assert_eq!(
        scene.logged("old_connection")["message"],
        "would stop a request"
    );
}
