//! What the frameworks' applications have in common: each copies one topic to another.

use crate::process::{Driver, cache_with, java_with, scratch};

/// What an application copies, and through which address.
pub struct Route {
    pub bootstrap: String,
    /// The input topic, and the name of the application's group.
    pub name: String,
}

impl Route {
    /// MirrorMaker names a copy after the cluster that it came from.
    pub(super) const ORIGIN: &str = "copied";

    pub fn output(&self) -> String {
        format!("{}.{}", Self::ORIGIN, self.name)
    }
}

/// Killed with SIGKILL when dropped.
pub struct Application(Driver);

impl Application {
    /// Runs a class from `tests/bed/java/FRAMEWORK/`.
    pub(super) fn launch(framework: &str, class: &str) -> Self {
        let mut java = java_with(&cache_with(Some("frameworks")).join(framework), class);
        // A JVM that is killed leaves its temporary files, and Flink's are 20 MB.
        let temporary = format!("\"-Djava.io.tmpdir={}\"", scratch("tmp-").display());
        java.env("JDK_JAVA_OPTIONS", temporary);
        Self(Driver::start(&format!("{framework}-"), java))
    }

    /// Starts the copying, with these `key=value` settings.
    pub(super) fn copy(mut self, route: &Route, settings: &[&str]) -> Self {
        self.tell(&[&["copy", &route.name, &route.output()], settings].concat());
        self
    }

    #[track_caller]
    pub(super) fn tell(&mut self, words: &[&str]) {
        self.0.ask(words).unwrap();
    }

    /// The stack trace of each error that the framework has given the application so far.
    pub fn failures(&mut self) -> Vec<String> {
        self.0.ask(&["failures"]).unwrap()
    }

    /// The ports that it is connected to.
    pub fn peers(&self) -> Vec<u16> {
        self.0.process.peers()
    }

    /// Sends it a signal by name, such as `STOP`.
    pub fn signal(&self, name: &str) {
        self.0.process.signal(name);
    }
}
