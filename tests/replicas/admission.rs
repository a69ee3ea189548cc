//! Duplicates and budgets, whichever replica a producer reaches.

use std::io::Write;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::requests::{error, fresh_init, init, open, start};
use testbed::{Api, Library, Raw, Request, wait_for};

use crate::scene::*;

#[test]
fn a_duplicate_on_another_replica_is_refused_and_the_holder_never_notices() {
    let scene = Scene::new("[default]\nduplicate_ids = 'reject'\nholder_ttl = '3s'");
    let mut holder = scene.client(Library::Java);
    holder.init(&scene.name, &[]).unwrap();
    let start = wait_for("the story", || {
        let why = scene.replicas[0].api(&format!("why?id={}", scene.name));
        Some(why["story"][0]["replica"].clone()).filter(|it| it.is_string())
    });
    let other = (0..3)
        .find(|at| name_of(&scene.replicas[*at]) != start)
        .unwrap();

    let (mut raw, mut real) = (
        scene.raw(other, 7, &scene.name),
        scene.client(Library::Librdkafka),
    );
    let (code, refusal) = thread::scope(|threads| {
        let challenge = threads.spawn(|| {
            let code = error(&raw.call(Api::InitProducerId, 4, &fresh_init(&scene.name)));
            (code, real.init(&scene.name, &[]).unwrap_err())
        });
        while !challenge.is_finished() {
            holder.transact(&scene.name, "work").unwrap();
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
        scene.replicas[other].event("refusal")["source"],
        "192.0.2.7"
    );
    holder.transact(&scene.name, "still its own").unwrap();
    holder.kill();
    real.init(&scene.name, &[]).unwrap();
}

#[test]
fn a_budget_holds_for_the_group_within_a_seconds_worth() {
    const RATE: f64 = 20.0;
    let scene = Scene::new("[default]\nproducer_id_rate = '20/s'");
    let request = Request::new(Api::InitProducerId, 4, "storm", &init(None, (-1, -1)));
    let mut connections = Vec::from_iter((0..30).map(|_| Raw::connect(&scene.balancer.address(0))));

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
    let granted = scene.each_metric("fencepost_producer_ids_granted_total", "");
    let total: f64 = granted.iter().sum();
    println!("{granted:?}, {total} in all, where one proxy would allow {due:.0}");
    assert!(
        (due * 0.7..=due + RATE).contains(&total),
        "{granted:?}, and {due} are due"
    );
    assert!(granted.iter().all(|it| *it > RATE), "{granted:?}");
    for replica in &scene.replicas {
        let counted = || replica.api("producer-ids")["items"][0]["total"].as_f64();
        testbed::wait_until("each to count them all", || counted() == Some(total));
    }
}

#[test]
fn a_replica_that_joins_knows_the_holders_and_the_budgets_when_it_is_ready() {
    let mut scene = Scene::new(
        "[default]\nduplicate_ids = 'reject'\nholder_ttl = '10m'\ntransactional_id_rate = '1/d'",
    );
    let (id, new_id) = (scene.name.clone(), format!("{}-new", scene.name));
    let mut holder = scene.raw(0, 7, &id);
    let producer = start(&mut holder, &id);
    open(&mut holder, &id, producer, &id);

    scene.restart(2, "TERM");

    for (host, id, reason) in [
        (8, &id, "duplicate_id"),
        (7, &new_id, "transactional_id_rate"),
    ] {
        let mut request = fresh_init(id);
        request["transactionTimeoutMs"] = 1_000.into();
        assert_eq!(
            error(
                &scene
                    .raw(2, host, id)
                    .call(Api::InitProducerId, 4, &request)
            ),
            14
        );
        scene.replicas[2].event_with("delay", "reason", reason);
    }
    assert_eq!(scene.replicas[2].events("caught_up").len(), 2);
}
