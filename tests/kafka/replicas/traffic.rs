//! What the state topic carries, by the size of the group and the number of producers at work.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Driver, crowd, scratch, wait_until};

use crate::fixture::clusters::{self, THREE_BROKERS};
use crate::fixture::group::{ReplicaGroup, launch_replica};
use crate::fixture::unique_name;

const LENGTH: Duration = Duration::from_secs(20);

#[test]
#[ignore = "a measurement: scripts/test --slow replicas:: runs it"]
fn the_topics_traffic_at_3_and_at_10_replicas() {
    let settings = scratch("settings-").join("client.properties");
    fs::write(&settings, "metadata.max.age.ms=3000\nbuffer.memory=1000000").unwrap();
    println!("| Replicas | Producers | Records a second | Written | Read, by all together |");
    for size in [3, 10] {
        let upstreams = vec![THREE_BROKERS.bootstrap(); size];
        let mut group = ReplicaGroup::on(THREE_BROKERS.clone(), unique_name(), &upstreams, "");
        let mut load = Driver::load();
        let mut ask = |words: &[&str]| load.ask(words).unwrap();
        ask(&[
            "route",
            "it",
            &group.balancer.bootstrap(),
            settings.to_str().unwrap(),
        ]);
        for producers in [0, 20, 200] {
            let (count, prefix) = (
                producers.to_string(),
                format!("{}-{producers}-", group.name),
            );
            if producers > 0 {
                ask(&[
                    "open",
                    "it",
                    "transact",
                    &group.name,
                    "200",
                    &count,
                    &prefix,
                ]);
            }
            // Each commits once a second.
            let mut work = |length: Duration| match producers {
                0 => sleep(length),
                _ => drop(ask(&["run", "it", &count, &length.as_millis().to_string()])),
            };
            work(LENGTH / 2);
            group.await_whole();
            let totals = || {
                let sum = |name, labels| group.each_metric(name, labels).iter().sum::<f64>();
                let bytes = ["written", "read"].map(|it| sum("fencepost_state_bytes_total", it));
                [
                    sum("fencepost_state_records_total", "written"),
                    bytes[0],
                    bytes[1],
                ]
            };
            let (before, began) = (totals(), Instant::now());
            work(LENGTH);
            let (after, seconds) = (totals(), began.elapsed().as_secs_f64());

            let [records, written, read] = [0, 1, 2].map(|n| (after[n] - before[n]) / seconds);
            let (written, read) = (written / 1e3, read / 1e3);
            println!(
                "| {size} | {producers} | {records:.1} | {written:.1} kB/s | {read:.1} kB/s |"
            );
            assert!(
                (0.8..1.2).contains(&(read / written / size as f64)),
                "each reads all"
            );
            if producers > 0 {
                ask(&["close", "it"]);
            }
        }
    }
}

#[test]
#[ignore = "a measurement: scripts/test --slow replicas:: runs it"]
fn a_replica_catches_up_on_100_000_open_transactions() {
    let cluster = clusters::plan(1, 2).at_full_speed().start();
    cluster.create_topic("crowded", 1);
    let start = || {
        launch_replica(&cluster.bootstrap(), "state")
            .config("[replicas]\ncatch_up = '2m'")
            .ready()
    };
    let (first, ids) = (
        start(),
        Vec::from_iter((0..100_000).map(|n| format!("crowd-{n}"))),
    );
    let _connections = crowd::start(&first.address(0), &ids, Some("crowded"));
    let written = || first.metric("fencepost_state_bytes_total", "written");
    wait_until("the topic to be calm", || {
        let before = written();
        sleep(Duration::from_secs(2));
        written() - before < 10_000.0
    });

    let (before, began) = (written(), Instant::now());
    let second = start();

    println!(
        "Caught up on {:.0} MB in {:.1?}",
        (written() - before) / 1e6,
        began.elapsed()
    );
    second.event("caught_up");
    assert_eq!(second.metric("fencepost_open_transactions", ""), 100_000.0);
    second.event("aborts_resumed");
}
