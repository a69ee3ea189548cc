//! Refusals by the id rules and the timeout, and what applications and operators see of them.

use std::io::Write;

use serde_json::{Value, json};
use testbed::requests::{
    api_versions, end, error, fresh_init, metadata, offered, open, start, succeed,
};
use testbed::{Api, Library, PATIENCE, Raw, Request, wait_for};

use crate::fixture::{Fixture, new_uuid, schedule};

const CLUSTER_AUTHORIZATION_FAILED: i64 = 31;
const TRANSACTIONAL_ID_NOT_FOUND: i64 = 105;

fn a_uuid_id_is_refused_with_a_reason_and_the_cluster_keeps_no_record_of_it(library: Library) {
    let uuid = new_uuid();
    let keys = "random_ids = 'reject'\nowner = '#platform'\nhelp = 'https://wiki.example.com/ids'";
    let fixture = Fixture::new(&format!("[default]\n{keys}"));
    let (id, mut client) = (format!("{}-{uuid}", fixture.name), fixture.client(library));

    let refusal = client.init(&id, &["client.id=cart"]).unwrap_err();

    let stable = format!("`{}-0`", fixture.name);
    for words in [
        "not by an ACL",
        &format!("a UUID, `{uuid}`"),
        &stable,
        "#platform",
        "example.com/ids",
    ] {
        assert!(refusal.contains(words), "{words}: {refusal}");
    }
    assert_eq!(
        error(&fixture.cluster.describe(&id)),
        TRANSACTIONAL_ID_NOT_FOUND
    );
    let line = fixture.proxy.event("refusal");
    for (field, value) in [
        ("transactional_id", id.as_str()),
        ("principal", "ANONYMOUS"),
        ("source", "127.0.0.1"),
        ("client_id", "cart"),
        ("rule", "default"),
        ("mode", "enforce"),
        ("reason", "random_id"),
        ("owner", "#platform"),
    ] {
        assert_eq!(line[field], value, "{line}");
    }
    assert!(line["why"].as_str().unwrap().contains(&uuid));
    assert!(line["fix"].as_str().unwrap().contains(&stable));
    assert_eq!(fixture.proxy.events("refusal").len(), 1);
    assert_eq!(
        fixture
            .proxy
            .metric("fencepost_verdicts_total", "random_id"),
        1.0
    );

    client.init(&fixture.name, &[]).unwrap();
    client.transact(&fixture.name, "a stable id works").unwrap();
}
with_each_client!(a_uuid_id_is_refused_with_a_reason_and_the_cluster_keeps_no_record_of_it);

fn a_random_id_that_the_cluster_has_can_be_looked_up_and_started(library: Library) {
    let fixture = Fixture::new("[default]\nrandom_ids = 'reject'");
    let id = format!("{}-{}", fixture.name, new_uuid());
    // The proxy has listed the cluster's ids already, so it must ask about this one.
    let mut direct = fixture.direct_to_coordinator(&id);
    let producer = start(&mut direct, &id);
    open(&mut direct, &id, producer, &fixture.name);

    let mut raw = fixture.raw(0);
    raw.call(Api::ApiVersions, 3, &api_versions());
    assert_eq!(error(&raw.call(Api::FindCoordinator, 4, &lookup(&id))), 0);
    let mut raw = fixture.raw_to_coordinator(&id);
    succeed(&mut raw, Api::EndTxn, 3, &end(&id, producer, true));

    fixture.client(library).init(&id, &[]).unwrap();
}
with_each_client!(a_random_id_that_the_cluster_has_can_be_looked_up_and_started);

fn lookup(id: &str) -> Value {
    json!({"key": id, "keyType": 1, "coordinatorKeys": [id]})
}

#[test]
fn a_lookup_is_refused_in_each_version_in_its_turn_and_only_for_clients_that_show_the_reason() {
    let fixture = Fixture::new("[default]\nrandom_ids = 'reject'");
    let id = format!("{}-{}-1", fixture.name, new_uuid());
    let mut raw = fixture.raw(0);
    for version in offered(&mut raw, Api::FindCoordinator).skip(1) {
        let before = raw.send(Api::Metadata, 12, &metadata());
        let refused = raw.send(Api::FindCoordinator, version, &lookup(&id));
        let after = raw.send(Api::FindCoordinator, version, &lookup(&fixture.name));
        raw.receive(&before);
        let response = raw.receive(&refused);
        assert_eq!(error(&response), CLUSTER_AUTHORIZATION_FAILED, "v{version}");
        assert!(response.to_string().contains("StatefulSet"), "{response}");
        assert_eq!(error(&raw.receive(&after)), 0);
    }

    let group = json!({"keyType": 0, "coordinatorKeys": [id]});
    let several = json!({"keyType": 1, "coordinatorKeys": [id, fixture.name]});
    for request in [group, several] {
        assert_eq!(error(&raw.call(Api::FindCoordinator, 4, &request)), 0);
    }
    let mut other = fixture.raw(0);
    let greeting = json!({"clientSoftwareName": "kgo", "clientSoftwareVersion": "1"});
    other.call(Api::ApiVersions, 3, &greeting);
    assert_eq!(error(&other.call(Api::FindCoordinator, 4, &lookup(&id))), 0);
}

