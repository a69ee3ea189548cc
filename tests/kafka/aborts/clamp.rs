//! Lowering a producer's transaction timeout, so that its broker aborts it early.

use testbed::requests::{fresh_init, offered, succeed};
use testbed::{Api, Library};

use crate::fixture::{Fixture, clusters, rule};

const CLAMP: &str = "max_transaction_timeout = '3s'\nover_timeout = 'clamp'";

fn a_clamped_producer_works_and_its_broker_aborts_it_early(library: Library) {
    let fixture = Fixture::on(&clusters::LAX_BROKER, &rule(CLAMP));
    let mut producer = fixture.in_transaction(library, &fixture.name, &[]);
    producer.commit().unwrap();
    producer.begin().unwrap();
    producer.send(&fixture.name, 0, "abandoned").unwrap();

    assert_eq!(fixture.committed(), ["open"]);

    let timeout = fixture.cluster.describe(&fixture.name)["transactionTimeoutMs"].take();
    assert_eq!(timeout, 3_000);
    assert_eq!(
        fixture.proxy.event("clamp")["reason"],
        "transaction_timeout"
    );
    assert_eq!(
        fixture.proxy.metric("fencepost_verdicts_total", "clamp"),
        1.0
    );
    assert!(fixture.proxy.events("abort").is_empty());
}
with_each_client!(a_clamped_producer_works_and_its_broker_aborts_it_early);

#[test]
fn every_version_of_a_start_is_clamped_and_none_in_observe_mode() {
    for (mode, timeout) in [("enforce", 3_000), ("observe", 900_000)] {
        let fixture = Fixture::on(
            &clusters::LAX_BROKER,
            &rule(&format!("{CLAMP}\nmode = '{mode}'")),
        );
        let mut raw = fixture.raw(0);
        let versions = offered(&mut raw, Api::InitProducerId);
        assert_eq!(versions, 0..=6);
        for version in versions {
            let id = format!("{}-v{version}", fixture.name);
            succeed(&mut raw, Api::InitProducerId, version, &fresh_init(&id));
            assert_eq!(
                fixture.cluster.describe(&id)["transactionTimeoutMs"],
                timeout
            );
        }
        assert_eq!(fixture.proxy.event("clamp")["mode"], mode);
    }
}
