//! No client learns a broker's own address, from any version of any response that has one.

use serde_json::{Value, json};
use testbed::requests::{error, metadata, offered, produce};
use testbed::{Api, Proxy, Raw, wait_for};

use crate::fixture::Fixture;

/// Longer than the brokers' own host, so that every size around an address has to change.
const ADVERTISED: &str = "kafka-through-fencepost.internal.example";

/// Changes a broker's response into what the proxy should make of it. Gives how many addresses.
fn translate(response: &mut Value, proxy: &Proxy) -> usize {
    if response.get("host").is_some() {
        let node = response["nodeId"]
            .as_i64()
            .or(response["brokerId"].as_i64());
        response["host"] = ADVERTISED.into();
        response["port"] = proxy.port(node.unwrap()).into();
        return 1;
    }
    match response {
        Value::Object(fields) => fields.values_mut().map(|it| translate(it, proxy)).sum(),
        Value::Array(items) => items.iter_mut().map(|it| translate(it, proxy)).sum(),
        _ => 0,
    }
}

/// Asks node 1, which does not lead partition 0, directly and through the proxy in every version.
fn compare(api: Api, with_addresses_from: i16, body: impl Fn(&Fixture, &str) -> Value) {
    let fixture = Fixture::new("");
    let flags = ["--advertise", ADVERTISED];
    let proxy = fixture.launch().policy("").flags(&flags).ready();
    let mut direct = Raw::connect(&fixture.cluster.address(1));
    let mut proxied = Raw::connect(&proxy.address(1));
    let versions = offered(&mut direct, api);
    assert!(versions.len() > 1);
    for version in versions {
        let ask = |raw: &mut Raw, member: &str| {
            let body = body(&fixture, member);
            if api == Api::ShareAcknowledge {
                raw.call(Api::ShareFetch, version, &share(&fixture, member, 0));
            }
            let mut response = raw.call(api, version, &body);
            // A broker picks these at random.
            response["controllerId"].take();
            if let Some(brokers) = response["brokers"].as_array_mut() {
                brokers.sort_by_key(|broker| broker["rack"].to_string());
            }
            response
        };
        let mut expected = ask(&mut direct, &format!("direct-{version}"));
        let addresses = translate(&mut expected, &proxy);
        assert_eq!(
            addresses > 0,
            version >= with_addresses_from,
            "v{version}: {expected}"
        );
        assert_eq!(
            ask(&mut proxied, &format!("proxied-{version}")),
            expected,
            "v{version}"
        );
    }
}

fn share(fixture: &Fixture, member: &str, session_epoch: i32) -> Value {
    let acknowledged = json!({"firstOffset": 0, "lastOffset": 0, "acknowledgeTypes": [1]});
    let batches = vec![acknowledged; session_epoch as usize];
    json!({"groupId": fixture.name, "memberId": member, "shareSessionEpoch": session_epoch,
        "maxWaitMs": 0, "minBytes": 0, "maxBytes": 1_000_000, "maxRecords": 10, "batchSize": 10,
        "shareAcquireMode": 0, "isRenewAck": false, "forgottenTopicsData": [],
        "topics": [{"topicId": fixture.cluster.topic_id(&fixture.name),
            "partitions": [{"partitionIndex": 0, "acknowledgementBatches": batches}]}]})
}

#[test]
fn metadata_names_only_the_proxy() {
    compare(Api::Metadata, 0, |fixture, _| {
        let mut request = metadata();
        request["topics"] = json!([{"name": fixture.name, "topicId": "AAAAAAAAAAAAAAAAAAAAAA"}]);
        request
    });
}

#[test]
fn find_coordinator_names_only_the_proxy() {
    compare(
        Api::FindCoordinator,
        0,
        |_, _| json!({"key": "a", "keyType": 0, "coordinatorKeys": ["a", "b", "c"]}),
    );
}

#[test]
fn describe_cluster_names_only_the_proxy() {
    compare(Api::DescribeCluster, 0, |_, _| {
        json!({"includeClusterAuthorizedOperations": true, "endpointType": 1,
            "includeFencedBrokers": false})
    });
}

#[test]
fn a_produce_to_the_wrong_leader_names_only_the_proxy() {
    compare(Api::Produce, 10, |fixture, _| {
        produce(&fixture.cluster, &fixture.name, 1, "lost")
    });
}

/// With a megabyte of records in front of the addresses, in versions that the proxy does not offer.
#[test]
fn a_fetch_from_the_wrong_leader_names_only_the_proxy() {
    compare(Api::Fetch, 16, |fixture, _| {
        let (cluster, topic) = (&fixture.cluster, &fixture.name);
        if cluster.end_offset(topic, 1) == 0 {
            let mut request = produce(cluster, topic, -1, &"x".repeat(1_000_000));
            request["topicData"][0]["partitionData"][0]["index"] = 1.into();
            assert_eq!(error(&cluster.call(1, Api::Produce, 9, &request)), 0);
        }
        let partition = |index: i32| {
            json!({"partition": index, "currentLeaderEpoch": -1, "fetchOffset": 0,
                "lastFetchedEpoch": -1, "logStartOffset": -1, "partitionMaxBytes": 2_000_000})
        };
        // A follower serves consumers too, so this partition is one that node 1 has no copy of.
        let elsewhere = format!("{topic}-elsewhere");
        let create = json!({"timeoutMs": 60_000, "validateOnly": false, "topics": [{
            "name": elsewhere, "numPartitions": -1, "replicationFactor": -1, "configs": [],
            "assignments": [{"partitionIndex": 0, "brokerIds": [0]}]}]});
        cluster.call(0, Api::CreateTopics, 7, &create);
        cluster.await_topic(&elsewhere);
        let wanted = [(topic, 1), (&elsewhere, 0)].map(|(name, index)| {
            json!({"topic": name, "topicId": cluster.topic_id(name), "partitions": [partition(index)]})
        });
        json!({"replicaId": -1, "maxWaitMs": 0, "minBytes": 0, "maxBytes": 2_000_000,
            "isolationLevel": 1, "sessionId": 0, "sessionEpoch": -1, "forgottenTopicsData": [],
            "rackId": "", "topics": wanted})
    });
}

#[test]
fn a_share_fetch_from_the_wrong_leader_names_only_the_proxy() {
    compare(Api::ShareFetch, 1, |fixture, member| {
        share(fixture, member, 0)
    });
}

/// A broker names a leader here only if it moves in mid-request, so share_responses.rs has that case.
#[test]
fn a_share_acknowledge_without_addresses_is_unchanged() {
    compare(Api::ShareAcknowledge, i16::MAX, |fixture, member| {
        share(fixture, member, 1)
    });
}

#[test]
fn each_nodes_port_reaches_that_very_node() {
    let fixture = Fixture::new("");
    let cluster_id = wait_for("the cluster's id", || {
        fixture
            .raw(0)
            .call(Api::Metadata, 12, &metadata())
            .get("clusterId")
            .cloned()
    });
    for (port, node) in (0..3).flat_map(|port| (0..3).map(move |node| (port, node))) {
        let mut request = testbed::requests::api_versions();
        (request["clusterId"], request["nodeId"]) = (cluster_id.clone(), node.into());
        let response = fixture.raw(port).call(Api::ApiVersions, 5, &request);
        assert_eq!(
            error(&response) == 0,
            port == node,
            "port {port}, node {node}"
        );
    }
}
