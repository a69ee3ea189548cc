//! The triggers for a producer that keeps its connections, the clamp, and what observe mode tells.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::requests::{end, fresh_init, offered, succeed};
use testbed::{Api, Library, wait_for, wait_until};

use crate::scene::{Scene, Turn, rule};

const AFTER: Duration = Duration::from_secs(2);
const BEAT: Duration = Duration::from_millis(300);

/// The partition was freed by this trigger, within a second of its threshold. The clock started at
/// some time from `earliest` to `latest`.
#[track_caller]
fn assert_freed(scene: &Scene, trigger: &str, earliest: Instant, latest: Instant) {
    let (cluster, topic) = (scene.cluster, &scene.name);
    wait_until("the partition to be free", || {
        cluster.last_stable_offset(topic, 0) > 0
    });
    let (most, least) = (earliest.elapsed(), latest.elapsed());
    println!("{trigger}: freed after {least:?} to {most:?}");
    assert!(
        AFTER <= most && least < AFTER + Duration::from_secs(1),
        "{least:?} to {most:?}"
    );
    let line = scene.proxy.event("abort");
    assert_eq!([&line["outcome"], &line["reason"]], ["aborted", trigger]);
    assert_eq!(line["partitions"], format!("{topic}-0"));
}

fn a_frozen_producer_is_aborted_for_silence(version: u8) {
    let scene = Scene::alone(version, &rule("abort_silent_after = '2s'"));
    let heartbeat = Library::Librdkafka.heartbeat(BEAT);
    let mut producer = scene.in_transaction(Library::Librdkafka, &scene.name, &[&heartbeat]);
    // librdkafka's timers tick once a second.
    sleep(AFTER * 3);

    let frozen = Instant::now();
    producer.signal("STOP");

    assert_freed(&scene, "silent", frozen - Duration::from_secs(1), frozen);
    producer.signal("CONT");
    assert!(producer.commit().unwrap_err().contains("fenced"));
    assert_eq!(scene.committed(), [""; 0]);
}
at_each_version!(a_frozen_producer_is_aborted_for_silence);

fn a_stuck_application_is_aborted_for_writing_nothing(library: Library, version: u8) {
    let scene = Scene::alone(version, &rule("abort_no_writes_after = '2s'"));
    let mut producer = scene.in_transaction(library, &scene.name, &[&library.heartbeat(BEAT)]);
    sleep(AFTER / 2);

    let began = Instant::now();
    producer.send(&scene.name, 0, "last").unwrap();

    assert_freed(&scene, "no_writes", began, Instant::now());
    producer.commit().unwrap_err();
    assert_eq!(scene.committed(), [""; 0]);
}
cases!(a_stuck_application_is_aborted_for_writing_nothing:
    java_at_2(testbed::Library::Java, 2), librdkafka_at_0(testbed::Library::Librdkafka, 0));

fn a_busy_producer_is_aborted_for_never_committing(library: Library, version: u8) {
    let scene = Scene::alone(version, &rule("abort_open_after = '2s'"));
    let mut producer = scene.client(library);
    producer.init(&scene.name, &[]).unwrap();
    producer.begin().unwrap();

    let began = Instant::now();
    producer.send(&scene.name, 0, "first").unwrap();
    let opened = Instant::now();
    wait_for("a write to fail", || {
        producer.send(&scene.name, 0, "more").err()
    });

    assert_freed(&scene, "open", began, opened);
    producer.commit().unwrap_err();
    assert_eq!(scene.committed(), [""; 0]);
}
cases!(a_busy_producer_is_aborted_for_never_committing:
    java_at_0(testbed::Library::Java, 0), librdkafka_at_2(testbed::Library::Librdkafka, 2));

const CLAMP: &str = "max_transaction_timeout = '3s'\nover_timeout = 'clamp'";

fn a_clamped_producer_works_and_its_broker_aborts_it_early(library: Library) {
    let scene = Scene::lax(Turn::shared(), &rule(CLAMP));
    let mut producer = scene.in_transaction(library, &scene.name, &[]);
    producer.commit().unwrap();
    producer.begin().unwrap();
    producer.send(&scene.name, 0, "abandoned").unwrap();

    assert_eq!(scene.committed(), ["open"]);

    let timeout = scene.cluster.describe(&scene.name)["transactionTimeoutMs"].take();
    assert_eq!(timeout, 3_000);
    assert_eq!(scene.proxy.event("clamp")["reason"], "transaction_timeout");
    assert_eq!(scene.proxy.metric("fencepost_verdicts_total", "clamp"), 1.0);
    assert!(scene.proxy.events("abort").is_empty());
}
with_each_client!(a_clamped_producer_works_and_its_broker_aborts_it_early);

