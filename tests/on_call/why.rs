//! `fencepost why` turns each of a client's fencing errors into its cause.

use serde_json::Value;
use testbed::{Access, Client, Library, PodNetwork, crash, wait_until};

use crate::scene::*;

impl Scene {
    fn why(&self) -> Value {
        self.json(&["why", &self.name])
    }

    fn await_abort(&self) {
        wait_until("the abort", || {
            self.cluster.describe(&self.name)["transactionState"] == "CompleteAbort"
        });
    }

    /// Gives the application's error.
    fn fail_to_commit(&self, client: &mut Client) -> String {
        let sent = client.send(&self.name, 0, "late");
        sent.and_then(|()| client.commit()).unwrap_err()
    }
}

#[test]
fn a_fenced_producer_learns_when_and_by_which_host() {
    let mut network = None;
    let scene = Scene::on(cluster(1), "", |launch| {
        let config = network.insert(PodNetwork::before(&launch)).config();
        launch.config(&config)
    });
    let pod = |library, address: &str| {
        let access = Access::default().setting(&format!("client.id={address}"));
        Client::start_with(library, &network.as_ref().unwrap().bootstrap(), &access)
    };
    let mut old = scene.begin(pod(Library::Java, "10.0.0.1"), &scene.name, &[]);
    let _new = scene.begin(pod(Library::Librdkafka, "10.0.0.2"), &scene.name, &[]);
    assert_eq!(scene.why()["summary"]["reason"], "takeover");

    let error = old.commit().unwrap_err();

    assert!(error.contains("ProducerFencedException"), "{error}");
    let why = scene.why();
    assert_eq!(
        each(&why["story"], "event"),
        ["fenced", "start", "takeover", "start"]
    );
    assert_eq!(
        each(&why["story"], "source"),
        ["10.0.0.1", "10.0.0.2", "10.0.0.2", "10.0.0.1"]
    );
    assert_eq!(why["holder"]["source"], "10.0.0.2");
    assert_eq!(why["coordinator"]["state"], "Ongoing");
    let minute = &why["holder"]["since"].as_str().unwrap()[..16];
    let text = unwrapped(&scene.proxy.command(&["why", &scene.name]).stdout);
    assert!(
        text.contains(&format!("PRODUCER_FENCED: fenced at {minute}")),
        "{text}"
    );
    assert!(
        text.contains("with this id (principal ANONYMOUS, source 10.0.0.2"),
        "{text}"
    );
    assert_eq!(scene.proxy.event("fenced")["reason"], "takeover");
    let errors = scene
        .proxy
        .metric("fencepost_fencing_errors_total", "PRODUCER_FENCED");
    assert_eq!(errors, 1.0);
}

fn a_timeout_is_told_before_the_client_notices_and_after_it_has_restarted(library: Library) {
    let scene = Scene::new("");
    let settings = ["transaction.timeout.ms=4000"];
    let mut client = scene.begin(scene.client(library), &scene.name, &settings);
    scene.await_abort();
    assert_eq!(scene.why()["summary"]["reason"], "timed_out");
    assert_eq!(
        scene
            .proxy
            .metric("fencepost_oldest_open_transaction_age_seconds", ""),
        0.0
    );

    scene.fail_to_commit(&mut client);
    client.init(&scene.name, &[]).unwrap();

    let summary = &scene.why()["summary"];
    assert_eq!(summary["reason"], "timed_out", "{summary}");
    assert!(
        summary["why"].to_string().contains("taking over 4s"),
        "{summary}"
    );
    assert!(
        summary["fix"]
            .to_string()
            .contains("transaction.timeout.ms")
    );
    scene
        .proxy
        .command(&["why", &scene.name])
        .assert(0, "Since then");
    assert_eq!(scene.proxy.event("finding")["reason"], "near_timeout");
}
cases!(a_timeout_is_told_before_the_client_notices_and_after_it_has_restarted:
    java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka));

