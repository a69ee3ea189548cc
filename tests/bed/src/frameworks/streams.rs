//! A Kafka Streams application in a process of its own.

use crate::process::{Driver, cache_with, java_with};

/// For each word that it reads, it writes `word=count`. Killed with SIGKILL when dropped.
pub struct WordCount(Driver);

impl WordCount {
    /// With these `key=value` settings.
    pub fn start(input: &str, output: &str, settings: &[&str]) -> Self {
        let java = java_with(&cache_with(Some("clients")).join("streams"), "WordCount");
        let mut driver = Driver::start("streams-", java);
        let words = [&["count", input, output], settings].concat();
        driver.ask(&words).unwrap();
        Self(driver)
    }

    /// The ports that it is connected to.
    pub fn peers(&self) -> Vec<u16> {
        self.0.process.peers()
    }
}
