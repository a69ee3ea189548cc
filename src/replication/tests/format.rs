//! The format of the state topic's records.

use serde_json::{Value, json};

use super::*;
use crate::replication::exchange::Message;
use crate::replication::record;

const VERSION_1: &str = include_str!("../../../tests/fixtures/v1/state-topic.jsonl");
const VERSION_2: &str = include_str!("../../../tests/fixtures/v2/state-topic.jsonl");

#[test]
fn a_replica_of_version_1_is_asked_for_its_overrides_and_is_followed_until_it_leaves() {
    let mut world = World::new("");
    let (records, before) = (
        Vec::from_iter(VERSION_1.lines().map(Vec::from)),
        world.log.len(),
    );

    world.log.extend_from_slice(&records[..2]);
    world.wait(seconds(1));

    let name = "fencepost-0:19000".into();
    assert_eq!(
        world.pause(0),
        Some(PauseReason::Replica(name, State::Unreadable))
    );
    let notes = world.replicas[0].notes.iter().map(record::text);
    let written: Value = serde_json::from_slice(&records[1]).unwrap();
    let notes = Vec::from_iter(notes.map(|note| note.get().parse::<Value>().unwrap()));
    assert_eq!(notes, written["notes"].as_array().unwrap()[..3]);
    let later = world.log[before + 2..]
        .iter()
        .map(|record| serde_json::from_slice::<Value>(record).unwrap());
    assert_eq!(
        later
            .filter(|record| record["version"] == 1 && record["hello"] == true)
            .count(),
        3
    );

    world.log.extend_from_slice(&records[2..]);
    world.wait(seconds(1));
    assert_eq!(world.pause(0), None);
}

#[test]
fn a_version_2_record_opens_whole_and_is_written_the_same() {
    for line in VERSION_2.lines() {
        let record::Record { mut envelope, body } = record::read(line.as_bytes()).ok().unwrap();
        let mut body = body.unwrap();
        for note in &mut envelope.notes {
            *note = record::text(&serde_json::from_str::<Note>(note.get()).unwrap());
        }
        for message in &mut body.messages {
            *message = record::text(&serde_json::from_str::<Message>(message.get()).unwrap());
        }
        envelope.body = Some(record::text(&body));

        assert_eq!(record::text(&envelope).get(), line);
    }
}

#[test]
fn a_release_that_adds_keys_and_notes_is_still_understood() {
    let mut world = World::new("");
    let mut record: Value = VERSION_2.lines().next().unwrap().parse().unwrap();
    record["more"] = json!([1]);
    record["body"]["messages"][0]["holder"]["more"] = json!({});
    record["notes"] = json!([{"another_kind": 1}]);

    world.log.push(record.to_string().into());
    world.tick();

    let now = world.now(0);
    let holder = world
        .core(0)
        .inspector()
        .holder(&"payments-7".into(), now)
        .unwrap();
    assert_eq!(holder.client.principal.name(), "payments");
    assert_eq!((holder.since, holder.connected), (now - seconds(60), true));
    assert_eq!(holder.software.as_deref(), Some("apache-kafka-java 4.4.0"));
}

/// Returns the JSON pointer of every number in `value`.
fn numbers(value: &Value, path: &str) -> Vec<String> {
    let inner = |(key, value): (String, &Value)| numbers(value, &format!("{path}/{key}"));
    match value {
        Value::Number(_) => vec![path.to_owned()],
        Value::Array(all) => (0..)
            .map(|n| format!("{n}"))
            .zip(all)
            .flat_map(inner)
            .collect(),
        Value::Object(all) => all
            .keys()
            .cloned()
            .zip(all.values())
            .flat_map(inner)
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn no_number_in_a_record_stops_a_replica() {
    let policy = "[default]\nproducer_id_rate = '1/d'\ntransactional_id_rate = '9/h'\n";
    let policy =
        policy.to_owned() + &rule("abort_open_after = '1s'\nabort_disconnected_after = '1s'");
    let records: Value = VERSION_2
        .lines()
        .take(2)
        .map(|line| line.parse::<Value>().unwrap())
        .collect();
    for pointer in numbers(&records, "") {
        for extreme in [
            json!(0),
            json!(u32::MAX),
            json!(i64::MIN),
            json!(i64::MAX),
            json!(u64::MAX),
        ] {
            let (mut world, mut records) = (World::empty(&policy), records.clone());
            world.start();
            world.tick();
            *records.pointer_mut(&pointer).unwrap() = extreme;

            (world.log).extend(
                records
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|record| record.to_string().into()),
            );
            world.wait(Duration::from_millis(200));

            let (_, position) = world.replicas[0].group.position().unwrap();
            assert_eq!(position, world.log.len() as i64, "{pointer}");
        }
    }
}
