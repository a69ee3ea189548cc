//! Kafka Connect with an exactly-once source.

use testbed::frameworks::Worker;

use super::pipeline::{CLUSTER, Feed, Pipeline};

#[test]
fn with_its_preset_it_copies_exactly_once_across_fencing_failovers_and_a_kill() {
    let pipeline = Pipeline::with_preset("kafka-connect");
    copy_across_fencing_failovers_and_a_kill(&pipeline);
    pipeline.assert_suggested(Some("kafka-connect"));
}

#[test]
fn undeclared_it_copies_exactly_once_across_fencing_failovers_and_a_kill() {
    copy_across_fencing_failovers_and_a_kill(&Pipeline::undeclared());
}

fn copy_across_fencing_failovers_and_a_kill(pipeline: &Pipeline) {
    let (route, mut feed) = (&pipeline.route, pipeline.feed());
    let name = &route.name;
    let task_id = |task| format!("{name}-{name}-{task}");

    let mut worker = Worker::start(route);
    worker.configure(2);
    feed.until_copied();
    worker.restart_task(0);
    feed.until_copied();
    worker.configure(1);
    // No task takes this id again, so it keeps the timeout of the admin client that fenced it.
    feed.until("the second task to be fenced", || {
        CLUSTER.describe(&task_id(1))["transactionTimeoutMs"] == 90_000
    });
    let worker = fail_over_three_times(pipeline, &mut feed, worker);
    feed.kill_in_a_transaction(worker.application, name);
    let mut restarted = Worker::start(route);

    feed.assert_exact();
    pipeline.assert_untroubled(&mut restarted.application);
    let leader_id = format!("connect-cluster-{name}");
    assert_eq!(pipeline.ids(), [leader_id, task_id(0), task_id(1)]);
}

/// Restarts and new configurations close a task's producer before they fence it, and so pass
/// without the preset. A hung worker's producers stay connected.
#[test]
fn unrecognised_its_failovers_from_hung_workers_look_like_a_fencing_loop() {
    let pipeline = Pipeline::with_rule("mode = 'observe'\ndetect_frameworks = false");
    let mut feed = pipeline.feed();
    let mut worker = Worker::start(&pipeline.route);
    worker.configure(1);

    fail_over_three_times(&pipeline, &mut feed, worker);

    let delay = pipeline.proxy.event("delay");
    assert_eq!(delay["reason"], "duplicate_id");
    assert_eq!(delay["preset"], "kafka-connect");
}

/// Gives the fourth worker. Each of the others is killed once its successor has the task.
fn fail_over_three_times<'a>(
    pipeline: &'a Pipeline,
    feed: &mut Feed,
    mut worker: Worker<'a>,
) -> Worker<'a> {
    feed.until_copied();
    for _ in 0..3 {
        let successor = Worker::start(&pipeline.route);
        feed.until_copied();
        worker.application.signal("STOP");
        feed.until_copied();
        worker = successor;
    }
    worker
}
