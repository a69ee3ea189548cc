//! The state topic: one partition of records, and the network between it and each replica.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::Moment;

use crate::proxy::Proxy;
use crate::replication;
use crate::time::ms;
use crate::world::{Trace, World};

/// A replica tries again this long after a request has failed.
pub const RETRY_INTERVAL: Duration = ms(250);

#[derive(Default)]
pub struct Topic {
    /// The share of appends and reads that are slow. As many appends lose their response.
    pub faults_per_mille: u64,
    /// When the last slow request ended, or will.
    pub slow_until: Cell<Moment>,
    log: RefCell<Vec<Rc<[u8]>>>,
}

impl Topic {
    pub fn new(faults_per_mille: u64) -> Self {
        Self {
            faults_per_mille,
            ..Self::default()
        }
    }

    pub fn end_offset(&self) -> i64 {
        self.log.borrow().len() as i64
    }

    /// How many bytes have been appended in all.
    pub fn size(&self) -> usize {
        self.log.borrow().iter().map(|record| record.len()).sum()
    }

    /// Gives false if the writer gets no response. The record may then be appended all the same, even
    /// after the writer's later records.
    pub async fn append(&self, writer: &Proxy, record: &Rc<[u8]>) -> bool {
        let world = &writer.world;
        if world.now() < writer.machine.no_appends_until.get() {
            return false;
        }
        let has = |message| String::from_utf8_lossy(record).contains(message);
        let locks = writer.abort_tasks.get() > 0 && has(r#"{"lock":"#);
        writer.has_lock.update(|had| had || locks);
        if self.has_fault(world) {
            world.count("an append with no response");
            let (world, record) = (Rc::clone(world), Rc::clone(record));
            self.slow_until
                .update(|last| last.max(world.now() + RETRY_INTERVAL));
            writer.world.time.spawn(async move {
                let longest_ms = world.pick(&[10, 5_000]);
                world.time.sleep(world.millis(0..longest_ms)).await;
                world.topic.push(&world, record);
            });
            return false;
        }
        self.one_way_trip(world).await;
        self.push(world, Rc::clone(record));
        (writer.has_lock).update(|had| locks || had && !has(r#"{"release":"#));
        self.one_way_trip(world).await;
        true
    }

    /// Gives the records from `offset` on, or `None` if the reader cannot reach the topic.
    pub async fn fetch(&self, reader: &Proxy, offset: i64) -> Option<Vec<Rc<[u8]>>> {
        let records = self.log.borrow()[offset as usize..].to_vec();
        self.one_way_trip(&reader.world).await;
        (reader.world.now() >= reader.machine.no_reads_until.get()).then_some(records)
    }

    fn push(&self, world: &World, record: Rc<[u8]>) {
        if world.tracing == Trace::Records {
            let (offset, text) = (self.end_offset(), String::from_utf8_lossy(&record));
            world.trace(format_args!("record {offset}: {text}"));
        }
        self.log.borrow_mut().push(record);
        world.proxies().for_each(replication::wake_reader);
    }

    async fn one_way_trip(&self, world: &World) {
        let mut delay = world.millis(1..10);
        if self.has_fault(world) {
            world.count("a slow append or read");
            delay = world.millis(10..4_000);
            self.slow_until.update(|last| last.max(world.now() + delay));
        }
        world.time.sleep(delay).await;
    }

    fn has_fault(&self, world: &World) -> bool {
        world.below(1_000) < self.faults_per_mille
    }
}
