//! The ids that frameworks make.

use std::sync::LazyLock;

use regex::{Regex, RegexSet, regex};

use super::random_part;
use crate::policy::Preset;

/// Names that [`framework`] gives.
pub const KAFKA_STREAMS: &str = "Kafka Streams";
pub const APACHE_FLINK: &str = "Flink";

const STREAMS: &str = r"^(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}-[0-9]+$";
/// A prefix, a subtask, and a checkpoint or a slot of the subtask's pool.
const FLINK: &str = r"^(.+)-(0|[1-9][0-9]{0,2})-(0|[1-9][0-9]{0,7})$";

/// The most telling come first.
const SHAPES: [(&str, Preset, &str); 10] = [
    (KAFKA_STREAMS, Preset::KafkaStreams, STREAMS),
    (
        "Kafka Connect",
        Preset::KafkaConnect,
        r"^connect-cluster-|-Mirror[A-Za-z]+Connector-[0-9]+$",
    ),
    ("Hazelcast Jet", Preset::Flink, r"^jet\.job-"),
    ("SeaTunnel", Preset::Flink, r"^SeaTunnel[0-9]+-[0-9]+$"),
    ("Arroyo", Preset::Flink, r"^arroyo-id-"),
    ("Hive", Preset::Flink, r"^attempt_[0-9]+_[0-9]+_[mr]_[0-9]+"),
    ("Beam", Preset::Rebalancing, r"^producer_[0-9]+_for_"),
    // With exactly_once v1, an id is a task's.
    (KAFKA_STREAMS, Preset::Rebalancing, r"-[0-9]+_[0-9]+$"),
    // The old sink's task, operator and slot.
    (APACHE_FLINK, Preset::Flink, r".-[0-9a-f]{32}-[0-9]{1,5}$"),
    (APACHE_FLINK, Preset::Flink, FLINK),
];

/// A guess at the framework that made `id`, by name, and the preset that it needs. People choose
/// such ids too, so it is for advice alone.
pub fn framework(id: &str, client_id: &str) -> Option<(&'static str, Preset)> {
    static SET: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(SHAPES.map(|(.., shape)| shape)).expect("valid regexes"));
    // A source task's id is `group-connector-task`, which looks like any other.
    let workers = ["connector-producer-", "connector-worker-adminclient-"];
    if workers.iter().any(|prefix| client_id.starts_with(prefix)) {
        return Some(("Kafka Connect", Preset::KafkaConnect));
    }
    let (name, preset, shape) = SHAPES[SET.matches(id).into_iter().next()?];
    (shape != FLINK || flink_parts(id).is_some()).then_some((name, preset))
}

/// The engine that commits late whose id this may be. Data is at stake, so it errs towards naming one.
pub fn late_committer(id: &str) -> Option<&'static str> {
    let wide = regex!(r".-(0|[1-9][0-9]{0,4})-(0|[1-9][0-9]*)$");
    match framework(id, "") {
        Some((name, Preset::Flink)) => Some(name),
        _ => wide.is_match(id).then_some(APACHE_FLINK),
    }
}

/// Whether `id` is that of an engine that commits late though it seems to commit for itself. Hazelcast Jet
/// keeps its producers from one transaction to the next, and Arroyo uses librdkafka.
pub fn always_commits_late(id: &str) -> bool {
    id.starts_with("jet.job-") || id.starts_with("arroyo-id-")
}

/// The `application.id` with which `id` begins, if it has the form that Kafka Streams gives.
pub fn streams_application(id: &str) -> Option<&str> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| Regex::new(STREAMS).expect("a valid regex"));
    Some(FORM.captures(id)?.get(1)?.as_str())
}

/// The prefix and the two numbers of an id that has the form that Flink gives.
pub fn flink_parts(id: &str) -> Option<(&str, u64, u64)> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| Regex::new(FLINK).expect("a valid regex"));
    let (_, [prefix, subtask, checkpoint]) = FORM.captures(id)?.extract();
    // The minute and the second of a time are no counters.
    if random_part(id).is_some_and(|part| part.range.end > prefix.len()) {
        return None;
    }
    Some((prefix, subtask.parse().ok()?, checkpoint.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frameworks_id_gives_its_preset() {
        for (id, preset) in [
            (
                "carts.v2-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f-12",
                Some(Preset::KafkaStreams),
            ),
            ("connect-cluster-ingest", Some(Preset::KafkaConnect)),
            ("a-mm2-MirrorSourceConnector-3", Some(Preset::KafkaConnect)),
            ("views-sink-63-1874402", Some(Preset::Flink)),
            (
                "Sink: views-9c1d7e52b04a4f3e8a6d0b7c5e2f1a94-41",
                Some(Preset::Flink),
            ),
            ("SeaTunnel4410-902", Some(Preset::Flink)),
            ("carts-2_17", Some(Preset::Rebalancing)),
            ("cart-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f", None),
            ("host-8080-1773065133456", None),
            ("job-2026-03-09-14-51-26", None),
            ("backfill-2026-03-09", None),
            ("cart-writer-17", None),
        ] {
            assert_eq!(framework(id, "app").map(|it| it.1), preset, "{id}");
        }
        let task = framework("ingest-orders-0", "connector-producer-orders-0");
        assert_eq!(task, Some(("Kafka Connect", Preset::KafkaConnect)));
    }

    #[test]
    fn flink_may_have_any_number_of_subtasks_and_checkpoints() {
        for id in ["sink-0-1", "sink-32767-77", "sink-3-123456789"] {
            assert_eq!(late_committer(id), Some(APACHE_FLINK), "{id}");
        }
        assert_eq!(late_committer("cart-writer-17"), None);
    }
}
