//! A subscription does not delay a client's exit.

use std::time::{Duration, Instant};

use testbed::Library;

use super::tap::Exchange;
use super::tapped::{Tapped, history};
use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::{begin_timed_test, rule};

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
