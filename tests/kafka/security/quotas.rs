//! Client quotas on the proxy's own login. Each test has a user of its own.

use testbed::wait_for;

use super::own_login::{ABORTS, abandon, name_with};
use crate::fixture::acls::{Resource, Right, allow};
use crate::fixture::await_attention;
use crate::fixture::secured::{SECURED, launch_as};

fn a_quota_that_pauses_aborts_is_named(quota: &str, bytes_per_second: f64) {
    let (cluster, topic) = (&SECURED.cluster, format!("state-under-{quota}"));
    let user = quota;
    allow(cluster, user, Right::All, Resource::Topic, &topic);
    let launch = launch_as(user, "").flags(&["--state-topic", &topic]);
    let proxy = launch.ready();
    proxy.event("aborts_resumed");

    cluster.set_user_quota(user, quota, bytes_per_second);

    let paused = proxy.event_with("aborts_paused", "reason", "state_topic_unavailable");
    assert!(paused["why"].to_string().contains("throttles"), "{paused}");
    assert!(paused["fix"].to_string().contains(quota), "{paused}");
    assert!(proxy.event("throttled")["fix"].to_string().contains(quota));
    await_attention(&proxy, "throttled", quota);

    cluster.set_user_quota(user, quota, 1e9);
    wait_for("aborts to go on", || {
        proxy.events("aborts_resumed").into_iter().nth(1)
    });
    let log = proxy.log();
    let blames = ["as a Kafka listener", "sent no response", "topic's leader"];
    assert!(!blames.iter().any(|words| log.contains(words)), "{log}");
}
cases!(a_quota_that_pauses_aborts_is_named:
    on_reads("consumer_byte_rate", 60.0), on_writes("producer_byte_rate", 100.0));

#[test]
fn under_a_request_quota_an_abort_succeeds_and_the_quota_is_named() {
    let (cluster, user) = (&SECURED.cluster, "slowed");
    let name = name_with(cluster, user, Right::Write);
    cluster.set_user_quota(user, "request_percentage", 0.0001);
    let proxy = launch_as(user, "").policy(ABORTS).ready();

    let line = abandon(cluster, &proxy, &name);

    assert_eq!(line["outcome"], "aborted", "{line}");
    assert_eq!(proxy.events("throttled")[0]["quota"], "request_percentage");
    await_attention(&proxy, "throttled", "request_percentage");
}
