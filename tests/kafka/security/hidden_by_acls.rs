//! What ACLs hide from the proxy's login is unknown in every output, and never zero.

use serde_json::{Value, json};
use testbed::requests::{open, produce_in, start, succeed};
use testbed::{Api, Proxy, Raw, wait_until};

use crate::fixture::acls::{Resource, Right, allow, deny};
use crate::fixture::await_attention;
use crate::fixture::secured::{SECURED, launch, launch_as, topic};

fn scanner(user: &str) -> Proxy {
    let upstream = SECURED.cluster.address_on("SASL", 0);
    let config = format!("upstream = '{upstream}'\n[scan]\ninterval = '1s'");
    launch_as(user, &config).ready()
}

fn gauge(proxy: &Proxy, name: &str) -> Option<i64> {
    let value = proxy.metric_if_present(&format!("fencepost_{name}"), "");
    value.map(|value| value as i64)
}

#[track_caller]
fn assert_blind_for_lack_of(proxy: &Proxy, acl: &str) {
    assert_eq!(gauge(proxy, "hanging_transactions"), None);
    await_attention(proxy, "scan_incomplete", acl);
    assert_eq!(gauge(proxy, "hanging_transactions"), None);
    assert_eq!(gauge(proxy, "scan_blind"), Some(1));
    assert_eq!(proxy.api("status")["hanging_transactions"], Value::Null);
    assert!(proxy.api("transactions")["gaps"].to_string().contains(acl));
}

#[test]
fn a_scan_that_acls_blind_counts_nothing_and_status_names_each_acl_that_it_lacks() {
    let (cluster, name, user) = (&SECURED.cluster, topic(), "scanner");
    let grant = |right, resource, name| allow(cluster, user, right, resource, name);
    grant(Right::Describe, Resource::TransactionalId, "*");
    grant(Right::Write, Resource::TransactionalId, &name);
    let mut raw = Raw::connect(&cluster.address(cluster.coordinator_of(&name)));
    let producer = start(&mut raw, &name);
    open(&mut raw, &name, producer, &name);
    let write = produce_in(cluster, &name, producer, &name, 0);
    let mut leader = Raw::connect(&cluster.address(0));
    succeed(&mut leader, Api::Produce, 9, &write);
    let proxy = scanner(user);
    let scan =
        |format: &[&str]| proxy.command(&[&["scan", "--config=config.toml"], format].concat());

    let line = proxy.event("scanned");
    assert_blind_for_lack_of(&proxy, "Read on the Topic `*`");
    assert_eq!(line["skipped"], Value::Null);
    assert_eq!(gauge(&proxy, "skipped_partitions"), None);
    let status = proxy.command(&["status"]);
    status.assert(0, "Hanging            unknown");

    grant(Right::Describe, Resource::Topic, "*");
    assert_blind_for_lack_of(&proxy, "User:scanner lacks Read on the Topic");
    let found = scan(&["--json"]).json();
    assert_eq!(found["producer_ids"]["total"], Value::Null);
    assert_eq!(found["transactions"]["hanging_count"], Value::Null);
    let text = scan(&[]);
    text.assert(0, "Producer ids that leaders keep: unknown");
    text.assert(0, "which no timeout ends: unknown");

    grant(Right::Read, Resource::Topic, &name);
    scan(&[]).assert(0, "Producer ids that leaders keep: at least 1,");

    grant(Right::Read, Resource::Topic, "*");
    assert_blind_for_lack_of(&proxy, "Describe on the cluster");

    grant(Right::Describe, Resource::Cluster, "kafka-cluster");
    wait_until("a pass that sees everything", || {
        gauge(&proxy, "hanging_transactions") == Some(0)
            && gauge(&proxy, "scan_blind") == Some(0)
            && !proxy.api("status").to_string().contains("scan_incomplete")
    });

    deny(cluster, user, Right::All, Resource::Topic, &name);
    await_attention(&proxy, "scan_incomplete", "ACLs may hide topics");
    assert_eq!(gauge(&proxy, "hanging_transactions"), None);
}

#[test]
fn transactions_that_acls_hide_are_not_counted_as_none() {
    let (cluster, name, user) = (&SECURED.cluster, topic(), "stranger");
    let mut raw = Raw::connect(&cluster.address(cluster.coordinator_of(&name)));
    let producer = start(&mut raw, &name);
    open(&mut raw, &name, producer, &name);

    let proxy = scanner(user);

    assert_eq!(proxy.event("surveyed")["open"], Value::Null);
    assert_eq!(gauge(&proxy, "found_open_transactions"), None);
    assert_eq!(proxy.api("status")["open_transactions"], Value::Null);
    await_attention(&proxy, "incomplete", "Describe on the TransactionalId `*`");
    let status = proxy.command(&["status"]);
    status.assert(0, "Open transactions  unknown");
    let scan = proxy.command(&["scan", "--config=config.toml"]);
    scan.assert(0, "Transactional ids: unknown");
    scan.assert(0, "Open transactions: unknown");

    allow(
        cluster,
        user,
        Right::Describe,
        Resource::TransactionalId,
        &name,
    );
    proxy.event_with("found_open", "transactional_id", &name);
    wait_until("the one that it now sees to be counted", || {
        gauge(&proxy, "found_open_transactions") == Some(1)
            && proxy.api("status")["open_transactions"] == 1
    });
    let status = proxy.command(&["status"]);
    status.assert(0, "Open transactions  at least 1");
}

#[test]
fn a_proxy_that_is_locked_out_counts_nothing_in_the_cluster() {
    let proxy = launch("SASL").ready();

    let names = ["hanging_transactions", "found_open_transactions"];
    assert_eq!(names.map(|name| gauge(&proxy, name)), [None; 2]);
    assert_eq!(gauge(&proxy, "scan_blind"), Some(1));
    let status = proxy.api("status");
    let counts = json!([status["open_transactions"], status["hanging_transactions"]]);
    assert_eq!(counts, json!([null, null]));
}
