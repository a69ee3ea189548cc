//! One run: a new cluster, the cast at work, rounds of faults, and a folder for the checker.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::scratch;

use crate::cast::Role;
use crate::faults::Nemesis;
use crate::history::{Event, History, LOG, Setup, Span, now, save};
use crate::schedule::Schedule;
use crate::topic::Topic;
use crate::topology::Topology;
use crate::workload::Workload;

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub rounds: u64,
    pub faults: u64,
    pub transactions: u64,
}

/// Plays rounds until there is `enough`.
pub fn run(setup: Setup, enough: impl Fn(Progress) -> bool) -> (PathBuf, Progress) {
    let (began, name) = (Instant::now(), setup.name());
    let folder = scratch(&format!("{name}-"));
    let history = Arc::new(History::create(&folder));
    history.add(&Event::Setup(setup));
    let topology = Topology::start(setup);
    let workload = Workload::start(&topology, &history, setup.seed);
    let watched = Arc::downgrade(&history);
    thread::spawn(move || note_stalls(&watched));

    let mut schedule = Schedule::new(setup.seed, setup.transaction_version);
    let mut progress = Progress::default();
    let nemesis = Nemesis {
        topology: &topology,
        workload: &workload,
        history: &history,
    };
    let tell = |Progress {
                    rounds,
                    transactions,
                    ..
                }| {
        let seconds = began.elapsed().as_secs();
        eprintln!("chaos: {name}: {seconds} s, {rounds} rounds, {transactions} transactions");
    };
    tell(progress);
    while !enough(progress) {
        for act in schedule.round() {
            nemesis.play(&act);
            progress.faults += act.fault_count();
        }
        progress.rounds += 1;
        progress.transactions = workload.transactions();
        tell(progress);
    }
    finish(&topology, workload, &folder);
    (folder, progress)
}

/// Stops each role once it has dealt with all that those before it wrote.
fn finish(topology: &Topology, mut workload: Workload, folder: &Path) {
    let cluster = &topology.brokers.lock().unwrap().cluster;
    let mut topic = Topic::default();
    workload.dismiss(|it| matches!(it, Role::Writer | Role::Idler), &topic.ends());
    topic.catch_up(cluster, Role::Writer.partitions());
    workload.dismiss(|it| matches!(it, Role::Copier(_)), &topic.ends());
    topic.catch_up(cluster, Role::Reader.partitions());
    workload.dismiss(|it| it == Role::Reader, &topic.ends());
    save(&folder.join(LOG), &topic.log);
    topology.save_logs(folder);
}

/// What holds up this thread for a second may have held up any process on the machine.
fn note_stalls(history: &Weak<History>) {
    let mut last = now();
    while let Some(history) = history.upgrade() {
        sleep(Duration::from_millis(100));
        let span = Span::since(last);
        if span.to.abs_diff(span.from) >= 1_000 {
            history.add(&Event::Stall { span });
        }
        last = span.to;
    }
}
