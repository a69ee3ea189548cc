//! One client's process, whose calls may fail or hang, and which is started again when it has to be.

use std::time::Duration;

use testbed::{Access, Driver, Library, Record};

use crate::cast::{Member, TOPIC};
use crate::history::Seen;

/// Longer than any fault. librdkafka can hang for good when a group's coordinator goes away.
const HUNG: Duration = Duration::from_secs(40);

pub struct Session {
    pub member: Member,
    bootstrap: String,
    driver: Option<Driver>,
}

impl Session {
    pub fn new(member: Member, bootstrap: &str) -> Self {
        Self {
            member,
            bootstrap: bootstrap.to_owned(),
            driver: None,
        }
    }

    pub fn call(&mut self, words: &[&str]) -> Result<Vec<String>, String> {
        self.tell(words);
        self.reply(words[0])
    }

    pub fn tell(&mut self, words: &[&str]) {
        let member = self.member;
        let start = || {
            let driver = member.library.start_driver(&Access::default());
            (driver.process).set_name(member.name, &member.client_id_start());
            driver
        };
        self.driver.get_or_insert_with(start).process.tell(words);
    }

    pub fn reply(&mut self, command: &str) -> Result<Vec<String>, String> {
        let driver = self.driver.as_mut().ok_or("killed")?;
        driver.reply_within(HUNG, command).unwrap_or_else(|| {
            self.kill();
            Err(format!("hung in {command}"))
        })
    }

    pub fn is_running(&self) -> bool {
        self.driver.is_some()
    }

    pub fn kill(&mut self) {
        self.driver = None;
    }

    pub fn signal(&self, name: &str) {
        self.driver.as_ref().unwrap().process.signal(name);
    }

    /// A producer has its library's default settings.
    pub fn start_producer(&mut self) -> Result<(), String> {
        let id = format!("transactional.id={}", self.member.name);
        self.call(&["producer", &self.servers(), &id])?;
        self.call(&["init"]).map(drop)
    }

    /// Takes an offset for each partition, or -1 for the one that its group has committed.
    pub fn start_consumer(
        &mut self,
        offsets: impl IntoIterator<Item = (i32, i64)>,
    ) -> Result<(), String> {
        let batches = match self.member.library {
            Library::Java => "fetch.max.wait.ms=100\tmax.poll.records=100",
            _ => "fetch.error.backoff.ms=100",
        };
        self.call(&[
            "consumer",
            &self.servers(),
            &format!("group.id={}", self.member.name),
            "isolation.level=read_committed",
            "auto.offset.reset=earliest",
            "enable.auto.commit=false",
            // A fetch for each record would take much of the machine.
            "fetch.min.bytes=65536",
            batches,
        ])?;
        let place = |(partition, offset)| format!("{TOPIC}\t{partition}\t{offset}");
        let places: Vec<_> = offsets.into_iter().map(place).collect();
        self.call(&["assign", &places.join("\t")]).map(drop)
    }

    pub fn poll(&mut self, count: usize, millis: u64) -> Result<Vec<Seen>, String> {
        let words = self.call(&["poll", &count.to_string(), &millis.to_string()])?;
        let seen = |word: &String| {
            let Record {
                partition,
                offset,
                value,
            } = Record::parse(word).expect(word);
            Seen {
                partition,
                offset,
                value,
            }
        };
        Ok(words.iter().map(seen).collect())
    }

    fn servers(&self) -> String {
        format!("bootstrap.servers={}", self.bootstrap)
    }
}
