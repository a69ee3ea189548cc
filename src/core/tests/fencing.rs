//! Why a producer has lost its transaction or its epoch, which a broker's fencing error never says.

use std::time::Duration;

use super::harness::*;
use super::stragglers::in_transaction;
use crate::Event;
use crate::abort::Description;
use crate::admission::Takeover;
use crate::base::{RequestOutcome, TxnOperation};
use crate::ids::FencingCause;
use crate::inspector::HolderView;
use crate::wire::code;

/// The transaction timeout that the harness's producers ask for.
const TIMEOUT: Duration = Duration::from_secs(900);

/// A broker gives this epoch a fencing error. Gives the cause that the proxy reports, if any.
fn fence(proxy: &Proxy, client: &Client, epoch: i16) -> Option<FencingCause> {
    client.send_txn_request("id", epoch, TxnOperation::Write);
    client.respond_with_error(code::PRODUCER_FENCED);
    let mut causes = proxy.events.take(|event| match event {
        Event::Fenced { cause, .. } => Some(FencingCause::clone(cause)),
        _ => None,
    });
    causes.pop()
}

/// A broker answers the client's InitProducerId. Gives the takeover that the proxy reports, if any.
fn take_over(proxy: &Proxy, client: &Client, outcome: RequestOutcome) -> Option<Takeover> {
    client.init_with(Init::of("id"), outcome);
    let mut takeovers = proxy.events.take(|event| match event {
        Event::Takeover(_, takeover) => Some(Takeover::clone(takeover)),
        _ => None,
    });
    takeovers.pop()
}

/// Gives the proxy the coordinator's description of `id`, as its periodic check does.
fn reconcile(proxy: &Proxy, state: &str, epoch: i16) {
    let description = Description {
        state: state.to_owned(),
        producer: Some(producer(epoch)),
        timeout_ms: 60_000,
        ..Description::default()
    };
    let (fencing, now) = (proxy.core().fencing(), proxy.now());
    fencing.reconcile(&"id".into(), &description, now, now);
}

fn holder(proxy: &Proxy) -> HolderView {
    let inspector = proxy.core().inspector();
    inspector.holder(&"id".into(), proxy.now()).unwrap()
}

fn has_open_transaction(proxy: &Proxy) -> bool {
    proxy.core().inspector().oldest_open_since().is_some()
}

#[test]
fn a_takeover_counts_once_and_names_its_host_before_and_after_it_is_granted() {
    let (proxy, old) = in_transaction("");
    let new = proxy.connect(2);
    assert_eq!(take_over(&proxy, &new, RequestOutcome::Refused), None);

    let takeover = take_over(&proxy, &new, RequestOutcome::Busy).unwrap();

    assert_eq!(
        (takeover.from, takeover.in_transaction),
        (old.identity(), true)
    );
    let (by, at) = (new.identity(), proxy.now());
    let expected = Some(FencingCause::Takeover { by, at });
    assert_eq!(fence(&proxy, &old, 0), expected);
    assert_eq!(take_over(&proxy, &new, granted(2)), None);
    assert_eq!(fence(&proxy, &old, 0), expected);
}

#[test]
fn a_restart_after_a_crash_and_a_producers_own_next_epoch_are_no_takeovers() {
    let (proxy, old) = in_transaction("");
    let new = proxy.connect(2);
    old.crash();
    for epoch in [1, 2] {
        assert_eq!(take_over(&proxy, &new, granted(epoch)), None);
    }
    assert_eq!(fence(&proxy, &new, 1), None);
}

#[test]
fn an_error_is_put_down_to_the_timeout_only_once_that_has_passed_however_long_ago() {
    for (wait, has_timed_out) in [
        (seconds(890), false),
        (TIMEOUT, true),
        (seconds(7_200), true),
    ] {
        let (proxy, client) = in_transaction("");
        let (opened_at, timeout) = (proxy.now(), TIMEOUT);
        proxy.skip(wait);
        proxy.evict();

        let expected = match has_timed_out {
            true => FencingCause::TimedOut { opened_at, timeout },
            false => FencingCause::Unexplained,
        };
        assert_eq!(fence(&proxy, &client, 0), Some(expected));
    }
}

#[test]
fn the_coordinator_tells_the_timeout_of_an_older_producer_and_of_an_end_elsewhere() {
    let proxy = Proxy::new("");
    proxy.connect(1).write("id", 0);
    assert_eq!(holder(&proxy).timeout, None);

    reconcile(&proxy, "Ongoing", 0);
    assert_eq!(holder(&proxy).timeout, Some(seconds(60)));
    let oldest = proxy.core().inspector().oldest_open_since();
    assert_eq!(oldest, Some(proxy.now()));

    reconcile(&proxy, "Ongoing", 1);
    assert_eq!(holder(&proxy).fenced_by, Some(FencingCause::Unexplained));
    assert!(!has_open_transaction(&proxy));
    assert_eq!(proxy.stats().open_transactions, 0);
}

#[test]
fn a_commit_whose_response_was_lost_and_a_write_that_opened_nothing_fence_nobody() {
    for (outcome, state, epoch) in [
        (ACCEPTED, "CompleteCommit", 0),
        (ACCEPTED, "CompleteCommit", 1),
        (RequestOutcome::Busy, "CompleteAbort", 0),
    ] {
        let proxy = Proxy::new("");
        let client = proxy.connect(1);
        client.init("id", 0);
        client.txn_request("id", 0, TxnOperation::Write, outcome);

        reconcile(&proxy, state, epoch);

        assert!(!has_open_transaction(&proxy));
        proxy.skip(2 * TIMEOUT);
        proxy.evict();
        assert_eq!(holder(&proxy).fenced_by, None);
    }
}

#[test]
fn an_error_that_ended_nothing_hides_no_transaction_and_the_coordinator_puts_it_right() {
    let (proxy, client) = in_transaction("");
    assert_eq!(fence(&proxy, &client, 0), Some(FencingCause::Unexplained));
    assert!(has_open_transaction(&proxy));

    reconcile(&proxy, "Ongoing", 0);

    assert_eq!(holder(&proxy).fenced_by, None);
}

#[test]
fn a_transaction_whose_commit_is_in_flight_stays_open_whatever_the_coordinator_says() {
    let (proxy, client) = in_transaction("");
    client.send_txn_request("id", 0, COMMIT);

    reconcile(&proxy, "CompleteCommit", 0);

    assert!(has_open_transaction(&proxy));
}
