//! Spring Kafka, which needs no preset, and a transaction-id prefix for each instance.

use serde_json::Value;
use testbed::frameworks::{Application, SpringListener, Suffixes};

use super::pipeline::{Feed, Pipeline};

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

    let mut instances = start_twins(&pipeline, &mut feed, Suffixes::Reused);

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

/// There is one takeover, and the recommended policy lets two pass. The output may have gaps: a
/// container that is fenced skips the rest of what it had polled.
#[test]
fn with_one_prefix_and_counted_suffixes_the_fenced_instance_is_reported_as_it_moves_on() {
    let pipeline = Pipeline::undeclared();
    let mut feed = pipeline.feed();

    let [mut first, mut second] = start_twins(&pipeline, &mut feed, Suffixes::Counted);

    feed.until("a second id", || pipeline.ids().len() == 2);
    feed.until_copied();
    assert!(!first.failures().is_empty());
    pipeline.assert_untroubled(&mut second);
    let (finding, name) = (pipeline.proxy.event("finding"), &pipeline.route.name);
    assert_eq!(finding["reason"], "shared_prefix");
    assert_eq!(finding["transactional_id"], format!("{name}-1"));
    assert!(finding["why"].to_string().contains(&format!("`{name}-0`")));
}

#[test]
fn with_one_prefix_and_counted_suffixes_reject_keeps_the_first_instance_from_being_fenced() {
    let pipeline = Pipeline::with_rule("duplicate_ids = 'reject'");
    let mut feed = pipeline.feed();

    let [mut first, mut second] = start_twins(&pipeline, &mut feed, Suffixes::Counted);

    feed.until("a refusal", || was_refused(&mut second));
    feed.assert_exact();
    assert_eq!(first.failures(), [""; 0]);
    assert_eq!(
        pipeline.ids(),
        [0, 1].map(|it| format!("{}-{it}", pipeline.route.name))
    );
    assert_only_duplicates(&pipeline);
}

/// Two instances with one prefix. The first is at work when the second starts.
fn start_twins(pipeline: &Pipeline, feed: &mut Feed, suffixes: Suffixes) -> [Application; 2] {
    let prefix = format!("{}-", pipeline.route.name);
    let first = listener(pipeline, "a", &prefix, suffixes).start();
    feed.until_copied();
    [first, listener(pipeline, "b", &prefix, suffixes).start()]
}

fn was_refused(instance: &mut Application) -> bool {
    let refusal = "TransactionalIdAuthorizationException";
    instance.failures().iter().any(|it| it.contains(refusal))
}

#[track_caller]
fn assert_only_duplicates(pipeline: &Pipeline) {
    for event in ["delay", "refusal"] {
        let first = pipeline.proxy.event(event);
        assert_eq!(first["reason"], "duplicate_id");
        assert_eq!(first["preset"], Value::Null);
    }
    let count = |labels| pipeline.proxy.metric("fencepost_verdicts_total", labels);
    for reason in ["random_id", "producer_id_rate"] {
        assert_eq!(count(reason), 0.0, "{}", pipeline.proxy.log());
    }
}
