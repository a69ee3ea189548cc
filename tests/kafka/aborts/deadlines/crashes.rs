//! How soon a crashed producer is aborted, and what can still stop that abort.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::requests::{end, open, start, succeed};
use testbed::{Api, Library, PATIENCE};

use crate::aborts::crashes::{ABORTS, AFTER, WELL_PAST, in_mid_transaction};
use crate::fixture::Fixture;

fn after_kill_9_a_blocked_consumer_moves_within_the_threshold_plus_a_second(
    library: Library,
    version: u8,
) {
    let fixture = Fixture::timed(version, ABORTS);
    let producer = in_mid_transaction(&fixture, library);
    let mut consumer = fixture.client(library);
    consumer.new_producer(&["client.id=bystander"]);
    consumer.send(&fixture.name, 0, "behind it").unwrap();
    consumer.subscribe(&fixture.name, &fixture.name);
    assert_eq!(consumer.poll_values(1, PATIENCE), ["committed"]);
    assert_eq!(consumer.poll(1, Duration::from_secs(1)), []);

    let killed = Instant::now();
    producer.kill();

    assert_eq!(consumer.poll_values(1, PATIENCE), ["behind it"]);
    let waited = killed.elapsed();
    println!("the consumer moved after {waited:?}");
    assert!(
        (AFTER..AFTER + Duration::from_secs(1)).contains(&waited),
        "{waited:?}"
    );
    assert_eq!(consumer.poll(1, Duration::from_millis(500)), []);
    let line = fixture.proxy.event("abort");
    assert_eq!([&line["outcome"], &line["rule"]], ["aborted", "aborts"]);
    let method = if version == 2 {
        "EndTxn v5"
    } else {
        "InitProducerId"
    };
    assert!(line["why"].as_str().unwrap().contains(method), "{line}");
    assert_eq!(fixture.state(&fixture.name), "CompleteAbort");

    consumer.init(&fixture.name, &[]).unwrap();
    consumer.transact(&fixture.name, "the id works").unwrap();
    assert_eq!(consumer.poll_values(1, PATIENCE), ["the id works"]);
    assert_eq!(fixture.proxy.metric("fencepost_stragglers_total", ""), 1.0);
}
with_each_client_at_each_version!(
    after_kill_9_a_blocked_consumer_moves_within_the_threshold_plus_a_second
);

/// What the proxy cannot see, the second description must.
fn a_transaction_begun_on_a_direct_connection_meanwhile_is_left_alone(
    version: u8,
    new_epoch: bool,
) {
    let fixture = Fixture::timed(version, ABORTS);
    let id = &fixture.name.clone();
    let (proxied, mut producer) = fixture.open_transaction(id);
    let mut direct = fixture.direct_to_coordinator(id);

    drop(proxied);
    sleep(AFTER / 4);
    if new_epoch {
        producer = start(&mut direct, id);
    } else {
        succeed(&mut direct, Api::EndTxn, 3, &end(id, producer, true));
    }
    open(&mut direct, id, producer, id);

    sleep(WELL_PAST + AFTER);
    succeed(&mut direct, Api::EndTxn, 3, &end(id, producer, true));
    assert!(fixture.proxy.events("abort").is_empty());
}
cases!(a_transaction_begun_on_a_direct_connection_meanwhile_is_left_alone:
    by_a_successor_at_2(2, true), by_a_successor_at_0(0, true),
    on_the_same_epoch_at_2(2, false), on_the_same_epoch_at_0(0, false));
