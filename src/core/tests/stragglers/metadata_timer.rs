//! `abort_silent_after`, for a producer whose heartbeat is Metadata on a timer.

use std::time::Duration;

use super::{SILENT_10S, in_transaction, in_transaction_as, produce_slowly};
use crate::abort::SkipReason::NoHeartbeat;
use crate::base::{CloseCause, RequestOutcome};
use crate::policy::Trigger;
use crate::tests::harness::*;

/// A client id that holds the transactional id.
const OWN_CLIENT_ID: &str = "producer-id";
const PERIOD: Duration = Duration::from_secs(3);

/// Sends a heartbeat now and after each [`PERIOD`]. Nothing is aborted meanwhile.
#[track_caller]
fn beat_for(proxy: &Proxy, client: &Client, duration: Duration) {
    client.metadata(ACCEPTED);
    for _ in 0..duration.as_secs() / PERIOD.as_secs() {
        proxy.assert_no_abort_for(PERIOD);
        client.metadata(ACCEPTED);
    }
}

/// Connects a consumer that has the producer's identity.
fn consumer(proxy: &Proxy) -> Client {
    let consumer = proxy.connect(1);
    consumer.fetch();
    consumer
}

#[test]
fn a_healthy_pause_goes_on_and_a_frozen_producer_is_aborted_at_the_threshold() {
    for on_its_own_connection in [true, false] {
        let client_id = if on_its_own_connection {
            "app"
        } else {
            OWN_CLIENT_ID
        };
        let (proxy, own) = in_transaction_as(SILENT_10S, client_id, JAVA);
        let other = proxy.bootstrap(client_id);
        let beating = if on_its_own_connection { own } else { other };
        beat_for(&proxy, &beating, seconds(600));
        proxy.assert_aborted_in(seconds(10), Trigger::Silent);
    }
}

