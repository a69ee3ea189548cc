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
