//! Transactions are followed in every version that the broker offers.
//!
//! The proof for each is an abort: the proxy can make one only if it has read the right id, producer
//! id and epoch, and that the broker accepted the request.

use testbed::requests::*;
use testbed::{Api, Raw, wait_until};

use crate::fixture::Fixture;

const POLICY: &str = r#"
    [default]
    allowed_ids = "NAME-*"
    [[rule]]
    name = "aborts"
    match.transactional_id = "NAME-*"
    abort_disconnected_after = "1s"
"#;

/// Runs `act` for each version with an id of its own, closes its connections, and expects an abort.
fn each_version_is_followed(api: Api, act: impl Fn(&Fixture, &str, i16)) {
    let fixture = Fixture::new(POLICY);
    let versions = offered(&mut Raw::connect(&fixture.cluster.address(0)), api);
    for version in versions.clone() {
        act(&fixture, &format!("{}-v{version}", fixture.name), version);
    }
    for version in versions {
        let id = format!("{}-v{version}", fixture.name);
        wait_until(&format!("the abort after {api:?} v{version}"), || {
            let mut lines = fixture.proxy.events("abort").into_iter();
            lines.any(|line| line["transactional_id"] == *id && line["outcome"] == "aborted")
        });
    }
}

fn started(fixture: &Fixture, id: &str) -> (Raw, Producer) {
    let mut raw = fixture.raw_to_coordinator(id);
    // So that the epoch is not zero, as a misread field easily would be.
    start(&mut raw, id);
    let producer = start(&mut raw, id);
    (raw, producer)
}

/// For versions that need a transaction to be open already: the proxy does not see this.
fn behind_the_proxy(fixture: &Fixture, id: &str, api: Api, request: &serde_json::Value) {
    succeed(&mut fixture.direct_to_coordinator(id), api, 3, request);
}

#[test]
fn init_producer_id() {
    each_version_is_followed(Api::InitProducerId, |fixture, id, version| {
        let mut raw = fixture.raw_to_coordinator(id);
        let refused = raw.call(Api::InitProducerId, version, &fresh_init("foreign"));
        assert_eq!(error(&refused), 53);
        let response = succeed(&mut raw, Api::InitProducerId, version, &fresh_init(id));
        open(&mut raw, id, producer_in(&response), &fixture.name);
    });
}

/// Kafka has the two-phase version, and offers it only when told to offer unstable ones.
#[test]
fn a_refusal_of_init_producer_id_v6_is_well_formed() {
    let fixture = Fixture::new(POLICY);
    let refused = fixture
        .raw(0)
        .call(Api::InitProducerId, 6, &fresh_init("foreign"));
    assert_eq!(
        (error(&refused), &refused["ongoingTxnProducerId"]),
        (53, &(-1).into())
    );
}

#[test]
fn add_partitions_to_txn() {
    each_version_is_followed(Api::AddPartitionsToTxn, |fixture, id, version| {
        let (mut raw, producer) = started(fixture, id);
        let request = add_partition(id, producer, &fixture.name);
        succeed(&mut raw, Api::AddPartitionsToTxn, version, &request);
    });
}

#[test]
fn add_offsets_to_txn() {
    each_version_is_followed(Api::AddOffsetsToTxn, |fixture, id, version| {
        let (mut raw, producer) = started(fixture, id);
        succeed(
            &mut raw,
            Api::AddOffsetsToTxn,
            version,
            &add_offsets(id, producer),
        );
    });
}

#[test]
fn txn_offset_commit() {
    each_version_is_followed(Api::TxnOffsetCommit, |fixture, id, version| {
        let (_coordinator, producer) = started(fixture, id);
        if version < 5 {
            behind_the_proxy(
                fixture,
                id,
                Api::AddOffsetsToTxn,
                &add_offsets(id, producer),
            );
        }
        let mut raw = fixture.raw(fixture.cluster.group_coordinator_of(id));
        let request = offset_commit(&fixture.cluster, id, producer, &fixture.name);
        succeed(&mut raw, Api::TxnOffsetCommit, version, &request);
    });
}

#[test]
fn produce() {
    each_version_is_followed(Api::Produce, |fixture, id, version| {
        let (_coordinator, producer) = started(fixture, id);
        if version < 12 {
            let request = add_partition(id, producer, &fixture.name);
            behind_the_proxy(fixture, id, Api::AddPartitionsToTxn, &request);
        }
        let request = produce_in(&fixture.cluster, id, producer, &fixture.name, 0);
        succeed(&mut fixture.raw(0), Api::Produce, version, &request);
    });
}

#[test]
fn end_txn() {
    let fixture = Fixture::new(POLICY);
    let open_transactions = || fixture.proxy.metric("fencepost_open_transactions", "");
    let id = format!("{}-end", fixture.name);
    let (mut raw, mut producer) = started(&fixture, &id);
    for version in offered(&mut raw, Api::EndTxn) {
        open(&mut raw, &id, producer, &fixture.name);
        assert_eq!(open_transactions(), 1.0);
        let response = succeed(&mut raw, Api::EndTxn, version, &end(&id, producer, true));
        assert_eq!(open_transactions(), 0.0, "v{version}");
        if version >= 5 {
            producer = producer_in(&response);
        }
    }
    open(&mut raw, &id, producer, &fixture.name);
    drop(raw);
    assert_eq!(fixture.proxy.event("abort")["epoch"], producer.1);
}

#[test]
fn api_versions_differ_from_the_brokers_only_in_the_newest_fetch() {
    let fixture = Fixture::new("");
    for version in offered(&mut fixture.raw(0), Api::ApiVersions) {
        let ask = |mut raw: Raw| {
            let mut response = raw.call(Api::ApiVersions, version, &api_versions());
            response["finalizedFeaturesEpoch"].take();
            response
        };
        let mut expected = ask(Raw::connect(&fixture.cluster.address(0)));
        let mut apis = expected["apiKeys"].as_array_mut().unwrap().iter_mut();
        apis.find(|api| api["apiKey"] == 1).unwrap()["maxVersion"] = 15.into();
        assert_eq!(ask(fixture.raw(0)), expected, "v{version}");
    }
}
