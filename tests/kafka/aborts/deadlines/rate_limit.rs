//! Many producers that crash at once, and `max_aborts_per_minute`.

use std::time::Instant;

use serde_json::Value;
use testbed::requests::{open, start};
use testbed::{Access, Fleet, Library, Step, wait_until};

use crate::aborts::crashes::ABORTS;
use crate::fixture::{Fixture, schedule};

fn aborted_ids(fixture: &Fixture) -> Vec<String> {
    let mut lines = fixture.proxy.events("abort");
    lines.retain(|line| line["outcome"] == "aborted");
    let id = |line: &Value| line["transactional_id"].as_str().unwrap().to_owned();
    lines.iter().map(id).collect()
}

#[test]
fn past_max_aborts_per_minute_stragglers_wait_their_turn_and_the_oldest_go_first() {
    let fixture = Fixture::timed(2, &format!("max_aborts_per_minute = 60\n{ABORTS}"));
    let ids: Vec<_> = (0..63).map(|n| format!("{}-{n}", fixture.name)).collect();
    let mut connections = [0, 1, 2].map(|node| fixture.raw(node));
    for id in &ids {
        let raw = &mut connections[fixture.cluster.coordinator_of(id) as usize];
        let producer = start(raw, id);
        open(raw, id, producer, &fixture.name);
    }

    testbed::crash(connections);

    wait_until("every abort", || aborted_ids(&fixture).len() == ids.len());
    let waited = fixture.proxy.events("spared");
    assert!(
        waited
            .iter()
            .all(|line| line["reason"] == "max_aborts_per_minute"),
        "{waited:?}"
    );
    let waited: Vec<_> = waited
        .iter()
        .map(|line| line["transactional_id"].as_str().unwrap())
        .collect();
    assert!(waited.contains(&&*ids[62]), "{waited:?}");
    assert!(
        ids[..60].iter().all(|id| !waited.contains(&&**id)),
        "{waited:?}"
    );
}

#[test]
fn by_default_all_the_producers_of_a_lost_node_are_aborted_with_none_made_to_wait() {
    const PODS: usize = 200;
    schedule::run_alone();
    let fixture = Fixture::new(ABORTS);
    let mut node = Fleet::start(
        Library::FranzGo,
        PODS,
        &fixture.proxy.bootstrap(),
        &Access::default(),
    );
    let id = format!("transactional.id={}-{{pod}}", fixture.name);
    let client_id = format!("client.id={}-{{pod}}", fixture.name);
    let reports = node.run(&[
        Step::Producer(&[&id, &client_id]),
        Step::Init,
        Step::Begin,
        Step::Send(&fixture.name),
    ]);
    assert!(reports.iter().all(|pod| pod.error.is_none()), "{reports:?}");

    testbed::crash(node);

    let killed = Instant::now();
    wait_until("every abort", || aborted_ids(&fixture).len() == PODS);
    println!("all were aborted after {:?}", killed.elapsed());
    assert_eq!(fixture.proxy.events("spared").first(), None);
}
