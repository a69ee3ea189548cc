//! Producers and successors that come back just as an abort is due. Whoever wins, each transaction
//! is whole or absent.

use std::sync::Mutex;
use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::Value;
use testbed::requests::{Producer, add_partition, end, error, open, produce_in, start};
use testbed::{Api, Raw, batch, wait_for};

use crate::fixture::{Fixture, rule};

/// When each runner moves: thickly around the threshold of 2 s, and once well to either side.
fn delays() -> impl Iterator<Item = Duration> {
    let close = (1_960..2_160).step_by(8);
    close.chain([1_000, 3_500]).map(Duration::from_millis)
}

struct Runner<'a> {
    fixture: &'a Fixture,
    id: String,
    coordinator: Raw,
    leader: Raw,
    producer: Producer,
    /// It adds no partitions, and ends with EndTxn v5.
    speaks_v2: bool,
}

impl<'a> Runner<'a> {
    fn start(fixture: &'a Fixture, id: String, speaks_v2: bool) -> Self {
        let (mut coordinator, mut leader) = (fixture.raw_to_coordinator(&id), fixture.raw(0));
        (coordinator.client_id, leader.client_id) = (id.clone(), id.clone());
        let producer = start(&mut coordinator, &id);
        Self {
            fixture,
            id,
            coordinator,
            leader,
            producer,
            speaks_v2,
        }
    }

    /// Each write adds its partition again, as one to a further partition would.
    fn write(&mut self, sequence: i32, value: &str) -> bool {
        let (id, topic, producer) = (&self.id, &self.fixture.name, self.producer);
        let mut write = produce_in(&self.fixture.cluster, id, producer, topic, sequence);
        let records = batch(Some(producer), sequence, &format!("{id} {value}"));
        write["topicData"][0]["partitionData"][0]["records"] = records.into();
        if self.speaks_v2 {
            return is_accepted(&mut self.leader, Api::Produce, 12, &write);
        }
        let add = add_partition(id, producer, topic);
        is_accepted(&mut self.coordinator, Api::AddPartitionsToTxn, 3, &add)
            && is_accepted(&mut self.leader, Api::Produce, 9, &write)
    }

    fn commit(&mut self) -> bool {
        let (version, commit) = (
            if self.speaks_v2 { 5 } else { 3 },
            end(&self.id, self.producer, true),
        );
        is_accepted(&mut self.coordinator, Api::EndTxn, version, &commit)
    }
}

fn is_accepted(raw: &mut Raw, api: Api, version: i16, body: &Value) -> bool {
    let answer = || Some(error(&raw.call(api, version, body))).filter(|code| *code != 51);
    wait_for("the markers", answer) == 0
}

/// Runs one for each delay. Each gives the values that it was told are committed.
fn race(fixture: &Fixture, run: impl Fn(String, Duration) -> Vec<String> + Sync) -> usize {
    // One JVM encodes every request. With several races at once, a request waits seconds for that.
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock();
    let mut told: Vec<_> = thread::scope(|scope| {
        let runners = delays().map(|delay| {
            let (id, run) = (format!("{}-{}", fixture.name, delay.as_millis()), &run);
            sleep(Duration::from_millis(100));
            scope.spawn(move || run(id, delay))
        });
        let runners = Vec::from_iter(runners).into_iter();
        runners.flat_map(|it| it.join().unwrap()).collect()
    });
    drop(turn);
    let mut read = fixture.committed();
    read.sort();
    told.sort();
    assert_eq!(read, told);
    let aborted = fixture
        .proxy
        .metric("fencepost_stragglers_total", "aborted") as usize;
    println!("the proxy won {aborted} of {}", delays().count());
    assert!((1..delays().count()).contains(&aborted));
    told.len()
}

fn a_commit_that_races_the_abort_is_whole_or_absent(version: u8, speaks_v2: bool) {
    let fixture = Fixture::timed(version, &rule("abort_open_after = '2s'"));

    let records = race(&fixture, |id, delay| {
        let mut runner = Runner::start(&fixture, id.clone(), speaks_v2);
        assert!(runner.write(0, "first"));
        sleep(delay - Duration::from_millis(30));
        let values = ["first", "second"].map(|value| format!("{id} {value}"));
        let committed = runner.write(1, "second") && runner.commit();
        values.into_iter().filter(|_| committed).collect()
    });

    assert!(records > 0);
}
cases!(a_commit_that_races_the_abort_is_whole_or_absent:
    at_0(0, false), old_protocol_at_2(2, false), new_protocol_at_2(2, true));

fn a_successor_that_races_the_abort_keeps_its_transaction(version: u8) {
    let fixture = Fixture::timed(version, &rule("abort_no_writes_after = '2s'"));

    let records = race(&fixture, |id, delay| {
        let mut old = Runner::start(&fixture, id.clone(), false);
        assert!(old.write(0, "old"));
        sleep(delay);
        let mut new = Runner::start(&fixture, id.clone(), false);
        open(&mut new.coordinator, &id, new.producer, &fixture.name);
        assert!(new.write(0, "new"));
        sleep(Duration::from_millis(500));
        assert!(new.commit() && !old.commit());
        vec![format!("{id} new")]
    });

    assert_eq!(records, delays().count());
}
at_each_version!(a_successor_that_races_the_abort_keeps_its_transaction);
