//! Replicas that stop, die and come back, under producers that notice nothing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::requests::{open, start};
use testbed::{Library, PATIENCE};

use crate::fixture::group::{ABORTS, AFTER, ReplicaGroup, SLACK, attention, name_of};

#[test]
fn neither_a_rolling_restart_nor_kill_9_fails_a_transaction() {
    let mut group = ReplicaGroup::new(&format!("{ABORTS}duplicate_ids = 'reject'"));
    let (name, is_over) = (group.name.clone(), AtomicBool::new(false));
    let both = |role: &str| {
        let id = |library| format!("{name}-{role}-{library}");
        [Library::Java, Library::Librdkafka].map(|it| group.in_transaction(it, &id(it)))
    };
    let (busy, idle) = (both("busy"), both("idle"));

    let rounds: usize = thread::scope(|threads| {
        let (name, is_over) = (&name, &is_over);
        let workers = busy.map(|mut producer| {
            threads.spawn(move || {
                let mut rounds = 0;
                producer.commit().unwrap();
                while !is_over.load(Relaxed) {
                    producer.begin().unwrap();
                    (0..3).for_each(|partition| producer.send(name, partition, "round").unwrap());
                    producer.commit().unwrap();
                    rounds += 1;
                    sleep(Duration::from_millis(50));
                }
                rounds
            })
        });
        let faults = threads.spawn(|| {
            (0..3).for_each(|at| group.restart(at, "TERM"));
            group.await_whole();
            group.restart(0, "KILL");
            group.await_whole();
            sleep(AFTER * 2);
        });
        let faults = faults.join();
        is_over.store(true, Relaxed);
        faults.unwrap();
        workers.into_iter().map(|it| it.join().unwrap()).sum()
    });
    idle.into_iter().for_each(|mut it| it.commit().unwrap());

    let (mut reader, due) = (group.client(Library::Librdkafka), 3 * (4 * 2 + rounds));
    reader.subscribe(&name, &name);
    assert_eq!(reader.poll(due, PATIENCE).len(), due);
    assert_eq!(reader.poll(1, Duration::from_millis(500)), []);
    assert_eq!(group.cluster.aborted_transactions(&name), [0; 3]);
    for event in ["abort", "refusal", "delay"] {
        assert_eq!(group.events(event).first(), None);
    }
    // The restart under the same name has ended the killed run, so nobody had to dismiss it.
    assert_eq!(group.events("replica_gone").first(), None);
    println!("{rounds} transactions");
}

#[test]
fn a_replica_that_never_returns_is_named_and_pauses_aborts_until_it_is_dismissed() {
    let mut group = ReplicaGroup::new(ABORTS);
    let (id, gone) = (group.name.clone(), name_of(&group.replicas[2]));
    let gone = gone.as_str().unwrap();
    let mut raw = group.raw(0, 7, &id);
    let producer = start(&mut raw, &id);
    open(&mut raw, &id, producer, &id);
    sleep(Duration::from_secs(2));

    group.replicas.pop().unwrap().stop("KILL");
    drop(raw);

    attention(&group.replicas[1], "replica_missing");
    let status = group.replicas[1].command(&["status"]).stdout;
    for words in [
        &format!("the replica {gone} is not heard"),
        "fencepost dismiss",
    ] {
        assert!(status.contains(words), "{status}");
    }
    sleep(AFTER);
    assert_eq!(group.each_metric("fencepost_aborts_paused", ""), [1.0; 2]);
    assert_eq!(group.each_metric("fencepost_replicas", "missing"), [1.0; 2]);
    assert_eq!(group.events("abort").first(), None);

    group.replicas[1].command(&["dismiss", gone]).assert(0, "");

    let dismissed = Instant::now();
    group.only_abort();
    let waited = dismissed.elapsed();
    assert!(waited < AFTER + SLACK, "{waited:?}");
    for replica in &group.replicas {
        assert_eq!(replica.event("replica_gone")["replica"], gone);
    }
    assert_eq!(group.events("balancer_lost").first(), None);
}
