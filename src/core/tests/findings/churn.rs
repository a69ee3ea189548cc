//! `producer_per_message`.

use std::time::Duration;

use crate::findings::Finding;
use crate::tests::harness::*;

/// In each round, `pods` producers write once and close, and as many new ones start.
fn findings_of(pods: usize, rounds: usize, gap: Duration) -> Vec<Finding> {
    let proxy = Proxy::new("");
    for _ in 0..rounds {
        proxy.skip(gap);
        for _ in 0..pods {
            let client = proxy.connect(1);
            client.produce_outside_transaction();
            client.crash();
        }
        for _ in 0..pods {
            proxy.connect(1).init_with(Init::IDEMPOTENT, granted(0));
        }
    }
    proxy.events.take_findings()
}

#[test]
fn producers_that_follow_each_other_are_churn_and_a_fleet_that_restarts_is_not() {
    assert_eq!(
        findings_of(1, 20, seconds(1)),
        [Finding::ProducerPerMessage]
    );
    assert_eq!(findings_of(1, 19, seconds(1)), []);
    assert_eq!(findings_of(1, 100, seconds(60)), []);
    assert_eq!(findings_of(500, 3, seconds(1)), []);
}
