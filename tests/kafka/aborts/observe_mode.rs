//! What observe mode reports of the aborts that it would make.

use std::thread::sleep;
use std::time::Duration;

use testbed::requests::{end, fresh_init, succeed};
use testbed::{Api, Library, wait_until};

use crate::fixture::{Fixture, rule};

const AFTER: Duration = Duration::from_secs(2);

#[test]
fn observe_mode_tells_of_each_trigger_and_then_that_the_producer_committed() {
    let keys = "mode = 'observe'
        abort_silent_after = '2s'
        abort_no_writes_after = '3s'
        abort_open_after = '4s'";
    let fixture = Fixture::new(&rule(keys));
    let mut producer = fixture.in_transaction(Library::Librdkafka, &fixture.name, &[]);
    // This shows its heartbeat.
    sleep(AFTER);
    producer.signal("STOP");
    let triggers = ["silent", "no_writes", "open"];
    for trigger in triggers {
        let line = fixture.proxy.event_with("abort", "reason", trigger);
        assert_eq!(line["outcome"], "observed");
    }
    sleep(AFTER);

    producer.signal("CONT");
    producer.commit().unwrap();

    for trigger in triggers {
        let line = fixture.proxy.event_with("hindsight", "reason", trigger);
        assert_eq!(line["outcome"], "committed");
        assert!(line["longest_ms"].as_u64() > Some(3_500), "{line}");
    }
    let committed = fixture
        .proxy
        .metric("fencepost_hindsights_total", "committed");
    assert_eq!(committed, 3.0);
    assert_eq!(fixture.proxy.events("abort").len(), 3);
}

#[test]
fn observe_mode_tells_how_an_abandoned_transaction_ended() {
    let keys = "mode = 'observe'\nabort_disconnected_after = '1s'";
    let fixture = Fixture::new(&rule(keys));
    let outcomes = ["committed", "rolled_back", "replaced"];
    let ids = outcomes.map(|outcome| format!("{}-{outcome}", fixture.name));
    let opened = ids.each_ref().map(|id| fixture.open_transaction(id));
    let producers = opened.each_ref().map(|(_, producer)| *producer);
    testbed::crash(opened);
    wait_until("three reports", || fixture.proxy.events("abort").len() == 3);

    for (n, (id, outcome)) in ids.iter().zip(outcomes).enumerate() {
        let (api, request) = match outcome {
            "replaced" => (Api::InitProducerId, fresh_init(id)),
            _ => (Api::EndTxn, end(id, producers[n], outcome == "committed")),
        };
        succeed(&mut fixture.raw_to_coordinator(id), api, 3, &request);

        let line = fixture
            .proxy
            .event_with("hindsight", "transactional_id", id);
        assert_eq!(
            [&line["reason"], &line["outcome"]],
            ["disconnected", outcome]
        );
    }
}
