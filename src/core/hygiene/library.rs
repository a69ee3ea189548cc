//! Client libraries, as ApiVersions names them, and what is known of each one's habits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Library {
    Java,
    /// Also Confluent's bindings of it.
    Librdkafka,
    FranzGo,
    Sarama,
    KafkaPython,
    Platformatic,
    /// Its connection sent no ApiVersions, as some of KafkaJS's do not. Java sends one on each.
    NotJava,
    /// It gives another name or none, as KafkaJS, aiokafka and Java before 2.4 do.
    #[serde(other)]
    Unknown,
}

impl Library {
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

    /// How long it lets a connection idle before it closes it. This is its shortest default, less a
    /// margin for the gap between its clock and the proxy's.
    pub(super) fn idle_limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::Java | Self::Sarama | Self::KafkaPython => 530,
            // librdkafka closes idle connections only on Azure.
            Self::Librdkafka => 220,
            Self::FranzGo | Self::Platformatic | Self::NotJava | Self::Unknown => 19,
        })
    }

    /// Whether it refreshes its metadata on a timer.
    pub(super) fn has_timer(self) -> bool {
        !matches!(self, Self::Platformatic | Self::NotJava | Self::Unknown)
    }

    /// Whether its producer may be able to commit a transaction that another process wrote.
    pub(super) fn may_resume(self) -> bool {
        matches!(self, Self::Java | Self::Unknown)
    }
}
