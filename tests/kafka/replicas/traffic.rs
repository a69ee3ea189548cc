//! What the state topic carries, and how a group fares with very many transactions.

use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::requests::api_versions;
use testbed::{Access, Api, Balancer, Fleet, Library, Raw, Step, crash, crowd, wait_until};

use crate::fixture::clusters::{self, THREE_BROKERS};
use crate::fixture::group::{
    DISCONNECTED_AFTER, FIRST_PUSH, ReplicaGroup, SILENT_AFTER, SLACK, launch_shipped,
};
use crate::fixture::producers::{EACH_KIND, WITH_HEARTBEAT};
use crate::fixture::{schedule, unique_name};

const LENGTH: Duration = Duration::from_secs(30);
const CROWD: usize = 100_000;

/// Records and bytes that are written, and bytes that are read, by all replicas together.
fn totals(group: &ReplicaGroup) -> [f64; 3] {
    let counters = [
        ("records", "written"),
        ("bytes", "written"),
        ("bytes", "read"),
    ];
    counters.map(|(unit, direction)| {
        let name = format!("fencepost_state_{unit}_total");
        group.each_metric(&name, direction).iter().sum()
    })
}

/// Prints a row of the table, for a time in which `round` runs once a second.
fn measure(group: &ReplicaGroup, producers: usize, mut round: impl FnMut()) {
    let mut work = |length: Duration| {
        let (began, mut rounds) = (Instant::now(), 0);
        while began.elapsed() < length {
            round();
            rounds += 1;
            sleep(Duration::from_secs(rounds).saturating_sub(began.elapsed()));
        }
        rounds as f64
    };
    work(FIRST_PUSH * 2);
    let (before, began) = (totals(group), Instant::now());
    let commits = work(LENGTH) * producers as f64;
    let (after, seconds) = (totals(group), began.elapsed().as_secs_f64());

    let [records, written, read] = [0, 1, 2].map(|n| (after[n] - before[n]) / seconds);
    let (size, written, read) = (group.replicas.len(), written / 1e3, read / 1e3);
    let commits = commits / seconds;
    println!(
        "| {size} | {producers} | {commits:.0} | {records:.1} | {written:.1} kB/s | {read:.1} kB/s |"
    );
    let share_read = read / written / size as f64;
    assert!((0.8..1.2).contains(&share_read), "each reads all");
}

#[test]
#[ignore = "a measurement: scripts/test --slow replicas:: runs it"]
fn the_topics_traffic_at_3_and_at_10_replicas() {
    schedule::run_alone();
    println!(
        "| Replicas | Producers | Commits a second | Records a second | Written | Read, by all together |"
    );
    for size in [3, 10] {
        let name = unique_name();
        let launches = (0..size).map(|_| launch_shipped(&THREE_BROKERS.bootstrap(), &name));
        let group = ReplicaGroup::start(
            THREE_BROKERS.clone(),
            name.clone(),
            Balancer::before(launches.collect()),
        );
        measure(&group, 0, || ());

        let mut fleet = Fleet::start(
            Library::Java,
            200,
            &group.balancer.bootstrap(),
            &Access::default(),
        );
        let mut run = |steps: &[Step]| {
            assert_eq!(fleet.run(steps).into_iter().find_map(|pod| pod.error), None)
        };
        run(&[
            Step::Producer(&[&format!("transactional.id={name}-{{pod}}")]),
            Step::Init,
        ]);
        measure(&group, 200, || {
            run(&[Step::Begin, Step::Send(&name), Step::Commit])
        });
        assert_eq!(group.events("abort").first(), None);
    }
}

#[test]
#[ignore = "a measurement: scripts/test --slow replicas:: runs it"]
fn aborts_are_on_time_among_100_000_open_transactions() {
    schedule::run_alone();
    let (cluster, name) = (
        Arc::new(clusters::plan(1, 2).at_full_speed().start()),
        unique_name(),
    );
    cluster.create_topic("crowded", 1);
    // One host starts the whole crowd, which the recommended budgets would not allow.
    let policy = format!(
        "[default]\nabort_disconnected_after = '{DISCONNECTED_AFTER:?}'\nabort_silent_after = '{SILENT_AFTER:?}'"
    );
    let launches = [(); 3].map(|()| {
        launch_shipped(&cluster.bootstrap(), &name)
            .file("policy.toml", &format!("version = 1\n{policy}"))
    });
    let mut group = ReplicaGroup::start(
        cluster,
        name,
        Balancer::shipped("127.0.0.1", launches.into()),
    );
    let ids = Vec::from_iter((0..CROWD).map(|n| format!("crowd-{n}")));
    let mut connections = crowd::start(&group.balancer.address(0), &ids, Some("crowded"));
    let used = group.each_metric("fencepost_connections", "");
    assert!(!used.contains(&0.0), "{used:?}");

    let mut delays = keep_alive_during(&mut connections, || {
        let mut delays = time_aborts(&group, "calm");
        measure(&group, 0, || ());
        let killed = Instant::now();
        group.restart(2, "KILL");
        group.await_whole();
        println!("whole again {:.1?} after kill -9", killed.elapsed());
        delays.extend(time_aborts(&group, "after-a-loss"));
        delays
    });
    // The crowd falls silent at once, so the replicas ask about all of it meanwhile.
    delays.extend(time_aborts(&group, "amid-questions"));

    assert!(delays.iter().all(|delay| *delay < SLACK), "{delays:?}");
    for id in ids.iter().step_by(CROWD / 100) {
        assert_eq!(group.cluster.describe(id)["transactionState"], "Ongoing");
    }
}

/// Sends a request each second on those of the connections that are still open.
fn keep_alive_during<T: Send>(connections: &mut Vec<Raw>, work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let work = scope.spawn(work);
        while !work.is_finished() {
            connections
                .retain_mut(|raw| raw.try_call(Api::ApiVersions, 3, &api_versions()).is_ok());
            sleep(Duration::from_secs(1));
        }
        work.join().unwrap()
    })
}

/// Crashes a producer of each library, and freezes those that have a heartbeat. Gives how long after
/// its threshold the last abort of each kind came.
fn time_aborts(group: &ReplicaGroup, role: &str) -> Vec<Duration> {
    let mut crashed = group.producers(&format!("{role}-crashed"), &EACH_KIND);
    let mut frozen = group.producers(&format!("{role}-frozen"), &WITH_HEARTBEAT);
    let due = [
        ("crashed", crashed.ids(), DISCONNECTED_AFTER),
        ("frozen", frozen.ids(), SILENT_AFTER),
    ];
    sleep(FIRST_PUSH);
    crashed.open();
    frozen.open();

    crash(crashed);
    frozen.freeze();

    let struck = Instant::now();
    let delays = due.map(|(fault, ids, threshold)| {
        for id in ids {
            wait_until("the abort", || {
                group.cluster.describe(&id)["transactionState"] == "CompleteAbort"
            });
        }
        let waited = struck.elapsed();
        println!("{role}: the last {fault} producer was aborted after {waited:.1?}");
        waited.saturating_sub(threshold)
    });
    delays.into()
}
