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

/// Where an application can be made to wait, in a transaction that holds a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// Streams and Spring: before another record.
    Send,
    /// Streams and Spring: before the consumer's offsets.
    Offsets,
    /// Streams and Spring: after the offsets.
    Commit,
    /// Flink: after the snapshot for a checkpoint, and before the news that it is complete.
    Checkpoint,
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

    /// Threads that reach this point from now on wait there. Its clients' own threads run on.
    pub fn pause_at(&mut self, point: Point) {
        self.tell(&["pause", &format!("{point:?}")]);
    }

    /// For each thread that waits, its transactional id, or in Flink its checkpoint's number.
    pub fn waiting(&mut self) -> Vec<String> {
        self.0.ask(&["waiting"]).unwrap()
    }

    pub fn resume(&mut self) {
        self.tell(&["resume"]);
    }

    /// Shuts it down in its framework's ordinary way, as a deploy does. Flink gives its savepoint.
    pub fn stop(mut self) -> Option<String> {
        self.0.ask(&["stop"]).unwrap().pop()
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
