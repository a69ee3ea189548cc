//! The order of one producer's requests under transaction protocol v1.

use std::time::Duration;

use crate::base::OrderedRequest::{Abort, Add, Commit, OffsetCommit, Produce};
use crate::base::{CloseCause, NodeId, RequestOutcome};
use crate::event::Event;
use crate::late::LateReason::{self, EarlierUnanswered, GivenUp, NeedsNewEpoch, OldConnection};
use crate::policy::{Scope, Trigger};
use crate::session::Parting;
use crate::session::RequestAction::{self, Hold, Reject};
use crate::tests::harness::*;
use crate::wire::code;

const FORWARD: RequestAction = RequestAction::Forward(None);
const RETRY: RequestAction = Reject(code::CONCURRENT_TRANSACTIONS);
const NEW_EPOCH: RequestAction = Reject(code::UNKNOWN_PRODUCER_ID);
const FENCED: RequestAction = Reject(code::INVALID_PRODUCER_EPOCH);

/// Connects to a node a moment after all that has happened, and a moment before all that follows.
fn connect(proxy: &Proxy, node: i32, software: &str) -> Client {
    proxy.wait(TICK);
    let client = proxy.connect_to(node, software);
    proxy.wait(TICK);
    client
}

fn in_transaction(policy: &str) -> (Proxy, Client) {
    let proxy = Proxy::new(policy);
    let client = connect(&proxy, 1, JAVA);
    client.init("id", 0);
    client.ordered(Add);
    (proxy, client)
}

/// Gives the first connection, whose commit is with the broker, and a second one to this node.
fn after_a_timeout(node: i32) -> (Proxy, Client, Client) {
    let (proxy, first) = in_transaction("");
    assert_eq!(first.offer_ordered(Commit), FORWARD);
    first.close(CloseCause::AfterWait);
    let second = connect(&proxy, node, JAVA);
    (proxy, first, second)
}

fn reasons(proxy: &Proxy) -> Vec<LateReason> {
    proxy.events.take(|event| match event {
        Event::LateRequest(_, late) => Some(late.reason),
        _ => None,
    })
}

#[test]
fn a_request_on_an_older_connection_is_stopped_and_its_retry_passes() {
    for request in [Add, Commit, Abort] {
        let (proxy, old) = in_transaction("");
        connect(&proxy, 1, JAVA).ordered(Commit);

        assert_eq!(old.offer_ordered(request), RETRY);
        assert_eq!(reasons(&proxy), [OldConnection]);
        assert_eq!(old.offer_ordered(request), FORWARD);
    }
}

#[test]
fn a_request_behind_a_stopped_one_is_not_taken_for_its_retry() {
    let (proxy, old) = in_transaction("");
    connect(&proxy, 1, JAVA).ordered(Abort);

    assert_eq!(old.offer_ordered(Add), RETRY);
    assert_eq!(old.offer_ordered(Abort), RETRY);
}

#[test]
fn a_library_that_may_not_retry_is_doubted_only_after_a_newer_connection_to_the_same_node() {
    let proxy = Proxy::new("");
    let [old, moved_to] = [1, 2].map(|node| connect(&proxy, node, "unknown"));
    connect(&proxy, 1, "unknown").ordered(Add);

    assert_eq!(old.offer_ordered(Commit), RETRY);
    moved_to.ordered(Commit);
}

#[test]
fn a_retry_waits_for_the_first_answer_and_the_next_transaction_then_passes() {
    let (proxy, first, second) = after_a_timeout(1);

    assert_eq!(second.offer_ordered(Commit), Hold);
    proxy.wait(seconds(4));
    assert_eq!(second.offer_ordered(Commit), Hold);
    assert_eq!(first.session().parting(proxy.now()), Parting::Wait);
    first.respond(ACCEPTED);

    for request in [Commit, Add] {
        second.ordered(request);
    }
    assert_eq!(reasons(&proxy), [EarlierUnanswered]);
}

#[test]
fn without_the_first_answer_the_retry_passes_and_the_next_transaction_needs_a_new_epoch() {
    let (proxy, _first, second) = after_a_timeout(1);
    for (request, then) in [(Commit, FORWARD), (Add, NEW_EPOCH)] {
        assert_eq!(second.offer_ordered(request), Hold);
        proxy.wait(seconds(5));
        assert_eq!(second.offer_ordered(request), then);
        (request == Commit).then(|| second.respond(ACCEPTED));
    }

    // librdkafka sends an abort, which the broker would answer with a fatal error.
    assert_eq!(second.offer_ordered(Abort), NEW_EPOCH);
    proxy.wait(seconds(5));
    assert_eq!(second.offer_ordered(Add), FENCED);
    second.init("id", 1);
    second.write("id", 1);
}

