//! Duplicates and budgets, whichever replica a producer reaches.

use std::io::Write;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::requests::{error, fresh_init, init, open, start};
use testbed::{Api, Library, Raw, Request, wait_for};

use crate::fixture::group::{ReplicaGroup, name_of};

#[test]
fn a_duplicate_on_another_replica_is_refused_and_the_holder_never_notices() {
    let group = ReplicaGroup::new("[default]\nduplicate_ids = 'reject'\nholder_ttl = '3s'");
    let mut holder = group.client(Library::Java);
    holder.init(&group.name, &[]).unwrap();
    let start = wait_for("the story", || {
        let why = group.replicas[0].api(&format!("why?id={}", group.name));
        Some(why["story"][0]["replica"].clone()).filter(|it| it.is_string())
    });
    let other = (0..3)
        .find(|at| name_of(&group.replicas[*at]) != start)
        .unwrap();

    let (mut raw, mut real) = (
        group.raw(other, 7, &group.name),
        group.client(Library::Librdkafka),
    );
    let (code, refusal) = thread::scope(|threads| {
        let challenge = threads.spawn(|| {
            let code = error(&raw.call(Api::InitProducerId, 4, &fresh_init(&group.name)));
            (code, real.init(&group.name, &[]).unwrap_err())
        });
        while !challenge.is_finished() {
            holder.transact(&group.name, "work").unwrap();
            sleep(Duration::from_millis(100));
        }
        challenge.join().unwrap()
    });

    assert_eq!(code, 53);
    assert!(
        refusal.contains("TRANSACTIONAL_ID_AUTHORIZATION_FAILED"),
        "{refusal}"
    );
    assert_eq!(
        group.replicas[other].event("refusal")["source"],
        "192.0.2.7"
    );
    holder.transact(&group.name, "still its own").unwrap();
    holder.kill();
    real.init(&group.name, &[]).unwrap();
}

#[test]
fn a_budget_holds_for_the_group_within_a_seconds_worth() {
    const RATE: f64 = 20.0;
    let group = ReplicaGroup::new("[default]\nproducer_id_rate = '20/s'");
    let request = Request::new(Api::InitProducerId, 4, "storm", &init(None, (-1, -1)));
    let mut connections = Vec::from_iter((0..30).map(|_| Raw::connect(&group.balancer.address(0))));

    let began = Instant::now();
    thread::scope(|threads| {
        for raw in &mut connections {
            threads.spawn(|| {
                while began.elapsed() < Duration::from_secs(8) {
                    raw.stream.write_all(&request.frame).unwrap();
                    raw.read_frame().unwrap();
                }
            });
        }
    });

    let due = RATE * (1.0 + began.elapsed().as_secs_f64());
    let granted = group.each_metric("fencepost_producer_ids_granted_total", "");
    let total: f64 = granted.iter().sum();
    println!("{granted:?}, {total} in all, where one proxy would allow {due:.0}");
    assert!(
        (due * 0.7..=due + RATE).contains(&total),
        "{granted:?}, and {due} are due"
    );
    assert!(granted.iter().all(|it| *it > RATE), "{granted:?}");
    for replica in &group.replicas {
        let counted = || replica.api("producer-ids")["items"][0]["total"].as_f64();
        testbed::wait_until("each to count them all", || counted() == Some(total));
    }
}

#[test]
fn a_replica_that_joins_knows_the_holders_and_the_budgets_when_it_is_ready() {
    let mut group = ReplicaGroup::new(
        "[default]\nduplicate_ids = 'reject'\nholder_ttl = '10m'\ntransactional_id_rate = '1/d'",
    );
    let (id, new_id) = (group.name.clone(), format!("{}-new", group.name));
    let mut holder = group.raw(0, 7, &id);
    let producer = start(&mut holder, &id);
    open(&mut holder, &id, producer, &id);

    group.restart(2, "TERM");

    for (host, id, reason) in [
        (8, &id, "duplicate_id"),
        (7, &new_id, "transactional_id_rate"),
    ] {
        let mut request = fresh_init(id);
        request["transactionTimeoutMs"] = 1_000.into();
        assert_eq!(
            error(
                &group
                    .raw(2, host, id)
                    .call(Api::InitProducerId, 4, &request)
            ),
            14
        );
        group.replicas[2].event_with("delay", "reason", reason);
    }
    assert_eq!(group.replicas[2].events("caught_up").len(), 2);
}
