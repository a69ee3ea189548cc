//! `abort_disconnected_after`: the producer's connections have closed.

use std::time::Duration;

use super::{DISCONNECTED_3S, after_a_crash, nearly_due};
use crate::abort::SkipReason;
use crate::base::{CloseCause, RequestOutcome, TxnOperation};
use crate::ids::TableLimits;
use crate::policy::Trigger;
use crate::tests::harness::*;

/// A producer with a connection to its coordinator and one to a partition's leader.
struct TwoConnections {
    to_coordinator: Client,
    to_leader: Client,
}

impl TwoConnections {
    fn new(proxy: &Proxy, software: &str) -> Self {
        Self {
            to_coordinator: proxy.connect_as(1, "app", software),
            to_leader: proxy.connect_as(1, "app", software),
        }
    }

    fn crash(&self) {
        self.to_coordinator.crash();
        self.to_leader.crash();
    }
}

/// Gives a producer in a transaction that a sweep has seen.
fn writing(software: &str) -> (Proxy, TwoConnections) {
    let proxy = Proxy::new(&rule(DISCONNECTED_3S));
    let app = TwoConnections::new(&proxy, software);
    app.to_coordinator.init("id", 0);
    app.to_leader.write("id", 0);
    proxy.wait(TICK);
    (proxy, app)
}

#[test]
fn a_crashed_producer_is_aborted_at_its_threshold_and_not_before() {
    let (proxy, app) = writing(JAVA);
    app.crash();
    proxy.assert_aborted_in(seconds(3), Trigger::Disconnected);
    assert_eq!(proxy.stats().open_transactions, 0);
    assert!(proxy.next_straggler().is_none());
}

#[test]
fn a_quiet_producer_with_one_connection_left_is_no_straggler() {
    let (proxy, app) = writing(JAVA);
    app.to_leader.crash();
    proxy.wait(seconds(600));
    assert!(proxy.next_straggler().is_none());
}

#[test]
fn a_producer_that_crashes_between_transactions_is_no_straggler() {
    let (proxy, app) = writing(JAVA);
    app.to_coordinator.commit("id", 0);
    app.crash();
    assert!(proxy.next_straggler().is_none());
}

#[test]
fn a_write_that_timed_out_opens_a_transaction_at_the_epoch_that_end_txn_gave() {
    let (proxy, app) = writing(JAVA);
    app.to_coordinator.txn_request("id", 0, COMMIT, granted(1));
    app.to_leader
        .txn_request("id", 1, TxnOperation::Write, RequestOutcome::Failed);
    app.crash();
    assert_eq!(proxy.next_candidate().producer, producer(1));
}

#[test]
fn a_close_that_was_not_plainly_the_clients_is_no_evidence() {
    for (cause, reason) in [
        (CloseCause::ByBroker, SkipReason::NotClosedByClient),
        (CloseCause::ByProxy, SkipReason::NotClosedByClient),
        (CloseCause::AfterWait, SkipReason::RequestWaited),
    ] {
        let (proxy, app) = writing(JAVA);
        app.to_coordinator.close(cause);
        app.to_leader.crash();
        assert_eq!(proxy.next_skip_reason(), Some(reason));
        proxy.wait(seconds(60));
        assert!(proxy.next_straggler().is_none(), "it is reported once");
    }
}

#[test]
fn a_brokers_close_is_forgotten_once_the_producer_has_worked_again() {
    let (proxy, app) = writing(JAVA);
    app.to_coordinator.close(CloseCause::ByBroker);
    proxy.wait(seconds(1));
    app.to_leader.write("id", 0);
    app.to_leader.crash();
    assert_eq!(proxy.next_skip_reason(), None);
}

/// How a close counts if the client has `waited` for a response, which it may have just been given.
fn close_after(proxy: &Proxy, waited: Duration, response: Option<RequestOutcome>) -> CloseCause {
    let client = proxy.connect(1);
    client.send_metadata();
    proxy.wait(waited);
    if let Some(outcome) = response {
        client.respond(outcome);
    }
    client.session().classify_client_close(proxy.now())
}

#[test]
fn a_close_after_a_long_wait_or_a_stall_may_be_the_client_giving_up() {
    use CloseCause::{AfterWait, ByClient};
    let proxy = Proxy::new(&rule(DISCONNECTED_3S));
    let close = |waited, response| close_after(&proxy, waited, response);
    assert_eq!(close(seconds(1), None), ByClient);
    assert_eq!(close(seconds(1) + TICK, Some(ACCEPTED)), AfterWait);
    proxy.skip(seconds(30));
    assert_eq!(close(Duration::ZERO, None), AfterWait);
    proxy.wait(TICK);
    assert_eq!(close(Duration::ZERO, None), AfterWait);
    assert_eq!(close(Duration::ZERO, Some(ACCEPTED)), ByClient);
    proxy.wait(seconds(1));
    assert_eq!(close(Duration::ZERO, None), ByClient);
}

