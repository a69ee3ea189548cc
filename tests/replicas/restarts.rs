//! Replicas that stop, die and come back, under producers that notice nothing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::requests::{open, start};
use testbed::{Library, PATIENCE, wait_until};

use crate::scene::*;

#[test]
fn neither_a_rolling_restart_nor_kill_9_fails_a_transaction() {
    let mut scene = Scene::new(&format!("{ABORTS}duplicate_ids = 'reject'"));
    let (name, is_over) = (scene.name.clone(), AtomicBool::new(false));
    let both = |role: &str| {
        let id = |library| format!("{name}-{role}-{library}");
        [Library::Java, Library::Librdkafka].map(|it| scene.in_transaction(it, &id(it)))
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
            (0..3).for_each(|at| scene.restart(at, "TERM"));
            scene.await_whole();
            scene.restart(0, "KILL");
            let why = attention(&scene.replicas[1], "replica_missing")["why"].to_string();
            assert!(why.contains("an earlier run of the replica"), "{why}");
            scene.await_whole();
            sleep(AFTER * 2);
        });
        let faults = faults.join();
        is_over.store(true, Relaxed);
        faults.unwrap();
        workers.into_iter().map(|it| it.join().unwrap()).sum()
    });
    idle.into_iter().for_each(|mut it| it.commit().unwrap());

    let (mut reader, due) = (scene.client(Library::Librdkafka), 3 * (4 * 2 + rounds));
    reader.subscribe(&name, &name);
    assert_eq!(reader.poll(due, PATIENCE).len(), due);
    assert_eq!(reader.poll(1, Duration::from_millis(500)), []);
    assert_eq!(scene.cluster.aborted_transactions(&name), [0; 3]);
    for event in ["abort", "refusal", "delay"] {
        assert_eq!(scene.events(event).first(), None);
    }
    // Only the one that was killed said no goodbye.
    assert_eq!(scene.replicas[1].events("replica_gone").len(), 1);
    println!("{rounds} transactions");
}

#[test]
fn a_replica_that_is_gone_for_good_stops_pausing_aborts_after_gone_after() {
    let mut scene = Scene::new(ABORTS);
    let (id, gone) = (scene.name.clone(), name_of(&scene.replicas[2]));
    let mut raw = scene.raw(0, 7, &id);
    let producer = start(&mut raw, &id);
    open(&mut raw, &id, producer, &id);

    let killed = Instant::now();
    scene.replicas.pop().unwrap().stop("KILL");
    drop(raw);

    let why = attention(&scene.replicas[1], "replica_missing")["why"].take();
    assert!(
        why.as_str().unwrap().contains(gone.as_str().unwrap()),
        "{why}"
    );
    wait_until("the metric", || {
        scene.each_metric("fencepost_aborts_paused", "") == [1.0; 2]
    });
    assert_eq!(scene.each_metric("fencepost_replicas", "missing"), [1.0; 2]);
    scene.only_abort();
    // It was last heard up to a second before.
    let due = GONE_AFTER + AFTER;
    let in_time = due - Duration::from_millis(1_500)..due + Duration::from_secs(3);
    assert!(
        in_time.contains(&killed.elapsed()),
        "{:?}",
        killed.elapsed()
    );
    assert_eq!(scene.replicas[0].event("replica_gone")["replica"], gone);
}
