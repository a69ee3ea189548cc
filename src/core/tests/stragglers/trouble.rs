//! A producer is not blamed for the time that a broker or the proxy keeps it from working.

use std::time::Duration;

use super::in_transaction;
use crate::abort::{CoordinatorErrorKind, SkipReason, Trouble};
use crate::base::RequestOutcome;
use crate::policy::Trigger;
use crate::tests::harness::*;

/// The triggers whose clocks run while a producer is connected and has no heartbeat.
const TRIGGERS: [Trigger; 2] = [Trigger::NoWrites, Trigger::Open];

fn with_threshold_of_10s(trigger: Trigger) -> (Proxy, Client) {
    in_transaction(&format!("{} = '10s'", trigger.key()))
}

#[test]
fn a_stall_or_a_throttle_of_the_broker_restarts_the_clock() {
    for trigger in TRIGGERS {
        for (wait, throttle) in [(seconds(60), Duration::ZERO), (TICK, seconds(60))] {
            let (proxy, client) = with_threshold_of_10s(trigger);
            proxy.wait(seconds(5));
            client.send_produce("id", 0);
            proxy.assert_no_abort_for(wait);
            client.respond_with_throttle(ACCEPTED, throttle);
            proxy.assert_aborted_in(throttle + seconds(10), trigger);
        }
    }
}

#[test]
fn a_stall_of_the_proxy_and_metadata_that_is_slow_or_lacks_a_leader_restart_the_clock() {
    let troubles: [fn(&Proxy, &Client); 3] = [
        |proxy, _| {
            proxy.skip(seconds(60));
            proxy.sweep();
        },
        |proxy, client| {
            client.send_metadata();
            proxy.assert_no_abort_for(seconds(60));
            client.respond(ACCEPTED);
        },
        |_, client| client.metadata(RequestOutcome::Failed),
    ];
    for trigger in TRIGGERS {
        for trouble in troubles {
            let (proxy, client) = with_threshold_of_10s(trigger);
            proxy.wait(seconds(5));
            trouble(&proxy, &client);
            proxy.assert_aborted_in(seconds(10), trigger);
        }
    }
}

#[test]
fn the_first_write_on_a_connection_waits_for_the_broker_only_once_it_has_been_sent_whole() {
    for trigger in TRIGGERS {
        for is_whole in [false, true] {
            let (proxy, _client) = with_threshold_of_10s(trigger);
            let to_leader = proxy.connect(1);
            to_leader.send_produce("id", 0);
            if !is_whole {
                to_leader.stop_in_mid_request();
            }
            assert_eq!(proxy.abort_within(seconds(10)).is_none(), is_whole);
        }
    }
}

#[test]
fn a_missing_topic_stops_no_clock_and_a_lasting_lack_of_a_leader_is_reported() {
    let (missing_topic, no_leader) = (RequestOutcome::Refused, RequestOutcome::Failed);
    for trigger in TRIGGERS {
        for (metadata, is_aborted, reasons) in [
            (missing_topic, true, vec![]),
            (
                no_leader,
                false,
                vec![SkipReason::ClockRestarted(Trouble::Cluster)],
            ),
        ] {
            let (proxy, client) = with_threshold_of_10s(trigger);
            let abort = (0..9).find_map(|_| {
                client.metadata(metadata);
                proxy.abort_within(seconds(3))
            });
            assert_eq!(abort.is_some(), is_aborted);
            assert_eq!(proxy.events.take_skip_reasons(), reasons);
        }
    }
}

#[test]
fn metadata_that_is_not_about_the_producers_topics_restarts_no_clock() {
    let lookups: [fn(&Proxy, &Client); 3] = [
        |_, client| client.metadata_of_all_topics(RequestOutcome::Failed),
        |_, client| client.long_metadata(),
        |proxy, _| {
            let consumer = proxy.connect(1);
            consumer.fetch();
            consumer.metadata(RequestOutcome::Failed);
        },
    ];
    for trigger in TRIGGERS {
        for look_up in lookups {
            let (proxy, client) = with_threshold_of_10s(trigger);
            proxy.wait(seconds(5));
            look_up(&proxy, &client);
            proxy.assert_aborted_in(seconds(5), trigger);
        }
    }
}

#[test]
fn trouble_that_keeps_coming_back_is_reported_by_name() {
    type Cause = fn(&Proxy);
    let troubles: [(Trouble, Cause); 2] = [
        (Trouble::ProxyStalled, |proxy| proxy.skip(seconds(2))),
        (Trouble::TurnedAway, |proxy| {
            let stalls = proxy.core().stalls();
            stalls.note_refused_source([10, 0, 0, 1].into(), proxy.now());
        }),
    ];
    for trigger in [Trigger::Disconnected, Trigger::NoWrites, Trigger::Open] {
        for (trouble, cause) in troubles {
            let (proxy, client) = with_threshold_of_10s(trigger);
            client.crash();
            for _ in 0..10 {
                cause(&proxy);
                proxy.assert_no_abort_for(seconds(2));
            }
            let reasons = proxy.events.take_skip_reasons();
            assert_eq!(reasons, [SkipReason::ClockRestarted(trouble)]);
        }
    }
}

#[test]
fn a_transaction_past_its_limit_is_reported_though_a_request_never_ends() {
    let requests: [fn(&Client); 2] = [
        |client| client.send_txn_request("id", 0, COMMIT),
        |client| client.send_produce("id", 0),
    ];
    for send in requests {
        let (proxy, client) = with_threshold_of_10s(Trigger::Open);
        send(&client);
        proxy.assert_no_abort_for(seconds(26));
        let reasons = proxy.events.take_skip_reasons();
        assert!(
            matches!(reasons[..], [SkipReason::ClockRestarted(_)]),
            "{reasons:?}"
        );
    }
}

#[test]
fn leaders_that_cannot_be_asked_hold_up_no_other_trigger() {
    let (proxy, _client) = in_transaction("abort_no_writes_after = '2s'\nabort_open_after = '20s'");
    proxy.coordinator.hide_writes();

    proxy.assert_aborted_in(seconds(20), Trigger::Open);
}

#[test]
fn a_coordinator_that_is_away_as_a_producer_leaves_does_not_double_the_threshold() {
    let (proxy, client) = with_threshold_of_10s(Trigger::NoWrites);
    proxy.coordinator.show_write(producer(0));
    proxy
        .coordinator
        .fail_with(CoordinatorErrorKind::Unanswered);
    client.crash();
    proxy.assert_no_abort_for(seconds(3));
    proxy.coordinator.recover();

    assert!(proxy.abort_within(seconds(11)).is_some());
}
