//! A rewritten response is, byte for byte, what Kafka writes with other addresses or versions.

use fencepost_core::base::{HostPort, NodeId};
use fencepost_core::wire::{Api, VersionedApi, code};
use serde_json::{Value, json};
use testbed::{Direction, Schema};

use crate::invariants::frames::{edited, read_in_parts};
use crate::invariants::responses::{CALLS, advertised, read};
use crate::responses::reading;
use crate::sample::{RESPONSES, Sample, int};
use crate::second_opinion::written_again;

/// Gives the proxy's address to all that has a host, wherever in `value` it is. Lists the old ones.
fn readdress(value: &mut Value) -> Vec<(NodeId, HostPort)> {
    let mut found: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().flat_map(readdress).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(readdress).collect(),
        _ => Vec::new(),
    };
    if let Some(host) = value["host"].as_str().map(str::to_owned) {
        let node = int(value.get("nodeId").unwrap_or(&value["brokerId"])) as i32;
        // The others stand for "none", and a client that sees them must still know that.
        if let (0.., false, Ok(port)) = (node, host.is_empty(), int(&value["port"]).try_into()) {
            found.push((NodeId(node), HostPort { host, port }));
            let HostPort { host, port } = advertised(NodeId(node));
            (value["host"], value["port"]) = (host.into(), port.into());
        }
    }
    found
}

/// Lowers the maximum of each API that is read.
pub fn lower_versions(body: &mut Value) {
    let offers = body.get_mut("apiKeys").and_then(Value::as_array_mut);
    for offer in offers.into_iter().flatten() {
        let newest = match CALLS.iter().rfind(|(key, _)| offer["apiKey"] == *key) {
            Some((_, call)) if call.api == Api::Fetch && int(&offer["minVersion"]) <= 15 => 15,
            Some((_, call)) => call.version,
            None => continue,
        };
        offer["maxVersion"] = int(&offer["maxVersion"]).min(newest.into()).into();
    }
}

fn has_host(schema: &Schema, structure: &Value) -> bool {
    let fields = structure["fields"].as_array().into_iter().flatten();
    let mut fields = fields.filter(|field| schema.is_among(&field["versions"]));
    fields.any(|field| field["name"] == "Host" || has_host(schema, field))
}

#[test]
fn a_rewrite_changes_only_addresses_and_offered_versions() {
    for (call, sample) in &*RESPONSES {
        let (reading, mut body) = (reading(*call, sample), sample.body.clone());
        assert_eq!(reading.addresses, readdress(&mut body), "{sample}");
        lower_versions(&mut body);
        if body == sample.body {
            assert_eq!(reading.edits, [], "{sample}");
            continue;
        }
        let rewritten = edited(&sample.frame, &reading.edits);
        sample.assert_encodes(&body, &rewritten);
        let again = written_again(call.api, sample, &rewritten);
        assert!(again.is_none_or(|again| again == rewritten), "{sample}");
    }
}

#[test]
fn every_version_that_can_be_rewritten_is_drawn_so_that_it_is() {
    for samples in RESPONSES.chunk_by(|(a, _), (b, _)| a == b) {
        let (call, Sample { schema, .. }) = &samples[0];
        let can = call.api == Api::ApiVersions || has_host(schema, &schema.definition);
        let is = |(call, sample): &(VersionedApi, Sample)| !reading(*call, sample).edits.is_empty();
        assert_eq!(samples.iter().any(is), can, "{call:?}");
    }
}

#[test]
fn versions_are_lowered_in_the_v0_body_that_says_a_version_is_unsupported() {
    let greetings = || RESPONSES.iter().filter(|it| it.0.api == Api::ApiVersions);
    let in_v0 = greetings().filter(|(call, _)| call.version == 0).cycle();
    for ((asked, _), (_, sample)) in greetings().zip(in_v0) {
        let mut body = sample.body.clone();
        body["errorCode"] = code::UNSUPPORTED_VERSION.into();
        let frame = sample.schema.encode(&sample.header, &body);
        lower_versions(&mut body);
        sample.assert_encodes(&body, &edited(&frame, &read(&frame, *asked).unwrap().edits));
    }
}

#[test]
fn the_metadata_of_a_large_cluster_is_rewritten_before_its_topics_arrive() {
    // One version of each encoding, since a megabyte is slow to come from Java.
    let calls = CALLS.iter().filter(|it| it.1.api == Api::Metadata);
    for (key, call) in calls.filter(|it| matches!(it.1.version, 8 | 12)) {
        let mut samples = Sample::draw(Schema::of(*key, call.version, Direction::Response));
        let rewritten = |it: &Sample| reading(*call, it).addresses.len() > 1;
        let sample = samples.find(rewritten).unwrap();
        let topic = json!({
            "errorCode": 0, "name": "t".repeat(32_000), "topicId": "A".repeat(22),
            "isInternal": false, "partitions": [], "topicAuthorizedOperations": 0,
        });
        let mut body = sample.body.clone();
        body["topics"] = vec![topic; 33].into();
        let frame = sample.schema.encode(&sample.header, &body);

        let head = &frame[..sample.frame.len()];
        let early = read_in_parts(head, 0..head.len(), |part| read(part, *call)).unwrap();

        assert_eq!(early, read(&frame, *call).unwrap(), "{sample}");
        assert_eq!(early.outcome, None);
        assert_eq!(early.addresses, readdress(&mut body), "{sample}");
        sample.assert_encodes(&body, &edited(&frame, &early.edits));
    }
}
