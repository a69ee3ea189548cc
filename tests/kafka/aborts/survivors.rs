//! A Java producer that turns out to be alive after fencepost has aborted its transaction.

use testbed::{Client, Library};

use crate::fixture::{Fixture, rule};

#[derive(Clone, Copy, PartialEq)]
pub enum Abort {
    ByRule,
    ByHand,
    BeforeARestart,
}

type Call = fn(&mut Client, &str) -> Result<(), String>;
const NEXT_CALLS: [Call; 3] = [
    |producer, topic| producer.send(topic, 0, "lost"),
    |producer, topic| producer.send_offset(topic, 0, 1),
    |producer, _| producer.commit(),
];

fn fixture_for(version: u8, abort: Abort) -> Fixture {
    match abort {
        Abort::ByHand => Fixture::at_version(version, ""),
        _ => Fixture::at_version(version, &rule("abort_no_writes_after = '1s'")),
    }
}

/// Opens a transaction under a new id, and has it aborted.
fn abort_one(mut fixture: Fixture, producer: &mut Client, id: &str, abort: Abort) -> Fixture {
    producer.init(id, &[]).unwrap();
    producer.begin().unwrap();
    producer.send(&fixture.name, 0, "aborted").unwrap();
    if abort == Abort::ByHand {
        fixture.abort(&["--id", id, "--yes"]).assert(0, "Aborted");
        return fixture;
    }
    let line = fixture.proxy.event_with("abort", "transactional_id", id);
    assert_eq!(line["outcome"], "aborted");
    if abort == Abort::BeforeARestart {
        fixture.proxy = fixture.proxy.stop("KILL").ready();
    }
    fixture
}

fn at_version_2_it_aborts_and_carries_on_whatever_its_next_call(abort: Abort) {
    let mut fixture = fixture_for(2, abort);
    let mut producer = fixture.client(Library::Java);
    producer.subscribe(&format!("{}-group", fixture.name), &fixture.name);

    for (name, call) in ["a", "b", "c"].into_iter().zip(NEXT_CALLS) {
        let id = format!("{}-{name}", fixture.name);
        fixture = abort_one(fixture, &mut producer, &id, abort);
        call(&mut producer, &fixture.name).unwrap_err();

        producer.abort().unwrap();
        producer.transact(&fixture.name, name).unwrap();
    }

    assert_eq!(fixture.committed(), ["a", "b", "c"]);
}
cases!(at_version_2_it_aborts_and_carries_on_whatever_its_next_call:
    by_rule(super::Abort::ByRule), by_hand(super::Abort::ByHand),
    before_a_restart(super::Abort::BeforeARestart));

#[test]
fn at_version_0_it_must_stop_and_is_never_told_that_it_is_fenced() {
    let mut fixture = fixture_for(0, Abort::ByRule);
    let mut producer = fixture.client(Library::Java);
    producer.subscribe(&format!("{}-group", fixture.name), &fixture.name);

    for (name, call) in ["a", "b", "c"].into_iter().zip(NEXT_CALLS) {
        let id = format!("{}-{name}", fixture.name);
        fixture = abort_one(fixture, &mut producer, &id, Abort::ByRule);

        for error in [call(&mut producer, &fixture.name), producer.abort()] {
            let error = error.unwrap_err();
            assert!(!error.contains("ProducerFenced"), "{name}: {error}");
        }
    }

    assert_eq!(fixture.committed(), [""; 0]);
}

fn once_a_successor_has_the_id_it_is_told_that_it_is_fenced(through_the_proxy: bool) {
    let fixture = fixture_for(2, Abort::ByHand);
    let mut producer = fixture.client(Library::Java);
    let id = fixture.name.clone();
    let fixture = abort_one(fixture, &mut producer, &id, Abort::ByHand);
    let mut successor = match through_the_proxy {
        true => fixture.raw_to_coordinator(&id),
        false => fixture.direct_to_coordinator(&id),
    };
    testbed::requests::start(&mut successor, &id);

    let error = producer.commit().unwrap_err();

    assert!(error.contains("ProducerFenced"), "{error}");
}
cases!(once_a_successor_has_the_id_it_is_told_that_it_is_fenced: proxied(true), direct(false));
