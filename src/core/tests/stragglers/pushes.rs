//! `abort_silent_after`, for a producer whose telemetry pushes have stopped.

use super::{SILENT_10S, in_transaction_as, produce_slowly};
use crate::abort::SkipReason::{LookAlike, NoHeartbeat};
use crate::base::CloseCause;
use crate::policy::Trigger;
use crate::tests::harness::*;
use crate::wire::code;

const LIBRARIES: [&str; 3] = [JAVA, LIBRDKAFKA, FRANZ_GO];

/// A producer in a transaction, with a second connection on which it has subscribed.
struct App {
    proxy: Proxy,
    software: &'static str,
    own: Client,
    other: Client,
    pusher: Pusher,
}

impl App {
    fn new(software: &'static str) -> Self {
        let (proxy, own) = in_transaction_as(SILENT_10S, "app", software);
        let other = proxy.connect_as(1, "app", software);
        let pusher = Pusher::new(&other, Some("id"));
        Self {
            proxy,
            software,
            own,
            other,
            pusher,
        }
    }

    /// Connects with the producer's principal, source, client id and library.
    fn look_alike(&self) -> Client {
        self.proxy.connect_as(1, "app", self.software)
    }

    #[track_caller]
    fn push(&self, connection: &Client, count: usize) {
        push(&self.proxy, &self.pusher, connection, count);
    }
}

/// Waits one interval before each push. Nothing is aborted meanwhile.
#[track_caller]
fn push(proxy: &Proxy, pusher: &Pusher, connection: &Client, count: usize) {
    for _ in 0..count {
        proxy.assert_no_abort_for(seconds(3));
        assert_eq!(pusher.push(connection), code::NONE);
    }
}

#[test]
fn a_healthy_pause_goes_on_and_a_frozen_producer_is_aborted_at_the_threshold() {
    for software in LIBRARIES {
        for (is_on_own, count) in [(true, 1), (false, 1), (true, 200), (false, 200)] {
            let app = App::new(software);
            app.push(if is_on_own { &app.own } else { &app.other }, count);
            app.proxy.assert_aborted_in(seconds(10), Trigger::Silent);
        }
    }
}

