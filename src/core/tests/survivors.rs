//! What a producer is told if it turns out to be alive after the proxy has aborted its transaction.

use super::harness::*;
use super::stragglers::in_transaction;
use crate::abort::SkipReason;
use crate::base::ClientReaction;
use crate::policy::Trigger;
use crate::wire::code;

const CLAMP: &str = "max_transaction_timeout = '10s'\nover_timeout = 'clamp'";

/// A broker refuses the client's commit. Gives the reaction for which the proxy has picked the
/// error code that reaches the client.
fn reaction(client: &Client, id: &str, epoch: i16) -> ClientReaction {
    client.send_txn_request(id, epoch, COMMIT);
    // Of the fencing errors, only this one is replaced with another code for each reaction.
    match client.respond_with_error(code::INVALID_PRODUCER_ID_MAPPING) {
        code::INVALID_PRODUCER_ID_MAPPING => ClientReaction::None,
        code::TRANSACTION_ABORTABLE => ClientReaction::Abort,
        code::INVALID_TXN_STATE => ClientReaction::Restart,
        code::INVALID_PRODUCER_EPOCH => ClientReaction::Fence,
        other => panic!("the client got error {other}"),
    }
}

#[test]
fn a_survivors_next_try_is_not_aborted_while_it_is_connected_and_a_later_one_is() {
    let (proxy, client) = in_transaction("abort_no_writes_after = '10s'");
    proxy.assert_aborted_in(seconds(10), Trigger::NoWrites);

    assert_eq!(reaction(&client, "id", 0), ClientReaction::Abort);

    assert_eq!(client.coordinator_queries(), 0);
    client.write("id", 1);
    proxy.assert_left_open(&[SkipReason::Retrying]);
    client.commit("id", 1);
    proxy.wait(seconds(300));
    client.write("id", 1);
    proxy.assert_aborted_in(seconds(10), Trigger::NoWrites);
}

#[test]
fn an_abort_that_the_proxy_does_not_remember_is_told_from_a_successor_by_the_coordinator() {
    use ClientReaction::{Abort, Fence, None, Restart};
    let streams = "app-StreamThread-1-producer";
    for (client_id, id, software, state, epoch, expected) in [
        ("app", "id", JAVA, "CompleteAbort", 1, Abort),
        ("app", "id", JAVA, "Empty", 1, None),
        ("app", "id", JAVA, "CompleteAbort", 3, None),
        ("app", "id", "librdkafka", "CompleteAbort", 1, None),
        (streams, "id", JAVA, "CompleteAbort", 1, Fence),
        ("app", "sink-0-7", JAVA, "CompleteAbort", 1, Restart),
    ] {
        let proxy = Proxy::new("");
        proxy
            .coordinator
            .set_state(id, state, Some(producer(epoch)));
        let client = proxy.connect_as(1, client_id, software);
        let found = reaction(&client, id, 0);
        assert_eq!(found, expected, "{client_id} {id} {state}");
    }
}

#[test]
fn the_error_stays_after_a_takeover_and_after_a_timeout_that_the_producer_chose() {
    let (proxy, client) = in_transaction("");
    proxy.skip(seconds(900));
    assert_eq!(reaction(&client, "id", 0), ClientReaction::None);
    proxy.connect(2).init("id", 2);
    assert_eq!(reaction(&client, "id", 0), ClientReaction::None);
    assert_eq!(client.coordinator_queries(), 0);
}

#[test]
fn a_clamped_producer_that_times_out_twice_is_made_to_start_anew_and_is_then_not_clamped() {
    let proxy = Proxy::new(&rule(CLAMP));
    let client = proxy.connect(1);
    client.init("id", 0);
    for (epoch, expected) in [(0, ClientReaction::Abort), (1, ClientReaction::Restart)] {
        client.write("id", epoch);
        proxy.wait(seconds(15));
        for _ in 0..2 {
            assert_eq!(reaction(&client, "id", epoch), expected);
        }
    }
    assert_eq!(client.coordinator_queries(), 0);

    assert_eq!(proxy.connect(1).init("id", 3), Verdict::Admitted);

    let reasons = proxy.events.take_reasons_not_to_clamp();
    assert_eq!(reasons, [SkipReason::Retrying]);
}

#[test]
fn the_error_stays_after_a_timeout_that_a_clamp_did_not_lower() {
    let without_proof = format!("[[rule]]\nname = 'r'\nmatch.client_id = '*'\n{CLAMP}");
    for policy in [rule(&format!("mode = 'observe'\n{CLAMP}")), without_proof] {
        let proxy = Proxy::new(&policy);
        let client = proxy.connect(1);
        client.init("id", 0);
        client.write("id", 0);
        proxy.skip(seconds(900));

        assert_eq!(reaction(&client, "id", 0), ClientReaction::None, "{policy}");

        assert_eq!(client.coordinator_queries(), 0);
    }
}
