//! Flink, killed between a checkpoint and its commit, under a policy that aborts everyone.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use testbed::frameworks::{Application, FlinkJob, Naming, Point};
use testbed::{Client, Library, wait_for, wait_until};

use super::pipeline::{Feed, Pipeline, rule};

const LIMITS: &str = "abort_disconnected_after = '1s'
    abort_silent_after = '2s'
    abort_no_writes_after = '3s'
    abort_open_after = '4s'
    max_transaction_timeout = '5s'
    over_timeout = 'clamp'
    # The rule admits the job too, and pooled ids look like duplicates.
    duplicate_ids = 'allow'
    ";
const BY_PRINCIPAL: &str = "match.principal = 'ANONYMOUS'";
const BY_SOURCE: &str = "match.source = '127.0.0.1'";
const BY_STAR: &str = "match.transactional_id = '*'";
const BY_PREFIX: &str = "match.transactional_id = ['NAME-*', 'bystander*']";
const ACCEPTING_LOSS: &str = "match.transactional_id = '*'\naccept_data_loss = true";
/// The longest of those limits.
const CLAMP: Duration = Duration::from_secs(5);
const FLINK_TIMEOUT_MS: u32 = 3_600_000;

fn aborting(keys: &str) -> String {
    format!("[[rule]]\nname = 'everyone'\n{keys}\n{LIMITS}")
}

fn declared_it_loses_nothing(transaction_version: u8, naming: Naming) {
    let rules = aborting(ACCEPTING_LOSS) + &rule("preset = 'flink'");
    assert_no_loss(
        Pipeline::start(transaction_version, &rules),
        naming,
        "commits_late",
    );
}
mod declared_it_loses_nothing {
    use super::Naming::{Incrementing, Pooling};

    slow_cases!(declared_it_loses_nothing: incrementing_at_2(2, Incrementing),
        incrementing_at_0(0, Incrementing), pooling_at_2(2, Pooling), pooling_at_0(0, Pooling));
}

fn undeclared_it_loses_nothing(transaction_version: u8, naming: Naming, matching: &str) {
    let pipeline = Pipeline::start(transaction_version, &aborting(matching));
    assert_no_loss(pipeline, naming, "may_commit_late");
}
mod undeclared_it_loses_nothing {
    use super::Naming::{Incrementing, Pooling};
    use super::*;

    #[test]
    fn pooling_by_prefix() {
        undeclared_it_loses_nothing(2, Pooling, BY_PREFIX);
    }
    slow_cases!(undeclared_it_loses_nothing:
        pooling_by_principal(0, Pooling, BY_PRINCIPAL),
        pooling_by_source(2, Pooling, BY_SOURCE),
        pooling_by_star(0, Pooling, BY_STAR),
        incrementing_by_principal(2, Incrementing, BY_PRINCIPAL),
        incrementing_by_source(0, Incrementing, BY_SOURCE),
        incrementing_by_star(2, Incrementing, BY_STAR),
        incrementing_by_prefix(0, Incrementing, BY_PREFIX));
}

fn assert_no_loss(pipeline: Pipeline, naming: Naming, reason: &str) {
    let (job, mut feed) = (FlinkJob::new(&pipeline.route, naming), pipeline.feed());

    let pending = kill_before_the_commit(&pipeline, &job, &mut feed);
    let killed = Instant::now();

    let bystander = crash_a_bystander(&pipeline);
    await_abort(&pipeline, &bystander);
    for transaction in &pending {
        let id = &transaction["transactionalId"];
        let last = || {
            (pipeline.proxy.events("spared").into_iter())
                .rfind(|line| line["transactional_id"] == *id)
        };
        let spared = wait_for("a report", last);
        assert_eq!(spared["reason"], reason);
        let reported = spared["partitions"].as_str().unwrap().split(", ");
        let reported: BTreeSet<_> = reported.map(String::from).collect();
        assert_eq!(reported, partitions(transaction));
        assert_eq!(transaction["transactionTimeoutMs"], FLINK_TIMEOUT_MS);
    }
    // That nothing happens takes time to show.
    sleep((2 * CLAMP).saturating_sub(killed.elapsed()));
    assert_eq!(open_transactions(&pipeline), pending);

    let mut restored = job.start();
    feed.assert_exact();
    assert_eq!(restored.failures(), [""; 0]);
    assert_eq!(pipeline.proxy.events("abort").len(), 1);
}

