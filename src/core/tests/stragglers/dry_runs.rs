//! What becomes of a transaction that observe mode would have aborted.

use std::time::Duration;

use super::in_transaction;
use crate::Event;
use crate::abort::DryRunOutcome::{self, Committed, Expired, Replaced, RolledBack};
use crate::base::TxnOperation;
use crate::policy::Trigger;
use crate::tests::harness::*;

const OBSERVED: &str = "mode = 'observe'\nabort_no_writes_after = '10s'\nabort_open_after = '30s'";

/// Lets a tick pass. For each dry run that has ended, gives the longest that its clock ran.
#[track_caller]
fn ended_dry_runs(proxy: &Proxy) -> Vec<(Trigger, DryRunOutcome, Duration)> {
    assert!(proxy.next_straggler().is_none());
    proxy.events.take(|event| match event {
        Event::DryRunEnded(run) => Some((run.candidate.terms.trigger, run.outcome, run.longest)),
        _ => None,
    })
}

#[test]
fn each_trigger_is_observed_once_and_then_reported_with_how_long_it_really_took() {
    let (proxy, client) = in_transaction(OBSERVED);
    proxy.assert_observed_in(seconds(10), Trigger::NoWrites);
    proxy.wait(seconds(7));
    client.write("id", 0);
    proxy.assert_observed_in(seconds(13), Trigger::Open);
    proxy.wait(seconds(1));
    assert_eq!(ended_dry_runs(&proxy), []);

    client.commit("id", 0);
    client.write("id", 0);

    let expected = [
        (Trigger::NoWrites, Committed, seconds(17)),
        (Trigger::Open, Committed, seconds(31) + TICK),
    ];
    assert_eq!(ended_dry_runs(&proxy), expected);
    assert_eq!(ended_dry_runs(&proxy), []);
}

#[test]
fn a_rollback_a_successor_and_an_expiry_are_reported_too() {
    type End = fn(&Proxy, &Client);
    let ends: [(End, _); 3] = [
        (
            |_, client| client.txn_request("id", 0, TxnOperation::End { commit: false }, ACCEPTED),
            RolledBack,
        ),
        (|proxy, _| drop(proxy.connect(2).init("id", 2)), Replaced),
        (
            |proxy, _| proxy.core().evict(proxy.now() + seconds(1_000)),
            Expired,
        ),
    ];
    for (end, outcome) in ends {
        let (proxy, client) = in_transaction(OBSERVED);
        proxy.assert_observed_in(seconds(10), Trigger::NoWrites);
        end(&proxy, &client);
        let expected = (Trigger::NoWrites, outcome, seconds(10));
        assert_eq!(ended_dry_runs(&proxy), [expected]);
    }
}

#[test]
fn an_abort_by_hand_is_not_taken_for_an_expiry() {
    let (proxy, _client) = in_transaction(OBSERVED);
    proxy.assert_observed_in(seconds(10), Trigger::NoWrites);

    proxy.abort_by_hand("id");

    let outcomes = [(); 2].map(|()| proxy.next_outcome().name());
    assert_eq!(outcomes, ["observed", "aborted"]);
    assert_eq!(ended_dry_runs(&proxy), []);
}

#[test]
fn the_whole_length_of_a_producers_absence_is_reported() {
    let (proxy, client) = in_transaction("mode = 'observe'\nabort_disconnected_after = '3s'");
    client.crash();
    proxy.assert_observed_in(seconds(3), Trigger::Disconnected);
    proxy.wait(seconds(7));
    proxy.connect(1).commit("id", 0);
    let expected = (Trigger::Disconnected, Committed, seconds(10));
    assert_eq!(ended_dry_runs(&proxy), [expected]);
}

#[test]
fn a_transaction_that_was_observed_between_two_reloads_is_aborted_after_the_second() {
    let keys = "abort_no_writes_after = '10s'";
    let (proxy, _client) = in_transaction(keys);
    proxy.reload(&rule(OBSERVED));
    proxy.assert_observed_in(seconds(10), Trigger::NoWrites);
    proxy.reload(&rule(keys));
    let abort = proxy.abort_within(seconds(1)).unwrap();
    assert_eq!(abort.outcome.name(), "aborted");
}