#[test]
fn the_proxys_own_abort_is_told_with_its_trigger() {
    let scene = Scene::new(
        "[[rule]]\nname = 'short'\nmatch.transactional_id = 'NAME'\nabort_open_after = '2s'",
    );
    let mut client = scene.begin(scene.client(Library::Librdkafka), &scene.name, &[]);
    scene.proxy.event("abort");

    scene.fail_to_commit(&mut client);

    let why = scene.why();
    assert_eq!(each(&why["story"], "reason")[..2], ["aborted", "open"]);
    assert_eq!(why["summary"]["reason"], "open");
    assert!(
        why["summary"]["fix"]
            .to_string()
            .contains("abort_open_after")
    );
}

#[test]
fn a_producer_that_goes_round_the_proxy_is_blamed_on_nobody_and_raises_no_alert() {
    let scene = Scene::new("");
    let oldest = || {
        scene
            .proxy
            .metric("fencepost_oldest_open_transaction_age_seconds", "")
    };
    crash(scene.begin(scene.client(Library::Librdkafka), &scene.name, &[]));
    assert!(oldest() > 1.0);

    scene
        .direct(Library::Librdkafka)
        .init(&scene.name, &[])
        .unwrap();

    wait_until("the proxy to hear of it", || oldest() == 0.0);
    assert_eq!(scene.proxy.metric("fencepost_open_transactions", ""), 0.0);
    let summary = scene.why()["summary"].take();
    assert_eq!(summary["reason"], "unexplained");
    assert!(summary["time"].is_null(), "{summary}");
}

#[test]
fn a_refusal_is_told_with_its_fix_and_an_id_with_no_story_says_which_kind_it_is() {
    let scene = Scene::new(RANDOM_IDS);
    let (random, mut client) = (format!("cart-{UUID}"), scene.client(Library::Librdkafka));
    assert_eq!(scene.why()["summary"]["reason"], "unknown_id");
    scene
        .direct(Library::Librdkafka)
        .init(&scene.name, &[])
        .unwrap();
    assert_eq!(scene.why()["summary"]["reason"], "not_seen");
    client.init(&scene.name, &[]).unwrap();
    assert_eq!(scene.why()["summary"]["reason"], "no_trouble");

    client.init(&random, &[]).unwrap_err();

    let ended = scene.proxy.command(&["why", &random]);
    ended.assert(0, "refused: the transactional.id holds a UUID");
    ended.assert(0, "such as `cart-0`");
}

#[test]
fn a_budget_that_holds_new_ids_back_is_no_part_of_a_running_siblings_story() {
    let scene = Scene::new("[default]\ntransactional_id_rate = '1/h'");
    let [running, new, newer] = [0, 1, 2].map(|n| format!("{}-{n}", scene.name));
    let _running = scene.open(&running, "raw");
    let mut held = Vec::new();
    for id in [&new, &newer] {
        held.push(scene.raw(id));
        let start = testbed::requests::fresh_init(id);
        held.last_mut()
            .unwrap()
            .send(testbed::Api::InitProducerId, 4, &start);
    }
    wait_until("both delays", || {
        scene.proxy.api("verdicts")["items"][0]["count"] == 2
    });

    let reason = |id: &str| scene.json(&["why", id])["summary"]["reason"].take();
    let delayed = "transactional_id_rate";
    assert_eq!(
        [reason(&running), reason(&new), reason(&newer)],
        ["no_trouble", delayed, delayed]
    );
}

#[test]
fn a_timeout_that_spans_a_restart_of_the_proxy_is_told_by_the_coordinator() {
    let scene = Scene::new("");
    let settings = ["transaction.timeout.ms=3000"];
    let mut client = scene.begin(scene.client(Library::Librdkafka), &scene.name, &settings);
    let proxy = scene.proxy.stop("KILL").ready();
    let scene = Scene { proxy, ..scene };
    scene.await_abort();

    scene.fail_to_commit(&mut client);

    let summary = &scene.why()["summary"];
    assert_eq!(summary["reason"], "unseen");
    assert!(
        summary["why"].to_string().contains("timed out after 3s"),
        "{summary}"
    );
}
