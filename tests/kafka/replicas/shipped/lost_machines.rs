//! A replica is lost together with some of its producers, and comes back under its name.

use std::io::Write;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::requests::api_versions;
use testbed::{Api, Launch, Network, Raw, Request};

use super::{assert_a_crash_is_aborted_on_time, assert_nobody_is_aborted};
use crate::fixture::group::{FIRST_PUSH, ReplicaGroup, SILENT_AFTER, SLACK};
use crate::fixture::producers::{EACH_KIND, Producers, WITH_HEARTBEAT, WITHOUT_HEARTBEAT};
use crate::fixture::{clusters, schedule};

const LOST: usize = 0;
/// The balancer closes the sessions to a lost machine within twice its `tcp-ut`.
const CLOSED_WITHIN: Duration = Duration::from_secs(9);

/// Producers in open transactions, with all of their connections on the replica that will be lost.
struct Tenants {
    with_heartbeat: Producers,
    without_heartbeat: Producers,
    /// These run on another machine.
    healthy: Producers,
}

impl Tenants {
    fn start(group: &ReplicaGroup) -> Self {
        group.balancer.steer_to(LOST, || {
            let mut tenants = Self {
                with_heartbeat: group.producers("lost", &WITH_HEARTBEAT),
                without_heartbeat: group.producers("lost", &WITHOUT_HEARTBEAT),
                healthy: group.producers("healthy", &EACH_KIND),
            };
            sleep(FIRST_PUSH);
            tenants.with_heartbeat.open();
            tenants.without_heartbeat.open();
            tenants.healthy.open();
            let connections = group.each_metric("fencepost_connections", "");
            assert_eq!(connections[1..], [0.0; 2]);
            tenants
        })
    }

    fn freeze_the_lost(&self) {
        self.with_heartbeat.freeze();
        self.without_heartbeat.freeze();
    }

    /// Starts the replica again, and checks what becomes of each transaction.
    fn assert_outcomes(mut self, group: &mut ReplicaGroup, replica: Launch) {
        let (aborted, reported) = (self.with_heartbeat.ids(), self.without_heartbeat.ids());
        drop((self.with_heartbeat, self.without_heartbeat));
        group.replicas.insert(LOST, replica.ready());
        group.await_whole();
        let whole = Instant::now();

        for id in &reported {
            let line = group.event_for("spared", id);
            assert_eq!(line["reason"], "replica_lost");
            assert!(
                line["partitions"].to_string().contains(&group.name),
                "{line}"
            );
        }
        assert!(whole.elapsed() < SLACK, "{:?}", whole.elapsed());
        assert_a_crash_is_aborted_on_time(group);
        for id in &aborted {
            let line = group.event_for("abort", id);
            assert_eq!([&line["outcome"], &line["reason"]], ["aborted", "silent"]);
        }
        let waited = whole.elapsed();
        println!("the last lost producer was aborted after {waited:.1?}");
        assert!(
            waited < SILENT_AFTER + Duration::from_secs(10),
            "{waited:?}"
        );

        sleep(SLACK);
        let aborts = group.events("abort");
        assert_eq!(aborts.len(), aborted.len() + 1, "{aborts:#?}");
        self.healthy.commit();
    }
}

fn its_dead_producers_are_aborted_or_reported_and_its_healthy_ones_commit(transaction_version: u8) {
    let mut group = ReplicaGroup::shipped(clusters::three_brokers(transaction_version));
    let tenants = Tenants::start(&group);

    tenants.freeze_the_lost();
    let replica = group.replicas.remove(LOST).stop("KILL");

    tenants.assert_outcomes(&mut group, replica);
    assert_eq!(group.events("balancer_lost").first(), None);
}
at_each_version!(its_dead_producers_are_aborted_or_reported_and_its_healthy_ones_commit);

#[test]
fn a_producer_that_was_spread_over_the_replicas_is_aborted_too() {
    let mut group = ReplicaGroup::shipped(&clusters::THREE_BROKERS);
    let mut producers = group.producers("spread", &WITH_HEARTBEAT);
    let ids = producers.ids();
    sleep(FIRST_PUSH);
    producers.open();
    let connections = group.each_metric("fencepost_connections", "");
    assert!(!connections.contains(&0.0), "{connections:?}");

    producers.freeze();
    let replica = group.replicas.remove(LOST).stop("KILL");
    drop(producers);
    group.replicas.insert(LOST, replica.ready());

    group.await_whole();
    let whole = Instant::now();
    for id in ids {
        assert_eq!(group.event_for("abort", &id)["outcome"], "aborted");
    }
    let waited = whole.elapsed();
    assert!(
        waited < SILENT_AFTER + Duration::from_secs(10),
        "{waited:?}"
    );
}

fn in_a_network(test: impl FnOnce(&Network, ReplicaGroup)) {
    schedule::join();
    Network::isolate(|network| {
        let cluster = Arc::new(clusters::plan(1, 2).start());
        test(network, ReplicaGroup::shipped(&cluster));
    });
}

#[test]
fn a_machine_that_is_lost_without_a_fin_leaves_no_client_hanging_and_the_same_holds() {
    in_a_network(|network, mut group| {
        let tenants = Tenants::start(&group);
        let [idle, mut asking] = group.balancer.steer_to(LOST, || {
            [(); 2].map(|()| {
                let mut raw = Raw::connect(&group.balancer.address(0));
                raw.call(Api::ApiVersions, 3, &api_versions());
                raw
            })
        });

        tenants.freeze_the_lost();
        let (cut, lost_at) = (network.cut_ports_of(&group.replicas[LOST]), Instant::now());
        let replica = group.replicas.remove(LOST).stop("KILL");

        // No probe is sent while a request is unacknowledged, so this session needs `tcp-ut`.
        sleep(Duration::from_millis(1_500));
        let request = Request::new(Api::ApiVersions, 3, "raw", &api_versions());
        asking.stream.write_all(&request.frame).unwrap();
        for mut raw in [idle, asking] {
            assert!(raw.is_closed_next());
            println!("a session was closed after {:.1?}", lost_at.elapsed());
        }
        assert!(lost_at.elapsed() < CLOSED_WITHIN);
        // Each healthy client's next push has been lost by now.
        sleep(CLOSED_WITHIN.saturating_sub(lost_at.elapsed()));
        drop(cut);
        tenants.assert_outcomes(&mut group, replica);
    });
}

/// The balancer gives its sessions up, and the replica never hears of that.
#[test]
fn a_replica_that_was_cut_off_from_the_balancer_aborts_nobody() {
    in_a_network(|network, group| {
        let mut producers = group.balancer.steer_to(LOST, || {
            let producers = group.producers("idle", &EACH_KIND);
            sleep(FIRST_PUSH);
            producers
        });
        producers.open();

        let cut = network.cut_ports_of(&group.replicas[LOST]);
        sleep(CLOSED_WITHIN + Duration::from_secs(2));
        drop(cut);

        assert_nobody_is_aborted(&group);
        producers.commit();
    });
}
