//! `abort_no_writes_after`: the producer has written nothing more to its transaction.

use super::{in_transaction, produce_slowly};
use crate::abort::SkipReason;
use crate::base::{CloseCause, RequestOutcome};
use crate::policy::Trigger;
use crate::tests::harness::*;

const NO_WRITES: &str = "abort_no_writes_after = '10s'";

#[test]
fn each_write_restarts_the_clock_and_lookups_do_not() {
    let (proxy, client) = in_transaction(NO_WRITES);
    for _ in 0..10 {
        proxy.assert_no_abort_for(seconds(9));
        produce_slowly(&proxy, &client, TICK, ACCEPTED);
    }
    proxy.wait(seconds(4));
    client.metadata(ACCEPTED);
    proxy.assert_aborted_in(seconds(6), Trigger::NoWrites);
}

#[test]
fn after_a_cut_or_a_failed_write_a_producer_may_be_backing_off_until_it_has_written() {
    for is_cut in [true, false] {
        let (proxy, client) = in_transaction(NO_WRITES);
        proxy.wait(TICK);
        match is_cut {
            true => proxy.connect(1).close(CloseCause::ByBroker),
            false => produce_slowly(&proxy, &client, TICK, RequestOutcome::Failed),
        }
        proxy.assert_left_open(&[SkipReason::BrokerTrouble]);
        produce_slowly(&proxy, &client, TICK, ACCEPTED);
        proxy.assert_aborted_in(seconds(10), Trigger::NoWrites);
    }
}

#[test]
fn a_producer_that_stops_in_mid_request_is_not_waiting_for_the_broker() {
    let (proxy, client) = in_transaction(NO_WRITES);
    client.send_produce("id", 0);
    client.stop_in_mid_request();
    proxy.wait(seconds(5));
    client.stop_in_mid_request();
    proxy.assert_aborted_in(seconds(10), Trigger::NoWrites);
}

#[test]
fn a_write_that_a_broker_holds_counts_after_its_connection_has_closed() {
    let (proxy, client) = in_transaction(NO_WRITES);
    client.send_produce("id", 0);
    client.crash();
    proxy.assert_no_abort_for(seconds(60));
    client.respond(ACCEPTED);
    proxy.assert_aborted_in(seconds(10), Trigger::NoWrites);
}
