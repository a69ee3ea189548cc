//! A balancer's trouble is evidence against nobody.

use super::{DISCONNECTED_3S, SILENT_10S, in_transaction_as};
use crate::abort::SkipReason::BalancerLost;
use crate::policy::Trigger;
use crate::tests::harness::*;

fn note_loss(proxy: &Proxy) {
    let balancer = proxy.core().stalls().balancer();
    balancer.note_loss(proxy.now(), proxy.now());
}

#[test]
fn a_close_just_before_a_balancers_loss_or_at_any_time_after_it_is_no_crash() {
    for (gap, is_aborted) in [(TICK * 9, false), (TICK * 11, true)] {
        for closes_first in [true, false] {
            let (proxy, client) = in_transaction_as(DISCONNECTED_3S, "app", "sarama");
            let mut steps: [&dyn Fn(); 2] = [&|| note_loss(&proxy), &|| client.crash()];
            steps.rotate_left(closes_first.into());
            steps[0]();
            proxy.wait(gap);
            steps[1]();
            match is_aborted && closes_first {
                true => assert!(proxy.abort_within(seconds(3)).is_some()),
                false => proxy.assert_left_open(&[BalancerLost]),
            }
        }
    }
}

#[test]
fn a_producer_that_has_worked_since_the_loss_is_aborted_when_it_crashes() {
    let (proxy, client) = in_transaction_as(DISCONNECTED_3S, "app", "sarama");
    note_loss(&proxy);
    client.crash();
    proxy.assert_no_abort_for(seconds(10));
    let again = proxy.connect_as(1, "app", "sarama");
    again.write("id", 0);
    again.crash();
    proxy.assert_aborted_in(seconds(3), Trigger::Disconnected);
}

#[test]
fn while_a_balancer_cannot_be_watched_only_a_library_that_comes_back_is_taken_for_crashed() {
    for (software, reason) in [("sarama", Some(BalancerLost)), (LIBRDKAFKA, None)] {
        let (proxy, client) = in_transaction_as(DISCONNECTED_3S, "app", software);
        let balancer = proxy.core().stalls().balancer();
        balancer.note_unwatched(proxy.now()..=proxy.now() + seconds(10));
        client.crash();
        assert_eq!(proxy.next_skip_reason(), reason);
    }
}

#[test]
fn silence_counts_only_from_the_return_of_a_balancer_that_hung() {
    let (proxy, client) = in_transaction_as(SILENT_10S, "app", LIBRDKAFKA);
    Pusher::new(&client, Some("id")).push(&client);
    proxy.wait(seconds(1));
    let (balancer, since) = (proxy.core().stalls().balancer(), proxy.now());
    balancer.note_down(since);
    proxy.assert_no_abort_for(seconds(60));
    assert_eq!(proxy.events.take_skip_reasons(), [BalancerLost]);
    balancer.note_up(since, proxy.now());
    proxy.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_producer_must_push_again_after_a_balancers_loss_even_if_no_close_has_arrived() {
    for (software, pushes_again) in [
        (JAVA, false),
        (JAVA, true),
        (LIBRDKAFKA, false),
        (LIBRDKAFKA, true),
    ] {
        let (proxy, client) = in_transaction_as(SILENT_10S, "app", software);
        let pusher = Pusher::new(&client, Some("id"));
        pusher.push(&client);
        proxy.wait(seconds(1));
        note_loss(&proxy);
        proxy.wait(seconds(1));
        if pushes_again {
            pusher.push(&client);
        }
        assert_eq!(proxy.abort_within(seconds(60)).is_some(), pushes_again);
    }
}
