//! Any replica shows the whole group, and takes an override for it.

use std::fs;

use serde_json::{Value, json};
use testbed::requests::{add_partition, error, fresh_init, open, start};
use testbed::{Api, Browser, Library, Proxy, scratch, wait_for, wait_until};

use crate::scene::*;

fn overrides(replica: &Proxy) -> Vec<Value> {
    let all = replica.api("overrides")["overrides"].take();
    all.as_array()
        .unwrap()
        .iter()
        .map(|it| it["note"].clone())
        .collect()
}

#[test]
fn each_replica_shows_what_happened_on_the_others_even_after_they_have_restarted() {
    let mut scene = Scene::new("");
    let (id, busy) = (scene.name.clone(), format!("{}-busy", scene.name));
    let _producer = scene.in_transaction(Library::Librdkafka, &busy);
    let (mut first, mut second) = (scene.raw(0, 7, &id), scene.raw(1, 8, &id));
    let fenced = start(&mut first, &id);
    open(&mut first, &id, fenced, &id);
    wait_until("the news", || {
        scene.each_metric("fencepost_open_transactions", "") == [2.0; 3]
    });
    start(&mut second, &id);
    assert_eq!(
        error(&first.call(Api::AddPartitionsToTxn, 3, &add_partition(&id, fenced, &id))),
        90
    );

    let explains = |replica: &Proxy| {
        let why = wait_for("the whole story", || {
            let why = replica.command(&["why", &id, "--json"]).json();
            (why["story"].as_array().unwrap().len() == 4).then_some(why)
        });
        assert_eq!(
            [&why["summary"]["reason"], &why["holder"]["source"]],
            ["takeover", "192.0.2.8"]
        );
    };
    for replica in &scene.replicas {
        explains(replica);
        let open = replica
            .command(&["transactions", "--topic", &id, "--json"])
            .json();
        let holder = &open["items"][0]["holder"];
        assert_eq!(holder["client_id"], format!("producer-{busy}"), "{open}");
        assert_eq!(holder["connected"], true);
        let connections = || scene.each_metric("fencepost_connections", "").iter().sum();
        wait_until("the sum", || {
            replica.api("status")["connections"].as_f64() == Some(connections())
        });
    }
    let through = name_of(&scene.replicas[1]);
    let told = scene.replicas[2].command(&["why", &id]).stdout;
    assert!(told.contains(through.as_str().unwrap()), "{told}");

    (0..3).for_each(|at| scene.restart(at, "TERM"));
    explains(&scene.replicas[0]);
    let lines = || scene.events("found_open");
    let surveyed = scene.replicas[2].event("surveyed");
    assert!(
        lines().iter().all(|it| it["transactional_id"] != *busy),
        "{surveyed}"
    );
}

#[test]
fn status_and_the_page_list_the_replicas_and_warn_when_their_policies_differ() {
    let scene = Scene::new("");
    let names = Vec::from_iter(
        scene
            .replicas
            .iter()
            .map(|it| name_of(it).as_str().unwrap().to_owned()),
    );
    let rewrite = |at: usize, text: &str| {
        fs::write(scene.replicas[at].folder().join("policy.toml"), text).unwrap();
        scene.replicas[at].signal("HUP");
    };
    scene.replicas[0]
        .command(&["status"])
        .assert(0, "3, through");

    rewrite(1, "version = 1\n[default]\nrandom_ids = 'reject'");
    rewrite(2, "not a policy");

    let differ = attention(&scene.replicas[0], "policies_differ");
    assert!(
        differ["why"]
            .as_str()
            .unwrap()
            .contains(&format!(" on {}", names[1])),
        "{differ}"
    );
    let rejected = attention(&scene.replicas[0], "policy_rejected")["why"].take();
    assert!(
        rejected
            .as_str()
            .unwrap()
            .starts_with(&format!("on the replica {}", names[2]))
    );
    wait_until("the metric", || {
        scene.each_metric("fencepost_replica_policies", "") == [2.0; 3]
    });
    let (status, browser) = (
        scene.replicas[0].command(&["status"]).stdout,
        Browser::start(),
    );
    println!("{status}");
    browser.open(&scene.replicas[0].admin_url());
    let page = browser.await_text("replicas have different policies");
    assert!(
        names
            .iter()
            .all(|it| status.contains(it) && page.contains(it)),
        "{status}{page}"
    );
    for width in [400, 1_280] {
        browser.resize(width, 400);
        browser.screenshot(&scratch("page-").join(format!("{width}.png")));
        assert!(
            browser
                .eval("document.documentElement.scrollWidth")
                .as_u64()
                <= Some(width)
        );
    }
    assert_eq!(browser.console(), json!([]));
}

#[test]
fn an_override_reaches_every_replica_and_one_that_was_lifted_does_not_come_back() {
    let mut scene = Scene::new("[default]\nallowed_ids = 'none'");
    let id = scene.name.clone();
    let is_refused = |scene: &Scene, at: usize| {
        error(
            &scene
                .raw(at, 7, &id)
                .call(Api::InitProducerId, 4, &fresh_init(&id)),
        ) == 53
    };
    assert!(is_refused(&scene, 2));

    let set = scene.replicas[0].command(&[
        "override", "--all", "--for", "1h", "--note", "first", "--json",
    ]);

    assert_eq!(set.json()["warnings"], json!([]));
    assert!((0..3).all(|at| !is_refused(&scene, at)));
    assert_eq!(scene.replicas[2].event("override")["note"], "first");

    let away = scene.replicas.pop().unwrap().stop("TERM");
    scene.replicas[1]
        .command(&["override", "--all", "--lift"])
        .assert(0, "");
    scene.replicas[1]
        .command(&["override", "--aborts", "--for", "1h", "--note", "second"])
        .assert(0, "");
    scene.replicas.push(away.ready());

    assert!((0..3).all(|at| is_refused(&scene, at)));
    scene.await_whole();
    assert!(scene.replicas.iter().all(|it| overrides(it) == ["second"]));
}