fn under_accept_data_loss_it_loses_records_and_runs_on(transaction_version: u8) {
    let pipeline = Pipeline::start(transaction_version, &aborting(ACCEPTING_LOSS));
    let job = FlinkJob::new(&pipeline.route, Naming::Incrementing);
    let mut feed = pipeline.feed();

    for transaction in kill_before_the_commit(&pipeline, &job, &mut feed) {
        await_abort(&pipeline, transaction["transactionalId"].as_str().unwrap());
    }

    let mut restored = job.start();
    feed.assert_gaps();
    assert_eq!(restored.failures(), [""; 0]);
}
mod under_accept_data_loss_it_loses_records_and_runs_on {
    slow_cases!(under_accept_data_loss_it_loses_records_and_runs_on: at_2(2), at_0(0));
}

/// Gives the transactions that the last checkpoint holds, as their coordinator describes them.
fn kill_before_the_commit(pipeline: &Pipeline, job: &FlinkJob, feed: &mut Feed) -> Vec<Value> {
    let mut application = job.start();
    feed.until_copied();
    let checkpoint = pause_before_the_commit(job, &mut application, feed);
    drop(application);

    // No subtask has read input since its snapshot, so the checkpoint counts all of this as written.
    let pending = open_transactions(pipeline);
    assert_eq!(job.checkpoint(), checkpoint);
    assert!(!pending.is_empty() && pipeline.blocked() > 0, "{pending:?}");
    pending
}

/// Gives the number of a checkpoint that is complete, and whose transactions the job has not committed.
pub fn pause_before_the_commit(
    job: &FlinkJob,
    application: &mut Application,
    feed: &mut Feed,
) -> Option<u64> {
    application.pause_at(Point::Checkpoint);
    feed.until("every subtask to take its snapshot", || {
        application.waiting().len() == usize::from(job.parallelism)
    });
    let checkpoint = application.waiting()[0].parse().ok();
    wait_until("the checkpoint to be complete", || {
        job.checkpoint() == checkpoint
    });
    checkpoint
}

/// Gives its id. Its record goes to the job's output, and is no number that the job copies.
fn crash_a_bystander(pipeline: &Pipeline) -> String {
    let id = format!("bystander{}", pipeline.proxy.port(0));
    let mut client = Client::start(Library::Librdkafka, &pipeline.route.bootstrap);
    client.init(&id, &[]).unwrap();
    let timeout = pipeline.cluster.describe(&id)["transactionTimeoutMs"].take();
    assert_eq!(timeout, CLAMP.as_millis() as u64);
    client.begin().unwrap();
    client.send(&pipeline.route.output(), 0, "999999").unwrap();
    client.kill();
    id
}

fn open_transactions(pipeline: &Pipeline) -> Vec<Value> {
    let ids = pipeline.open_ids();
    ids.iter().map(|id| pipeline.cluster.describe(id)).collect()
}

fn partitions(transaction: &Value) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for topic in transaction["topics"].as_array().unwrap() {
        let name = |index| format!("{}-{index}", topic["topic"].as_str().unwrap());
        names.extend(topic["partitions"].as_array().unwrap().iter().map(name));
    }
    names
}

#[track_caller]
fn await_abort(pipeline: &Pipeline, id: &str) {
    let line = pipeline.proxy.event_with("abort", "transactional_id", id);
    assert_eq!(line["outcome"], "aborted");
}
