//! `abort_silent_after`, for a producer whose host answers no TCP keepalive probes.

use super::{DISCONNECTED_3S, SILENT_10S, in_transaction_as};
use crate::abort::CoordinatorErrorKind;
use crate::abort::SkipReason::{LookAlike, NoHeartbeat};
use crate::base::CloseCause;
use crate::policy::Trigger;
use crate::tests::harness::*;

/// Gives a producer with no heartbeat, whose probes have gone unanswered for their whole timeout.
fn unanswered(software: &str) -> (Proxy, Client) {
    let (proxy, client) =
        in_transaction_as(&format!("{SILENT_10S}\n{DISCONNECTED_3S}"), "app", software);
    proxy.wait(seconds(60));
    assert_eq!(proxy.events.take_skip_reasons(), [NoHeartbeat]);
    (proxy, client)
}

#[test]
fn a_producer_of_any_library_is_aborted_one_threshold_after_its_hosts_last_answer() {
    for software in ["sarama", "kafka-python", JAVA, LIBRDKAFKA] {
        let (proxy, client) = unanswered(software);
        assert_eq!(client.session().probe_timeout(), Some(seconds(9)));
        client.fail_probes();
        proxy.assert_aborted_in(seconds(1), Trigger::Silent);
        assert_eq!(proxy.events.take_skip_reasons(), []);
    }
}

#[test]
fn a_neighbour_that_is_still_answering_does_not_hide_a_lost_librdkafka_producer() {
    let (proxy, client) = unanswered(LIBRDKAFKA);
    let neighbour = proxy.connect_as(1, "app", LIBRDKAFKA);
    client.fail_probes();
    neighbour.metadata(ACCEPTED);
    proxy.assert_aborted_in(seconds(1), Trigger::Silent);
}

#[test]
fn a_lost_host_is_found_on_time_beside_a_connection_with_no_probes() {
    let proxy = Proxy::new(&rule(SILENT_10S));
    let [coordinator, leader, idle] = [(); 3].map(|()| proxy.connect_as(1, "app", "sarama"));
    coordinator.init("id", 0);
    leader.write("id", 0);
    for _ in 0..9 {
        proxy.wait(seconds(1));
        idle.metadata(ACCEPTED);
    }
    leader.fail_probes();
    proxy.assert_aborted_in(seconds(1), Trigger::Silent);
}

#[test]
fn the_probes_last_only_while_a_transaction_is_open() {
    let (proxy, client) = in_transaction_as(SILENT_10S, "app", "sarama");
    let is_probed_later = || {
        for _ in 0..3 {
            proxy.wait(seconds(10));
            client.session().review_keepalive(proxy.now());
        }
        client.session().probe_timeout().is_some()
    };
    assert!(is_probed_later());
    client.commit("id", 0);
    assert!(!is_probed_later());
    let cause = client.session().classify_lost_host(proxy.now());
    assert_eq!(cause, CloseCause::ByProxy);
    client.write("id", 0);
    assert!(is_probed_later());
}

#[test]
fn there_are_no_probes_without_a_threshold_for_silence() {
    let (_proxy, client) = in_transaction_as("abort_open_after = '10s'", "app", "sarama");
    assert_eq!(client.session().probe_timeout(), None);
}

#[test]
fn a_host_is_not_lost_while_another_of_the_producers_connections_is_answered() {
    let (proxy, client) = in_transaction_as(SILENT_10S, "app", "sarama");
    let other = proxy.connect_as(1, "app", "sarama");
    other.write("id", 0);
    proxy.wait(seconds(20));
    client.fail_probes();
    proxy.assert_left_open(&[NoHeartbeat]);
}

#[test]
fn a_producer_that_comes_back_before_the_threshold_is_left_alone() {
    let (proxy, client) = unanswered(JAVA);
    client.fail_probes();
    proxy.wait(TICK);
    proxy.connect(1);
    proxy.assert_left_open(&[LookAlike]);
}

#[test]
fn a_host_is_not_blamed_while_the_coordinator_is_out_of_reach_too() {
    let (proxy, client) = unanswered("sarama");
    proxy
        .coordinator
        .fail_with(CoordinatorErrorKind::Unanswered);
    client.fail_probes();
    proxy.assert_no_abort_for(seconds(5));
    proxy.coordinator.recover();
    proxy.assert_no_abort_for(seconds(600));
}
