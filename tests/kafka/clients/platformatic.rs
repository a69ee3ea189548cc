//! @platformatic/kafka, whose first InitProducerId has the producer id 0 and the epoch 0, where other
//! libraries send -1.

use testbed::Library;

use super::{assert_reads, assert_untroubled, enforcing};

#[test]
fn with_a_stable_id_it_commits_and_aborts() {
    let fixture = enforcing("");
    let mut producer = fixture.client(Library::Platformatic);
    producer.init(&fixture.name, &[]).unwrap();

    producer.transact(&fixture.name, "first").unwrap();
    producer.begin().unwrap();
    producer.send(&fixture.name, 0, "aborted").unwrap();
    producer.abort().unwrap();
    producer.transact(&fixture.name, "second").unwrap();

    let mut consumer = fixture.client(Library::Librdkafka);
    consumer.subscribe(&fixture.name, &fixture.name);
    assert_reads(&mut consumer, &["first", "second"].map(String::from));
    assert_untroubled(&fixture, &producer.peers());
}

#[test]
fn its_default_id_is_refused_as_random_and_logged() {
    let fixture = enforcing("");
    let mut producer = fixture.client(Library::Platformatic);
    // With no transactional id, the library makes up a UUID.
    producer.new_producer(&["enable.idempotence=true"]);

    let error = producer.begin().expect_err("the id was admitted");

    assert!(error.to_lowercase().contains("authorization"), "{error}");
    let line = fixture.proxy.event_with("refusal", "reason", "random_id");
    assert_eq!(line["mode"], "enforce", "{line}");
    assert!(line["why"].to_string().contains("UUID"), "{line}");
}
