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

#[test]
fn a_neighbour_that_starts_in_between_is_never_named() {
    let proxy = Proxy::new("");
    for round in 1..=20 {
        let function = proxy.connect_as(1, &format!("producer-{round}"), JAVA);
        function.produce_outside_transaction();
        function.crash();

        proxy
            .connect_as(1, "billing", JAVA)
            .init_with(Init::IDEMPOTENT, granted(0));
        proxy
            .connect_as(1, "producer-0", JAVA)
            .init("orders", round);
        let next = proxy.connect_as(1, &format!("producer-{}", round + 1), JAVA);
        next.init_with(Init::IDEMPOTENT, granted(0));
    }
    assert_eq!(proxy.events.take_clients_with_findings(), ["producer-21"]);
}

#[test]
fn producers_with_a_new_transactional_id_for_each_message_are_one_application() {
    let proxy = Proxy::new("");
    for round in 0..=20 {
        let id = format!("job-{}", 4_000 + round);
        let client = proxy.connect_as(1, &format!("producer-{id}"), JAVA);
        client.init(&id, 0);
        client.produce(&id, 0);
        client.crash();
    }
    assert!(
        proxy
            .events
            .take_findings()
            .contains(&Finding::ProducerPerMessage)
    );
}
