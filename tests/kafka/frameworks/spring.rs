//! Spring Kafka, which needs no preset, and a transaction-id prefix for each instance.

use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;
use testbed::frameworks::{Application, Point, SpringListener, Suffixes};
use testbed::wait_until;

use super::pipeline::{Feed, Pipeline};
use crate::fixture::{audit, new_uuid};

pub const REFUSAL: &str = "TransactionalIdAuthorizationException";
const LONGER_THAN_HOLDER_TTL: Duration = Duration::from_secs(25);

fn listener<'a>(
    pipeline: &'a Pipeline,
    instance: &'a str,
    prefix: &'a str,
    suffixes: Suffixes,
) -> SpringListener<'a> {
    SpringListener {
        route: &pipeline.route,
        instance,
        prefix,
        suffixes,
    }
}

#[test]
fn with_their_own_prefixes_two_instances_copy_exactly_once_across_a_kill() {
    let pipeline = Pipeline::undeclared();
    let mut feed = pipeline.feed();
    let prefixes = ["a", "b"].map(|it| format!("{}-{it}-", pipeline.route.name));
    let a = listener(&pipeline, "a", &prefixes[0], Suffixes::Counted);
    let b = listener(&pipeline, "b", &prefixes[1], Suffixes::Counted);

    let (mut steady, doomed) = (a.start(), b.start());
    feed.until("both to start a producer", || pipeline.ids().len() == 2);
    feed.until_copied();
    feed.kill_in_a_transaction(doomed, b.prefix);
    let mut restarted = b.start();

    feed.assert_exact();
    pipeline.assert_untroubled(&mut steady);
    pipeline.assert_untroubled(&mut restarted);
    pipeline.assert_suggested(None);
    assert_eq!(pipeline.proxy.metric("fencepost_findings_total", ""), 0.0);
    assert_eq!(pipeline.ids(), prefixes.map(|it| it + "0"));
}

#[test]
fn with_one_prefix_and_reused_suffixes_the_fencing_loop_ends_with_one_winner() {
    let pipeline = Pipeline::undeclared();
    let mut feed = pipeline.feed();
    let prefix = format!("{}-", pipeline.route.name);
    let start = |instance| listener(&pipeline, instance, &prefix, Suffixes::Reused).start();
    let first = start("a");
    feed.until_copied();

    let mut instances = [first, start("b")];

    feed.until("a refusal", || instances.iter_mut().any(was_refused));
    let [mut winner, mut loser] = instances;
    if was_refused(&mut winner) {
        (winner, loser) = (loser, winner);
    }
    let (fences, refusals) = (winner.failures(), loser.failures().len());
    let mut written = pipeline.committed();
    for tries in 1..=3 {
        feed.until("the loser to try again, and the winner to commit", || {
            loser.failures().len() >= refusals + tries && pipeline.committed() > written
        });
        written = pipeline.committed();
    }
    assert_eq!(winner.failures(), fences);
    assert!(!was_refused(&mut winner));
    assert_eq!(pipeline.ids(), [format!("{}-0", pipeline.route.name)]);
    assert_only_duplicates(&pipeline);
}

/// A listener with default settings, and the prefix that all of the pipeline's instances have.
pub fn start_twin(pipeline: &Pipeline) -> Application {
    SpringListener::start_with_defaults(&pipeline.route, &format!("{}-", pipeline.route.name))
}

/// The second instance starts while the first works through a backlog. One of them ends up with
/// the next suffix.
pub fn join_a_working_twin(pipeline: &Pipeline, feed: &mut Feed) -> [Application; 2] {
    let first = start_twin(pipeline);
    feed.until_copied();
    let second = start_twin(pipeline);
    feed.keep_behind_until("a second id", || pipeline.ids().len() == 2);
    [first, second]
}

#[test]
fn with_one_prefix_an_instance_that_joins_a_working_one_waits_and_nothing_is_lost() {
    let pipeline = Pipeline::undeclared();
    let mut feed = pipeline.feed();

    let [mut first, mut second] = join_a_working_twin(&pipeline, &mut feed);

    feed.assert_exact();
    assert_only_the_second_was_hindered(&pipeline, &mut first, &mut second);
}

