//! Guesses from its form which framework has generated a transactional id.
//!
//! A framework "commits late" if it may commit an open transaction after a crash and a restart, as
//! Flink does. Aborting such a transaction loses data.

use std::sync::LazyLock;

use regex::{Regex, RegexSet, regex};

use super::{random_part, recognise};
use crate::policy::{Framework, Preset};

/// The name that [`framework`] returns for Kafka Streams.
pub const KAFKA_STREAMS: &str = Framework::KafkaStreams.title();
/// The name that [`framework`] returns for Flink.
pub const APACHE_FLINK: &str = Framework::Flink.title();

/// Kafka Streams builds an id from its `application.id`, the process's UUID and a thread number.
const STREAMS_ID: &str = r"^.+-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}-[0-9]+$";
/// Flink builds an id from a prefix, a subtask number, and either a checkpoint number or a slot in
/// the subtask's pool of ids.
const FLINK_ID: &str = r"^(.+)-(0|[1-9][0-9]{0,2})-(0|[1-9][0-9]{0,7})$";

/// Each framework's name, the preset that it needs, and a regex for its ids. The first match wins,
/// so the most specific regexes come first.
const ID_PATTERNS: [(&str, Preset, &str); 10] = [
    (KAFKA_STREAMS, Preset::KafkaStreams, STREAMS_ID),
    (
        Framework::KafkaConnect.title(),
        Preset::KafkaConnect,
        r"-Mirror[A-Za-z]+Connector-[0-9]+$",
    ),
    ("Hazelcast Jet", Preset::Flink, r"^jet\.job-"),
    ("SeaTunnel", Preset::Flink, r"^SeaTunnel[0-9]+-[0-9]+$"),
    ("Arroyo", Preset::Flink, r"^arroyo-id-"),
    ("Hive", Preset::Flink, r"^attempt_[0-9]+_[0-9]+_[mr]_[0-9]+"),
    ("Beam", Preset::Rebalancing, r"^producer_[0-9]+_for_"),
    // With exactly_once v1, each task has its own id.
    (KAFKA_STREAMS, Preset::Rebalancing, r"-[0-9]+_[0-9]+$"),
    // Flink's old sink builds an id from the task's name, the operator's id and a slot.
    (APACHE_FLINK, Preset::Flink, r".-[0-9a-f]{32}-[0-9]{1,5}$"),
    (APACHE_FLINK, Preset::Flink, FLINK_ID),
];

/// Guesses which framework generated `id`, and returns its name and the preset that it needs. A
/// person may choose a similar id, so use the guess only for advice. `client_id` is empty if it is
/// not known.
pub fn framework(id: &str, client_id: &str) -> Option<(&'static str, Preset)> {
    static SET: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(ID_PATTERNS.map(|(.., pattern)| pattern)).expect("valid regexes")
    });
    if let Some(found) = recognise(id, client_id, None) {
        return Some((found.framework().title(), found.preset()));
    }
    let (name, preset, pattern) = ID_PATTERNS[SET.matches(id).into_iter().next()?];
    let is_plausible = match (name, pattern) {
        // The client id would have shown Streams.
        (KAFKA_STREAMS, _) if !client_id.is_empty() => false,
        // Spring counts from 0, where Streams counts from 1. Iceberg's ids are `ROLE-txn-UUID-TASK`.
        (_, STREAMS_ID) => {
            !id.ends_with("-0")
                && streams_application(id).is_some_and(|name| !name.ends_with("-txn"))
        }
        (_, FLINK_ID) => flink_parts(id).is_some(),
        _ => true,
    };
    is_plausible.then_some((name, preset))
}

/// The name of a framework that commits late and may have generated `id`. A miss could lose data,
/// so this accepts more ids than [`framework`] does.
pub fn late_committing_framework(id: &str) -> Option<&'static str> {
    let any_flink_id = regex!(r".-(0|[1-9][0-9]{0,4})-(0|[1-9][0-9]*)$");
    match framework(id, "") {
        Some((name, Preset::Flink)) => Some(name),
        _ => any_flink_id.is_match(id).then_some(APACHE_FLINK),
    }
}

/// Whether `id` belongs to a framework that commits late although its traffic suggests otherwise.
/// Hazelcast Jet reuses its producers from one transaction to the next, and Arroyo uses librdkafka.
pub fn always_commits_late(id: &str) -> bool {
    id.starts_with("jet.job-") || id.starts_with("arroyo-id-")
}

/// The `application.id` with which `id` begins, if it has the form that Kafka Streams gives.
pub fn streams_application(id: &str) -> Option<&str> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| Regex::new(STREAMS_ID).expect("a valid regex"));
    // Capturing would take a slower engine. The UUID and the thread's number have six hyphens.
    FORM.is_match(id).then(|| id.rsplitn(7, '-').last())?
}

/// Splits an id of Flink's form into its prefix, its subtask and its checkpoint.
pub fn split_flink_id(id: &str) -> Option<(&str, u64, u64)> {
    fn split_number(text: &str) -> Option<(&str, u64)> {
        let (rest, digits) = text.rsplit_once('-')?;
        let is_plain = digits == "0" || digits.starts_with(|c| matches!(c, '1'..='9'));
        Some((rest, digits.parse().ok().filter(|_| is_plain)?))
    }
    let (rest, checkpoint) = split_number(id)?;
    let (prefix, subtask) = split_number(rest)?;
    (!prefix.is_empty()).then_some((prefix, subtask, checkpoint))
}

/// Does what [`split_flink_id`] does, but only where the numbers are likely to be Flink's counters.
/// An id that ends in a port and a timestamp, or in a time of day, has the same form.
pub fn flink_parts(id: &str) -> Option<(&str, u64, u64)> {
    split_flink_id(id).filter(|&(prefix, subtask, checkpoint)| {
        subtask < 1_000
            && checkpoint < 100_000_000
            && random_part(id).is_none_or(|part| part.range.end <= prefix.len())
    })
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
            assert_eq!(framework(id, "").map(|(_, preset)| preset), preset, "{id}");
        }
        let task = framework("ingest-orders-0", "connector-producer-orders-0");
        assert_eq!(task, Some(("Kafka Connect", Preset::KafkaConnect)));
    }

    #[test]
    fn springs_and_icebergs_ids_are_not_called_streams() {
        let uuid = "3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f";
        for id in [format!("tx-{uuid}-0"), format!("committer-txn-{uuid}-1")] {
            assert_eq!(framework(&id, ""), None, "{id}");
        }
        let second = format!("tx-{uuid}-1");
        assert_eq!(framework(&second, &format!("producer-{second}")), None);
    }

    #[test]
    fn flink_may_have_any_number_of_subtasks_and_checkpoints() {
        for id in ["sink-0-1", "sink-32767-77", "sink-3-123456789"] {
            assert_eq!(late_committing_framework(id), Some(APACHE_FLINK), "{id}");
        }
        assert_eq!(late_committing_framework("cart-writer-17"), None);
    }
}
