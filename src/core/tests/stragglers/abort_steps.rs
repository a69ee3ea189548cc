//! The steps from a candidate to its outcome, which are the same for every trigger.

use super::{DISCONNECTED_3S, after_a_crash, in_transaction, nearly_due};
use crate::abort::{AbortOutcome, CoordinatorErrorKind, Description, SkipReason};
use crate::admission::{Reason, Violation};
use crate::base::{Producer, RequestOutcome};
use crate::tests::harness::*;

/// Gives a proxy whose abort is due, and that is connecting to the coordinator to send it.
fn about_to_send() -> Proxy {
    let proxy = nearly_due();
    proxy.coordinator.set_latency(seconds(1));
    proxy.assert_still_a_candidate_after(TICK);
    proxy
}

#[test]
fn a_request_in_flight_or_an_end_txn_in_between_stops_the_abort() {
    let requests: [fn(&Client); 3] = [
        |client| assert_eq!(client.send_init(Init::of("id")), Verdict::Admitted),
        |client| client.send_txn_request("id", 0, COMMIT),
        |client| {
            client.send_txn_request("id", 0, COMMIT);
            client.crash();
            client.respond(RequestOutcome::Unanswered);
        },
    ];
    for request in requests {
        for proxy in [nearly_due(), about_to_send()] {
            request(&proxy.connect(2));
            assert_eq!(proxy.next_outcome(), CALLED_OFF);
        }
    }
}

#[test]
fn an_init_that_the_broker_refuses_does_not_stop_the_abort() {
    let proxy = nearly_due();
    let stranger = proxy.connect(2);
    let verdict = stranger.init_with(Init::of("id"), RequestOutcome::Refused);
    assert_eq!(verdict, Verdict::Admitted);
    assert!(matches!(proxy.next_outcome(), AbortOutcome::Aborted { .. }));
}

#[test]
fn both_descriptions_must_show_the_same_ordinary_transaction() {
    let same = Description {
        state: "Ongoing".into(),
        producer: Some(producer(0)),
        start_time_ms: 1_000,
        timeout_ms: 900_000,
        partitions: Vec::new(),
    };
    assert_eq!(same.confirm(&same, producer(0)), Ok(()));
    type Change = fn(&mut Description);
    let changes: [(Change, _); 5] = [
        (
            |txn| txn.state = "PrepareCommit".into(),
            SkipReason::NotOngoing,
        ),
        (
            |txn| txn.producer = Producer::new(7, 1),
            SkipReason::NotOngoing,
        ),
        (
            |txn| txn.producer = Producer::new(8, 0),
            SkipReason::NotOngoing,
        ),
        (|txn| txn.start_time_ms += 1, SkipReason::AnotherTransaction),
        (|txn| txn.timeout_ms = i32::MAX, SkipReason::TwoPhase),
    ];
    for (change, reason) in changes {
        let mut changed = same.clone();
        change(&mut changed);
        assert_eq!(same.confirm(&changed, producer(0)), Err(reason.clone()));
        assert_eq!(changed.confirm(&same, producer(0)), Err(reason.clone()));

        let proxy = nearly_due();
        proxy.coordinator.edit("id", change);
        assert_eq!(proxy.next_outcome(), reason.into());
    }
}

#[test]
fn every_init_waits_while_an_abort_is_being_sent() {
    let proxy = about_to_send();
    proxy.wait(seconds(1));
    for init in [Init::of("id"), Init::of("id").recovering(producer(0))] {
        assert!(matches!(proxy.connect(2).send_init(init), Verdict::Held(_)));
        let violations = proxy.events.take_violations();
        assert_eq!(violations, [Violation::delay(Reason::Aborting)]);
    }
    assert!(matches!(proxy.next_outcome(), AbortOutcome::Aborted { .. }));
    assert!(!proxy.keeps_out(2, "id"));
}

#[test]
fn a_transaction_that_the_coordinator_no_longer_has_open_is_forgotten() {
    let proxy = after_a_crash();
    let coordinator = &proxy.coordinator;
    coordinator.set_state("id", "CompleteAbort", Some(producer(1)));
    assert_eq!(proxy.next_outcome(), SkipReason::NotOngoing.into());
    assert_eq!(proxy.stats().open_transactions, 0);
    assert!(proxy.next_straggler().is_none());
}

#[test]
fn the_outcome_for_one_transaction_does_not_touch_the_next_on_the_same_epoch() {
    let (proxy, client) = in_transaction(DISCONNECTED_3S);
    proxy.coordinator.set_latency(seconds(1));
    client.crash();
    proxy.next_candidate();
    let woken = proxy.connect(1);
    woken.commit("id", 0);
    // The coordinator describes the id between the two transactions, and its response comes late.
    proxy.wait(seconds(1));
    woken.write("id", 0);

    assert_eq!(proxy.next_outcome(), SkipReason::NotOngoing.into());

    assert_eq!(proxy.stats().open_transactions, 1);
}

#[test]
fn a_transaction_is_not_forgotten_if_its_producer_has_written_since_the_description() {
    let (proxy, client) = in_transaction(DISCONNECTED_3S);
    let coordinator = &proxy.coordinator;
    coordinator.set_state("id", "CompleteCommit", Some(producer(0)));
    coordinator.set_latency(seconds(1));
    client.crash();
    proxy.next_candidate();
    proxy.wait(seconds(1));
    proxy.connect(1).write("id", 0);

    assert_eq!(proxy.next_outcome(), SkipReason::NotOngoing.into());

    assert_eq!(proxy.stats().open_transactions, 1);
}

#[test]
fn an_abort_that_failed_is_tried_again_after_a_pause_that_doubles() {
    let proxy = nearly_due();
    proxy.coordinator.fail_with(CoordinatorErrorKind::Denied);
    assert!(matches!(proxy.next_outcome(), AbortOutcome::Failed(_)));
    for pause in [1, 2, 4, 8, 16, 30, 30] {
        let failed_at = proxy.now();
        assert!(matches!(proxy.next_outcome(), AbortOutcome::Failed(_)));
        assert_eq!(proxy.now().since(failed_at), seconds(pause));
    }
    proxy.coordinator.recover();
    assert!(matches!(proxy.next_outcome(), AbortOutcome::Aborted { .. }));
}

#[test]
fn a_two_phase_transaction_is_never_tried_again() {
    let proxy = after_a_crash();
    proxy
        .coordinator
        .edit("id", |txn| txn.timeout_ms = i32::MAX);
    proxy.wait(seconds(3));
    assert_eq!(proxy.next_skip_reason(), Some(SkipReason::TwoPhase));
    proxy.wait(seconds(60));
    assert!(proxy.next_straggler().is_none());
}
