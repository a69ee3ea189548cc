//! `fencepost transactions`: who is blocking my consumers?

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::requests::{add_offsets, end, offset_commit, open, produce_in, start, succeed};
use testbed::{Api, Library, Raw, crash, wait_for, wait_until};

use crate::fixture::clusters::{self, LAX_PAIR};
use crate::fixture::{Fixture, launch};
use crate::on_call::{HOSTILE, assert_printable, each};

const OWNED: &str = "[[rule]]\nname = 'team'\nmatch.transactional_id = 'NAME*'\nowner = '#team'";

fn blocking(fixture: &Fixture, filter: &str, name: &str) -> Value {
    fixture.command_json(&["transactions", filter, name])["items"].take()
}

#[test]
fn each_is_listed_oldest_first_with_its_owner_and_what_it_holds_back() {
    let fixture = Fixture::on(&LAX_PAIR, OWNED);
    let [java, dead, direct] =
        ["java", "dead", "direct"].map(|it| format!("{}-{it}", fixture.name));
    let mut first = fixture.begin(fixture.client(Library::Java), &java, &[]);
    first.send(&fixture.name, 1, "open").unwrap();
    crash(fixture.begin(fixture.client(Library::Librdkafka), &dead, &[]));
    let mut third = fixture.begin(fixture.direct_client(Library::Librdkafka), &direct, &[]);
    (0..4).for_each(|_| third.send(&fixture.name, 0, "more").unwrap());

    let open = blocking(&fixture, "--topic", &fixture.name);

    assert_eq!(each(&open, "transactional_id"), [&*java, &dead, &direct]);
    assert_eq!(each(&open, "held_back"), [7 + 1, 6, 5]);
    let [end, stable] = [
        fixture.cluster.end_offset(&fixture.name, 0),
        fixture.cluster.last_stable_offset(&fixture.name, 0),
    ];
    let expected = json!({"topic": fixture.name, "partition": 0, "start_offset": stable, "held_back": end - stable});
    assert_eq!(open[0]["partitions"][0], expected);
    let holder = &open[0]["holder"];
    assert_eq!(
        holder["software"],
        format!("apache-kafka-java {}", first.version())
    );
    assert_eq!(
        [&holder["owner"], &holder["source"]],
        ["#team", "127.0.0.1"]
    );
    assert_eq!(
        [&holder["connected"], &open[1]["holder"]["connected"]],
        [true, false]
    );
    assert_eq!(open[2]["holder"], Value::Null);

    let table = fixture
        .proxy
        .command(&["transactions", "--topic", &fixture.name])
        .stdout;
    let column = table.find("HOLDS BACK").unwrap();
    let cells = table
        .lines()
        .skip(1)
        .take(3)
        .map(|line| &line[column..=column]);
    assert_eq!(Vec::from_iter(cells), ["8", "6", "5"], "{table}");
    assert!(
        table.contains("ago, disconnected") && table.contains("no source"),
        "{table}"
    );

    first.commit().unwrap();
    wait_until("it to leave the list", || {
        blocking(&fixture, "--topic", &fixture.name)[2].is_null()
    });
}

fn a_group_is_blocked_by_its_topics_before_it_has_any_offset(protocol: &str) {
    let (fixture, other) = (Fixture::on(&LAX_PAIR, ""), Fixture::on(&LAX_PAIR, ""));
    let _unrelated = other.open_transaction_as(&other.name, "raw");
    let _producer = fixture.begin(fixture.client(Library::Librdkafka), &fixture.name, &[]);
    let mut consumer = fixture.client(Library::Librdkafka);
    consumer.subscribe_with(
        &fixture.name,
        &fixture.name,
        &[&format!("group.protocol={protocol}")],
    );
    wait_until("the group to form", || {
        consumer.poll(1, Duration::from_millis(100));
        !consumer.assignment().is_empty()
    });

    let open = blocking(&fixture, "--group", &fixture.name);

    assert_eq!(each(&open, "transactional_id"), [&*fixture.name]);
}
cases!(a_group_is_blocked_by_its_topics_before_it_has_any_offset: classic("classic"), newer("consumer"));

