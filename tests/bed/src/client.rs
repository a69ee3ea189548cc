//! A real client library in a process of its own, holding one producer and one consumer.

use std::path::Path;
use std::time::Duration;

use crate::process::Driver;
use crate::{Access, Library, wait_until};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub value: String,
}

impl Record {
    /// From a driver's reply to `poll`.
    pub fn parse(word: &str) -> Option<Self> {
        let mut parts = word.splitn(3, ':');
        Some(Self {
            partition: parts.next()?.parse().ok()?,
            offset: parts.next()?.parse().ok()?,
            value: parts.next()?.to_owned(),
        })
    }
}

/// Errors are what the application would see, as text.
pub struct Client {
    driver: Driver,
    /// What producers and consumers both need in order to connect, joined by tabs.
    connection: String,
    has_default_settings: bool,
}

impl Client {
    pub fn start(library: Library, bootstrap: &str) -> Self {
        Self::start_with(library, bootstrap, &Access::default())
    }

    pub fn start_with(library: Library, bootstrap: &str, access: &Access) -> Self {
        let driver = library.start_driver(access);
        let mut connection = access.settings(library);
        connection.push(format!("bootstrap.servers={bootstrap}"));
        let connection = connection.join("\t");
        Self {
            driver,
            connection,
            has_default_settings: false,
        }
    }

    /// Its producers keep the library's `linger.ms`, and its consumers the library's `client.id`.
    pub fn start_with_defaults(library: Library, bootstrap: &str) -> Self {
        Self {
            has_default_settings: true,
            ..Self::start(library, bootstrap)
        }
    }

    /// The library's version, by its own account.
    pub fn version(&mut self) -> String {
        self.driver.ask(&["version"]).unwrap().remove(0)
    }

    /// The file that gets all that the library logs.
    pub fn log_file(&self) -> &Path {
        &self.driver.log
    }

    /// The ports that it is connected to.
    pub fn peers(&self) -> Vec<u16> {
        self.driver.process.peers()
    }

    /// Replaces the producer with one that has these `key=value` settings.
    pub fn new_producer(&mut self, settings: &[&str]) {
        let mut words = vec!["producer", &self.connection];
        words.extend((!self.has_default_settings).then_some("linger.ms=0"));
        self.driver.ask(&[&words, settings].concat()).unwrap();
    }

    /// Replaces the producer with a transactional one, and initialises it.
    pub fn init(&mut self, transactional_id: &str, settings: &[&str]) -> Result<(), String> {
        let id = format!("transactional.id={transactional_id}");
        self.new_producer(&[&[id.as_str()], settings].concat());
        self.tell(&["init"])
    }

    /// Forgets the producer without disconnecting it. Only KafkaJS has this command.
    pub fn abandon_producer(&mut self) {
        self.tell(&["abandon"]).unwrap();
    }

    pub fn begin(&mut self) -> Result<(), String> {
        self.tell(&["begin"])
    }

    /// Writes one record and waits for the broker to acknowledge it.
    pub fn send(&mut self, topic: &str, partition: i32, value: &str) -> Result<(), String> {
        self.tell(&["send", topic, &partition.to_string(), value])
    }

    /// Returns as soon as the library has taken the record.
    pub fn enqueue(&mut self, topic: &str, partition: i32, value: &str) -> Result<(), String> {
        self.tell(&["enqueue", topic, &partition.to_string(), value])
    }

    /// Adds the consumer group's next offset to the open transaction.
    pub fn send_offset(&mut self, topic: &str, partition: i32, offset: i64) -> Result<(), String> {
        let (partition, offset) = (partition.to_string(), offset.to_string());
        self.tell(&["offsets", topic, &partition, &offset])
    }

    pub fn commit(&mut self) -> Result<(), String> {
        self.tell(&["commit"])
    }

    pub fn abort(&mut self) -> Result<(), String> {
        self.tell(&["abort"])
    }

    /// One whole transaction of one record, to partition 0.
    pub fn transact(&mut self, topic: &str, value: &str) -> Result<(), String> {
        self.begin()?;
        self.send(topic, 0, value)?;
        self.commit()
    }

    /// Replaces the consumer with a `read_committed` member of `group`.
    pub fn subscribe(&mut self, group: &str, topic: &str) {
        self.subscribe_with(group, topic, &[]);
    }

    pub fn subscribe_with(&mut self, group: &str, topic: &str, settings: &[&str]) {
        self.new_consumer(group, settings);
        self.tell(&["subscribe", topic]).unwrap();
    }

    /// Replaces the consumer with one that reads partition 0 from the group's offset, without joining
    /// the group. Only Java and librdkafka have this command.
    pub fn assign(&mut self, group: &str, topic: &str) {
        self.new_consumer(group, &[]);
        self.tell(&["assign", topic, "0", "-1"]).unwrap();
    }

    fn new_consumer(&mut self, group: &str, settings: &[&str]) {
        let (group_id, client_id) = (format!("group.id={group}"), format!("client.id={group}"));
        let mut words = vec![
            "consumer",
            &self.connection,
            &group_id,
            "isolation.level=read_committed",
            "auto.offset.reset=earliest",
            "enable.auto.commit=false",
        ];
        words.extend((!self.has_default_settings).then_some(client_id.as_str()));
        self.driver.ask(&[&words, settings].concat()).unwrap();
    }

    /// Returns as soon as it has `count` records, or with fewer at the timeout.
    pub fn poll(&mut self, count: usize, timeout: Duration) -> Vec<Record> {
        self.records(&["poll", &count.to_string(), &timeout.as_millis().to_string()])
    }

    pub fn poll_values(&mut self, count: usize, timeout: Duration) -> Vec<String> {
        let records = self.poll(count, timeout);
        records.into_iter().map(|record| record.value).collect()
    }

    /// The partitions that the consumer holds. Some libraries rebalance only while they are polled.
    pub fn assignment(&mut self) -> Vec<i32> {
        let partitions = self.driver.ask(&["assignment"]).unwrap();
        partitions.iter().map(|it| it.parse().unwrap()).collect()
    }

    /// Commits the offsets of what the consumer has polled, outside any transaction.
    pub fn checkpoint(&mut self) -> Result<(), String> {
        self.tell(&["checkpoint"])
    }

    /// Closes the consumer.
    pub fn leave(&mut self) {
        self.tell(&["leave"]).unwrap();
    }

    /// Joins a share group.
    pub fn share(&mut self, group: &str, topic: &str) {
        let words = [
            "share",
            topic,
            &self.connection,
            &format!("group.id={group}"),
        ];
        self.driver.ask(&words).unwrap();
    }

    /// Polls the share group once, and waits until the brokers have accepted those records.
    pub fn take(&mut self, timeout: Duration) -> Vec<Record> {
        self.records(&["take", &timeout.as_millis().to_string()])
    }

    /// Sends it a signal by name, such as `STOP`.
    pub fn signal(&self, name: &str) {
        self.driver.process.signal(name);
    }

    /// Closes the producer in the library's ordinary way, and then lets the process end.
    pub fn exit(mut self) -> Result<(), String> {
        let closed = self.tell(&["close"]);
        let process = &mut self.driver.process;
        drop(process.0.stdin.take());
        wait_until("the client to exit", || process.has_ended());
        closed
    }

    /// `kill -9`.
    pub fn kill(self) {}

    fn records(&mut self, words: &[&str]) -> Vec<Record> {
        let words = self.driver.ask(words).unwrap();
        words.iter().map(|it| Record::parse(it).unwrap()).collect()
    }

    fn tell(&mut self, words: &[&str]) -> Result<(), String> {
        self.driver.ask(words).map(drop)
    }
}
