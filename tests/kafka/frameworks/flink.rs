//! Flink's exactly-once sink, with each of its ways to name transactions.

use std::time::Duration;

use testbed::frameworks::{FlinkJob, Naming};
use testbed::wait_for;

use super::pipeline::Pipeline;

const NO_DETECTION: &str = "detect_frameworks = false";

/// Up to 80 transactions a second.
fn busy_job(pipeline: &Pipeline, naming: Naming) -> FlinkJob<'_> {
    let mut job = FlinkJob::new(&pipeline.route, naming);
    job.parallelism = 8;
    job.checkpoint_interval = Duration::from_millis(100);
    job
}

/// Kills the job in a transaction, and restores it from its last checkpoint.
fn copy_across_a_kill(pipeline: &Pipeline, job: &FlinkJob) {
    let (name, mut feed) = (&pipeline.route.name, pipeline.feed());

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
    pipeline.assert_untroubled(&mut second);
    assert_eq!(pipeline.proxy.events("finding").first(), None);
}

fn with_its_preset_it_copies_exactly_once_across_a_kill(naming: Naming) {
    let pipeline = Pipeline::with_preset("flink");

    copy_across_a_kill(&pipeline, &busy_job(&pipeline, naming));

    pipeline.assert_suggested(Some("flink"));
    let ids = pipeline.ids();
    let has_tenth = ids.contains(&format!("{}-7-10", pipeline.route.name));
    assert_eq!(has_tenth, naming == Naming::Incrementing, "{ids:?}");
}
cases!(with_its_preset_it_copies_exactly_once_across_a_kill:
    incrementing(super::Naming::Incrementing), pooling(super::Naming::Pooling));

/// Flink's default timeout is the plainest sign of it, and most jobs set another.
fn undeclared_it_is_restored_with_no_delay_and_no_finding(naming: Naming, timeout_s: Option<u64>) {
    let pipeline = Pipeline::undeclared();
    let mut job = busy_job(&pipeline, naming);
    job.transaction_timeout = timeout_s.map(Duration::from_secs);

    copy_across_a_kill(&pipeline, &job);
}
mod undeclared_it_is_restored_with_no_delay_and_no_finding {
    use super::Naming::{Incrementing, Pooling};
    use super::*;

    #[test]
    fn pooling_with_its_own_timeout() {
        undeclared_it_is_restored_with_no_delay_and_no_finding(Pooling, Some(900));
    }

    #[test]
    fn incrementing_with_its_own_timeout() {
        undeclared_it_is_restored_with_no_delay_and_no_finding(Incrementing, Some(900));
    }
    slow_cases!(undeclared_it_is_restored_with_no_delay_and_no_finding:
        incrementing(Incrementing, None), pooling(Pooling, None));
}

#[test]
fn unrecognised_its_incrementing_ids_outrun_the_budget() {
    let pipeline = Pipeline::with_rule(NO_DETECTION);

    let _running = busy_job(&pipeline, Naming::Incrementing).start();

    let delay = pipeline.proxy.event("delay");
    assert_eq!(delay["reason"], "producer_id_rate");
    assert_eq!(delay["preset"], "flink");
}

/// A subtask with nothing to write passes one id among its producers, which all stay connected.
#[test]
fn unrecognised_its_pooled_ids_look_like_duplicates_once_its_input_pauses() {
    let pipeline = Pipeline::with_rule(NO_DETECTION);
    let _running = FlinkJob::new(&pipeline.route, Naming::Pooling).start();

    pipeline.feed().until_copied();

    let delay = pipeline.proxy.event("delay");
    assert_eq!(delay["reason"], "duplicate_id");
    assert_eq!(delay["preset"], "flink");
}

fn unrecognised_it_is_found_though_no_check_objects(naming: Naming) {
    let pipeline = Pipeline::with_rule(&format!("{NO_DETECTION}\nduplicate_ids = 'allow'"));
    let _running = FlinkJob::new(&pipeline.route, naming).start();

    let found = || !pipeline.proxy.events("finding").is_empty();
    pipeline.feed().until("a finding", found);

    assert_eq!(
        pipeline.proxy.event("finding")["reason"],
        "undeclared_flink"
    );
}
mod unrecognised_it_is_found_though_no_check_objects {
    use super::*;

    slow_cases!(unrecognised_it_is_found_though_no_check_objects:
        incrementing(Naming::Incrementing), pooling(Naming::Pooling));
}

/// A job that starts aborts the other's transaction, so the older one is down meanwhile.
#[test]
#[ignore = "slow: scripts/test --slow frameworks:: runs it"]
fn two_jobs_with_one_prefix_are_found() {
    let pipeline = Pipeline::with_preset("flink");
    let mut feed = pipeline.feed();
    let [mut older, newer] = [(); 2].map(|()| FlinkJob::new(&pipeline.route, Naming::Incrementing));
    older.checkpoint_interval = Duration::from_millis(100);
    let first = older.start();
    feed.until("a head start", || older.checkpoint() > Some(150));
    drop(first);

    let _second = newer.start();
    feed.until("its checkpoint", || newer.checkpoint().is_some());
    let _restored = older.start();

    feed.until("a finding", || !pipeline.proxy.events("finding").is_empty());
    assert_eq!(
        pipeline.proxy.event("finding")["reason"],
        "shared_sink_prefix"
    );
}