#[test]
fn a_group_is_blocked_by_a_transaction_that_has_its_offsets_and_is_known_by_them_once_empty() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    for group in ["a", "b", "ü"].map(|it| format!("{}-{it}", fixture.name)) {
        let mut client = fixture.client(Library::Java);
        client.subscribe(&group, &fixture.name);
        wait_until("the group to form", || {
            client.poll(1, Duration::from_millis(100));
            !client.assignment().is_empty()
        });
        client.init(&group, &[]).unwrap();
        client.begin().unwrap();
        client.send_offset(&fixture.name, 0, 0).unwrap();

        let open = blocking(&fixture, "--group", &group);

        let at = each(&open, "transactional_id")
            .iter()
            .position(|id| **id == group);
        assert_eq!(
            open[at.unwrap()]["partitions"][0]["topic"],
            "__consumer_offsets"
        );
        client.commit().unwrap();
        client.leave();
        wait_until("nothing to block it", || {
            blocking(&fixture, "--group", &group) == json!([])
        });
    }
}

#[test]
fn a_group_that_has_only_pending_offsets_is_found() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let name = &fixture.name;
    let (mut raw, producer) = fixture.open_transaction(name);
    succeed(
        &mut raw,
        Api::AddOffsetsToTxn,
        3,
        &add_offsets(name, producer),
    );
    let commit = offset_commit(&fixture.cluster, name, producer, name);
    succeed(
        &mut fixture.raw(fixture.cluster.group_coordinator_of(name)),
        Api::TxnOffsetCommit,
        3,
        &commit,
    );

    let open = blocking(&fixture, "--group", name);

    let own = open
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["transactional_id"] == **name);
    assert!(each(&own.unwrap()["partitions"], "topic").contains(&&json!("__consumer_offsets")));
}

#[test]
fn a_name_that_is_misspelt_does_not_pass_for_one_that_nothing_blocks() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let run = |filter, name| fixture.proxy.command(&["transactions", filter, name]);
    run("--topic", &fixture.name).assert(0, "No open transaction");
    run("--topic", "no-such").assert(2, "the cluster has no topic `no-such`");
    run("--topic", "no such").assert(2, "a topic's name has");
    run("--group", "no-such").assert(2, "the cluster has no group `no-such`");
}

#[test]
fn one_that_hangs_is_listed_until_the_moment_that_it_is_aborted() {
    let before = Fixture::on(&LAX_PAIR, "");
    before.hang(&before.name);
    let proxy = launch(&before.cluster).ready();
    let fixture = Fixture { proxy, ..before };
    let fix = fixture.proxy.event_with("hanging", "topic", &fixture.name)["fix"].take();

    let open = wait_for("it to be listed", || {
        blocking(&fixture, "--topic", &fixture.name).get(0).cloned()
    });

    assert_eq!(
        (&open["state"], &open["held_back"]),
        (&json!("Hanging"), &json!(1))
    );
    fixture
        .proxy
        .command(&["status"])
        .assert(1, fix.as_str().unwrap());
    let (upstream, words) = (
        fixture.cluster.bootstrap(),
        fix.as_str().unwrap().split(' ').skip(1),
    );
    let abort = Vec::from_iter(words.chain(["--yes", "--upstream", &upstream]));
    fixture.proxy.command(&abort).assert(0, "Aborted");
    wait_until("it to go", || {
        blocking(&fixture, "--topic", &fixture.name) == json!([])
    });
    assert!(
        fixture.proxy.events("hanging_ended").is_empty(),
        "it took another pass"
    );
}

