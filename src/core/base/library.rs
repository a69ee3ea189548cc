//! Client libraries, as ApiVersions names them, and what is known of each one's habits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Library {
    Java,
    /// librdkafka itself, and Confluent's bindings of it.
    Librdkafka,
    FranzGo,
    Sarama,
    KafkaPython,
    Platformatic,
    KafkaJs,
    Aiokafka,
    /// The connection sent no ApiVersions, which rules out Java. Some of KafkaJS's connections send
    /// none.
    NotJava,
    /// The library gave another name or no name, as KafkaJS, aiokafka and Java before 2.4 do.
    #[serde(other)]
    Unknown,
}

impl Library {
    /// Takes the `client_software_name` of an ApiVersions request.
    pub fn named(software: &str) -> Self {
        match software {
            "apache-kafka-java" => Self::Java,
            "kgo" => Self::FranzGo,
            "sarama" => Self::Sarama,
            "kafka-python" => Self::KafkaPython,
            "platformatic-kafka" => Self::Platformatic,
            name if name.starts_with("librdkafka") || name.starts_with("confluent-kafka") => {
                Self::Librdkafka
            }
            _ => Self::Unknown,
        }
    }

    /// KafkaJS and aiokafka give no name, but their default client ids do.
    pub(crate) fn or_named_by(self, client_id: &str) -> Self {
        match (self, client_id) {
            (Self::Unknown | Self::NotJava, "kafkajs") => Self::KafkaJs,
            (Self::Unknown | Self::NotJava, id) if id.starts_with("aiokafka-") => Self::Aiokafka,
            _ => self,
        }
    }

    /// How long the library lets a connection idle before closing it. This is its shortest default,
    /// less a margin for the gap between the client's clock and the proxy's.
    pub(crate) fn idle_limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::Java | Self::KafkaPython | Self::Aiokafka => 530,
            // These never close a connection. But they stay away if a balancer does, which many do
            // after 50 s.
            Self::Sarama | Self::KafkaJs => 49,
            // librdkafka closes idle connections only on Azure.
            Self::Librdkafka => 220,
            Self::FranzGo | Self::Platformatic | Self::NotJava | Self::Unknown => 19,
        })
    }

    pub(crate) fn refreshes_metadata_on_a_timer(self) -> bool {
        matches!(
            self,
            Self::Java | Self::Librdkafka | Self::FranzGo | Self::Sarama | Self::KafkaPython
        )
    }

    /// Whether a producer whose connections drop is known to stay away until it has work.
    pub(crate) fn stays_away(self) -> bool {
        matches!(self, Self::FranzGo | Self::Sarama | Self::KafkaJs)
    }

    /// Whether a producer whose connections drop is known to come back at once.
    pub(crate) fn comes_back(self) -> bool {
        matches!(
            self,
            Self::Java | Self::Librdkafka | Self::KafkaPython | Self::Aiokafka
        )
    }

    /// Whether a producer whose connections drop may come back with nothing that names it.
    /// librdkafka looks up its id.
    pub(crate) fn returns_unnamed(self) -> bool {
        self != Self::Librdkafka && !self.stays_away()
    }

    /// Whether the library is known to send any request again that a coordinator tells it to.
    pub(crate) fn retries_at_coordinator(self) -> bool {
        self.can_take_a_new_epoch()
            || matches!(
                self,
                Self::KafkaPython | Self::Aiokafka | Self::Platformatic
            )
    }

    /// Whether UNKNOWN_PRODUCER_ID from its coordinator makes a producer take a new epoch as it aborts.
    pub(crate) fn can_take_a_new_epoch(self) -> bool {
        matches!(
            self,
            Self::Java | Self::Librdkafka | Self::FranzGo | Self::Sarama
        )
    }

    /// Whether a producer may abort with a Produce unanswered, and go on in the same epoch.
    pub(crate) fn may_give_up_a_produce(self) -> bool {
        !matches!(self, Self::FranzGo | Self::Aiokafka)
    }

    /// Whether the library, at this version, pushes client telemetry and comes to no harm by it.
    pub(crate) fn is_safe_with_telemetry(self, version: &str) -> bool {
        match (self, version_numbers(version)) {
            // A subscribed consumer of these waits for up to 30 s when it closes (KAFKA-17731).
            // Confluent's builds number them 7.7 and 7.8.
            (Self::Java, Some([3, 7, 0 | 1] | [3, 8, 0] | [7, 7 | 8, _])) => false,
            (Self::Java, Some(version)) => version >= [3, 7, 0],
            (Self::Librdkafka, Some(version)) => version >= [2, 5, 0],
            (Self::FranzGo, Some(version)) => version >= [1, 19, 0],
            _ => false,
        }
    }

    /// Whether the library's producer may be able to commit a transaction that another process
    /// wrote.
    pub(crate) fn may_resume_transactions(self) -> bool {
        matches!(self, Self::Java | Self::Unknown)
    }

    /// Whether the library, at this version, fails at once on a FindCoordinator error and shows its
    /// message. The others retry, or give an error that says less than that of a refused
    /// InitProducerId.
    pub(crate) fn shows_find_coordinator_errors(self, version: &str) -> bool {
        match self {
            Self::Java => true,
            Self::Librdkafka => version_numbers(version) >= Some([1, 5, 2]),
            _ => false,
        }
    }
}

/// A binding of librdkafka gives its own version first, as in `2.3.0-rdkafka-2.3.0`.
fn version_numbers(version: &str) -> Option<[u32; 3]> {
    let own = version.rsplit("rdkafka-").next()?.trim_start_matches('v');
    let mut numbers = own.split(['.', '-']).map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn librdkafka_shows_reasons_from_1_5_2_whatever_its_bindings_version() {
        for (software, version, shows) in [
            ("librdkafka", "1.5.0", false),
            ("librdkafka", "1.5.2", true),
            ("librdkafka", "1.10.0-RC1", true),
            ("librdkafka", "", false),
            ("confluent-kafka-python", "1.6.0-rdkafka-1.5.0", false),
            ("confluent-kafka-python", "1.5.0-rdkafka-2.3.0", true),
            ("kgo", "2.0.0", false),
        ] {
            let library = Library::named(software);
            assert_eq!(
                library.shows_find_coordinator_errors(version),
                shows,
                "{version}"
            );
        }
    }
}