#[test]
fn a_producer_that_has_subscribed_and_never_pushed_has_no_heartbeat() {
    App::new(JAVA).proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_crash_is_silence_too() {
    for software in LIBRARIES {
        let app = App::new(software);
        app.push(&app.other, 2);
        app.other.crash();
        app.own.crash();
        app.proxy.assert_aborted_in(seconds(10), Trigger::Silent);
    }
}

#[test]
fn a_producer_whose_push_may_have_been_lost_with_its_connection_must_push_again() {
    for software in LIBRARIES {
        for cause in [CloseCause::ByClient, CloseCause::ByBroker] {
            let app = App::new(software);
            app.push(&app.other, 2);
            app.other.close(cause);
            app.proxy.assert_left_open(&[NoHeartbeat]);
            app.push(&app.own, 1);
            app.proxy.assert_aborted_in(seconds(10), Trigger::Silent);
        }
    }
}

#[test]
fn java_may_have_lost_a_push_on_any_connection_that_could_be_its_own() {
    let losses: [fn(&App); 2] = [
        |app| app.look_alike().crash(),
        |app| {
            app.own.crash();
            app.proxy.wait(TICK);
            app.look_alike().write("id", 0);
        },
    ];
    for lose in losses {
        let app = App::new(JAVA);
        app.push(&app.other, 2);
        app.proxy.wait(TICK);
        lose(&app);
        app.proxy.assert_left_open(&[NoHeartbeat]);
    }
}

#[test]
fn java_is_alive_while_a_new_connection_waits_for_its_broker() {
    let app = App::new(JAVA);
    app.push(&app.own, 2);
    let new = app.look_alike();
    new.send_lookup();
    app.proxy.assert_no_abort_for(seconds(60));
    new.respond(ACCEPTED);
    app.proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_producer_that_works_on_without_pushing_has_no_heartbeat() {
    let app = App::new(JAVA);
    app.push(&app.own, 2);
    app.proxy.wait(seconds(7));
    produce_slowly(&app.proxy, &app.own, TICK, ACCEPTED);
    app.proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_push_that_is_late_for_a_slow_write_is_not_a_missed_one() {
    let app = App::new(JAVA);
    app.push(&app.own, 2);
    produce_slowly(&app.proxy, &app.own, seconds(7), ACCEPTED);
    produce_slowly(&app.proxy, &app.own, TICK, ACCEPTED);
    app.proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_client_that_is_known_may_push_on_a_connection_of_an_earlier_producer() {
    let app = App::new(JAVA);
    let earlier = app.look_alike();
    earlier.init("earlier", 0);
    app.push(&app.other, 1);
    app.push(&earlier, 10);
    app.proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_closing_producer_may_still_commit() {
    let app = App::new(JAVA);
    app.push(&app.own, 2);
    assert_eq!(app.pusher.push_last(&app.own), code::NONE);
    app.proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_throttled_producer_must_push_again() {
    let app = App::new(JAVA);
    app.push(&app.own, 2);
    app.own.send_produce("id", 0);
    app.own.respond_with_throttle(ACCEPTED, seconds(2));
    app.proxy.assert_left_open(&[NoHeartbeat]);
    app.push(&app.own, 1);
    app.proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_producer_whose_push_waits_behind_a_slow_request_is_alive() {
    let app = App::new(LIBRDKAFKA);
    app.push(&app.other, 2);
    app.other.send_metadata();
    app.proxy.assert_no_abort_for(seconds(60));
    app.other.respond(ACCEPTED);
    app.proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn pushes_that_are_too_slow_for_a_new_threshold_are_no_heartbeat() {
    let app = App::new(JAVA);
    app.push(&app.own, 2);
    app.own.commit("id", 0);
    app.proxy.reload(&rule("abort_silent_after = '4s'"));
    app.own.write("id", 0);
    app.proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_neighbour_that_has_shown_whose_it_is_puts_no_abort_off() {
    for software in LIBRARIES {
        let app = App::new(software);
        let [consumer, leaver, producer] = [(); 3].map(|()| app.look_alike());
        let theirs = Pusher::new(&producer, Some("other"));
        consumer.fetch();
        leaver.fetch();
        theirs.push(&producer);
        app.push(&app.other, 2);
        for _ in 0..3 {
            push(&app.proxy, &theirs, &producer, 1);
            producer.metadata(ACCEPTED);
            consumer.metadata(ACCEPTED);
        }
        leaver.crash();
        app.proxy.assert_aborted_in(seconds(1), Trigger::Silent);
    }
}

#[test]
fn a_push_of_the_same_id_from_elsewhere_is_no_heartbeat() {
    let strangers: [fn(&Proxy) -> Client; 3] = [
        |proxy| proxy.connect(2),
        |proxy| proxy.connect_as(1, "other", JAVA),
        |proxy| proxy.connect_as(1, "app", FRANZ_GO),
    ];
    for connect in strangers {
        let app = App::new(JAVA);
        let stranger = connect(&app.proxy);
        push(
            &app.proxy,
            &Pusher::new(&stranger, Some("id")),
            &stranger,
            3,
        );
        app.proxy.assert_left_open(&[NoHeartbeat]);
    }
}

#[test]
fn a_zombie_neither_lends_its_successor_a_heartbeat_nor_hides_its_freeze() {
    for successor_pushes in [false, true] {
        let zombie = App::new(JAVA);
        zombie.push(&zombie.other, 2);
        let (proxy, successor) = (&zombie.proxy, zombie.look_alike());
        successor.init("id", 1);
        successor.write("id", 1);
        let telemetry = zombie.look_alike();
        if successor_pushes {
            push(proxy, &Pusher::new(&telemetry, Some("id")), &telemetry, 1);
        }
        zombie.push(&zombie.other, 3);
        match successor_pushes {
            true => proxy.assert_aborted_in(seconds(1), Trigger::Silent),
            false => proxy.assert_left_open(&[NoHeartbeat]),
        }
    }
}

#[test]
fn beside_a_waiting_duplicate_only_pushes_on_the_holders_own_connections_count() {
    let keys = format!("{SILENT_10S}\nduplicate_ids = 'reject'");
    for holder_pushes in [false, true] {
        let (proxy, holder) = in_transaction_as(&keys, "app", JAVA);
        let [duplicate, telemetry] = [(); 2].map(|()| proxy.connect(1));
        assert!(!duplicate.send_init(Init::of("id")).is_forwarded());
        proxy.wait(TICK);
        if holder_pushes {
            Pusher::new(&holder, Some("id")).push(&holder);
        }
        push(&proxy, &Pusher::new(&telemetry, Some("id")), &telemetry, 3);
        match holder_pushes {
            true => proxy.assert_aborted_in(seconds(1), Trigger::Silent),
            false => proxy.assert_left_open(&[NoHeartbeat]),
        }
    }
}

#[test]
fn a_duplicate_that_comes_later_does_not_take_the_holders_heartbeat_away() {
    let keys = format!("{SILENT_10S}\nduplicate_ids = 'reject'");
    let (proxy, _holder) = in_transaction_as(&keys, "app", JAVA);
    let [duplicate, holders, duplicates] = [(); 3].map(|()| proxy.connect(1));
    push(&proxy, &Pusher::new(&holders, Some("id")), &holders, 2);
    assert!(!duplicate.send_init(Init::of("id")).is_forwarded());
    push(
        &proxy,
        &Pusher::new(&duplicates, Some("id")),
        &duplicates,
        3,
    );
    proxy.assert_aborted_in(seconds(1), Trigger::Silent);
}

#[test]
fn a_standby_or_successor_that_pushes_before_its_start_hides_no_freeze_or_crash() {
    for is_crash in [false, true] {
        let app = App::new(FRANZ_GO);
        app.push(&app.other, if is_crash { 1 } else { 3 });
        if is_crash {
            app.own.crash();
            app.other.crash();
        }
        let standby = app.look_alike();
        push(&app.proxy, &Pusher::new(&standby, Some("id")), &standby, 3);
        assert!(app.proxy.abort_within(seconds(1)).is_some());
    }
}

#[test]
fn one_push_of_a_zombie_that_has_left_does_not_hide_the_holders_first() {
    let (proxy, own) = in_transaction_as(
        "abort_disconnected_after = '3s'\nabort_silent_after = '10s'",
        "app",
        LIBRDKAFKA,
    );
    let zombie = proxy.connect_as(1, "app", LIBRDKAFKA);
    Pusher::new(&zombie, Some("id")).push(&zombie);
    zombie.crash();
    proxy.wait(seconds(1));

    own.crash();
    let again = proxy.connect_as(1, "app", LIBRDKAFKA);
    let pusher = Pusher::new(&again, Some("id"));
    pusher.push(&again);
    push(&proxy, &pusher, &again, 5);

    assert_eq!(proxy.events.take_skip_reasons(), [LookAlike]);
}

#[test]
fn a_successor_that_pushed_before_its_start_is_not_taken_for_a_zombie() {
    let (proxy, _predecessor) = in_transaction_as(SILENT_10S, "app", JAVA);
    let [successor, telemetry] = [(); 2].map(|()| proxy.connect(1));
    let pusher = Pusher::new(&telemetry, Some("id"));
    push(&proxy, &pusher, &telemetry, 1);
    successor.init("id", 1);
    successor.write("id", 1);
    push(&proxy, &pusher, &telemetry, 2);
    proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn java_has_no_heartbeat_while_it_writes_on_a_connection_from_before_the_offer() {
    let proxy = Proxy::new("");
    let old = proxy.connect_silently(1, "app");
    assert!(!old.is_offered_telemetry(JAVA, "3.9.1"));
    proxy.reload(&rule(SILENT_10S));
    old.init("id", 0);
    old.write("id", 0);
    let new = proxy.connect(1);
    push(&proxy, &Pusher::new(&new, Some("id")), &new, 2);
    proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn pushes_that_keep_a_producers_first_id_are_no_heartbeat_for_its_next() {
    let proxy = Proxy::new("[default]\nabort_silent_after = '10s'");
    let client = proxy.connect_as(1, "app", LIBRDKAFKA);
    let pusher = Pusher::new(&client, Some("first"));
    client.init("next", 0);
    client.write("next", 0);
    push(&proxy, &pusher, &client, 5);
    proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_connection_that_still_pushes_shows_that_a_producer_has_not_disconnected() {
    let keys = format!("{SILENT_10S}\nabort_disconnected_after = '1s'");
    let (proxy, own) = in_transaction_as(&keys, "app", FRANZ_GO);
    let telemetry = proxy.connect_as(1, "app", FRANZ_GO);
    let pusher = Pusher::new(&telemetry, Some("id"));
    push(&proxy, &pusher, &telemetry, 1);
    own.crash();
    push(&proxy, &pusher, &telemetry, 100);
    assert_eq!(proxy.events.take_skip_reasons(), [LookAlike]);
    telemetry.crash();
    proxy.assert_aborted_in(seconds(1), Trigger::Disconnected);
}
