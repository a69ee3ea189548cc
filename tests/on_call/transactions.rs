//! `fencepost transactions`: who is blocking my consumers?

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::requests::{end, open, produce_in, start, succeed};
use testbed::{Api, Cluster, Library, Raw, crash, wait_for, wait_until};

use crate::scene::*;

const OWNED: &str = "[[rule]]\nname = 'team'\nmatch.transactional_id = 'NAME*'\nowner = '#team'";

impl Scene {
    fn blocking(&self, filter: &str, name: &str) -> Value {
        self.json(&["transactions", filter, name])["items"].take()
    }
}

#[test]
fn each_is_listed_oldest_first_with_its_owner_and_what_it_holds_back() {
    let scene = Scene::new(OWNED);
    let [java, dead, direct] = ["java", "dead", "direct"].map(|it| format!("{}-{it}", scene.name));
    let mut first = scene.begin(scene.client(Library::Java), &java, &[]);
    first.send(&scene.name, 1, "open").unwrap();
    crash(scene.begin(scene.client(Library::Librdkafka), &dead, &[]));
    let mut third = scene.begin(scene.direct(Library::Librdkafka), &direct, &[]);
    (0..4).for_each(|_| third.send(&scene.name, 0, "more").unwrap());

    let open = scene.blocking("--topic", &scene.name);

    assert_eq!(each(&open, "transactional_id"), [&*java, &dead, &direct]);
    assert_eq!(each(&open, "held_back"), [7 + 1, 6, 5]);
    let [end, stable] = [
        scene.cluster.end_offset(&scene.name, 0),
        scene.cluster.last_stable_offset(&scene.name, 0),
    ];
    let expected = json!({"topic": scene.name, "partition": 0, "start_offset": stable, "held_back": end - stable});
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

    let table = scene
        .proxy
        .command(&["transactions", "--topic", &scene.name])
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
        scene.blocking("--topic", &scene.name)[2].is_null()
    });
}

fn a_group_is_blocked_by_its_topics_before_it_has_any_offset(protocol: &str) {
    let (scene, other) = (Scene::new(""), Scene::new(""));
    let _unrelated = other.open(&other.name, "raw");
    let _producer = scene.begin(scene.client(Library::Librdkafka), &scene.name, &[]);
    let mut consumer = scene.client(Library::Librdkafka);
    consumer.subscribe_with(
        &scene.name,
        &scene.name,
        &[&format!("group.protocol={protocol}")],
    );
    wait_until("the group to form", || {
        consumer.poll(1, Duration::from_millis(100));
        !consumer.assignment().is_empty()
    });

    let open = scene.blocking("--group", &scene.name);

    assert_eq!(each(&open, "transactional_id"), [&*scene.name]);
}
cases!(a_group_is_blocked_by_its_topics_before_it_has_any_offset: classic("classic"), newer("consumer"));

#[test]
fn a_group_is_blocked_by_a_transaction_that_has_its_offsets_and_is_known_by_them_once_empty() {
    let scene = Scene::new("");
    for group in ["a", "b", "ü"].map(|it| format!("{}-{it}", scene.name)) {
        let mut client = scene.client(Library::Java);
        client.subscribe(&group, &scene.name);
        wait_until("the group to form", || {
            client.poll(1, Duration::from_millis(100));
            !client.assignment().is_empty()
        });
        client.init(&group, &[]).unwrap();
        client.begin().unwrap();
        client.send_offset(&scene.name, 0, 0).unwrap();

        let open = scene.blocking("--group", &group);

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
            scene.blocking("--group", &group) == json!([])
        });
    }
}

#[test]
fn a_name_that_is_misspelt_does_not_pass_for_one_that_nothing_blocks() {
    let scene = Scene::new("");
    let run = |filter, name| scene.proxy.command(&["transactions", filter, name]);
    run("--topic", &scene.name).assert(0, "No open transaction");
    run("--topic", "no-such").assert(2, "the cluster has no topic `no-such`");
    run("--topic", "no such").assert(2, "a topic's name has");
    run("--group", "no-such").assert(2, "the cluster has no group `no-such`");
}

#[test]
fn one_that_hangs_is_listed_until_the_moment_that_it_is_aborted() {
    let before = Scene::new("");
    before.hang(&before.name);
    let proxy = launch(&before.cluster).ready();
    let scene = Scene { proxy, ..before };
    let fix = scene.proxy.event_with("hanging", "topic", &scene.name)["fix"].take();

    let open = wait_for("it to be listed", || {
        scene.blocking("--topic", &scene.name).get(0).cloned()
    });

    assert_eq!(
        (&open["state"], &open["held_back"]),
        (&json!("Hanging"), &json!(1))
    );
    scene
        .proxy
        .command(&["status"])
        .assert(1, "give each to `fencepost abort`");
    let (upstream, words) = (
        scene.cluster.bootstrap(),
        fix.as_str().unwrap().split(' ').skip(1),
    );
    let abort = Vec::from_iter(words.chain(["--yes", "--upstream", &upstream]));
    scene.proxy.command(&abort).assert(0, "Aborted");
    wait_until("it to go", || {
        scene.blocking("--topic", &scene.name) == json!([])
    });
    assert!(
        scene.proxy.events("hanging_ended").is_empty(),
        "it took another pass"
    );
}

