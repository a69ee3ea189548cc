//! The habits of the client libraries, as the tests against real clients show them.

use crate::broker::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Java,
    Librdkafka,
    FranzGo,
    Sarama,
    KafkaPython,
}

impl Library {
    pub const ALL: [Self; 5] = [
        Self::Java,
        Self::Librdkafka,
        Self::FranzGo,
        Self::Sarama,
        Self::KafkaPython,
    ];

    /// The library's name in ApiVersions.
    pub fn name(self) -> &'static str {
        match self {
            Self::Java => "apache-kafka-java",
            Self::Librdkafka => "librdkafka",
            Self::FranzGo => "kgo",
            Self::Sarama => "sarama",
            Self::KafkaPython => "kafka-python",
        }
    }

    pub fn has_telemetry(self) -> bool {
        matches!(self, Self::Java | Self::Librdkafka | Self::FranzGo)
    }

    /// What an idle producer sends at once when its connections drop. The others stay away until
    /// they have work.
    pub fn request_on_return(self) -> Option<Request> {
        match self {
            Self::Java | Self::KafkaPython => Some(Request::Metadata),
            Self::Librdkafka => Some(Request::FindCoordinator),
            Self::FranzGo | Self::Sarama => None,
        }
    }
}
