//! `fencepost why` turns each of a client's fencing errors into its cause.

use serde_json::Value;
use testbed::{Access, Client, Library, crash, wait_until};

use crate::fixture::clusters::{LAX_BROKER, LAX_PAIR};
use crate::fixture::{Fixture, launch, new_uuid};
use crate::on_call::{RANDOM_IDS, each, unwrapped};

fn ask_why(fixture: &Fixture) -> Value {
    fixture.command_json(&["why", &fixture.name])
}

fn await_abort(fixture: &Fixture) {
    wait_until("the abort", || {
        fixture.cluster.describe(&fixture.name)["transactionState"] == "CompleteAbort"
    });
}

/// Gives the application's error.
fn fail_to_commit(fixture: &Fixture, client: &mut Client) -> String {
    let sent = client.send(&fixture.name, 0, "late");
    sent.and_then(|()| client.commit()).unwrap_err()
}

#[test]
fn a_crash_that_nothing_has_answered_yet_is_in_the_summary() {
    let fixture = Fixture::on(&LAX_BROKER, "");

    crash(fixture.begin(fixture.client(Library::Librdkafka), &fixture.name, &[]));

    wait_until("the summary", || {
        let summary = ask_why(&fixture)["summary"].to_string();
        summary.contains("its producer has no connection")
    });
}

#[test]
fn a_fenced_producer_learns_when_and_by_which_host() {
    let fixture = Fixture::behind_pod_network(&LAX_BROKER, launch(&LAX_BROKER), "", "");
    let pod = |library, address: &str| {
        let access = Access::default().setting(&format!("client.id={address}"));
        Client::start_with(library, &fixture.bootstrap(), &access)
    };
    let mut old = fixture.begin(pod(Library::Java, "10.0.0.1"), &fixture.name, &[]);
    let _new = fixture.begin(pod(Library::Librdkafka, "10.0.0.2"), &fixture.name, &[]);
    assert_eq!(ask_why(&fixture)["summary"]["reason"], "takeover");

    let error = old.commit().unwrap_err();

    assert!(error.contains("ProducerFencedException"), "{error}");
    let why = ask_why(&fixture);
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
    let text = unwrapped(&fixture.proxy.command(&["why", &fixture.name]).stdout);
    assert!(
        text.contains(&format!("PRODUCER_FENCED: fenced at {minute}")),
        "{text}"
    );
    assert!(
        text.contains("with this id (principal ANONYMOUS, source 10.0.0.2"),
        "{text}"
    );
    assert_eq!(fixture.proxy.event("fenced")["reason"], "takeover");
    let errors = fixture
        .proxy
        .metric("fencepost_fencing_errors_total", "PRODUCER_FENCED");
    assert_eq!(errors, 1.0);
}

fn a_timeout_is_told_before_the_client_notices_and_after_it_has_restarted(library: Library) {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let settings = ["transaction.timeout.ms=4000"];
    let mut client = fixture.begin(fixture.client(library), &fixture.name, &settings);
    await_abort(&fixture);
    assert_eq!(ask_why(&fixture)["summary"]["reason"], "timed_out");
    assert_eq!(
        fixture
            .proxy
            .metric("fencepost_oldest_open_transaction_age_seconds", ""),
        0.0
    );

    fail_to_commit(&fixture, &mut client);
    client.init(&fixture.name, &[]).unwrap();

    let summary = &ask_why(&fixture)["summary"];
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
    fixture
        .proxy
        .command(&["why", &fixture.name])
        .assert(0, "Since then");
    assert_eq!(fixture.proxy.event("finding")["reason"], "near_timeout");
}
cases!(a_timeout_is_told_before_the_client_notices_and_after_it_has_restarted:
    java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka));

