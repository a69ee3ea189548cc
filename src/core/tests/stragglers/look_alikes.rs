//! After a producer's connections have closed, another connection with its principal, source and
//! client id may be the producer coming back.

use super::{DISCONNECTED_3S, after_a_crash, in_transaction_as};
use crate::abort::SkipReason::LookAlike;
use crate::base::CloseCause;
use crate::policy::Trigger;
use crate::tests::harness::*;

const KAFKA_PYTHON: &str = "kafka-python";
const LIBRARIES: [&str; 6] = [JAVA, LIBRDKAFKA, FRANZ_GO, "sarama", KAFKA_PYTHON, ""];

/// Gives a proxy whose producer crashed a second ago, and what `before` gave while that one lived.
fn crashed<T>(software: &str, before: impl FnOnce(&Proxy) -> T) -> (Proxy, T) {
    let (proxy, client) = in_transaction_as(DISCONNECTED_3S, "app", software);
    let made = before(&proxy);
    proxy.wait(seconds(1));
    client.crash();
    proxy.wait(seconds(1));
    (proxy, made)
}

#[test]
fn a_neighbour_from_before_the_crash_puts_nothing_off() {
    for software in LIBRARIES {
        let (proxy, neighbour) = crashed(software, |proxy| proxy.connect_as(1, "app", software));
        neighbour.metadata(ACCEPTED);
        proxy.assert_aborted_in(seconds(2), Trigger::Disconnected);
    }
}

#[test]
fn a_connection_that_has_replaced_a_lost_one_may_be_the_producers_for_a_minute() {
    for (worked_for, is_aborted) in [(1, false), (61, true)] {
        let (proxy, lost) = in_transaction_as(DISCONNECTED_3S, "app", KAFKA_PYTHON);
        lost.close(CloseCause::ByBroker);
        let [replacement, leader] = [(); 2].map(|()| proxy.connect_as(1, "app", KAFKA_PYTHON));
        proxy.wait(seconds(worked_for));
        leader.write("id", 0);
        proxy.wait(seconds(1));

        leader.crash();
        replacement.metadata(ACCEPTED);

        assert_eq!(proxy.abort_within(seconds(10)).is_some(), is_aborted);
    }
}

#[test]
fn a_successor_under_a_new_id_puts_nothing_off_even_with_an_idle_connection() {
    for software in LIBRARIES {
        let (proxy, ()) = crashed(software, |_| ());
        proxy.bootstrap("app");
        let [_idle, successor] = [(); 2].map(|()| proxy.connect_as(1, "app", software));
        proxy.wait(seconds(1));
        successor.init("new-id", 0);
        proxy.assert_aborted_in(seconds(1), Trigger::Disconnected);
    }
}

#[test]
fn a_restarted_librdkafka_consumer_that_waits_on_the_dead_producers_offsets_is_freed_on_time() {
    let (proxy, ()) = crashed(LIBRDKAFKA, |_| ());
    let consumer = proxy.bootstrap("app");
    for _ in 0..19 {
        consumer.look_up();
        consumer.metadata(ACCEPTED);
        proxy.assert_no_abort_for(TICK);
    }
    proxy.assert_aborted_in(TICK, Trigger::Disconnected);
}

#[test]
fn a_connection_that_asks_for_the_producers_coordinator_may_be_the_producer_in_any_library() {
    for software in LIBRARIES {
        for (id, is_aborted) in [("id", false), ("other", true)] {
            let (proxy, ()) = crashed(software, |_| ());
            proxy.connect_as(1, "app", software).find_coordinator(id);
            assert_eq!(
                proxy.abort_within(seconds(60)).is_some(),
                is_aborted,
                "{software}"
            );
        }
    }
}

