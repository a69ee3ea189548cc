//! The state topic is created if it is missing, and checked if it is there.

use std::net::TcpListener;

use serde_json::json;
use testbed::requests::{produce, succeed};
use testbed::{Api, Client, Library, PATIENCE, Raw, wait_until};

use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::group::{ReplicaGroup, attention, launch_replica};
use crate::fixture::unique_name;

#[test]
fn replicas_that_start_together_create_it_once_and_any_consumer_can_read_it() {
    let group = ReplicaGroup::new("");
    let topic = format!("{}-state", group.name);

    assert_eq!(group.events("state_topic_created").len(), 1);
    assert_eq!(group.cluster.leaders(&topic).len(), 1);
    let later = launch_replica(&group.cluster.bootstrap(), &topic).ready();
    assert_eq!(later.event("caught_up")["replicas"], 4);
    assert_eq!(later.events("state_topic_doubtful").first(), None);
    let mut reader = Client::start(Library::Librdkafka, &group.cluster.bootstrap());
    reader.subscribe(&topic, &topic);
    let first = reader.poll_values(1, PATIENCE).remove(0);
    assert!(first.starts_with(r#"{"version":2,"from":"#), "{first}");
}

#[test]
fn one_that_cannot_serve_stops_the_start_and_gets_no_record() {
    for (partitions, config, cause) in [
        (2, None, "it has 2 partitions, and must have one"),
        (
            2,
            Some(("compression.type", "zstd")),
            "it has 2 partitions, and must have one; its compression.type is zstd",
        ),
        (
            1,
            Some(("cleanup.policy", "compact")),
            "its cleanup.policy is compact, and must be delete",
        ),
        (
            1,
            Some(("compression.type", "zstd")),
            "its compression.type is zstd",
        ),
        (
            1,
            Some(("max.message.bytes", "1000")),
            "its max.message.bytes is 1000",
        ),
    ] {
        let topic = unique_name();
        THREE_BROKERS.create_topic_on(&topic, &vec![vec![0, 1]; partitions], config.as_slice());

        let mut proxy = launch_replica(&THREE_BROKERS.bootstrap(), &topic).spawn();

        assert_eq!(proxy.exit_code(), Some(1));
        let words = format!("cannot use the topic `{topic}` (--state-topic): {cause}");
        assert!(proxy.log().contains(&words), "{}", proxy.log());
        assert_eq!(THREE_BROKERS.end_offset(&topic, 0), 0);
    }
}

#[test]
fn what_cannot_be_read_is_counted_and_skipped_and_a_new_leader_is_followed() {
    let (name, upstreams) = (unique_name(), [(); 3].map(|()| THREE_BROKERS.bootstrap()));
    let topic = format!("{name}-state");
    THREE_BROKERS.create_topic_on(&topic, &[vec![0, 1, 2]], &[]);
    let mut group = ReplicaGroup::on(THREE_BROKERS.clone(), name, &upstreams, "");

    let write = produce(&THREE_BROKERS, &topic, -1, "not \u{1b}[2J JSON");
    succeed(
        &mut Raw::connect(&THREE_BROKERS.address(0)),
        Api::Produce,
        9,
        &write,
    );
    THREE_BROKERS.reassign(&topic, &[vec![1, 2, 0]]);
    let mut stranger = Client::start(Library::Java, &THREE_BROKERS.bootstrap());
    stranger.new_producer(&["compression.type=gzip"]);
    stranger.send(&topic, 0, "{}").unwrap();

    let counts =
        |group: &ReplicaGroup| group.each_metric("fencepost_state_records_unreadable_total", "");
    wait_until("both to be counted", || counts(&group) == [2.0; 3]);
    group.await_whole();
    assert!(group.replicas[0].event("state_record_unreadable")["offset"].is_i64());
    assert_eq!(group.events("replica_gone").first(), None);
}

#[test]
fn one_that_is_altered_is_warned_of_and_once_deleted_is_made_again() {
    let mut group = ReplicaGroup::new("");
    let topic = format!("{}-state", group.name);
    let more = json!({"name": topic, "count": 3, "assignments": null});
    let request = json!({"topics": [more], "timeoutMs": 60_000, "validateOnly": false});
    let mut broker = Raw::connect(&THREE_BROKERS.address(0));
    succeed(&mut broker, Api::CreatePartitions, 3, &request);
    let why = attention(&group.replicas[0], "state_topic_unfit")["why"].to_string();
    assert!(why.contains("it has 3 partitions"), "{why}");
    let request = json!({"topicNames": [topic], "timeoutMs": 60_000});

    succeed(&mut broker, Api::DeleteTopics, 5, &request);

    wait_until("a new one", || {
        group.events("state_topic_created").len() == 2
    });
    group.await_whole();
    assert_eq!(group.events("replica_gone").first(), None);
    wait_until("the warning to end", || {
        !(group.replicas[0].api("status").to_string()).contains("state_topic_unfit")
    });
}

#[test]
fn a_start_that_fails_after_it_has_joined_says_goodbye() {
    let topic = unique_name();
    let other = launch_replica(&THREE_BROKERS.bootstrap(), &topic).ready();
    let failing = launch_replica(&THREE_BROKERS.bootstrap(), &topic);
    let _taken = TcpListener::bind(("127.0.0.1", failing.port + 1)).unwrap();

    assert_eq!(failing.spawn().exit_code(), Some(1));

    other.event("replica_left");
}
