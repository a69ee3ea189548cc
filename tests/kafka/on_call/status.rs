//! `fencepost status`, on a cluster of its own so that it has nothing else to tell.

use std::fs;

use serde_json::{Value, json};
use testbed::{Authority, Library, wait_for};

use crate::fixture::clusters::{self, LAX_PAIR};
use crate::fixture::{Fixture, launch, new_uuid};
use crate::on_call::{RANDOM_IDS, each, unwrapped};

/// Waits until so many things need attention.
fn await_attention(fixture: &Fixture, count: usize) -> Value {
    wait_for(&format!("{count} items in the status"), || {
        let attention = fixture.command_json(&["status"])["attention"].take();
        (attention.as_array()?.len() == count).then_some(attention)
    })
}

fn rewrite_policy(fixture: &Fixture, text: &str, event: &str) {
    let before = fixture.proxy.events(event).len();
    fs::write(
        fixture.proxy.folder().join("policy.toml"),
        format!("version = 1\n{text}"),
    )
    .unwrap();
    fixture.proxy.signal("HUP");
    testbed::wait_until(event, || fixture.proxy.events(event).len() > before);
}

#[test]
fn it_tells_what_needs_attention_worst_first_and_for_as_long_as_that_lasts() {
    let fixture = Fixture::on(&clusters::lax(1), "");
    let calm = fixture.proxy.command(&["status"]);
    calm.assert(0, "Nothing needs attention");
    calm.assert(
        0,
        &format!(
            "{}, enforce",
            fixture.proxy.event("started")["policy_hash"]
                .as_str()
                .unwrap()
        ),
    );
    let broker = json!({"node": 0, "address": fixture.cluster.address(0),
        "advertised": fixture.proxy.address(0), "state": "up"});
    assert_eq!(
        fixture.command_json(&["status"])["brokers"],
        json!([broker])
    );

    let id = format!("cart-{}", new_uuid());
    let running = fixture.begin(fixture.client(Library::Librdkafka), &id, &[]);
    rewrite_policy(
        &fixture,
        &format!("{RANDOM_IDS}mode = 'observe'"),
        "policy_loaded",
    );
    let doomed = &await_attention(&fixture, 1)[0];
    assert_eq!(
        [&doomed["severity"], &doomed["reason"]],
        ["notice", "refused_at_next_start"]
    );
    rewrite_policy(&fixture, RANDOM_IDS, "policy_loaded");
    rewrite_policy(&fixture, "[default]\nrandom = 1", "policy_rejected");
    let attention = await_attention(&fixture, 2);
    assert_eq!(each(&attention, "severity"), ["warning"; 2]);
    assert!(
        attention[0]["why"].to_string().contains("policy.toml:3"),
        "{attention}"
    );
    assert!(attention[1]["why"].to_string().contains(&id), "{attention}");
    assert!(fixture.command_json(&["status"])["connections"].as_u64() > Some(0));

    running.kill();
    await_attention(&fixture, 1);
    assert_eq!(
        each(&await_attention(&fixture, 2), "reason"),
        ["abandoned", "policy_rejected"]
    );
    fixture.proxy.command(&["status"]).assert(1, "CRITICAL");

    rewrite_policy(&fixture, "", "policy_loaded");
    fixture.client(Library::Librdkafka).init(&id, &[]).unwrap();
    await_attention(&fixture, 0);
}

#[test]
fn no_command_creates_a_topic_in_a_new_cluster_and_without_that_each_tells_what_the_proxy_saw() {
    let mut cluster = clusters::plan(1, 2).start_unused();
    let proxy = launch(&cluster).ready();
    proxy.command(&["why", "cart"]).assert(0, "no such id");
    proxy
        .command(&["transactions", "--group", "carts"])
        .assert(2, "no group");
    let scan = ["scan", "--upstream", &cluster.bootstrap()];
    proxy.command(&scan).assert(0, "in 0 partitions");
    cluster.create_topic("orders", 1);
    cluster.coordinator_of("cart");
    let mut raw = testbed::Raw::connect(&proxy.address(0));
    let producer = testbed::requests::start(&mut raw, "cart");
    testbed::requests::open(&mut raw, "cart", producer, "orders");

    cluster.kill(0);

    proxy.event("cluster_unreachable");
    proxy.command(&["status"]).assert(1, "NOT READY");
    let listed = proxy.command(&["transactions"]);
    listed.assert(0, "cart (Unconfirmed)");
    listed.assert(0, "Incomplete: a broker's part is missing");
    proxy
        .command(&["abort", "cart", "-y"])
        .assert(1, "its coordinator cannot be asked");
    proxy
        .command(&["why", "cart"])
        .assert(0, "it started as producer id");
}

#[test]
fn a_certificate_that_is_about_to_expire_needs_attention() {
    let certificate = Authority::new("clients").server().toml();
    let fixture = Fixture::with(&LAX_PAIR, "", |launch| {
        launch.config(&format!("[tls]\n{certificate}"))
    });
    let text = unwrapped(&fixture.proxy.command(&["status", "--all"]).stdout);
    assert!(
        text.contains("warning the `server` certificate expires at"),
        "{text}"
    );
}