#[test]
fn a_proxy_that_has_just_started_has_not_stalled() {
    let proxy = Proxy::just_launched(&rule(DISCONNECTED_3S), TableLimits::of(10));
    proxy.wait(TICK);
    proxy.skip(TICK);
    let cause = close_after(&proxy, Duration::ZERO, None);
    assert_eq!(cause, CloseCause::ByClient);
}

#[test]
fn a_close_at_the_librarys_idle_limit_is_no_evidence() {
    for (software, idle, may_be_reaping) in [
        ("kgo", 10, false),
        ("kgo", 30, true),
        ("sarama", 45, false),
        ("sarama", 50, true),
        ("renamed", 30, true),
        ("", 30, true),
        ("confluent-kafka-python", 200, false),
        ("librdkafka", 230, true),
        (JAVA, 500, false),
        (JAVA, 540, true),
    ] {
        let (proxy, app) = writing(software);
        proxy.wait(seconds(idle));
        app.crash();
        let reason = may_be_reaping.then_some(SkipReason::MayBeIdleReaping);
        assert_eq!(proxy.next_skip_reason(), reason, "{software} {idle}");
    }
}

#[test]
fn a_library_that_names_itself_only_once_keeps_its_idle_limit() {
    for (software, reason) in [("kgo", Some(SkipReason::MayBeIdleReaping)), (JAVA, None)] {
        let (proxy, app) = writing(software);
        app.to_coordinator.commit("id", 0);
        app.crash();
        proxy.wait(seconds(60));
        let unnamed = proxy.connect_silently(1, "app");
        unnamed.write("id", 0);
        proxy.wait(seconds(30));
        unnamed.crash();
        assert_eq!(proxy.next_skip_reason(), reason, "{software}");
    }
}

#[test]
fn the_clock_restarts_when_the_proxy_refuses_a_connection() {
    let proxy = nearly_due();
    proxy.core().stalls().note_refused_connection(proxy.now());
    assert_eq!(proxy.next_outcome(), CALLED_OFF);
    proxy.assert_aborted_in(seconds(3) - TICK, Trigger::Disconnected);
}

#[test]
fn a_source_that_is_refused_puts_off_no_abort_but_its_own() {
    for (host, is_aborted) in [(2, true), (1, false)] {
        let (proxy, source) = (nearly_due(), [10, 0, 0, host].into());
        let stalls = proxy.core().stalls();
        stalls.note_refused_source(source, proxy.now());
        assert_eq!(proxy.abort_within(TICK).is_some(), is_aborted);
    }
}

#[test]
fn the_clock_restarts_when_one_thread_has_not_relayed_though_sweeps_went_on() {
    let proxy = after_a_crash();
    let relay_catches_up = || proxy.core().stalls().note_relay_caught_up(proxy.now());
    relay_catches_up();
    proxy.assert_no_abort_for(seconds(3));

    let ticks_until_abort = (1..100).find(|_| {
        relay_catches_up();
        proxy.abort_within(TICK).is_some()
    });

    assert!(TICK * ticks_until_abort.unwrap() >= seconds(3));
}

#[test]
fn the_clock_restarts_after_the_proxy_itself_stalls_whether_the_abort_or_the_sweep_wakes_first() {
    for abort_wakes_first in [true, false] {
        let proxy = after_a_crash();
        proxy.skip(seconds(10));
        if abort_wakes_first {
            proxy.run_aborts();
        }
        let next_sweep = proxy.now() + TICK;
        assert_eq!(proxy.next_outcome(), CALLED_OFF);
        assert_eq!(proxy.next_candidate().due(), next_sweep + seconds(3));
    }
}

#[test]
fn a_producer_whose_identity_found_no_room_is_not_taken_for_crashed() {
    let proxy = Proxy::with_limits(&rule(DISCONNECTED_3S), TableLimits::of(1));
    let (_first, second) = (proxy.connect(1), proxy.connect(2));
    second.init("id", 0);
    second.write("id", 0);
    second.crash();
    assert_eq!(proxy.next_skip_reason(), Some(SkipReason::StartNotSeen));
}

#[test]
fn a_producer_that_started_before_the_proxy_is_not_taken_for_crashed() {
    let proxy = Proxy::new(&rule(DISCONNECTED_3S));
    let to_leader = proxy.connect(1);
    to_leader.write("id", 0);
    to_leader.crash();
    assert_eq!(proxy.next_skip_reason(), Some(SkipReason::StartNotSeen));
}

#[test]
fn a_producer_from_before_the_proxy_can_be_aborted_once_it_has_been_seen_to_end_a_transaction() {
    let proxy = Proxy::new(&rule(DISCONNECTED_3S));
    let app = TwoConnections::new(&proxy, JAVA);
    app.to_coordinator.commit("id", 0);
    app.to_leader.write("id", 0);
    proxy.wait(TICK);
    app.crash();
    proxy.assert_aborted_in(seconds(3), Trigger::Disconnected);
}