#[test]
fn a_library_that_comes_back_unnamed_is_waited_for_until_that_connection_closes() {
    for software in [JAVA, KAFKA_PYTHON, ""] {
        let (proxy, ()) = crashed(software, |_| ());
        let returned = proxy.connect_as(1, "app", software);
        proxy.assert_no_abort_for(seconds(15));
        assert_eq!(proxy.events.take_skip_reasons(), [LookAlike]);
        returned.crash();
        proxy.assert_aborted_in(seconds(3), Trigger::Disconnected);
    }
}

#[test]
fn a_connection_stops_putting_the_abort_off_once_it_shows_that_it_is_something_else() {
    let signs: [fn(&Client); 4] = [
        Client::fetch,
        Client::produce_outside_transaction,
        |client| drop(client.init("other", 0)),
        |client| client.find_coordinator("other"),
    ];
    for show in signs {
        let (proxy, ()) = crashed(JAVA, |_| ());
        let neighbour = proxy.connect(1);
        proxy.assert_no_abort_for(seconds(60));
        show(&neighbour);
        assert!(proxy.abort_within(seconds(1)).is_some());
    }
}

#[test]
fn a_neighbour_that_starts_as_the_producer_comes_back_causes_no_abort() {
    let (proxy, client) = in_transaction_as(DISCONNECTED_3S, "app", KAFKA_PYTHON);
    proxy.wait(seconds(1));
    client.crash();
    proxy.wait(TICK);
    proxy.bootstrap("app");
    let [_returned, neighbour] = [(); 2].map(|()| proxy.connect_as(1, "app", KAFKA_PYTHON));
    proxy.wait(seconds(1));
    neighbour.init("other", 0);
    proxy.assert_left_open(&[LookAlike]);
}

#[test]
fn a_neighbour_that_starts_between_two_returns_causes_no_abort() {
    let (proxy, ()) = crashed(KAFKA_PYTHON, |_| ());
    let connect = || proxy.connect_as(1, "app", KAFKA_PYTHON);
    let returned = connect();
    proxy.wait(seconds(1));
    proxy.bootstrap("app");
    connect().init("other", 0);
    proxy.wait(seconds(10));
    returned.crash();
    connect();
    proxy.assert_left_open(&[LookAlike]);
}

#[test]
fn a_return_that_is_seen_before_the_last_close_still_counts_when_it_ends() {
    for (cause, is_aborted) in [(CloseCause::ByClient, true), (CloseCause::ByBroker, false)] {
        let (proxy, client) = in_transaction_as(DISCONNECTED_3S, "app", KAFKA_PYTHON);
        proxy.wait(seconds(1));
        let returned = proxy.connect_as(1, "app", KAFKA_PYTHON);
        proxy.wait(TICK);
        client.crash();
        proxy.assert_no_abort_for(seconds(10));
        returned.close(cause);
        proxy.assert_no_abort_for(seconds(3) - TICK);
        assert_eq!(proxy.abort_within(seconds(60)).is_some(), is_aborted);
    }
}

#[test]
fn after_a_close_of_idle_connections_an_older_connection_may_be_the_producers() {
    for (idle, is_aborted) in [(5, true), (60, false)] {
        let (proxy, client) = in_transaction_as(DISCONNECTED_3S, "app", JAVA);
        let older = proxy.connect(1);
        proxy.wait(seconds(idle));
        client.crash();
        older.metadata(ACCEPTED);
        assert_eq!(proxy.abort_within(seconds(60)).is_some(), is_aborted);
    }
}

#[test]
fn a_neighbour_that_is_cut_off_hides_no_crash_of_a_library_that_stays_away() {
    let (proxy, ()) = crashed("sarama", |_| ());
    proxy
        .connect_as(1, "app", "sarama")
        .close(CloseCause::ByBroker);
    proxy.assert_aborted_in(seconds(2), Trigger::Disconnected);
}

#[test]
fn clients_with_another_source_or_client_id_put_nothing_off() {
    let proxy = after_a_crash();
    proxy.connect(2);
    proxy.connect_as(1, "other", JAVA);
    proxy.assert_aborted_in(seconds(3) - TICK, Trigger::Disconnected);
}
