//! The rights that replicas need on their state topic.

use testbed::{Launch, wait_until};

use super::abort_command::LOGIN;
use crate::fixture::acls::{Resource, Right, allow};
use crate::fixture::binary;
use crate::fixture::secured::{PASSWORD, SECURED, SECURED_OLDEST};

/// On the oldest line of brokers.
#[test]
fn without_its_rights_a_replica_serves_and_says_so_and_with_them_it_joins() {
    let (cluster, topic) = (&*SECURED_OLDEST, "fencepost-state");
    let start = || {
        let launch = Launch::new(binary(), &cluster.bootstrap_on("SASL")).env("SECRET", PASSWORD);
        launch
            .config(LOGIN)
            .flags(&["--state-topic", topic])
            .ready()
    };

    let first = start();

    let why = first.event("not_caught_up")["why"].to_string();
    let lack =
        "User:fencepost lacks Create, Read, Write, DescribeConfigs on the Topic `fencepost-state`";
    assert!(why.contains(lack), "{why}");
    let paused = first.event_with("aborts_paused", "reason", "state_topic_unavailable");
    assert!(paused["why"].as_str().unwrap().contains(lack), "{paused}");
    for right in [Right::Create, Right::Read, Right::Write] {
        allow(cluster, "fencepost", right, Resource::Topic, topic);
    }
    first.event("aborts_resumed");
    let second = start();
    let doubt = second.event("state_topic_doubtful");
    assert!(
        doubt["why"]
            .as_str()
            .unwrap()
            .contains("lacks DescribeConfigs"),
        "{doubt}"
    );
    wait_until("both to serve", || {
        first.metric("fencepost_replicas", "serving") == 2.0
    });
}

#[test]
fn the_brokers_reason_for_not_creating_the_topic_is_passed_on() {
    let cluster = &SECURED.cluster;
    cluster.create_topic("taken.state", 1);
    let launch = Launch::new(binary(), &cluster.bootstrap());

    let proxy = launch.flags(&["--state-topic", "taken_state"]).spawn();

    let paused = proxy.event_with("aborts_paused", "reason", "state_topic_unavailable");
    let why = paused["why"].to_string();
    assert!(why.contains("collides with existing topic"), "{paused}");
    assert!(paused["fix"].to_string().contains("create it"), "{paused}");
}
