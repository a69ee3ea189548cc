//! The client libraries, and how each one's driver is started.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::process::{Driver, cache, cache_with, java, java_on, repository};
use crate::{Access, Line};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Java,
    Librdkafka,
    FranzGo,
    Sarama,
    KafkaJs,
    Aiokafka,
    KafkaPython,
    /// This is @platformatic/kafka. Its driver has only a producer, in plaintext.
    Platformatic,
    /// This is librdkafka 1.5.0. Its driver can write and subscribe, but not poll.
    OldLibrdkafka,
    /// This is librdkafka 2.5.0, the first with client telemetry. It has the same driver as 1.5.0.
    Librdkafka2_5,
    /// This is the Java client of the oldest line.
    OldJava,
}

impl Library {
    /// The current releases whose drivers have every common command.
    pub const MAINSTREAM: [Self; 7] = [
        Self::Java,
        Self::Librdkafka,
        Self::FranzGo,
        Self::Sarama,
        Self::KafkaJs,
        Self::Aiokafka,
        Self::KafkaPython,
    ];

    pub fn is_java(self) -> bool {
        matches!(self, Self::Java | Self::OldJava)
    }

    /// The setting by which it asks for Metadata this often. KafkaJS does so only as it sends.
    pub fn heartbeat(self, period: Duration) -> String {
        let key = match self {
            Self::Librdkafka => "topic.metadata.refresh.interval.ms",
            _ => "metadata.max.age.ms",
        };
        format!("{key}={}", period.as_millis())
    }

    pub fn start_driver(self, access: &Access) -> Driver {
        let mut command = self.driver();
        command.env("JDK_JAVA_OPTIONS", &access.java_options);
        Driver::start(&format!("{self}-").to_lowercase(), command)
    }

    pub(crate) fn driver(self) -> Command {
        let optional = |path: &str| cache_with(Some("clients")).join(path);
        match self {
            Self::Java => java("Driver"),
            Self::Librdkafka => python(&cache().join("venv"), "librdkafka"),
            Self::OldJava => java_on(Line::Oldest, "Driver"),
            Self::OldLibrdkafka | Self::Librdkafka2_5 => {
                let mut driver = python(&cache().join("venv"), "old_librdkafka");
                driver.arg(optional(&self.to_string()));
                driver
            }
            Self::Aiokafka => python(&optional("venv-clients"), "aiokafka"),
            Self::KafkaPython => python(&optional("venv-clients"), "kafka_python"),
            Self::FranzGo | Self::Sarama => {
                let mut driver = Command::new(optional("go/driver"));
                driver.arg(self.to_string());
                driver
            }
            Self::KafkaJs => node(&optional("node"), "driver.js"),
            Self::Platformatic => node(&optional("node"), "platformatic.js"),
        }
    }
}

impl fmt::Display for Library {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Java => "Java",
            Self::Librdkafka => "librdkafka",
            Self::FranzGo => "franz-go",
            Self::Sarama => "sarama",
            Self::KafkaJs => "KafkaJS",
            Self::Aiokafka => "aiokafka",
            Self::KafkaPython => "kafka-python",
            Self::Platformatic => "platformatic-kafka",
            Self::OldLibrdkafka => "old-librdkafka",
            Self::Librdkafka2_5 => "librdkafka-2-5",
            Self::OldJava => "old-Java",
        })
    }
}

fn node(packages: &Path, driver: &str) -> Command {
    let mut node = Command::new("node");
    node.env("NODE_PATH", packages.join("node_modules"))
        .arg(repository().join("tests/bed/node").join(driver));
    node
}

fn python(environment: &Path, library: &str) -> Command {
    let driver = repository().join(format!("tests/bed/python/{library}_driver.py"));
    let mut python = Command::new(environment.join("bin/python"));
    // Or it leaves bytecode beside the sources.
    python.arg("-B").arg(driver);
    python
}
