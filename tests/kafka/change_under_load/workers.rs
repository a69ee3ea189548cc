//! What each client of the load does, over and over.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use testbed::{Client, Record};

use super::journal::{Fate, Journal, PARTITIONS, value};

pub const TOPIC: &str = "load";
/// After each record, so that a change nearly always finds a transaction open.
const PACE: Duration = Duration::from_millis(25);
const POLL: Duration = Duration::from_millis(250);
/// So that there are aborted records for a consumer to be wrongly given.
const ABORT_EVERY: usize = 5;
/// So that the broker never ends a transaction, however slow the machine.
const LONG_TIMEOUT: &str = "transaction.timeout.ms=900000";
/// When its group's coordinator has left the cluster, librdkafka can wait for it with no timeout,
/// until some other connection opens or closes (confluentinc/librdkafka#5511).
const CLOSE_IDLE: &str = "connections.max.idle.ms=5000";

pub struct Worker {
    /// Also its client id, its transactional id and its group.
    pub name: String,
    pub client: Client,
    pub journal: Arc<Mutex<Journal>>,
    pub stop: Arc<AtomicBool>,
}

impl Worker {
    pub fn write_idempotently(mut self) {
        let client_id = format!("client.id={}", self.name);
        let settings = ["enable.idempotence=true", &client_id];
        self.client.new_producer(&settings);
        self.write_rounds(|worker, round| {
            worker.send_round(round).unwrap();
            Fate::Kept
        });
    }

    pub fn write_transactions(mut self) {
        init(&mut self.client, &self.name, &[]);
        self.write_rounds(|worker, round| {
            let ended = worker.transact(|worker| {
                worker.send_round(round)?;
                if round % ABORT_EVERY == 0 {
                    worker.client.abort().map(|()| Fate::AbortedOnPurpose)
                } else {
                    worker.client.commit().map(|()| Fate::Kept)
                }
            });
            ended.unwrap_or(Fate::Failed)
        });
    }

    /// Commits its offsets as it goes, since fetching alone needs no group coordinator.
    pub fn consume(mut self) {
        init(&mut self.client, &self.name, &[CLOSE_IDLE]);
        self.client.subscribe(&self.name, TOPIC);
        let mut records = Vec::new();
        while !self.is_stopped() {
            records.extend(self.client.poll(usize::from(u16::MAX), POLL));
            if !records.is_empty() && self.transact(|it| it.commit_offsets(&records)).is_some() {
                let read = &mut self.journal.lock().unwrap().read;
                read.get_mut(&self.name).unwrap().append(&mut records);
            }
        }
    }

    fn write_rounds(&mut self, write: impl Fn(&mut Self, usize) -> Fate) {
        for round in 0.. {
            if self.is_stopped() {
                return;
            }
            let fate = write(self, round);
            let written = &mut self.journal.lock().unwrap().written;
            written.get_mut(&self.name).unwrap().push(fate);
        }
    }

    fn send_round(&mut self, round: usize) -> Result<(), String> {
        for partition in 0..PARTITIONS {
            let value = value(&self.name, round);
            self.client.send(TOPIC, partition.into(), &value)?;
            sleep(PACE);
        }
        Ok(())
    }

    fn commit_offsets(&mut self, records: &[Record]) -> Result<(), String> {
        let next = records.iter().map(|it| (it.partition, it.offset + 1));
        for (partition, offset) in next.collect::<BTreeMap<_, _>>() {
            self.client.send_offset(TOPIC, partition, offset)?;
        }
        self.client.commit()
    }

    /// Aborts after an error, as an application would. A producer that cannot do that is fenced
    /// or in doubt, which no change may cause.
    fn transact<T>(&mut self, work: impl Fn(&mut Self) -> Result<T, String>) -> Option<T> {
        self.client.begin().unwrap();
        let failed = work(self).inspect_err(|error| {
            let failure = format!("{}: {error}", self.name);
            self.client.abort().expect(&failure);
            self.journal.lock().unwrap().failures.push(failure);
        });
        failed.ok()
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

/// Starts a transactional producer that no other client looks like.
pub fn init(client: &mut Client, name: &str, more: &[&str]) {
    let client_id = format!("client.id={name}");
    let settings = [&[LONG_TIMEOUT, &client_id], more].concat();
    client.init(name, &settings).unwrap();
}
