//! Kafka Streams applications, one with state and one without.

use super::{Application, Route};
use crate::process::{Driver, cache_with, java_with};

/// Copies with `exactly_once_v2`. It keeps no state, so each start has a new UUID.
pub struct StreamsCopy<'a> {
    pub route: &'a Route,
}

impl StreamsCopy<'_> {
    /// Starts it with no setting but those that say what it copies.
    pub fn start_with_defaults(&self) -> Application {
        self.launch(&[])
    }

    pub fn start(&self) -> Application {
        self.start_with(&[])
    }

    /// These `key=value` settings win over the usual ones.
    pub fn start_with(&self, more: &[&str]) -> Application {
        // A restart need not wait for the dead member's session to end.
        self.launch(&[&["group.instance.id=only"], more].concat())
    }

    fn launch(&self, more: &[&str]) -> Application {
        let settings = [
            &format!("bootstrap.servers={}", self.route.bootstrap),
            &format!("application.id={}", self.route.name),
            "processing.guarantee=exactly_once_v2",
        ];
        Application::launch("streams", "StreamsCopy").copy(self.route, &[&settings, more].concat())
    }
}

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