#[test]
fn pages_miss_none_and_repeat_none_though_earlier_ones_end() {
    let scene = Scene::new("");
    let ids: Vec<_> = (0..5).map(|n| format!("{}-{n}", scene.name)).collect();
    let mut open: Vec<_> = ids.iter().map(|id| scene.open(id, "raw")).collect();
    let route = format!("transactions?topic={}&limit=2", scene.name);

    let mut page = scene.proxy.api(&route);
    let (raw, producer) = &mut open[0];
    succeed(raw, Api::EndTxn, 3, &end(&ids[0], *producer, true));
    wait_until("it to go", || scene.proxy.api(&route)["total"] == 4);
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
        page = scene.proxy.api(&format!("{route}&after={next}"));
    }

    assert_eq!(listed, ids);
    let few = scene
        .proxy
        .command(&["transactions", "--topic", &scene.name, "--limit", "3"]);
    few.assert(0, "the oldest 3 of 4");
}

#[test]
fn a_strangers_text_stays_text_in_the_terminal_the_log_and_the_metrics() {
    let scene = Scene::new("");
    let id = format!("{HOSTILE}{}", scene.name);
    let (mut fenced, producer) = scene.open(&id, HOSTILE);
    let _holder = scene.open(&id, HOSTILE);
    fenced.call(Api::EndTxn, 3, &end(&id, producer, true));
    scene.proxy.event("fenced");

    for command in [&["transactions", "--topic", &scene.name][..], &["why", &id]] {
        let text = scene.proxy.command(command);
        text.assert(0, r"document.title=1>\u{1b}[2J\u{202e}");
        assert_printable(&text.stdout);
        assert_printable(&scene.proxy.command(&[command, &["--json"]].concat()).stdout);
    }
    assert_eq!(scene.json(&["why", &id])["story"][0]["client_id"], HOSTILE);
    assert!(!scene.proxy.log().contains('\u{1b}'));
    let (_, metrics) = scene.proxy.get("/metrics").unwrap();
    assert!(
        !metrics.contains("img") && !metrics.contains(&scene.name),
        "{metrics}"
    );
}

#[test]
fn those_whose_coordinator_is_frozen_or_away_are_still_listed_and_the_gap_is_named() {
    let mut cluster = Cluster::plan(1, 2).start();
    cluster.add_broker(1);
    cluster.reassign("__transaction_state", &[vec![0], vec![1], vec![0]]);
    let mut scene = Scene::on(cluster.into(), "", |launch| launch);
    let id_at = |name: &str, node| {
        let mut ids = (0..).map(|n| format!("{name}-{n}"));
        ids.find(|id| scene.cluster.coordinator_of(id) == node)
            .unwrap()
    };
    let _open = [0, 1].map(|node| scene.open(&id_at("proxied", node), "raw"));
    let (id, mut raw) = (id_at("direct", 1), Raw::connect(&scene.cluster.address(1)));
    scene.cluster.create_topic("orders", 1);
    let direct = start(&mut raw, &id);
    open(&mut raw, &id, direct, "orders");
    let write = produce_in(&scene.cluster, &id, direct, "orders", 0);
    succeed(
        &mut Raw::connect(&scene.cluster.address(0)),
        Api::Produce,
        9,
        &write,
    );
    let assert_gap = |scene: &Scene, words: &str| {
        let listed = wait_for(words, || {
            Some(scene.json(&["transactions"])).filter(|it| it["gaps"].to_string().contains(words))
        });
        assert_eq!(each(&listed["items"], "state"), ["Ongoing", "Unconfirmed"]);
        assert!(
            scene.proxy.api("status")["attention"]
                .to_string()
                .contains("incomplete")
        );
    };

    thread::scope(|scope| {
        scope.spawn(|| scene.cluster.stall(1, Duration::from_secs(14)));
        assert_gap(&scene, "sent no response");
    });
    Arc::get_mut(&mut scene.cluster).unwrap().stop(1);
    assert_gap(&scene, "has no leader");

    let blocking = scene.blocking("--topic", "orders");
    assert_eq!(each(&blocking, "producer_id"), [direct.0]);
    assert_eq!(each(&blocking, "held_back"), [1]);
}
