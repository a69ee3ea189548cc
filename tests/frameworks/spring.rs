//! Spring Kafka, which needs no preset, and a transaction-id prefix for each instance.

use serde_json::Value;
use testbed::frameworks::{Application, SpringListener, Suffixes};

use crate::scene::{Feed, Scene};

fn listener<'a>(
    scene: &'a Scene,
    instance: &'a str,
    prefix: &'a str,
    suffixes: Suffixes,
) -> SpringListener<'a> {
    SpringListener {
        route: &scene.route,
        instance,
        prefix,
        suffixes,
    }
}

#[test]
fn with_their_own_prefixes_two_instances_copy_exactly_once_across_a_kill() {
    let scene = Scene::undeclared();
    let mut feed = scene.feed();
    let prefixes = ["a", "b"].map(|it| format!("{}-{it}-", scene.route.name));
    let a = listener(&scene, "a", &prefixes[0], Suffixes::Counted);
    let b = listener(&scene, "b", &prefixes[1], Suffixes::Counted);

    let (mut steady, doomed) = (a.start(), b.start());
    feed.until("both to start a producer", || scene.ids().len() == 2);
    feed.until_copied();
    feed.kill_in_a_transaction(doomed, b.prefix);
    let mut restarted = b.start();

    feed.assert_exact();
    scene.assert_untroubled(&mut steady);
    scene.assert_untroubled(&mut restarted);
    scene.assert_suggested(None);
    assert_eq!(scene.proxy.metric("fencepost_findings_total", ""), 0.0);
    assert_eq!(scene.ids(), prefixes.map(|it| it + "0"));
}

#[test]
fn with_one_prefix_and_reused_suffixes_the_fencing_loop_ends_with_one_winner() {
    let scene = Scene::undeclared();
    let mut feed = scene.feed();

    let mut instances = start_twins(&scene, &mut feed, Suffixes::Reused);

    feed.until("a refusal", || instances.iter_mut().any(was_refused));
    let [mut winner, mut loser] = instances;
    if was_refused(&mut winner) {
        (winner, loser) = (loser, winner);
    }
    let (fences, refusals) = (winner.failures(), loser.failures().len());
    let mut written = scene.committed();
    for tries in 1..=3 {
        feed.until("the loser to try again, and the winner to commit", || {
            loser.failures().len() >= refusals + tries && scene.committed() > written
        });
        written = scene.committed();
    }
    assert_eq!(winner.failures(), fences);
    assert!(!was_refused(&mut winner));
    assert_eq!(scene.ids(), [format!("{}-0", scene.route.name)]);
    assert_only_duplicates(&scene);
}

/// There is one takeover, and the recommended policy lets two pass. The output may have gaps: a
/// container that is fenced skips the rest of what it had polled.
#[test]
fn with_one_prefix_and_counted_suffixes_the_fenced_instance_is_reported_as_it_moves_on() {
    let scene = Scene::undeclared();
    let mut feed = scene.feed();

    let [mut first, mut second] = start_twins(&scene, &mut feed, Suffixes::Counted);

    feed.until("a second id", || scene.ids().len() == 2);
    feed.until_copied();
    assert!(!first.failures().is_empty());
    scene.assert_untroubled(&mut second);
    let (finding, name) = (scene.proxy.event("finding"), &scene.route.name);
    assert_eq!(finding["reason"], "shared_prefix");
    assert_eq!(finding["transactional_id"], format!("{name}-1"));
    assert!(finding["why"].to_string().contains(&format!("`{name}-0`")));
}

#[test]
fn with_one_prefix_and_counted_suffixes_reject_keeps_the_first_instance_from_being_fenced() {
    let scene = Scene::with_rule("duplicate_ids = 'reject'");
    let mut feed = scene.feed();

    let [mut first, mut second] = start_twins(&scene, &mut feed, Suffixes::Counted);

    feed.until("a refusal", || was_refused(&mut second));
    feed.assert_exact();
    assert_eq!(first.failures(), [""; 0]);
    assert_eq!(
        scene.ids(),
        [0, 1].map(|it| format!("{}-{it}", scene.route.name))
    );
    assert_only_duplicates(&scene);
}

/// Two instances with one prefix. The first is at work when the second starts.
fn start_twins(scene: &Scene, feed: &mut Feed, suffixes: Suffixes) -> [Application; 2] {
    let prefix = format!("{}-", scene.route.name);
    let first = listener(scene, "a", &prefix, suffixes).start();
    feed.until_copied();
    [first, listener(scene, "b", &prefix, suffixes).start()]
}

fn was_refused(instance: &mut Application) -> bool {
    let refusal = "TransactionalIdAuthorizationException";
    instance.failures().iter().any(|it| it.contains(refusal))
}

#[track_caller]
fn assert_only_duplicates(scene: &Scene) {
    for event in ["delay", "refusal"] {
        let first = scene.proxy.event(event);
        assert_eq!(first["reason"], "duplicate_id");
        assert_eq!(first["preset"], Value::Null);
    }
    let count = |labels| scene.proxy.metric("fencepost_verdicts_total", labels);
    for reason in ["random_id", "producer_id_rate"] {
        assert_eq!(count(reason), 0.0, "{}", scene.proxy.log());
    }
}
