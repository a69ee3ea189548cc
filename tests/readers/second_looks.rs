//! What the findings' samples read of a frame is what Kafka wrote into it.

use base64::prelude::*;
use fencepost_core::base::{BrokerError, Topic};
use fencepost_core::wire::{Api, VersionedApi, response, sample};
use serde_json::Value;

use crate::sample::{REQUESTS, RESPONSES, Sample, entries, int, text};

const MAX_TOPICS: usize = 100;

fn of(
    samples: &[(VersionedApi, Sample)],
    api: Api,
) -> impl Iterator<Item = (VersionedApi, &Sample)> {
    let of_api = samples.iter().filter(move |(call, _)| call.api == api);
    of_api.map(|(call, sample)| (*call, sample))
}

fn id(topic: &Value) -> Option<[u8; 16]> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(topic["topicId"].as_str()?);
    bytes.unwrap().try_into().ok()
}

fn named<'a>(topic: &'a Value, field: &str) -> Topic<'a> {
    id(topic).map_or_else(|| Topic::Name(text(&topic[field]).unwrap()), Topic::Id)
}

#[test]
fn a_fetch_gives_its_topics_unless_it_is_read_committed_and_a_part_of_it_the_first_ones() {
    let mut found = 0;
    for (call, fetch) in of(&REQUESTS, Api::Fetch) {
        let topics = entries(&fetch.body["topics"]).iter().take(MAX_TOPICS);
        let topics: Vec<_> = topics.map(|it| named(it, "topic")).collect();
        let expected = (fetch.body["isolationLevel"].as_i64().unwrap_or(0) == 0).then_some(topics);
        assert_eq!(
            sample::uncommitted_topics(&fetch.frame, call),
            expected,
            "{fetch}"
        );
        let part = sample::uncommitted_topics(&fetch.frame[..fetch.frame.len() / 2], call);
        let expected = expected.unwrap_or_default();
        assert!(expected.starts_with(&part.unwrap_or_default()), "{fetch}");
        found += usize::from(call.version >= 13 && expected.len() > 1);
    }
    assert!(found > 0);
}

#[test]
fn an_offset_commit_lacks_group_metadata_if_it_has_no_generation() {
    for (call, commit) in of(&REQUESTS, Api::TxnOffsetCommit) {
        let generation = commit.body["generationIdOrMemberEpoch"].as_i64();
        let lacks = sample::lacks_group_metadata(&commit.frame, call);
        assert_eq!(lacks, generation.is_none_or(|it| it < 0), "{commit}");
    }
}

#[test]
fn an_offset_commit_with_a_generation_gives_its_partitions() {
    let mut found = 0;
    for (call, commit) in of(&REQUESTS, Api::TxnOffsetCommit) {
        let partitions = (entries(&commit.body["topics"]).iter())
            .flat_map(|topic| entries(&topic["partitions"]))
            .map(|partition| int(&partition["partitionIndex"]) as i32);
        let expected = (commit.body["generationIdOrMemberEpoch"].as_i64() >= Some(0))
            .then(|| partitions.take(MAX_TOPICS).collect::<Vec<_>>());
        let read = sample::member_partitions(&commit.frame, call);
        assert_eq!(read, expected, "{commit}");
        found += usize::from(call.version >= 6 && expected.is_some_and(|all| all.len() > 1));
    }
    assert!(found > 0);
}

#[test]
fn a_produce_response_gives_the_topics_that_took_a_write_and_its_first_error() {
    for (call, produce) in of(&RESPONSES, Api::Produce) {
        let codes = |topic| entries(Value::get(topic, "partitionResponses").unwrap()).iter();
        let codes = |topic| codes(topic).map(|it| int(&it["errorCode"]));
        let topics = entries(&produce.body["responses"]).iter();
        let written = topics.clone().filter(|it| codes(it).any(|code| code == 0));
        let mut written: Vec<_> = written.map(|it| named(it, "name")).collect();
        written.dedup();
        written.truncate(MAX_TOPICS);
        assert_eq!(
            sample::topics_written(&produce.frame, call),
            written,
            "{produce}"
        );

        let error = topics
            .flat_map(codes)
            .find(|code| *code != 0)
            .map(|code| match code {
                45 => BrokerError::OutOfSequence,
                47 => BrokerError::Fenced("INVALID_PRODUCER_EPOCH"),
                48 => BrokerError::Fenced("INVALID_TXN_STATE"),
                49 => BrokerError::Fenced("INVALID_PRODUCER_ID_MAPPING"),
                90 => BrokerError::Fenced("PRODUCER_FENCED"),
                _ => BrokerError::Other,
            });
        let content = response::content(&produce.frame, call).unwrap();
        assert_eq!(content.error, error, "{produce}");
    }
}

#[test]
fn a_metadata_response_gives_each_topics_id_and_name() {
    for (call, metadata) in of(&RESPONSES, Api::Metadata) {
        let topics = entries(&metadata.body["topics"]).iter();
        let pairs = topics.filter_map(|it| id(it).zip(text(&it["name"])));
        let pairs: Vec<_> = pairs.take(MAX_TOPICS).collect();
        assert_eq!(
            sample::topic_ids(&metadata.frame, call),
            pairs,
            "{metadata}"
        );
    }
}
