//! Aborts that a person asks for.

use super::{after_a_crash, in_transaction};
use crate::abort::{AbortOutcome, CoordinatorErrorKind, SkipReason};
use crate::tests::harness::*;

fn is_aborted(outcome: &AbortOutcome) -> bool {
    matches!(outcome, AbortOutcome::Aborted { .. })
}

#[test]
fn a_living_producer_is_aborted_in_either_mode_and_a_successor_waits_only_until_then() {
    for keys in ["", "mode = 'observe'"] {
        let (proxy, _client) = in_transaction(keys);
        proxy.coordinator.set_latency(seconds(1));

        proxy.abort_by_hand("id");

        proxy.wait(TICK);
        assert!(
            matches!(proxy.connect(2).send_init(Init::of("id")), Verdict::Held(_)),
            "{keys}"
        );
        assert!(is_aborted(&proxy.next_outcome()));
        assert_eq!(proxy.stats().open_transactions, 0);
        assert!(!proxy.keeps_out(2, "id"));
    }
}

#[test]
fn the_transaction_after_the_one_that_was_shown_is_left_alone() {
    let (proxy, client) = in_transaction("");
    proxy.abort_by_hand("id");

    client.commit("id", 0);
    client.write("id", 0);

    assert_eq!(proxy.next_outcome(), SkipReason::AnotherTransaction.into());
    assert_eq!(proxy.stats().open_transactions, 1);
}

#[test]
fn nothing_is_sent_while_a_start_that_has_passed_is_with_the_broker() {
    let (proxy, _client) = in_transaction("");
    let successor = proxy.connect(2);
    assert_eq!(successor.send_init(Init::of("id")), Verdict::Admitted);
    proxy.abort_by_hand("id");
    proxy.assert_still_a_candidate_after(seconds(2));

    successor.respond(granted(1));
    proxy
        .coordinator
        .set_state("id", "Ongoing", Some(producer(1)));

    assert_eq!(proxy.next_outcome(), SkipReason::NotOngoing.into());
}

#[test]
fn one_that_fails_lets_producers_start_again() {
    let (proxy, _client) = in_transaction("");
    proxy.abort_by_hand("id");
    proxy.coordinator.fail_with(CoordinatorErrorKind::Denied);

    assert!(matches!(proxy.next_outcome(), AbortOutcome::Failed(_)));
    assert!(!proxy.keeps_out(2, "id"));
}

#[test]
fn two_people_and_a_rule_abort_a_transaction_once() {
    let proxy = after_a_crash();
    proxy.coordinator.set_latency(seconds(1));

    proxy.abort_by_hand("id");
    proxy.abort_by_hand("id");

    let outcomes = [(); 3].map(|()| proxy.next_outcome());
    assert_eq!(
        outcomes.iter().filter(|it| is_aborted(it)).count(),
        1,
        "{outcomes:?}"
    );
    assert!(!proxy.keeps_out(2, "id"));
}