#[test]
fn beats_must_last_twice_the_threshold_with_no_gap_as_long_as_it() {
    let (proxy, client) = in_transaction(SILENT_10S);
    beat_for(&proxy, &client, seconds(18));
    proxy.wait(seconds(10));
    beat_for(&proxy, &client, seconds(18));
    proxy.assert_left_open(&[NoHeartbeat]);
    beat_for(&proxy, &client, seconds(21));
    proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_heartbeat_from_an_earlier_transaction_counts_and_a_predecessors_does_not() {
    for has_restarted in [false, true] {
        let (proxy, mut client) = in_transaction(SILENT_10S);
        client.commit("id", 0);
        beat_for(&proxy, &client, seconds(60));
        if has_restarted {
            client.crash();
            client = proxy.connect(1);
            client.init("id", 1);
        }
        client.write("id", has_restarted.into());
        assert_eq!(proxy.abort_within(seconds(60)).is_none(), has_restarted);
    }
}

#[test]
fn a_crash_is_silence_too() {
    let (proxy, own) = in_transaction_as(SILENT_10S, OWN_CLIENT_ID, JAVA);
    let other = proxy.bootstrap(OWN_CLIENT_ID);
    beat_for(&proxy, &other, seconds(60));
    other.crash();
    proxy.wait(TICK);
    own.crash();
    proxy.assert_aborted_in(seconds(10) - TICK, Trigger::Silent);
}

#[test]
fn a_neighbour_that_leaves_takes_its_heartbeat_along() {
    for is_reaped in [false, true] {
        let (proxy, client) = in_transaction(SILENT_10S);
        let neighbour = proxy.connect(1);
        if is_reaped {
            client.crash();
        }
        beat_for(&proxy, &neighbour, seconds(60));
        neighbour.crash();
        proxy.assert_left_open(&[NoHeartbeat]);
    }
}

#[test]
fn a_heartbeat_on_a_connection_past_the_limit_is_not_the_producers_own() {
    /// How many of one producer's connections the proxy tracks.
    const MAX_CONNECTIONS: usize = 1_024;
    let (proxy, _first) = in_transaction(SILENT_10S);
    for _ in 1..MAX_CONNECTIONS {
        proxy.connect(1).write("id", 0);
    }
    let last = proxy.connect(1);
    last.write("id", 0);
    beat_for(&proxy, &last, seconds(60));
    last.crash();
    proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_neighbour_that_freezes_causes_no_abort() {
    let neighbours: [fn(&Proxy) -> Client; 3] = [
        consumer,
        |proxy| proxy.bootstrap("app"),
        |proxy| proxy.connect(1),
    ];
    for neighbour in neighbours {
        let (proxy, _client) = in_transaction(SILENT_10S);
        beat_for(&proxy, &neighbour(&proxy), seconds(60));
        proxy.assert_left_open(&[NoHeartbeat]);
    }
}

#[test]
fn a_client_id_that_only_happens_to_contain_the_transactional_id_is_not_the_producers_own() {
    let (proxy, _client) = in_transaction_as(SILENT_10S, "video", JAVA);
    beat_for(&proxy, &proxy.bootstrap("video"), seconds(60));
    proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_fenced_predecessor_with_the_same_default_client_id_causes_no_abort() {
    let proxy = Proxy::new(&rule(SILENT_10S));
    let [old, new] = [0, 1].map(|epoch| {
        let client = proxy.connect_as(1, OWN_CLIENT_ID, JAVA);
        client.init("id", epoch);
        client
    });
    new.write("id", 1);
    beat_for(&proxy, &old, seconds(60));
    proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_neighbour_only_puts_off_the_abort_of_a_producer_that_beats_on_its_own_connection() {
    let (proxy, client) = in_transaction(SILENT_10S);
    let neighbour = consumer(&proxy);
    beat_for(&proxy, &client, seconds(60));
    beat_for(&proxy, &neighbour, seconds(60));
    proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn metadata_for_all_topics_is_a_heartbeat_though_some_topic_has_no_leader() {
    let (proxy, client) = in_transaction(SILENT_10S);
    for _ in 0..10 {
        proxy.assert_no_abort_for(PERIOD);
        client.metadata_of_all_topics(RequestOutcome::Failed);
    }
    proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn metadata_that_only_comes_with_writes_is_a_heartbeat_only_from_a_library_with_a_timer() {
    for (software, idles, is_aborted) in
        [("", false, false), ("", true, true), ("kgo", false, true)]
    {
        let proxy = Proxy::new(&rule(SILENT_10S));
        let client = proxy.connect_as(1, "app", software);
        client.init("id", 0);
        client.write("id", 0);
        for round in 0..20 {
            proxy.wait(PERIOD);
            client.metadata(ACCEPTED);
            if !(idles && round == 5) {
                produce_slowly(&proxy, &client, TICK, ACCEPTED);
            }
        }
        let abort = proxy.abort_within(seconds(60));
        assert_eq!(abort.is_some(), is_aborted, "{software}");
    }
}

#[test]
fn after_trouble_a_heartbeat_must_be_shown_again() {
    let troubles: [fn(&Proxy, &Client); 3] = [
        |proxy, _| proxy.connect(1).close(CloseCause::ByBroker),
        |proxy, client| produce_slowly(proxy, client, TICK, RequestOutcome::Failed),
        |_, client| client.metadata(RequestOutcome::Failed),
    ];
    for trouble in troubles {
        let (proxy, client) = in_transaction(SILENT_10S);
        beat_for(&proxy, &client, seconds(60));
        trouble(&proxy, &client);
        beat_for(&proxy, &client, seconds(18));
        proxy.assert_left_open(&[NoHeartbeat]);
    }
}

#[test]
fn a_lookup_that_waits_for_a_broker_is_a_sign_of_life() {
    let (proxy, client) = in_transaction(SILENT_10S);
    beat_for(&proxy, &client, seconds(60));
    let other = proxy.connect(1);
    other.send_lookup();
    proxy.assert_no_abort_for(seconds(60));
    other.respond(RequestOutcome::Failed);
    proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn silence_begins_only_at_the_end_of_a_lookups_throttle() {
    let (proxy, client) = in_transaction(SILENT_10S);
    beat_for(&proxy, &client, seconds(60));
    let other = proxy.connect(1);
    other.send_lookup();
    other.respond_with_throttle(RequestOutcome::Failed, seconds(30));

    proxy.wait(seconds(40) - TICK * 2);
    assert!(proxy.next_straggler().is_none());
    // The threshold has passed, and the throttle has also put the heartbeat in doubt.
    proxy.wait(TICK * 2);
    assert_eq!(proxy.next_skip_reason(), Some(NoHeartbeat));
}

#[test]
fn a_heartbeat_must_be_shown_again_after_a_throttle() {
    let (proxy, client) = in_transaction(SILENT_10S);
    beat_for(&proxy, &client, seconds(30));
    client.send_lookup();
    client.respond_with_throttle(ACCEPTED, seconds(8));
    proxy.assert_left_open(&[NoHeartbeat]);
    beat_for(&proxy, &client, seconds(21));
    proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_producer_that_works_on_without_its_heartbeat_has_none() {
    let (proxy, client) = in_transaction(SILENT_10S);
    beat_for(&proxy, &client, seconds(60));
    for _ in 0..4 {
        proxy.wait(PERIOD);
        produce_slowly(&proxy, &client, TICK, ACCEPTED);
    }
    proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_crash_in_the_middle_of_a_long_fetch_is_no_trouble_of_the_clusters() {
    let (proxy, client) = in_transaction(SILENT_10S);
    let consumer = proxy.connect(1);
    consumer.send_fetch();
    beat_for(&proxy, &client, seconds(60));
    consumer.close(CloseCause::AfterWait);
    client.crash();
    proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_java_neighbour_lends_no_timer_to_a_producer_that_asks_for_metadata_only_to_write() {
    let proxy = Proxy::new(&rule(SILENT_10S));
    proxy.connect(1).crash();
    let client = proxy.connect_as(1, "app", "");
    client.init("id", 0);
    for _ in 0..10 {
        proxy.wait(PERIOD);
        client.metadata(ACCEPTED);
        proxy.skip(TICK);
        client.write("id", 0);
    }
    proxy.assert_left_open(&[NoHeartbeat]);
}
