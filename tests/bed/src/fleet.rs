//! Many real producers in one process, each with its own connections and its library's defaults.
//!
//! The driver's `fleet` command takes a number of pods and a script: commands with the word `&&`
//! between them. Each pod reports the milliseconds it took, and then any error that stopped it.

use std::time::Duration;

use crate::process::Driver;
use crate::{Access, Library, PATIENCE};

/// What a pod does. In any text, `{pod}` stands for the pod's number.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// Makes a producer with these `key=value` settings.
    Producer(&'a [&'a str]),
    Init,
    Begin,
    /// Writes a record to partition 0 of this topic, and waits for the broker to acknowledge it.
    Send(&'a str),
    /// As `Send`, but returns as soon as the library has taken the record.
    Enqueue(&'a str),
    Commit,
}

/// How one pod fared.
#[derive(Clone, Debug)]
pub struct Report {
    pub took: Duration,
    pub error: Option<String>,
}

impl Report {
    fn parse(word: &str) -> Self {
        let mut parts = word.splitn(2, ' ');
        Self {
            took: Duration::from_millis(parts.next().unwrap().parse().unwrap()),
            error: parts.next().map(str::to_owned),
        }
    }
}

/// Dropping it is `kill -9` of every pod.
pub struct Fleet {
    driver: Driver,
    size: usize,
    connection: Vec<String>,
}

impl Fleet {
    /// Returns once the process is up. No pod has a producer yet.
    pub fn start(library: Library, size: usize, bootstrap: &str, access: &Access) -> Self {
        let mut driver = library.start_driver(access);
        driver.ask(&["version"]).unwrap();
        let mut connection = access.settings(library);
        connection.push(format!("bootstrap.servers={bootstrap}"));
        Self {
            driver,
            size,
            connection,
        }
    }

    /// Has every pod take these steps, all at once.
    pub fn run(&mut self, steps: &[Step]) -> Vec<Report> {
        let reports = self.run_within(PATIENCE, steps);
        reports.unwrap_or_else(|| panic!("a pod hung: see {}", self.driver.log.display()))
    }

    /// `None` if a pod is still at it after `limit`. The fleet is then of no further use.
    pub fn run_within(&mut self, limit: Duration, steps: &[Step]) -> Option<Vec<Report>> {
        let commands: Vec<_> = steps.iter().map(|step| self.command(*step)).collect();
        let (size, script) = (self.size.to_string(), commands.join("\t&&\t"));
        let words = self.driver.ask_within(limit, &["fleet", &size, &script])?;
        Some(words.unwrap().iter().map(|it| Report::parse(it)).collect())
    }

    fn command(&self, step: Step) -> String {
        match step {
            Step::Producer(settings) => {
                let connection = self.connection.join("\t");
                [&["producer", &connection], settings].concat().join("\t")
            }
            Step::Init => "init".to_owned(),
            Step::Begin => "begin".to_owned(),
            Step::Send(topic) => format!("send\t{topic}\t0\tpod-{{pod}}"),
            Step::Enqueue(topic) => format!("enqueue\t{topic}\t0\tpod-{{pod}}"),
            Step::Commit => "commit".to_owned(),
        }
    }
}
