//! Flink's exactly-once sink, with each of its ways to name transactions.

use std::time::Duration;

use testbed::frameworks::{FlinkJob, Naming};
use testbed::wait_for;

use crate::scene::Scene;

/// Up to 80 transactions a second.
fn busy_job(scene: &Scene, naming: Naming) -> FlinkJob<'_> {
    let mut job = FlinkJob::new(&scene.route, naming);
    job.parallelism = 8;
    job.checkpoint_interval = Duration::from_millis(100);
    job
}

fn with_its_preset_it_copies_exactly_once_across_a_kill(naming: Naming) {
    let scene = Scene::with_preset("flink");
    let (name, mut feed) = (&scene.route.name, scene.feed());
    let job = busy_job(&scene, naming);

    let first = job.start();
    feed.until_copied();
    // Without input, as in the control for pooled ids.
    let busy_until = wait_for("a checkpoint", || job.checkpoint());
    wait_for("idle checkpoints", || {
        job.checkpoint().filter(|it| *it > busy_until + 10)
    });
    feed.until_copied();
    feed.kill_in_a_transaction(first, name);
    let mut second = job.start();

    feed.assert_exact();
    scene.assert_untroubled(&mut second);
    scene.assert_suggested(Some("flink"));
    assert_eq!(scene.proxy.events("finding").first(), None);
    let ids = scene.ids();
    let has_tenth = ids.contains(&format!("{name}-7-10"));
    assert_eq!(has_tenth, naming == Naming::Incrementing, "{ids:?}");
}
cases!(with_its_preset_it_copies_exactly_once_across_a_kill:
    incrementing(super::Naming::Incrementing), pooling(super::Naming::Pooling));

#[test]
fn undeclared_its_incrementing_ids_outrun_the_budget() {
    let scene = Scene::undeclared();

    let _running = busy_job(&scene, Naming::Incrementing).start();

    let delay = scene.proxy.event("delay");
    assert_eq!(delay["reason"], "producer_id_rate");
    assert_eq!(delay["preset"], "flink");
}

/// A subtask with nothing to write passes one id among its producers, which all stay connected.
#[test]
fn undeclared_its_pooled_ids_look_like_duplicates_once_its_input_pauses() {
    let scene = Scene::undeclared();
    let _running = FlinkJob::new(&scene.route, Naming::Pooling).start();

    scene.feed().until_copied();

    let delay = scene.proxy.event("delay");
    assert_eq!(delay["reason"], "duplicate_id");
    assert_eq!(delay["preset"], "flink");
}

fn undeclared_it_is_found_though_no_check_objects(naming: Naming) {
    let scene = Scene::with_rule("duplicate_ids = 'allow'");
    let _running = FlinkJob::new(&scene.route, naming).start();

    let found = || !scene.proxy.events("finding").is_empty();
    scene.feed().until("a finding", found);

    assert_eq!(scene.proxy.event("finding")["reason"], "undeclared_flink");
}
mod undeclared_it_is_found_though_no_check_objects {
    use super::*;

    slow_cases!(undeclared_it_is_found_though_no_check_objects:
        incrementing(Naming::Incrementing), pooling(Naming::Pooling));
}

/// A job that starts aborts the other's transaction, so the older one is down meanwhile.
#[test]
#[ignore = "scripts/test --test frameworks -- --ignored runs it"]
fn two_jobs_with_one_prefix_are_found() {
    let scene = Scene::with_preset("flink");
    let mut feed = scene.feed();
    let [mut older, newer] = [(); 2].map(|()| FlinkJob::new(&scene.route, Naming::Incrementing));
    older.checkpoint_interval = Duration::from_millis(100);
    let first = older.start();
    feed.until("a head start", || older.checkpoint() > Some(150));
    drop(first);

    let _second = newer.start();
    feed.until("its checkpoint", || newer.checkpoint().is_some());
    let _restored = older.start();

    feed.until("a finding", || !scene.proxy.events("finding").is_empty());
    assert_eq!(scene.proxy.event("finding")["reason"], "shared_sink_prefix");
}
