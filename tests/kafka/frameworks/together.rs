//! Every kind of application at once, undeclared and with default settings, through one proxy that
//! enforces the recommended policy as it ships.
//!
//! All come from one address with no login. So they are one tenant, and share the budget that the
//! function spends.

use std::thread;
use std::time::Duration;

use serde_json::Value;
use testbed::frameworks::{Application, FlinkJob, Naming, StreamsCopy, Worker};
use testbed::{Access, Client, Fleet, Library, PATIENCE, Step};

use super::pipeline::Pipeline;
use super::spring::{REFUSAL, is_for_a_duplicate, join_a_working_twin, start_twin};
use crate::fixture::{audit, schedule};

#[test]
fn only_the_function_and_the_real_duplicate_are_hindered_through_a_kill_and_a_deploy_of_each() {
    schedule::run_alone();
    let function_pipeline = Pipeline::undeclared();
    let (proxy, spring_pipeline) = (&function_pipeline.proxy, function_pipeline.neighbour());
    let others: [fn(&Pipeline); 4] = [streams, connect, flink, plain_libraries];

    thread::scope(|scope| {
        let applications = scope.spawn(|| {
            proxy.event_with("delay", "reason", "producer_id_rate");
            thread::scope(|scope| {
                for application in others {
                    let pipeline = function_pipeline.neighbour();
                    scope.spawn(move || application(&pipeline));
                }
                spring(&spring_pipeline);
            });
        });
        function(&function_pipeline, || applications.is_finished());
    });

    let spring_prefix = format!("{}-", spring_pipeline.route.name);
    let is_springs = |line: &Value| {
        (line["transactional_id"].as_str()).is_some_and(|id| id.starts_with(&spring_prefix))
    };
    let (of_spring, of_others): (Vec<_>, Vec<_>) = audit::hindered_starts(proxy)
        .into_iter()
        .partition(is_springs);
    assert!(!of_spring.is_empty() && !of_others.is_empty());
    for start in of_spring {
        assert!(is_for_a_duplicate(&start["reason"]), "{start}");
    }
    for start in of_others {
        assert!(has_javas_default_client_id(&start), "{start}");
        assert_eq!(start["reason"], "producer_id_rate");
    }
    for finding in proxy.events("finding") {
        assert!(
            is_springs(&finding) || has_javas_default_client_id(&finding),
            "{finding}"
        );
    }
}