#[test]
fn a_retry_that_is_itself_retried_waits_only_once() {
    let (proxy, _first, second) = after_a_timeout(1);
    assert_eq!(second.offer_ordered(Commit), Hold);
    proxy.wait(seconds(3));
    second.close(CloseCause::AfterWait);
    let third = connect(&proxy, 1, JAVA);
    assert_eq!(third.offer_ordered(Commit), Hold);
    proxy.wait(seconds(2));

    assert_eq!(third.offer_ordered(Commit), FORWARD);
    third.respond(RequestOutcome::Busy);
    third.ordered(Commit);
}

#[test]
fn a_held_request_is_dropped_when_its_client_leaves() {
    let (proxy, first, second) = after_a_timeout(1);
    assert_eq!(second.offer_ordered(Commit), Hold);
    second.session().handle_end_of_requests();
    first.respond(ACCEPTED);

    assert_eq!(second.offer_ordered(Commit), RequestAction::Drop);
    assert_eq!(reasons(&proxy), [EarlierUnanswered, GivenUp]);
}

#[test]
fn a_lost_request_needs_a_new_epoch_unless_it_can_do_no_harm() {
    for (request, node, was_refused, next) in [
        (Commit, 1, false, NEW_EPOCH),
        (Abort, 1, false, NEW_EPOCH),
        (OffsetCommit, 1, false, NEW_EPOCH),
        (Add, 1, false, FORWARD),
        (Commit, 2, false, FORWARD),
        (OffsetCommit, 2, false, FORWARD),
        (Commit, 1, true, FORWARD),
    ] {
        let (proxy, first) = in_transaction("");
        assert_eq!(first.offer_ordered(request), FORWARD);
        first.respond(RequestOutcome::Unanswered);
        if was_refused {
            proxy
                .core()
                .late_requests()
                .note_refusal(NodeId(1), proxy.now());
        }
        let second = connect(&proxy, node, JAVA);
        for request in [request, Commit] {
            second.ordered(request);
        }

        assert_eq!(second.offer_ordered(Add), next, "{request:?} {node}");
    }
}

#[test]
fn a_node_that_refuses_the_retry_or_has_another_group_shows_no_move() {
    for (request, elsewhere) in [(Commit, RequestOutcome::Failed), (OffsetCommit, ACCEPTED)] {
        let (proxy, first) = in_transaction("");
        assert_eq!(first.offer_ordered(request), FORWARD);
        first.respond(RequestOutcome::Unanswered);
        if request == OffsetCommit {
            connect(&proxy, 1, JAVA).ordered(request);
        }
        let other = connect(&proxy, 2, JAVA);
        assert_eq!(other.offer_ordered(request), FORWARD);
        other.respond(elsewhere);
        let second = connect(&proxy, 1, JAVA);
        second.ordered(Commit);

        assert_eq!(second.offer_ordered(Add), NEW_EPOCH, "{request:?}");
    }
}

#[test]
fn a_commit_that_never_left_the_proxy_is_not_lost() {
    let (proxy, first) = in_transaction("");
    first.session().set_dialling(true);
    assert_eq!(first.offer_ordered(Commit), FORWARD);
    first.respond(RequestOutcome::Unanswered);

    let second = connect(&proxy, 1, JAVA);
    second.ordered(Commit);
    second.ordered(Add);
}

#[test]
fn a_library_that_cannot_take_a_new_epoch_is_fenced() {
    let streams = "app-StreamThread-1-producer";
    for (client_id, software) in [("app", "kafka-python"), ("aiokafka-1", ""), (streams, JAVA)] {
        let (proxy, first) = in_transaction("");
        assert_eq!(first.offer_ordered(Commit), FORWARD);
        first.respond(RequestOutcome::Unanswered);
        let second = proxy.connect_as(1, client_id, software);
        second.ordered(Commit);

        assert_eq!(second.offer_ordered(Add), FENCED, "{client_id}");
        assert_eq!(reasons(&proxy), [NeedsNewEpoch]);
    }
}

#[test]
fn a_commit_that_is_stuck_at_a_former_coordinator_costs_a_wait_and_its_connection() {
    let (proxy, first, second) = after_a_timeout(2);
    second.ordered(Commit);

    assert_eq!(second.offer_ordered(Add), Hold);
    proxy.wait(seconds(5));

    assert_eq!(second.offer_ordered(Add), FORWARD);
    assert_eq!(first.session().parting(proxy.now()), Parting::Reset);
}

