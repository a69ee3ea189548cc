//! Kafka Streams with `exactly_once_v2`.

use testbed::frameworks::StreamsCopy;
use testbed::wait_for;

use super::pipeline::{Pipeline, rule};
use crate::fixture::STRICT;

#[test]
fn under_the_strict_policy_with_its_preset_it_copies_exactly_once_across_a_kill() {
    let pipeline = Pipeline::under(
        2,
        &format!("{STRICT}\n{}", rule("preset = 'kafka-streams'")),
    );
    let (route, mut feed) = (&pipeline.route, pipeline.feed());
    let streams = StreamsCopy { route };

    let first = streams.start();
    feed.until_copied();
    feed.kill_in_a_transaction(first, &route.name);
    let mut second = streams.start();

    feed.assert_exact();
    pipeline.assert_untroubled(&mut second);
    pipeline.assert_suggested(Some("kafka-streams"));
    // Each start had a UUID of its own, so only the timeout ended the first one's transaction.
    assert_eq!(pipeline.ids().len(), 2, "{:?}", pipeline.ids());
}

#[test]
fn under_the_strict_policy_it_is_refused_and_told_of_its_preset() {
    let pipeline = Pipeline::under(2, STRICT);
    let route = &pipeline.route;

    let mut streams = StreamsCopy { route }.start();

    let failure = wait_for("Streams to fail", || streams.failures().pop());
    let refusal = pipeline.proxy.event("refusal");
    assert_eq!(refusal["reason"], "random_id");
    assert_eq!(refusal["preset"], "kafka-streams");
    let fix = refusal["fix"].as_str().unwrap();
    assert!(fix.contains("kafka-streams"), "{fix}");
    assert!(failure.contains("fencepost"), "{failure}");
    assert!(failure.contains("kafka-streams"), "{failure}");
    assert_eq!(pipeline.ids(), [""; 0]);
}