/// Only the function makes Java producers that have neither a client id nor a transactional id.
fn has_javas_default_client_id(line: &Value) -> bool {
    let client_id = line["client_id"].as_str().unwrap_or_default();
    (client_id.strip_prefix("producer-")).is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Makes a Java producer for each message, as fast as it may. Its first two processes take nearly all
/// of the hour's 2,000 tokens, and are killed. A smaller one then takes each new token, until the
/// other applications are done.
fn function(pipeline: &Pipeline, is_over: impl Fn() -> bool) {
    let (topic, bootstrap) = (&pipeline.route.name, &pipeline.route.bootstrap);
    let start =
        |invocations| Fleet::start(Library::Java, invocations, bootstrap, &Access::default());
    let mut sent = 0;
    let mut invoke = |process: &mut Fleet| {
        for report in process.run(&[Step::Producer(&[]), Step::Send(topic)]) {
            assert_eq!(report.error, None);
            sent += 1;
        }
    };

    for _ in 0..2 {
        let mut process = start(40);
        (0..24).for_each(|_| invoke(&mut process));
    }
    let mut process = start(4);
    while !is_over() {
        invoke(&mut process);
    }

    assert_eq!(pipeline.cluster.end_offset(topic, 0), sent);
}

#[track_caller]
fn assert_healthy(pipeline: &Pipeline, application: &mut Application) {
    assert_eq!(application.failures(), [""; 0]);
    pipeline.assert_proxied(application);
}

/// `why` names the preset of one of the pipeline's ids, and what showed the framework.
#[track_caller]
fn assert_recognised(pipeline: &Pipeline, preset: &str) {
    let mut recognitions = pipeline
        .ids()
        .into_iter()
        .map(|id| (pipeline.recognised(&id), id));
    let (recognised, id) = recognitions
        .find(|(found, _)| !found.is_null())
        .expect(preset);
    assert_eq!(recognised["preset"], preset);
    assert!(recognised["evidence"].is_string(), "{recognised}");
    pipeline
        .proxy
        .command(&["why", &id])
        .assert(0, "Recognised");
}

fn streams(pipeline: &Pipeline) {
    let (route, mut feed) = (&pipeline.route, pipeline.feed());
    let start = || StreamsCopy { route }.start_with_defaults();

    let first = start();
    feed.until_all_copied();
    feed.kill_in_a_transaction(first, &route.name);
    let mut restarted = start();
    feed.until_all_copied();

    let mut deployed = start();
    pipeline.await_members(2);
    assert_healthy(pipeline, &mut restarted);
    restarted.stop();

    feed.until_all_copied();
    feed.assert_exact();
    assert_healthy(pipeline, &mut deployed);
    assert_recognised(pipeline, "kafka-streams");
}

fn connect(pipeline: &Pipeline) {
    let (route, mut feed) = (&pipeline.route, pipeline.feed());

    let mut first = Worker::start_with_defaults(route);
    first.configure(2);
    feed.until_all_copied();
    feed.kill_in_a_transaction(first.application, &route.name);
    let mut restarted = Worker::start_with_defaults(route).application;
    feed.until_all_copied();

    // In a rolling deploy, the old worker's tasks would wait five minutes for it to come back.
    assert_healthy(pipeline, &mut restarted);
    restarted.stop();
    let mut deployed = Worker::start_with_defaults(route).application;

    feed.assert_exact();
    assert_healthy(pipeline, &mut deployed);
    assert_recognised(pipeline, "kafka-connect");
}

fn flink(pipeline: &Pipeline) {
    let (route, mut feed) = (&pipeline.route, pipeline.feed());
    let mut job = FlinkJob::new(route, Naming::Incrementing);
    job.checkpoint_interval = Duration::from_secs(1);

    let first = job.start();
    feed.until_all_copied();
    feed.kill_in_a_transaction(first, &route.name);
    let mut restored = job.start();
    feed.until_all_copied();

    assert_healthy(pipeline, &mut restored);
    let mut deployed = job.redeploy(restored);

    feed.assert_exact();
    assert_healthy(pipeline, &mut deployed);
    assert_recognised(pipeline, "flink");
}

/// Two instances have one prefix. An instance that is refused an id goes on with the next suffix.
fn spring(pipeline: &Pipeline) {
    let mut feed = pipeline.feed();
    let assert_never_fenced = |instance: &mut Application| {
        for failure in instance.failures() {
            assert!(failure.contains(REFUSAL), "{failure}");
        }
        pipeline.assert_proxied(instance);
    };

    let [mut first, mut second] = join_a_working_twin(pipeline, &mut feed);
    assert_healthy(pipeline, &mut first);
    feed.kill_in_a_transaction(first, &format!("{}-0", pipeline.route.name));
    let mut restarted = start_twin(pipeline);
    feed.until_all_copied();

    assert_never_fenced(&mut second);
    second.stop();
    let mut deployed = start_twin(pipeline);
    pipeline.await_members(2);
    feed.send_backlog();

    feed.until_all_copied();
    feed.assert_exact();
    assert_never_fenced(&mut restarted);
    assert_never_fenced(&mut deployed);
}

/// A transactional producer of each library, with a stable id.
fn plain_libraries(pipeline: &Pipeline) {
    let (topic, bootstrap) = (&pipeline.route.name, &pipeline.route.bootstrap);
    let mut committed = Vec::new();
    for library in Library::MAINSTREAM {
        let mut start = |life: &str| {
            let mut client = Client::start_with_defaults(library, bootstrap);
            let value = format!("{library} {life}");
            client.init(&format!("{topic}-{library}"), &[]).unwrap();
            client.transact(topic, &value).unwrap();
            committed.push(value);
            client
        };

        let mut first = start("first");
        first.begin().unwrap();
        first.send(topic, 0, "cut short").unwrap();
        first.kill();
        let _restarted = start("restarted");

        // The old instance is still connected when the new one starts, as in a rolling deploy.
        start("deployed").exit().unwrap();
    }

    let mut reader = Client::start(Library::Librdkafka, &pipeline.cluster.bootstrap());
    reader.subscribe(topic, topic);
    assert_eq!(reader.poll_values(committed.len(), PATIENCE), committed);
}