#[test]
fn an_end_waits_for_an_earlier_addition_and_a_retried_addition_does_not() {
    let (proxy, first) = in_transaction("");
    assert_eq!(first.offer_ordered(Add), FORWARD);
    let second = connect(&proxy, 1, JAVA);
    second.ordered(Add);

    assert_eq!(second.offer_ordered(Commit), Hold);
    first.respond(ACCEPTED);
    second.ordered(Commit);
}

#[test]
fn a_produce_that_its_client_has_left_holds_up_only_what_follows_an_abort() {
    for (software, end, next) in [
        (JAVA, Abort, Hold),
        (JAVA, Commit, FORWARD),
        (FRANZ_GO, Abort, FORWARD),
    ] {
        let (proxy, coordinator) = in_transaction("");
        let leader = connect(&proxy, 2, software);
        assert_eq!(leader.offer_ordered(Produce), FORWARD);
        leader.close(CloseCause::AfterWait);
        coordinator.ordered(end);

        assert_eq!(coordinator.offer_ordered(Add), next, "{software} {end:?}");
    }
}

#[test]
fn after_an_abort_a_produce_on_a_quiet_connection_waits_a_moment_for_a_close() {
    for has_left in [false, true] {
        let (proxy, coordinator) = in_transaction("");
        let leader = connect(&proxy, 2, JAVA);
        proxy.wait(seconds(1));
        for request in [Abort, Add] {
            coordinator.ordered(request);
        }

        assert_eq!(leader.offer_ordered(Produce), Hold);
        has_left.then(|| leader.session().handle_end_of_requests());
        proxy.wait(Duration::from_millis(10));

        let expected = if has_left {
            RequestAction::Drop
        } else {
            FORWARD
        };
        for _pipelined in 0..2 {
            assert_eq!(leader.offer_ordered(Produce), expected);
        }
    }
}

#[test]
fn a_producer_that_keeps_its_connections_is_never_held() {
    let (proxy, coordinator) = in_transaction("");
    let [leader, group, another_group] = [2, 3, 4].map(|node| connect(&proxy, node, JAVA));
    for pause in [0, 2, 0, 2] {
        proxy.wait(seconds(pause));
        leader.ordered(Produce);
        for client in [&group, &another_group] {
            client.ordered(OffsetCommit);
        }
        for request in [Commit, Add] {
            coordinator.ordered(request);
        }
    }
    assert_eq!(reasons(&proxy), []);
}

#[test]
fn protocol_v2_and_another_principal_are_left_alone() {
    let (proxy, old) = in_transaction("");
    connect(&proxy, 1, JAVA).ordered(Commit);
    old.commit("id", 0);

    let (proxy, own) = in_transaction("");
    let other = connect(&proxy, 1, JAVA).log_in("mallory");
    assert_eq!(other.offer_ordered(Commit), FORWARD);
    other.respond(RequestOutcome::Unanswered);
    let own = own.log_in("alice");
    for request in [Commit, Add] {
        own.ordered(request);
    }
}

#[test]
fn observe_mode_and_an_override_report_and_the_key_turns_it_off() {
    for (keys, is_overridden, expected) in [
        ("mode = 'observe'", false, &[OldConnection][..]),
        ("", true, &[OldConnection]),
        ("late_requests = 'allow'", false, &[]),
    ] {
        let (proxy, old) = in_transaction(&rule(keys));
        let overrides = Vec::from_iter(is_overridden.then_some(Scope::Everything));
        proxy.core().policy().set_overrides(overrides);
        let new = connect(&proxy, 1, JAVA);
        new.ordered(Commit);

        old.ordered(Commit);
        new.ordered(Add);

        assert_eq!(reasons(&proxy), expected, "{keys}");
    }
}

#[test]
fn a_producer_whose_request_is_held_is_no_straggler() {
    let (proxy, first) = in_transaction(&rule("abort_disconnected_after = '2s'"));
    assert_eq!(first.offer_ordered(Add), FORWARD);
    first.crash();
    let second = connect(&proxy, 1, JAVA);
    assert_eq!(second.offer_ordered(Commit), Hold);
    first.respond(ACCEPTED);

    proxy.assert_no_abort_for(seconds(4));
    second.crash();
    let report = proxy.abort_within(seconds(4)).unwrap();
    assert_eq!(report.candidate.terms.trigger, Trigger::Disconnected);
}

#[test]
fn the_order_outlasts_its_connections_for_a_while() {
    for (minutes, action) in [(15, RETRY), (17, FORWARD)] {
        let proxy = Proxy::new("");
        let (old, new) = (connect(&proxy, 1, JAVA), connect(&proxy, 1, JAVA));
        new.ordered(Add);
        new.crash();
        proxy.skip(seconds(60 * minutes));
        proxy.evict();

        assert_eq!(old.offer_ordered(Commit), action);
    }
}
