//! The test bed itself refuses the name of a metric or an event that the proxy does not have.

use crate::broker::Broker;

#[test]
#[should_panic(expected = "has no metric `fencepost_verdict_total`")]
fn asking_for_a_metric_that_does_not_exist_fails() {
    Broker::plain().proxy.metric("fencepost_verdict_total", "");
}

/// `random_id` has a row on the same page, as a reason.
#[test]
#[should_panic(expected = "has no event `random_id`")]
fn asking_for_an_event_that_does_not_exist_fails() {
    Broker::plain().proxy.events("random_id");
}
