//! Budgets of producer ids.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use testbed::requests::{error, fresh_init, init, start};
use testbed::{Api, Library, Raw};

use crate::fixture::{Fixture, WORK_PAUSE, connect_from};

const COORDINATOR_LOAD_IN_PROGRESS: i64 = 14;

fn a_producer_per_message_gets_its_budget_and_no_more_and_a_neighbour_is_not_slowed(
    library: Library,
) {
    let policy = r#"
        [default]
        producer_id_rate = "8/m"
        [[rule]]
        name = "neighbour"
        match.client_id = "neighbour"
    "#;
    let (budget, refill) = (8, Duration::from_millis(7_500));
    let fixture = Fixture::new(policy);
    let topic = &fixture.name;
    let (mut churner, mut neighbour) = (fixture.client(library), fixture.client(library));

    thread::scope(|scope| {
        let began = Instant::now();
        let churn = scope.spawn(move || {
            for made in 1..=budget + 2_u32 {
                churner.new_producer(&["enable.idempotence=true", "client.id=churner"]);
                churner.send(topic, 0, "one message").unwrap();
                let earned = refill * made.saturating_sub(budget);
                assert!(began.elapsed() >= earned, "producer {made} came early");
            }
        });
        fixture.proxy.event("delay");
        neighbour.init(topic, &["client.id=neighbour"]).unwrap();
        while !churn.is_finished() {
            neighbour.begin().unwrap();
            neighbour.send(topic, 1, "not held up").unwrap();
            neighbour.commit().unwrap();
            thread::sleep(WORK_PAUSE);
        }
    });

    let request = json!({"topics": [{"name": topic, "partitionIndexes": [0]}]});
    let described = fixture.cluster.call(0, Api::DescribeProducers, 0, &request);
    let producers = described["topics"][0]["partitions"][0]["activeProducers"].as_array();
    assert_eq!(producers.unwrap().len(), 10, "by the broker's own count");
    let granted = fixture
        .proxy
        .metric("fencepost_producer_ids_granted_total", "default");
    assert_eq!(granted, 10.0);
    for line in fixture.proxy.events("delay") {
        assert_eq!(
            [&line["client_id"], &line["reason"]],
            ["churner", "producer_id_rate"]
        );
    }
    assert!(fixture.cluster.end_offset(topic, 1) > 0);
}
with_each_client!(a_producer_per_message_gets_its_budget_and_no_more_and_a_neighbour_is_not_slowed);

#[test]
fn under_one_rule_each_source_has_its_own_budget() {
    let fixture = Fixture::new("[default]\nproducer_id_rate = '1/h'");
    let start_from = |source: &str| {
        let mut raw = connect_from(source, &fixture.proxy.bootstrap());
        let request = init(None, (-1, -1));
        let asked = Instant::now();
        // A broker that has no block of producer ids yet says the same, but at once.
        testbed::wait_for("the broker's ids", || {
            let code = error(&raw.call(Api::InitProducerId, 4, &request));
            (code == 0 || asked.elapsed() > Duration::from_secs(5)).then_some(code)
        })
    };

    assert_eq!(start_from("127.0.0.1"), 0);
    assert_eq!(start_from("127.0.0.1"), COORDINATOR_LOAD_IN_PROGRESS);
    assert_eq!(start_from("127.0.0.2"), 0);
    assert_eq!(fixture.proxy.events("delay").len(), 1);
}

#[test]
fn only_ids_that_the_cluster_has_never_seen_cost_a_token() {
    let fixture = Fixture::new("");
    let [old, new, newer] = ["old", "new", "newer"].map(|id| format!("{}-{id}", fixture.name));
    start(&mut fixture.raw_to_coordinator(&old), &old);
    let policy = "[default]\ntransactional_id_rate = '1/h'";
    let proxy = fixture.launch().policy(policy).ready();
    let connect = |id: &str| Raw::connect(&proxy.address(fixture.cluster.coordinator_of(id)));

    for id in [&new, &new, &old] {
        start(&mut connect(id), id);
    }
    assert!(proxy.events("delay").is_empty());

    let mut request = fresh_init(&newer);
    request["transactionTimeoutMs"] = 1_000.into();
    let response = connect(&newer).call(Api::InitProducerId, 4, &request);
    assert_eq!(error(&response), COORDINATOR_LOAD_IN_PROGRESS);
    assert_eq!(proxy.event("delay")["reason"], "transactional_id_rate");
}
