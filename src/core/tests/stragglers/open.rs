//! `abort_open_after`: the transaction has been open for too long, however busy its producer is.

use super::{in_transaction, produce_slowly};
use crate::base::{RequestOutcome, TxnOperation};
use crate::policy::Trigger;
use crate::tests::harness::*;

const OPEN: &str = "abort_open_after = '10s'";

#[test]
fn a_busy_transaction_is_aborted_with_a_write_in_flight() {
    let (proxy, client) = in_transaction(OPEN);
    for _ in 0..19 {
        produce_slowly(&proxy, &client, TICK * 5, ACCEPTED);
        client.write("id", 0);
    }
    client.send_txn_request("id", 0, TxnOperation::Write);
    proxy.assert_aborted_in(TICK * 5, Trigger::Open);
}

#[test]
fn a_commit_in_flight_stops_the_abort_and_one_of_unknown_outcome_restarts_the_clock() {
    let (proxy, client) = in_transaction(OPEN);
    proxy.wait(seconds(10) - TICK);
    client.send_txn_request("id", 0, COMMIT);
    proxy.assert_no_abort_for(TICK * 5);
    client.respond(RequestOutcome::Busy);
    proxy.assert_aborted_in(seconds(10), Trigger::Open);
}

#[test]
fn the_next_transaction_on_the_same_epoch_has_a_clock_of_its_own() {
    let (proxy, client) = in_transaction(OPEN);
    proxy.wait(seconds(10) - TICK);
    client.commit("id", 0);
    client.write("id", 0);
    proxy.assert_aborted_in(seconds(10), Trigger::Open);
}

#[test]
fn a_producer_from_before_the_proxy_is_timed_from_its_first_write_and_then_described_twice() {
    let proxy = Proxy::new(&rule(OPEN));
    proxy.learn_id("id");
    proxy.assert_left_open(&[]);
    proxy.connect(1).write("id", 0);
    let first_write = proxy.now();

    // The producer's EndTxn may bypass the proxy, so the first attempt only takes a description.
    assert_eq!(proxy.next_outcome(), CALLED_OFF);
    assert_eq!(proxy.now().since(first_write), seconds(10));
    proxy.assert_aborted_in(seconds(10), Trigger::Open);
}

#[test]
fn a_transaction_does_not_inherit_the_clock_of_a_write_that_opened_nothing() {
    let stray_writes: [fn(&Proxy, &Client); 2] = [
        |_, client| {
            client.commit("id", 0);
            client.txn_request("id", 0, TxnOperation::Write, RequestOutcome::Busy);
        },
        |proxy, client| {
            let to_leader = proxy.connect(1);
            to_leader.send_produce("id", 0);
            proxy.wait(TICK);
            client.commit("id", 0);
            to_leader.respond(ACCEPTED);
        },
    ];
    for stray_write in stray_writes {
        let (proxy, client) = in_transaction(OPEN);
        stray_write(&proxy, &client);
        proxy.wait(seconds(8));
        client.write("id", 0);
        proxy.assert_aborted_in(seconds(10), Trigger::Open);
    }
}