#[test]
fn pages_miss_none_and_repeat_none_though_earlier_ones_end() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let ids: Vec<_> = (0..5).map(|n| format!("{}-{n}", fixture.name)).collect();
    let mut open: Vec<_> = ids
        .iter()
        .map(|id| fixture.open_transaction_as(id, "raw"))
        .collect();
    let route = format!("transactions?topic={}&limit=2", fixture.name);

    let mut page = fixture.proxy.api(&route);
    let (raw, producer) = &mut open[0];
    succeed(raw, Api::EndTxn, 3, &end(&ids[0], *producer, true));
    wait_until("it to go", || fixture.proxy.api(&route)["total"] == 4);
    let mut listed: Vec<Value> = Vec::new();
    loop {
        listed.extend(
            each(&page["items"], "transactional_id")
                .into_iter()
                .cloned(),
        );
        let Some(next) = page["next"].as_str() else {
            break;
        };
        page = fixture.proxy.api(&format!("{route}&after={next}"));
    }

    assert_eq!(listed, ids);
    let few = fixture
        .proxy
        .command(&["transactions", "--topic", &fixture.name, "--limit", "3"]);
    few.assert(0, "the oldest 3 of 4");
}

#[test]
fn a_strangers_text_stays_text_in_the_terminal_the_log_and_the_metrics() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let id = format!("{HOSTILE}{}", fixture.name);
    let (mut fenced, producer) = fixture.open_transaction_as(&id, HOSTILE);
    let _holder = fixture.open_transaction_as(&id, HOSTILE);
    fenced.call(Api::EndTxn, 3, &end(&id, producer, true));
    fixture.proxy.event("fenced");

    for command in [
        &["transactions", "--topic", &fixture.name][..],
        &["why", &id],
    ] {
        let text = fixture.proxy.command(command);
        text.assert(0, r"document.title=1>\u{1b}[2J\u{202e}");
        assert_printable(&text.stdout);
        assert_printable(
            &fixture
                .proxy
                .command(&[command, &["--json"]].concat())
                .stdout,
        );
    }
    assert_eq!(
        fixture.command_json(&["why", &id])["story"][0]["client_id"],
        HOSTILE
    );
    assert!(!fixture.proxy.log().contains('\u{1b}'));
    let (_, metrics) = fixture.proxy.get("/metrics").unwrap();
    assert!(
        !metrics.contains("img") && !metrics.contains(&fixture.name),
        "{metrics}"
    );
}

#[test]
fn those_whose_coordinator_is_frozen_or_away_are_still_listed_and_the_gap_is_named() {
    let mut cluster = clusters::plan(1, 2).start();
    cluster.add_broker(1);
    cluster.reassign("__transaction_state", &[vec![0], vec![1], vec![0]]);
    let mut fixture = Fixture::on(&cluster.into(), "");
    let id_at = |name: &str, node| {
        let mut ids = (0..).map(|n| format!("{name}-{n}"));
        ids.find(|id| fixture.cluster.coordinator_of(id) == node)
            .unwrap()
    };
    let _open = [0, 1].map(|node| fixture.open_transaction_as(&id_at("proxied", node), "raw"));
    let (id, mut raw) = (
        id_at("direct", 1),
        Raw::connect(&fixture.cluster.address(1)),
    );
    fixture.cluster.create_topic("orders", 1);
    let direct = start(&mut raw, &id);
    open(&mut raw, &id, direct, "orders");
    let write = produce_in(&fixture.cluster, &id, direct, "orders", 0);
    succeed(
        &mut Raw::connect(&fixture.cluster.address(0)),
        Api::Produce,
        9,
        &write,
    );
    let assert_gap = |fixture: &Fixture, words: &str| {
        let listed = wait_for(words, || {
            Some(fixture.command_json(&["transactions"]))
                .filter(|it| it["gaps"].to_string().contains(words))
        });
        assert_eq!(each(&listed["items"], "state"), ["Ongoing", "Unconfirmed"]);
        assert!(
            fixture.proxy.api("status")["attention"]
                .to_string()
                .contains("incomplete")
        );
    };

    thread::scope(|scope| {
        scope.spawn(|| fixture.cluster.stall(1, Duration::from_secs(14)));
        assert_gap(&fixture, "sent no response");
    });
    Arc::get_mut(&mut fixture.cluster).unwrap().stop(1);
    assert_gap(&fixture, "has no leader");

    let blocking = blocking(&fixture, "--topic", "orders");
    assert_eq!(each(&blocking, "producer_id"), [direct.0]);
    assert_eq!(each(&blocking, "held_back"), [1]);
}