/// This is the control. A container that is fenced skips the rest of what it had polled.
#[test]
fn with_one_prefix_reject_flapping_lets_the_first_takeover_pass_and_records_are_lost() {
    let pipeline = Pipeline::with_rule("duplicate_ids = 'reject-flapping'");
    let mut feed = pipeline.feed();
    let mut first = start_twin(&pipeline);
    feed.until_all_copied();
    let mut second = start_twin(&pipeline);
    pipeline.await_members(2);

    // Whether records are skipped depends on the call that finds the producer fenced. So the
    // takeover is made to come just before the first instance sends its offsets.
    second.signal("STOP");
    first.pause_at(Point::Offsets);
    feed.send_backlog();
    wait_until("the first to pause", || !first.waiting().is_empty());
    second.signal("CONT");
    let committed = pipeline.committed();
    wait_until("the second to commit", || {
        pipeline.committed() > committed + 2
    });
    first.resume();

    feed.assert_gaps();
    assert!(!first.failures().is_empty());
    pipeline.assert_untroubled(&mut second);
    let (finding, name) = (pipeline.proxy.event("finding"), &pipeline.route.name);
    assert_eq!(finding["reason"], "shared_prefix");
    assert_eq!(finding["transactional_id"], format!("{name}-1"));
    assert!(finding["why"].to_string().contains(&format!("`{name}-0`")));
}

/// Spring starts a producer at its first record, so both ask for the id at the same moment.
#[test]
fn with_one_prefix_instances_that_start_together_lose_nothing() {
    let pipeline = Pipeline::undeclared();
    let mut feed = pipeline.feed();
    let mut instances = [(); 2].map(|()| start_twin(&pipeline));
    pipeline.await_members(2);

    feed.send_backlog();

    feed.keep_behind_until("a second id", || pipeline.ids().len() == 2);
    feed.assert_exact();
    let mut failures = instances.each_mut().map(Application::failures);
    failures.sort();
    assert_eq!(failures[0], [""; 0]);
    assert!(instances.iter_mut().any(was_refused), "{failures:?}");
    assert_only_duplicates(&pipeline);
}

#[test]
fn with_one_prefix_an_instance_that_has_long_been_idle_keeps_its_id_and_nothing_is_lost() {
    let pipeline = Pipeline::undeclared();
    let (id, mut feed) = (format!("{}-0", pipeline.route.name), pipeline.feed());
    let mut first = start_twin(&pipeline);
    feed.until_all_copied();
    let mut second = start_twin(&pipeline);
    pipeline.await_members(2);
    sleep(LONGER_THAN_HOLDER_TTL);
    let epoch = || pipeline.cluster.describe(&id)["producerEpoch"].take();
    let idle_epoch = epoch();

    // The first instance pauses for a moment, so that it is still idle when the second asks.
    first.signal("STOP");
    feed.send_backlog();
    wait_until("the second to ask for the id", || {
        !pipeline.proxy.events("delay").is_empty() || epoch() != idle_epoch
    });
    first.signal("CONT");

    feed.keep_behind_until("a second id", || pipeline.ids().len() == 2);
    feed.assert_exact();
    assert_only_the_second_was_hindered(&pipeline, &mut first, &mut second);
}

/// A listener skips a record after ten failures, and its next commit would make that final.
#[test]
fn a_listener_that_has_skipped_records_stays_refused_under_an_override_until_it_restarts() {
    let pipeline = Pipeline::undeclared();
    let (route, proxy, mut feed) = (&pipeline.route, &pipeline.proxy, pipeline.feed());
    let start =
        || SpringListener::start_with_defaults(route, &format!("{}-{}-", route.name, new_uuid()));
    let mut refused = start();
    feed.send(1);
    wait_until("a record to be skipped", || refused.failures().len() > 10);
    assert_eq!(proxy.event("refusal")["reason"], "random_id");

    proxy
        .command(&["override", "--all", "--for", "1h"])
        .assert(0, "");

    feed.send(1);
    proxy.event_with("refusal", "reason", "skipped_records");
    assert_eq!(pipeline.ids(), [""; 0]);
    refused.stop();
    let mut restarted = start();
    feed.assert_exact();
    assert_eq!(restarted.failures(), [""; 0]);
}

fn was_refused(instance: &mut Application) -> bool {
    instance
        .failures()
        .iter()
        .any(|failure| failure.contains(REFUSAL))
}

/// The second of two starts that arrive together first waits for the other's answer.
pub fn is_for_a_duplicate(reason: &Value) -> bool {
    reason == "duplicate_id" || reason == "rival_starting"
}

#[track_caller]
fn assert_only_duplicates(pipeline: &Pipeline) {
    for event in ["delay", "refusal"] {
        let line = pipeline.proxy.event_with(event, "reason", "duplicate_id");
        assert_eq!(line["preset"], Value::Null);
    }
    for start in audit::hindered_starts(&pipeline.proxy) {
        assert!(is_for_a_duplicate(&start["reason"]), "{start}");
    }
}

#[track_caller]
fn assert_only_the_second_was_hindered(
    pipeline: &Pipeline,
    first: &mut Application,
    second: &mut Application,
) {
    assert_eq!(first.failures(), [""; 0]);
    assert!(was_refused(second));
    assert_only_duplicates(pipeline);
}
