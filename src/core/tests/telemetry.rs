//! Who is offered client telemetry, and what the proxy answers. `stragglers/pushes.rs` has what the
//! pushes prove.

use super::harness::*;
use crate::wire::code::{INVALID_REQUEST, NONE, UNKNOWN_SUBSCRIPTION_ID};

const EVERYWHERE: &str = "[default]\nabort_silent_after = '15s'\n";

fn is_offered(policy: &str, client_id: &str, software: &str, version: &str) -> bool {
    let client = Proxy::new(policy).connect_silently(1, client_id);
    client.is_offered_telemetry(software, version)
}

#[test]
fn only_the_versions_that_are_known_to_be_safe_are_offered_telemetry() {
    for (software, version, expected) in [
        (JAVA, "3.6.2", false),
        (JAVA, "3.7.1", false),
        (JAVA, "3.7.2", true),
        (JAVA, "3.8.0", false),
        (JAVA, "3.9.1", true),
        (JAVA, "4.4.0", true),
        (JAVA, "unknown", false),
        (LIBRDKAFKA, "2.4.0", false),
        (LIBRDKAFKA, "2.5.0", true),
        ("confluent-kafka-python", "2.6.0-rdkafka-2.4.0", false),
        ("confluent-kafka-python", "2.5.0-rdkafka-2.5.0", true),
        (FRANZ_GO, "v1.18.1", false),
        (FRANZ_GO, "v1.22.4", true),
        ("sarama", "v1.62.0", false),
        ("another", "9.0.0", false),
    ] {
        let found = is_offered(EVERYWHERE, "app", software, version);
        assert_eq!(found, expected, "{software} {version}");
    }
}

#[test]
fn telemetry_is_offered_only_where_a_rule_may_abort_for_silence() {
    let matching = |keys| format!("[[rule]]\nname = 'r'\n{keys}\nabort_silent_after = '15s'");
    for (policy, expected) in [
        (String::new(), false),
        (rule("abort_disconnected_after = '5s'"), false),
        (matching("match.transactional_id = 'id'"), true),
        (matching("match.client_id = 'app'"), true),
        (matching("match.client_id = 'other'"), false),
        (matching("match.source = '10.9.0.0/16'"), false),
        // ApiVersions comes before the login.
        (matching("match.principal = 'ada'"), true),
    ] {
        assert_eq!(
            is_offered(&policy, "app", JAVA, "4.4.0"),
            expected,
            "{policy}"
        );
    }
}

#[test]
fn java_is_not_offered_telemetry_under_a_default_client_id_that_has_no_transactions() {
    for (client_id, expected) in [
        ("producer-orders", true),
        ("producer-1", false),
        ("consumer-billing-1", false),
        ("adminclient-1", false),
        ("app-7f3a-StreamThread-1-producer", true),
        ("app-7f3a-StreamThread-1-consumer", false),
        ("app-7f3a-admin", false),
    ] {
        let found = is_offered(EVERYWHERE, client_id, JAVA, "4.4.0");
        assert_eq!(found, expected, "{client_id}");
    }
}

#[test]
fn the_interval_is_under_half_the_threshold_and_one_that_every_library_keeps() {
    for (threshold, interval) in [("2s", 1), ("9s", 3), ("15s", 6), ("3h", 60)] {
        let proxy = Proxy::new(&rule(&format!("abort_silent_after = '{threshold}'")));
        let pusher = Pusher::new(&proxy.connect(1), Some("id"));
        assert_eq!(pusher.interval, Some(seconds(interval)));
    }
}

#[test]
fn a_java_client_with_no_transactional_id_is_stopped_for_good_at_its_first_push() {
    let client = Proxy::new(EVERYWHERE).connect(1);
    assert_eq!(Pusher::new(&client, None).push(&client), INVALID_REQUEST);
}

#[test]
fn other_clients_with_no_transactional_id_get_an_empty_subscription_on_any_connection() {
    for software in [LIBRDKAFKA, FRANZ_GO] {
        let proxy = Proxy::new(EVERYWHERE);
        let [first, second] = [(); 2].map(|()| proxy.connect_as(1, "app", software));
        let mut pusher = Pusher::new(&first, None);
        assert_eq!(pusher.push(&first), UNKNOWN_SUBSCRIPTION_ID);
        pusher.subscribe(&second);
        assert_eq!(pusher.interval, None);
    }
}

#[test]
fn a_producer_subscribes_again_when_a_reload_shortens_its_threshold() {
    let proxy = Proxy::new(EVERYWHERE);
    let client = proxy.connect(1);
    let mut pusher = Pusher::new(&client, Some("id"));
    assert_eq!(pusher.push(&client), NONE);

    proxy.reload(&rule("abort_silent_after = '6s'"));

    assert_eq!(pusher.push(&client), UNKNOWN_SUBSCRIPTION_ID);
    pusher.subscribe(&client);
    assert_eq!(
        (pusher.interval, pusher.push(&client)),
        (Some(seconds(2)), NONE)
    );
}

#[test]
fn a_restarted_proxy_takes_the_pushes_of_a_subscription_that_it_did_not_make() {
    let pusher = Pusher::new(&Proxy::new(EVERYWHERE).connect(1), Some("id"));
    assert_eq!(pusher.push(&Proxy::new(EVERYWHERE).connect(1)), NONE);
}
