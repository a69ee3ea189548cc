//! Replicas that stop, die and come back, under producers that notice nothing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::requests::{open, start};
use testbed::{Library, PATIENCE, wait_until};

use crate::fixture::group::{ABORTS, AFTER, GONE_AFTER, ReplicaGroup, attention, name_of};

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
            let why = attention(&group.replicas[1], "replica_missing")["why"].to_string();
            assert!(why.contains("an earlier run of the replica"), "{why}");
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
    // Only the one that was killed said no goodbye.
    assert_eq!(group.replicas[1].events("replica_gone").len(), 1);
    println!("{rounds} transactions");
}

#[test]
fn a_replica_that_is_gone_for_good_stops_pausing_aborts_after_gone_after() {
    let mut group = ReplicaGroup::new(ABORTS);
    let (id, gone) = (group.name.clone(), name_of(&group.replicas[2]));
    let mut raw = group.raw(0, 7, &id);
    let producer = start(&mut raw, &id);
    open(&mut raw, &id, producer, &id);

    let killed = Instant::now();
    group.replicas.pop().unwrap().stop("KILL");
    // The killed replica may have been echoing another replica's pings. Its death then looks like
    // the loss of the balancer, and a crash within a second of that would only be reported.
    sleep(Duration::from_secs(2));
    drop(raw);

    let why = attention(&group.replicas[1], "replica_missing")["why"].take();
    assert!(
        why.as_str().unwrap().contains(gone.as_str().unwrap()),
        "{why}"
    );
    wait_until("the metric", || {
        group.each_metric("fencepost_aborts_paused", "") == [1.0; 2]
    });
    assert_eq!(group.each_metric("fencepost_replicas", "missing"), [1.0; 2]);
    group.only_abort();
    // It was last heard up to a second before.
    let due = GONE_AFTER + AFTER;
    let in_time = due - Duration::from_millis(1_500)..due + Duration::from_secs(3);
    assert!(
        in_time.contains(&killed.elapsed()),
        "{:?}",
        killed.elapsed()
    );
    assert_eq!(group.replicas[0].event("replica_gone")["replica"], gone);
}
