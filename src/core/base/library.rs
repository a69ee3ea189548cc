//! Client libraries, as ApiVersions names them, and what is known of each one's habits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Library {
    Java,
    /// librdkafka itself, and Confluent's bindings of it.
    Librdkafka,
    FranzGo,
    Sarama,
    KafkaPython,
    Platformatic,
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

    /// How long the library lets a connection idle before closing it. This is its shortest default,
    /// less a margin for the gap between the client's clock and the proxy's.
    pub(crate) fn idle_limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::Java | Self::Sarama | Self::KafkaPython => 530,
            // librdkafka closes idle connections only on Azure.
            Self::Librdkafka => 220,
            Self::FranzGo | Self::Platformatic | Self::NotJava | Self::Unknown => 19,
        })
    }

    pub(crate) fn refreshes_metadata_on_a_timer(self) -> bool {
        !matches!(self, Self::Platformatic | Self::NotJava | Self::Unknown)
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
            Self::Librdkafka => librdkafka_version(version) >= Some([1, 5, 2]),
            _ => false,
        }
    }
}

/// A binding gives its own version first, as in `2.3.0-rdkafka-2.3.0`.
fn librdkafka_version(version: &str) -> Option<[u32; 3]> {
    let own = version.rsplit("rdkafka-").next()?;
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
