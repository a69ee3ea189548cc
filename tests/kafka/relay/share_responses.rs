//! A real broker names a leader in a share response only if the leader moves in mid-request, so a
//! scripted broker sends these. The test is here because only Kafka's Java classes encode version 2.

use std::io::Write;
use std::net::TcpStream;

use broker::Broker;
use serde_json::{Value, json};
use testbed::{Api, Raw, batch};

#[path = "../../scripted/broker/mod.rs"]
#[expect(dead_code, reason = "tests/scripted uses the rest")]
mod broker;

const MIB: usize = 1 << 20;

fn answer(server: &mut Raw, body: &Value) {
    let request = server.read_frame().unwrap();
    server
        .stream
        .write_all(&testbed::response(&request, body))
        .unwrap();
}

#[test]
fn share_responses_lose_the_address_at_their_end_even_for_a_node_that_is_new() {
    let broker = Broker::plain();
    let request = json!({"groupId": "g", "memberId": "m", "shareSessionEpoch": 1, "maxWaitMs": 0,
        "minBytes": 0, "maxBytes": 1, "maxRecords": 1, "batchSize": 1, "shareAcquireMode": 0,
        "isRenewAck": false, "topics": [], "forgottenTopicsData": []});
    let partition = json!({"partitionIndex": 0, "errorCode": 6, "errorMessage": "moved",
        "acknowledgeErrorCode": 0, "acknowledgeErrorMessage": null,
        "currentLeader": {"leaderId": 2, "leaderEpoch": 5}, "records": batch(None, 0, &"x".repeat(MIB)),
        "acquiredRecords": [{"firstOffset": 0, "lastOffset": 0, "deliveryCount": 1}]});
    let response = json!({"throttleTimeMs": 0, "errorCode": 0, "errorMessage": null,
        "acquisitionLockTimeoutMs": 30_000,
        "responses": [{"topicId": "AAAAAAAAAAAAAAAAAAAAAg", "partitions": [partition, partition]}],
        "nodeEndpoints": [{"nodeId": 2, "host": "b2.invalid", "port": 9092, "rack": "r"}]});

    for api in [Api::ShareFetch, Api::ShareAcknowledge] {
        for version in [1, 2] {
            let mut client = broker.client();
            let sent = client.send(api, version, &request);
            let mut server = broker.accept();
            let received = std::thread::scope(|scope| {
                scope.spawn(|| answer(&mut server, &response));
                client.receive(&sent)
            });
            let endpoint = json!({"nodeId": 2, "host": "127.0.0.1", "port": broker.proxy.port(2), "rack": "r"});
            assert_eq!(
                received["nodeEndpoints"],
                json!([endpoint]),
                "{api:?} v{version}"
            );
        }
    }
    assert!(TcpStream::connect(broker.proxy.address(2)).is_ok());
}
