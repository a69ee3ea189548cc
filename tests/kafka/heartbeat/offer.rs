//! Who is offered telemetry, and what the proxy answers.

use testbed::requests::{error, metadata};
use testbed::{Api, Raw};

use super::requests::{NEWEST_JAVA, is_offered, push, push_of, subscribe, subscribe_again};
use super::tapped::SILENT;
use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::{Fixture, RECOMMENDED, rule};

/// Connects as the newest Java, which must be offered telemetry.
fn greet(address: &str) -> Raw {
    let mut raw = Raw::connect(address);
    assert!(is_offered(&mut raw, NEWEST_JAVA), "at {address}");
    raw
}

/// Java and franz-go give up for good on a connection that lacks the offer.
#[test]
fn every_port_makes_the_offer_that_the_brokers_do_not() {
    let fixture = Fixture::new(RECOMMENDED);
    greet(&fixture.bootstrap());
    for node in fixture.cluster.nodes() {
        greet(&fixture.proxy.address(node));
        let mut direct = Raw::connect(&fixture.cluster.address(node));
        assert!(!is_offered(&mut direct, NEWEST_JAVA));
    }
}

#[test]
fn there_is_no_offer_without_abort_silent_after() {
    let fixture = Fixture::new(&rule(
        "abort_disconnected_after = '5s'\nabort_open_after = '1m'",
    ));
    assert!(!is_offered(&mut fixture.raw(0), NEWEST_JAVA));
}

#[test]
fn there_is_no_offer_to_a_client_that_no_such_rule_can_match() {
    let fixture = Fixture::new(&rule(&format!("match.client_id = 'ours'\n{SILENT}")));
    for (client_id, expected) in [("ours", true), ("theirs", false)] {
        let mut raw = fixture.raw(0);
        raw.client_id = client_id.to_owned();
        assert_eq!(is_offered(&mut raw, NEWEST_JAVA), expected, "{client_id}");
    }
}

#[test]
fn there_is_no_offer_with_client_telemetry_off() {
    let fixture = Fixture::with(&THREE_BROKERS, RECOMMENDED, |launch| {
        launch.config("client_telemetry = false")
    });
    assert!(!is_offered(&mut fixture.raw(0), NEWEST_JAVA));
}

#[test]
fn only_versions_that_are_known_to_be_safe_get_the_offer() {
    let fixture = Fixture::new(RECOMMENDED);
    for (software, expected) in [
        (["apache-kafka-java", "3.7.1"], false),
        (["apache-kafka-java", "3.7.2"], true),
        (["apache-kafka-java", "3.8.0"], false),
        (["apache-kafka-java", "unknown"], false),
        (["confluent-kafka-python", "2.5.0-rdkafka-2.4.0"], false),
        (["confluent-kafka-python", "2.5.0-rdkafka-2.5.0"], true),
        (["kgo", "v1.18.1"], false),
        (["kgo", "v1.19.0"], true),
        (["ClickHouse", "25.3.1"], false),
    ] {
        let is = is_offered(&mut fixture.raw(0), software);
        assert_eq!(is, expected, "{software:?}");
    }
}

#[test]
fn java_gets_no_offer_under_a_client_id_that_shows_it_has_no_transactions() {
    let fixture = Fixture::new(RECOMMENDED);
    for (client_id, expected) in [
        ("producer-1", false),
        ("consumer-billing-1", false),
        ("adminclient-1", false),
        ("my-producer-app-StreamThread-1-restore-consumer", false),
        ("producer-orders-consumer", true),
        ("consumer-app-StreamThread-1-producer", true),
        ("consumer-service-producer-1", true),
    ] {
        let mut raw = fixture.raw(0);
        raw.client_id = client_id.to_owned();
        assert_eq!(is_offered(&mut raw, NEWEST_JAVA), expected, "{client_id}");
    }
}

#[test]
fn a_proxy_takes_the_pushes_of_another_proxys_subscription() {
    let fixture = Fixture::new(RECOMMENDED);
    let subscription = subscribe(&mut greet(&fixture.bootstrap()));
    assert_eq!(subscription["pushIntervalMs"], 6_000);

    let other = Fixture::new(RECOMMENDED);

    let mut raw = greet(&other.bootstrap());
    assert_eq!(push(&mut raw, &subscription, &fixture.name), 0);
    assert_eq!(subscribe_again(&mut raw, &subscription), subscription);
}

#[test]
fn a_producer_under_a_longer_threshold_is_slowed_after_its_first_push() {
    let policy = format!(
        "[default]\n{SILENT}\n{}",
        rule("abort_silent_after = '90s'")
    );
    let fixture = Fixture::new(&policy);
    let mut raw = greet(&fixture.bootstrap());
    let first = subscribe(&mut raw);
    assert_eq!(first["pushIntervalMs"], 1_000);

    assert_eq!(push(&mut raw, &first, &fixture.name), 117);

    let second = subscribe_again(&mut raw, &first);
    assert_eq!(second["pushIntervalMs"], 36_000);
    assert_eq!(push(&mut raw, &second, &fixture.name), 0);
}

/// Java names the id "null" if its config has the key `transactional.id` with a null value.
#[test]
fn a_java_producer_whose_id_is_null_is_quieted() {
    let fixture = Fixture::new(RECOMMENDED);
    let mut raw = greet(&fixture.bootstrap());
    let subscription = subscribe(&mut raw);

    assert_eq!(push(&mut raw, &subscription, "null"), 42);
}

#[test]
fn a_long_push_is_answered_in_its_place_and_never_reaches_the_broker() {
    let fixture = Fixture::new(RECOMMENDED);
    let mut raw = greet(&fixture.bootstrap());
    let long = push_of(&subscribe(&mut raw), &fixture.name, 1 << 20);

    let before = raw.send(Api::Metadata, 12, &metadata());
    let push = raw.send(Api::PushTelemetry, 0, &long);
    let after = raw.send(Api::Metadata, 12, &metadata());

    let brokers = raw.receive(&before)["brokers"].as_array().unwrap().len();
    assert_eq!(error(&raw.receive(&push)), 0);
    assert_eq!(
        raw.receive(&after)["brokers"].as_array().unwrap().len(),
        brokers
    );
}
