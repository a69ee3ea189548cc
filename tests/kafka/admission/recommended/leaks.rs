//! A leak of producer ids, beside healthy producers of its own principal and beside other tenants.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Fleet, Library, Step, wait_until};

use super::churn::{self, Churn};
use super::{
    CLUSTER, LOGIN, NEIGHBOUR, TENANT, address, await_hourly_limit, enforcing_for_pods, figure,
    ids_granted, launch, login, rates, verdicts,
};
use crate::fixture::{Fixture, RECOMMENDED, audit, new_topic, schedule};

const LEAKING_CONNECTIONS: usize = 60;
/// From making a producer to the acknowledgement of its first write.
const HEALTHY_START: Duration = Duration::from_secs(3);

/// Has each pod start an idempotent producer, and then one with a new transactional id. Gives the
/// longest time that any of those took.
fn start_each(pods: &mut [Fleet]) -> Duration {
    let (topic, mut slowest) = (new_topic(&CLUSTER), Duration::ZERO);
    for (pod, library) in pods.iter_mut().zip(Library::MAINSTREAM) {
        let id = format!("transactional.id={topic}-{library}");
        let (send, idempotent) = (Step::Send(&topic), ["enable.idempotence=true"]);
        for steps in [
            &[Step::Producer(&idempotent), send][..],
            &[
                Step::Producer(&[&id]),
                Step::Init,
                Step::Begin,
                send,
                Step::Commit,
            ],
        ] {
            let report = pod.run(steps).remove(0);
            assert_eq!(report.error, None, "{library}");
            slowest = slowest.max(report.took);
        }
    }
    slowest
}

#[track_caller]
fn assert_critical(fixture: &Fixture, reason: &str) {
    let status = fixture.command_json(&["status"]);
    let mut items = status["attention"].as_array().unwrap().iter();
    assert!(
        items.any(|item| item["reason"] == reason && item["severity"] == "critical"),
        "{status}"
    );
    fixture.proxy.command(&["status"]).assert(1, "CRITICAL");
}

#[test]
fn healthy_producers_on_other_hosts_start_promptly_while_the_burst_drains_and_after_it() {
    schedule::run_alone();
    let fixture = enforcing_for_pods(&CLUSTER);
    let start_pod = |(library, host)| {
        let access = login(TENANT).setting(&format!("client.id={}", address(host)));
        Fleet::start(library, 1, &fixture.bootstrap(), &access)
    };
    let mut pods = Vec::from_iter(Library::MAINSTREAM.into_iter().zip(1..).map(start_pod));
    let without_leak = start_each(&mut pods);

    let leak = Churn::leak(
        &fixture.bootstrap(),
        TENANT,
        &fixture.name,
        LEAKING_CONNECTIONS,
    );
    wait_until("the budget to be spent", || verdicts(&fixture, "delay") > 0);
    let during_burst = start_each(&mut pods);
    let (hourly, _) = rates().pop().unwrap();
    assert!(ids_granted(&fixture) < hourly as usize, "the burst is over");
    await_hourly_limit(&fixture);
    let after_burst = start_each(&mut pods);

    let result = format!(
        "the slowest start took {without_leak:.1?} before, {during_burst:.1?} during the burst, and \
        {after_burst:.1?} after it"
    );
    figure("Beside a leak", "seven libraries", &result);
    assert!(during_burst.max(after_burst) < HEALTHY_START, "{result}");
    assert_critical(&fixture, "producer_id_rate");
    leak.stop();
    for start in audit::hindered_starts(&fixture.proxy) {
        assert_eq!(start["source"], address(churn::HOST), "{start}");
    }
}

/// The shipped ceiling takes eleven principals and 100 s to reach, so this test lowers it.
#[test]
fn the_ceiling_is_shared_among_tenants_however_many_connections_each_has() {
    const CEILING_PER_SECOND: f64 = 10.0;
    const WATCH: Duration = Duration::from_secs(15);
    let policy = RECOMMENDED.replace("\"20000/h\"", &format!("'{CEILING_PER_SECOND}/s'"));
    let fixture = Fixture::start(&CLUSTER, launch(&CLUSTER).config(LOGIN), &policy);
    let topics = [new_topic(&CLUSTER), new_topic(&CLUSTER)];
    let written = || {
        topics
            .each_ref()
            .map(|topic| CLUSTER.end_offset(topic, 0) as f64)
    };

    let _large = Churn::leak(
        &fixture.bootstrap(),
        TENANT,
        &topics[0],
        LEAKING_CONNECTIONS,
    );
    let _small = Churn::leak(&fixture.bootstrap(), NEIGHBOUR, &topics[1], 6);
    // The tenant that came second is served first until it has caught up.
    wait_until("both tenants to be held back", || {
        written()
            .iter()
            .all(|count| *count > 3.0 * CEILING_PER_SECOND)
    });
    let (began, before) = (Instant::now(), written());
    sleep(WATCH);
    let (after, took) = (written(), began.elapsed());

    let [large, small] = [0, 1].map(|tenant| after[tenant] - before[tenant]);
    let result = format!("{large} and {small} new ids in {took:.0?}");
    figure("Under the ceiling", "60 and 6 connections", &result);
    let allowed = CEILING_PER_SECOND * took.as_secs_f64();
    assert!(
        large + small <= allowed + 2.0 * CEILING_PER_SECOND,
        "{result}"
    );
    // In the order of arrival, the smaller tenant would get an eleventh.
    assert!(large.min(small) >= allowed / 3.0, "{result}");
    assert_critical(&fixture, "cluster_producer_id_rate");
}
