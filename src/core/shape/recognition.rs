//! Recognises Kafka Streams, Connect and Flink from one request.
//!
//! Unlike the guesses of `framework.rs`, this changes verdicts. So it needs more than the form of
//! an id, which other applications share: Spring's `tx-UUID-1` has the form of a Streams id.

use std::time::Duration;

use super::framework::{flink_parts, split_flink_id, streams_application};
use crate::policy::Recognition;

/// Flink's sink asks for this unless it is told otherwise. No other client's default is as long.
const FLINK_TIMEOUT: Duration = Duration::from_secs(3_600);

/// `timeout` is given only for a Java client.
pub fn recognise(id: &str, client_id: &str, timeout: Option<Duration>) -> Option<Recognition> {
    streams(id, client_id)
        .or_else(|| connect(id, client_id))
        .or_else(|| flink(id, client_id, timeout))
}

/// Whether the client is a Java admin client with its default client id.
pub fn is_admin_client(client_id: &str) -> bool {
    client_id.starts_with("adminclient-")
}

/// Gives the thread's number, and with `exactly_once` version 1 the task's too, as in `2-0_7`.
/// Streams adds them to whatever `client.id` it is given.
pub fn streams_thread(client_id: &str) -> Option<&str> {
    let (_, thread) = (client_id.strip_suffix("-producer")?).rsplit_once("-StreamThread-")?;
    Some(thread)
}

fn streams(id: &str, client_id: &str) -> Option<Recognition> {
    let (thread, (_, last)) = (streams_thread(client_id)?, id.rsplit_once('-')?);
    match thread.split_once('-') {
        Some((_, task)) => (last == task).then_some(Recognition::StreamsTask),
        None if last == thread => streams_application(id).map(|_| Recognition::StreamsThread),
        None => None,
    }
}

/// A task's id is `GROUP-CONNECTOR-TASK`.
fn connect(id: &str, client_id: &str) -> Option<Recognition> {
    let ends_in = |id: &str, name: &str| id.strip_suffix(name).is_some_and(|id| id.ends_with('-'));
    if let Some(task) = client_id.strip_prefix("connector-producer-")
        && ends_in(id, task)
    {
        return Some(Recognition::ConnectTask);
    }
    if let Some(connector) = client_id.strip_prefix("connector-worker-adminclient-")
        && (id.rsplit_once('-')).is_some_and(|(id, _task)| ends_in(id, connector))
    {
        return Some(Recognition::ConnectFencing);
    }
    id.starts_with("connect-cluster-")
        .then_some(Recognition::ConnectCluster)
}

/// Java names a producer after its transactional id. Flink then gives that producer one id after
/// another, which the producer's own API does not allow.
fn flink(id: &str, client_id: &str, timeout: Option<Duration>) -> Option<Recognition> {
    let (prefix, ..) = split_flink_id(id)?;
    let first_id = client_id.strip_prefix("producer-");
    let first = first_id
        .filter(|first| *first != id)
        .and_then(split_flink_id);
    if first.is_some_and(|(first_prefix, ..)| first_prefix == prefix) {
        return Some(Recognition::FlinkReuse);
    }
    (timeout == Some(FLINK_TIMEOUT) && flink_parts(id).is_some())
        .then_some(Recognition::FlinkTimeout)
}

#[cfg(test)]
mod tests {
    use super::Recognition::*;
    use super::*;

    #[test]
    fn a_framework_is_told_from_the_applications_whose_ids_have_its_form() {
        for (id, client_id, expected) in [
            (
                "a-UUID-2",
                "a-UUID-StreamThread-2-producer",
                Some(StreamsThread),
            ),
            (
                "a-UUID-2",
                "mine-StreamThread-2-producer",
                Some(StreamsThread),
            ),
            (
                "a-0_7",
                "a-UUID-StreamThread-2-0_7-producer",
                Some(StreamsTask),
            ),
            ("a-UUID-3", "a-UUID-StreamThread-2-producer", None),
            ("tx-UUID-0", "producer-tx-UUID-0", None),
            (
                "committer-txn-UUID-1",
                "producer-committer-txn-UUID-1",
                None,
            ),
            ("g-cdc-1-0", "connector-producer-cdc-1-0", Some(ConnectTask)),
            (
                "g-cdc-1-4",
                "connector-worker-adminclient-cdc-1",
                Some(ConnectFencing),
            ),
            (
                "connect-cluster-g",
                "g-configs-leader",
                Some(ConnectCluster),
            ),
            ("orders-0", "connector-producer-cdc-0", None),
            ("sink-1200-8", "producer-sink-1200-1", Some(FlinkReuse)),
            ("pod-3-0", "producer-pod-3-0", None),
            ("pod-3-0", "producer-other-3-1", None),
        ] {
            let [id, client_id] = [id, client_id]
                .map(|text| text.replace("UUID", "3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f"));
            let timeout = Some(Duration::from_secs(60));
            assert_eq!(recognise(&id, &client_id, timeout), expected, "{id}");
        }
        let with_an_hour = |id| recognise(id, "app", Some(FLINK_TIMEOUT));
        assert_eq!(with_an_hour("sink-0-1"), Some(FlinkTimeout));
        assert_eq!(with_an_hour("cart-1"), None);
        assert_eq!(with_an_hour("worker-731-1773065133456"), None);
    }
}
