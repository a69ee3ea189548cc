//! The table's rows.

use testbed::{Client, Host, Library};

use super::fault::Fault;
use super::flink::Flink;
use super::service::Service;
use super::spring::Spring;
use super::subject::Subject;
use crate::aborts::each_library::site::Site;

#[derive(Clone, Copy)]
pub enum Row {
    Producer(Library),
    /// A librdkafka service that also consumes, and commits its offsets in its transactions.
    Offsets,
    Spring,
    Flink,
}

impl Row {
    pub const ALL: &[Self] = &[
        Self::Producer(Library::Java),
        Self::Producer(Library::Librdkafka),
        Self::Offsets,
        Self::Producer(Library::FranzGo),
        Self::Spring,
        Self::Producer(Library::Sarama),
        Self::Producer(Library::KafkaJs),
        Self::Producer(Library::Aiokafka),
        Self::Producer(Library::KafkaPython),
        Self::Flink,
    ];

    pub fn name(self) -> String {
        match self {
            Self::Producer(library) => library.to_string(),
            Self::Offsets => "offsets".into(),
            Self::Spring => "Spring".into(),
            Self::Flink => "Flink".into(),
        }
    }

    pub fn heading(self) -> String {
        match self {
            Self::Producer(library) => {
                format!("{library} {}", Client::start(library, "").version())
            }
            Self::Offsets => "librdkafka, with consumer offsets".into(),
            Self::Spring => "Spring Kafka".into(),
            Self::Flink => "Flink, undeclared".into(),
        }
    }

    pub fn library(self) -> Library {
        match self {
            Self::Producer(library) => library,
            Self::Offsets => Library::Librdkafka,
            Self::Spring | Self::Flink => Library::Java,
        }
    }

    pub fn start(self, site: &Site, host: Host, fault: Fault) -> Box<dyn Subject> {
        match self {
            Self::Producer(library) => Box::new(Service::start(site, host, library, fault)),
            Self::Offsets => {
                Box::new(Service::start(site, host, self.library(), fault).consuming())
            }
            Self::Spring => Box::new(Spring::start(site, host)),
            Self::Flink => Box::new(Flink::start(site, host)),
        }
    }
}