#[test]
fn the_proxys_own_abort_is_told_with_its_trigger() {
    let fixture = Fixture::on(
        &LAX_PAIR,
        "[[rule]]\nname = 'short'\nmatch.transactional_id = 'NAME'\nabort_open_after = '2s'",
    );
    let mut client = fixture.begin(fixture.client(Library::Librdkafka), &fixture.name, &[]);
    fixture.proxy.event("abort");

    fail_to_commit(&fixture, &mut client);

    let why = ask_why(&fixture);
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
    let fixture = Fixture::on(&LAX_PAIR, "");
    let oldest = || {
        fixture
            .proxy
            .metric("fencepost_oldest_open_transaction_age_seconds", "")
    };
    crash(fixture.begin(fixture.client(Library::Librdkafka), &fixture.name, &[]));
    assert!(oldest() > 1.0);

    fixture
        .direct_client(Library::Librdkafka)
        .init(&fixture.name, &[])
        .unwrap();

    wait_until("the proxy to hear of it", || oldest() == 0.0);
    assert_eq!(fixture.proxy.metric("fencepost_open_transactions", ""), 0.0);
    let summary = ask_why(&fixture)["summary"].take();
    assert_eq!(summary["reason"], "unexplained");
    assert!(summary["time"].is_null(), "{summary}");
}

#[test]
fn a_refusal_is_told_with_its_fix_and_an_id_with_no_story_says_which_kind_it_is() {
    let fixture = Fixture::on(&LAX_PAIR, RANDOM_IDS);
    let (random, mut client) = (
        format!("cart-{}", new_uuid()),
        fixture.client(Library::Librdkafka),
    );
    assert_eq!(ask_why(&fixture)["summary"]["reason"], "unknown_id");
    fixture
        .direct_client(Library::Librdkafka)
        .init(&fixture.name, &[])
        .unwrap();
    assert_eq!(ask_why(&fixture)["summary"]["reason"], "not_seen");
    client.init(&fixture.name, &[]).unwrap();
    assert_eq!(ask_why(&fixture)["summary"]["reason"], "no_trouble");

    client.init(&random, &[]).unwrap_err();

    let ended = fixture.proxy.command(&["why", &random]);
    ended.assert(0, "refused: the transactional.id holds a UUID");
    ended.assert(0, "such as `cart-0`");
}

#[test]
fn a_budget_that_holds_new_ids_back_is_no_part_of_a_running_siblings_story() {
    let fixture = Fixture::on(&LAX_PAIR, "[default]\ntransactional_id_rate = '1/h'");
    let [running, new, newer] = [0, 1, 2].map(|n| format!("{}-{n}", fixture.name));
    let _running = fixture.open_transaction_as(&running, "raw");
    let mut held = Vec::new();
    for id in [&new, &newer] {
        held.push(fixture.raw_to_coordinator(id));
        let start = testbed::requests::fresh_init(id);
        held.last_mut()
            .unwrap()
            .send(testbed::Api::InitProducerId, 4, &start);
    }
    wait_until("both delays", || {
        fixture.proxy.api("verdicts")["items"][0]["count"] == 2
    });

    let reason = |id: &str| fixture.command_json(&["why", id])["summary"]["reason"].take();
    let delayed = "transactional_id_rate";
    assert_eq!(
        [reason(&running), reason(&new), reason(&newer)],
        ["no_trouble", delayed, delayed]
    );
}

#[test]
fn a_timeout_that_spans_a_restart_of_the_proxy_is_told_by_the_coordinator() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let settings = ["transaction.timeout.ms=3000"];
    let mut client = fixture.begin(
        fixture.client(Library::Librdkafka),
        &fixture.name,
        &settings,
    );
    let proxy = fixture.proxy.stop("KILL").ready();
    let fixture = Fixture { proxy, ..fixture };
    await_abort(&fixture);

    fail_to_commit(&fixture, &mut client);

    let summary = &ask_why(&fixture)["summary"];
    assert_eq!(summary["reason"], "unseen");
    assert!(
        summary["why"].to_string().contains("timed out after 3s"),
        "{summary}"
    );
}