#[test]
fn each_of_many_pods_that_start_together_is_told_the_reason_though_one_hangs_up() {
    schedule::run_alone();
    let fixture = Fixture::new("[default]\nrandom_ids = 'reject'");
    let request = Request::new(
        Api::FindCoordinator,
        4,
        "pod",
        &lookup(&format!("{}-{}", fixture.name, new_uuid())),
    );
    let mut pods = [(); 25].map(|()| fixture.raw(0));
    for pod in &mut pods {
        pod.call(Api::ApiVersions, 3, &api_versions());
    }
    let [mut leaver, rest @ ..] = pods;
    leaver.stream.write_all(&request.frame).unwrap();
    drop(leaver);

    let asked = rest.map(|mut pod| pod.stream.write_all(&request.frame).map(|()| pod).unwrap());
    for mut pod in asked {
        assert_eq!(error(&pod.receive(&request)), CLUSTER_AUTHORIZATION_FAILED);
    }
}

fn in_observe_mode_a_uuid_id_is_reported_and_works(library: Library) {
    let fixture = Fixture::new("[default]\nrandom_ids = 'reject'\nmode = 'observe'");
    let mut client = fixture.client(library);

    client
        .init(&format!("{}-{}", fixture.name, new_uuid()), &[])
        .unwrap();
    client.transact(&fixture.name, "written").unwrap();

    client.subscribe(&fixture.name, &fixture.name);
    assert_eq!(client.poll_values(1, PATIENCE), ["written"]);
    let line = fixture.proxy.event("refusal");
    assert_eq!([&line["mode"], &line["reason"]], ["observe", "random_id"]);
}
with_each_client!(in_observe_mode_a_uuid_id_is_reported_and_works);

fn a_foreign_id_and_a_long_timeout_are_refused_each_with_its_own_error(library: Library) {
    let fixture = Fixture::new("[default]\nallowed_ids = 'NAME'\nmax_transaction_timeout = '1m'");
    let mut client = fixture.client(library);

    let foreign = client.init("foreign", &[]).unwrap_err();
    assert!(foreign.contains("matches none of `test"), "{foreign}");
    let long = client
        .init(&fixture.name, &["transaction.timeout.ms=60001"])
        .unwrap_err();
    assert!(
        long.to_lowercase()
            .contains("timeout is larger than the maximum"),
        "{long}"
    );
    client
        .init(&fixture.name, &["transaction.timeout.ms=60000"])
        .unwrap();

    // Java gives an idempotent producer the largest timeout that there is.
    client.new_producer(&["enable.idempotence=true"]);
    client
        .send(&fixture.name, 0, "no transactional id")
        .unwrap();
}
with_each_client!(a_foreign_id_and_a_long_timeout_are_refused_each_with_its_own_error);

#[test]
fn without_a_policy_the_recommended_one_observes_and_a_clients_text_stays_on_its_line() {
    let uuid = new_uuid();
    let fixture = Fixture::new("");
    let proxy = fixture.launch().flags(&["--log-format", "text"]).ready();
    let id = format!("{uuid}\n2026 ERROR \u{1b}[2J\u{202e}\"");
    let mut raw = Raw::connect(&proxy.address(fixture.cluster.coordinator_of(&id)));

    assert_eq!(
        error(&raw.call(Api::InitProducerId, 4, &fresh_init(&id))),
        0
    );

    let line = wait_for("the report", || {
        let log = proxy.log();
        let line = log.lines().find(|line| line.contains("would refuse"));
        line.map(String::from)
    });
    assert!(
        line.contains(r#"\n2026 ERROR \u{1b}[2J\u{202e}\"""#),
        "{line}"
    );
    assert!(!proxy.get("/metrics").unwrap().1.contains(&uuid));
}
