//! Which transactions a sweep looks at, and which trigger it picks.

use std::sync::mpsc;
use std::thread;

use super::{DISCONNECTED_3S, SILENT_10S, in_transaction, in_transaction_as};
use crate::abort::SkipReason;
use crate::policy::Trigger;
use crate::tests::harness::*;

#[test]
fn the_trigger_that_is_due_first_fires() {
    let keys =
        "abort_disconnected_after = '1h'\nabort_no_writes_after = '20s'\nabort_open_after = '1m'";
    let (proxy, client) = in_transaction(keys);
    proxy.wait(TICK);
    client.crash();
    proxy.assert_aborted_in(seconds(20) - TICK, Trigger::NoWrites);
}

#[test]
fn a_transaction_that_no_rule_aborts_is_reported_once_its_producer_has_gone() {
    let flink = "[[rule]]\nname = 'f'\nmatch.client_id = 'app'\npreset = 'flink'";
    let later_flink_rule = format!("abort_open_after = '1s'\n{flink}");
    for (keys, reason) in [
        ("", SkipReason::NoRule),
        ("preset = 'flink'", SkipReason::CommitsLate),
        (&later_flink_rule, SkipReason::CommitsLate),
    ] {
        let (proxy, client) = in_transaction(keys);
        proxy.assert_left_open(&[]);
        client.write("id", 0);
        client.crash();
        proxy.assert_left_open(&[reason]);
    }
}

/// Whether a sweep can run while the entry of `id` is locked. No event shows that a sweep has
/// passed over an entry, so this reaches into the id table.
fn is_passed_over(proxy: &Proxy) -> bool {
    let (core, now) = (proxy.core(), proxy.now());
    let (sender, swept) = mpsc::channel();
    thread::scope(|scope| {
        core.ids().update(&"id".into(), |_| {
            scope.spawn(move || sender.send(core.stragglers().sweep(now).len()));
            swept.recv_timeout(seconds(30)) == Ok(0)
        })
    })
    .unwrap()
}

#[test]
fn a_healthy_transaction_is_passed_over_until_its_connection_closes() {
    let (proxy, client) = in_transaction(DISCONNECTED_3S);
    proxy.wait(seconds(5));
    proxy.skip(TICK);
    assert!(is_passed_over(&proxy));
    client.crash();
    assert_eq!(proxy.next_skip_reason(), None);
}

#[test]
fn an_idle_producer_with_no_heartbeat_is_passed_over_once_it_has_been_reported() {
    let (proxy, _client) = in_transaction_as(SILENT_10S, "app", "sarama");
    proxy.wait(seconds(12));
    assert_eq!(proxy.events.take_skip_reasons(), [SkipReason::NoHeartbeat]);
    for _ in 0..10 {
        proxy.skip(TICK);
        assert!(is_passed_over(&proxy));
    }
}

#[test]
fn a_successors_crash_is_seen_at_once_though_its_zombie_stays_connected() {
    let (proxy, _zombie) = in_transaction(DISCONNECTED_3S);
    proxy.wait(TICK);
    let successor = proxy.connect(2);
    successor.init("id", 1);
    successor.write("id", 1);
    successor.crash();
    assert_eq!(proxy.next_candidate().producer, producer(1));
}

#[test]
fn the_next_transaction_is_found_in_time_under_a_rule_that_has_since_got_a_trigger() {
    let (proxy, client) = in_transaction("");
    proxy.wait(TICK);
    proxy.reload(&rule("abort_open_after = '2s'"));
    proxy.wait(TICK);
    client.commit("id", 0);
    client.write("id", 0);
    let opened_at = proxy.now();
    proxy.wait(seconds(2) - 3 * TICK);
    assert_eq!(proxy.next_candidate().due(), opened_at + seconds(2));
}
