//! A subscribed client that closes.

use std::time::{Duration, Instant};

use testbed::requests::{end, error, open, start, succeed};
use testbed::{Api, Library};

use super::requests::{NEWEST_JAVA, is_offered, push_of, subscribe};
use super::tap::Exchange;
use super::tapped::{SILENT, Tapped, history};
use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::{Fixture, begin_timed_test, rule};

/// Some releases of Java make a subscribed consumer wait for its last push, and librdkafka and
/// franz-go wait for up to a second.
fn a_subscribed_client_closes_without_waiting_for_its_next_push(library: Library) {
    begin_timed_test();
    let tapped = Tapped::on(&THREE_BROKERS, "", &rule("abort_silent_after = '3m'"));
    let (mut producer, mut consumer) =
        (tapped.in_transaction(library, &[]), tapped.client(library));
    producer.commit().unwrap();
    tapped.subscribe(&mut consumer, library, Some("billing"));
    if library.is_java() {
        assert_eq!(consumer.poll_values(1, testbed::PATIENCE), ["open"]);
    }
    assert_eq!(history(&tapped.tap, 1).exchanges, [Exchange::Subscribe(0)]);

    let began = Instant::now();
    consumer.leave();
    let consumer_took = began.elapsed();
    producer.exit().unwrap();
    let producer_took = began.elapsed() - consumer_took;

    let limit = Duration::from_secs(1);
    assert!(consumer_took < limit, "{consumer_took:?}");
    assert!(producer_took < limit, "{producer_took:?}");
}
with_each_pusher!(a_subscribed_client_closes_without_waiting_for_its_next_push);

/// Java marks a push as its last when `close()` begins, and another thread may still commit.
fn silence_counts_only_after_a_push_that_is_not_the_last(is_last: bool) {
    let fixture = Fixture::new(&rule(SILENT));
    let (id, mut raw) = (&fixture.name, fixture.raw_to_coordinator(&fixture.name));
    assert!(is_offered(&mut raw, NEWEST_JAVA));
    let subscription = subscribe(&mut raw);
    let producer = start(&mut raw, id);
    open(&mut raw, id, producer, &fixture.name);

    for terminating in [false, is_last] {
        let mut push = push_of(&subscription, id, 0);
        push["terminating"] = terminating.into();
        assert_eq!(error(&raw.call(Api::PushTelemetry, 0, &push)), 0);
    }

    if is_last {
        fixture.proxy.event_with("spared", "reason", "no_heartbeat");
        succeed(&mut raw, Api::EndTxn, 5, &end(id, producer, true));
    } else {
        assert_eq!(fixture.proxy.event("abort")["reason"], "silent");
    }
}
cases!(silence_counts_only_after_a_push_that_is_not_the_last: last(true), not_last(false));