#[test]
fn every_version_of_a_start_is_clamped_and_none_in_observe_mode() {
    for (mode, timeout) in [("enforce", 3_000), ("observe", 900_000)] {
        let scene = Scene::lax(Turn::shared(), &rule(&format!("{CLAMP}\nmode = '{mode}'")));
        let mut raw = scene.raw(0);
        let versions = offered(&mut raw, Api::InitProducerId);
        assert_eq!(versions, 0..=6);
        for version in versions {
            let id = format!("{}-v{version}", scene.name);
            succeed(&mut raw, Api::InitProducerId, version, &fresh_init(&id));
            assert_eq!(scene.cluster.describe(&id)["transactionTimeoutMs"], timeout);
        }
        assert_eq!(scene.proxy.event("clamp")["mode"], mode);
    }
}

#[test]
fn observe_mode_tells_of_each_trigger_and_then_that_the_producer_committed() {
    let keys = "mode = 'observe'
        abort_silent_after = '2s'
        abort_no_writes_after = '3s'
        abort_open_after = '4s'";
    let scene = Scene::new(2, &rule(keys));
    let heartbeat = Library::Librdkafka.heartbeat(BEAT);
    let mut producer = scene.in_transaction(Library::Librdkafka, &scene.name, &[&heartbeat]);
    sleep(AFTER * 4);
    producer.signal("STOP");
    let triggers = ["silent", "no_writes", "open"];
    for trigger in triggers {
        let line = scene.proxy.event_with("abort", "reason", trigger);
        assert_eq!(line["outcome"], "observed");
    }
    sleep(AFTER);

    producer.signal("CONT");
    producer.commit().unwrap();

    for trigger in triggers {
        let line = scene.proxy.event_with("hindsight", "reason", trigger);
        assert_eq!(line["outcome"], "committed");
        assert!(line["longest_ms"].as_u64() > Some(3_500), "{line}");
    }
    let committed = scene
        .proxy
        .metric("fencepost_hindsights_total", "committed");
    assert_eq!(committed, 3.0);
    assert_eq!(scene.proxy.events("abort").len(), 3);
}

#[test]
fn observe_mode_tells_how_an_abandoned_transaction_ended() {
    let keys = "mode = 'observe'\nabort_disconnected_after = '1s'";
    let scene = Scene::new(2, &rule(keys));
    let outcomes = ["committed", "rolled_back", "replaced"];
    let ids = outcomes.map(|outcome| format!("{}-{outcome}", scene.name));
    let opened = ids.each_ref().map(|id| scene.open_transaction(id));
    let producers = opened.each_ref().map(|(_, producer)| *producer);
    testbed::crash(opened);
    wait_until("three reports", || scene.proxy.events("abort").len() == 3);

    for (n, (id, outcome)) in ids.iter().zip(outcomes).enumerate() {
        let (api, request) = match outcome {
            "replaced" => (Api::InitProducerId, fresh_init(id)),
            _ => (Api::EndTxn, end(id, producers[n], outcome == "committed")),
        };
        succeed(&mut scene.raw_to_coordinator(id), api, 3, &request);

        let line = scene.proxy.event_with("hindsight", "transactional_id", id);
        assert_eq!(
            [&line["reason"], &line["outcome"]],
            ["disconnected", outcome]
        );
    }
}

#[test]
fn after_a_restart_open_transactions_are_reported_and_only_one_seen_passing_is_aborted() {
    let keys = "abort_disconnected_after = '1s'\nabort_no_writes_after = '4s'";
    let mut scene = Scene::new(2, "");
    let ids = ["returns", "vanished"].map(|id| format!("{}-{id}", scene.name));
    let mut returns = scene.in_transaction(Library::Librdkafka, &ids[0], &[]);
    let (_, vanished) = scene.open_transaction(&ids[1]);

    let policy = format!("version = 1\n{}", rule(keys)).replace("NAME", &scene.name);
    scene.proxy = scene
        .proxy
        .stop("KILL")
        .file("policy.toml", &policy)
        .ready();

    for id in &ids {
        let line = scene.proxy.event_with("found_open", "transactional_id", id);
        assert_eq!(line["partitions"], format!("{}-0", scene.name));
    }
    assert!(scene.proxy.metric("fencepost_found_open_transactions", "") >= 2.0);
    sleep(AFTER * 3);
    assert!(scene.proxy.events("abort").is_empty());

    returns.send(&scene.name, 0, "passing").unwrap();
    assert_eq!(scene.proxy.event("abort")["transactional_id"], ids[0]);
    let commit = end(&ids[1], vanished, true);
    succeed(
        &mut scene.direct_to_coordinator(&ids[1]),
        Api::EndTxn,
        3,
        &commit,
    );
    assert_eq!(scene.committed(), [""; 0]);
}
