//! What `scan` and the on-call commands tell with few rights, and that they say what is missing.

use serde_json::{Value, json};
use testbed::requests::{open, produce_in, start, succeed};
use testbed::{Access, Api, Client, Launch, Library, Proxy, Raw};

use super::abort_command::LOGIN;
use crate::fixture::acls::{Resource, Right, allow, deny, entitle, entitle_in};
use crate::fixture::sasl::log_in;
use crate::fixture::secured::{PASSWORD, launch, lax_oldest, topic};
use crate::fixture::{await_attention, binary, new_topic};

#[track_caller]
fn assert_gaps(answer: &Value, expected: &[&str]) {
    let gaps = answer["gaps"].as_array().unwrap();
    let has = |words: &&str| gaps.iter().any(|gap| gap.to_string().contains(words));
    assert!(
        gaps.len() == expected.len() && expected.iter().all(has),
        "{gaps:#?}"
    );
}

fn json(proxy: &Proxy, words: &str) -> Value {
    let ended = proxy.command(&Vec::from_iter(words.split(' ').chain(["--json"])));
    assert_eq!(ended.code, 0, "{ended:?}");
    ended.json()
}

/// On the oldest line of brokers.
#[test]
fn each_right_that_is_granted_closes_a_gap_and_none_of_them_can_write() {
    let cluster = lax_oldest();
    let (name, upstream) = (new_topic(&cluster), cluster.bootstrap_on("SASL"));
    let launch = Launch::new(binary(), &upstream).env("SECRET", PASSWORD);
    let proxy = launch
        .config(&format!(
            "upstream = '{upstream}'\n{LOGIN}\n[scan]\ninterval = '1s'"
        ))
        .ready();
    entitle_in(&cluster, "ada", &name);
    let mut raw = log_in(&proxy.address(0), "ada");
    let producer = start(&mut raw, &name);
    open(&mut raw, &name, producer, &name);
    let write = produce_in(&cluster, &name, producer, &name, 0);
    succeed(&mut raw, Api::Produce, 9, &write);
    let grant = |right, resource, name| allow(&cluster, "fencepost", right, resource, name);
    let scan = || json(&proxy, "scan --config config.toml");
    let open_one = |state: &str, held_back: Value, gaps: &[&str]| {
        let listed = testbed::wait_for("a fresh answer", || {
            let listed = json(&proxy, "transactions");
            let first = &listed["items"][0];
            let is_fresh = first["state"] == state && first["held_back"] == held_back;
            let is_fresh = is_fresh && listed["gaps"].as_array()?.len() == gaps.len();
            (is_fresh && gaps.iter().all(|gap| listed.to_string().contains(gap))).then_some(listed)
        });
        assert_eq!(listed["items"][0]["holder"]["principal"], "ada");
        assert_gaps(&listed, gaps);
    };

    let (ids, topics, settings) = (
        "hide transactional ids",
        "hide topics",
        "DescribeConfigs on the cluster",
    );
    let (acls, hanging) = (
        "Describe on the cluster",
        "hanging transactions may be missing",
    );
    assert_gaps(
        &scan(),
        &[
            ids,
            topics,
            acls,
            settings,
            "Describe on the Topic `__transaction_state`",
        ],
    );
    open_one("Unconfirmed", Value::Null, &[ids, hanging]);

    grant(Right::Describe, Resource::TransactionalId, "*");
    open_one(
        "Ongoing",
        Value::Null,
        &[
            "partitions are hidden: User:fencepost lacks Describe on the Topic `*`",
            hanging,
        ],
    );

    grant(Right::Describe, Resource::Topic, "__consumer_offsets");
    let unrelated = proxy.command(&[
        "abort",
        "--topic",
        "__consumer_offsets",
        "--even-if-alive",
        "-y",
    ]);
    unrelated.assert(1, "its partitions are unknown");

    grant(Right::Describe, Resource::Topic, "*");
    let own_settings = "DescribeConfigs on the Topic `__transaction_state`";
    assert_gaps(&scan(), &[settings, own_settings, acls, "8 partitions of"]);
    open_one(
        "Ongoing",
        Value::Null,
        &[&format!("lacks Read on the Topic `{name}`"), hanging],
    );

    grant(Right::Read, Resource::Topic, "*");
    grant(
        Right::DescribeConfigs,
        Resource::Topic,
        "__transaction_state",
    );
    grant(Right::DescribeConfigs, Resource::Cluster, "kafka-cluster");
    grant(Right::Describe, Resource::Cluster, "kafka-cluster");
    let found = scan();
    assert_gaps(&found, &[]);
    assert_eq!(found["transactions"]["hanging_count"], 0);
    assert_eq!(found["settings"].as_array().unwrap().len(), 6);
    open_one("Ongoing", json!(1), &[]);

    let by_group = || proxy.command(&["transactions", "--group", &name]);
    let commit = testbed::requests::offset_commit(&cluster, &name, producer, &name);
    let mut direct = Raw::connect(&cluster.address(0));
    succeed(
        &mut direct,
        Api::AddOffsetsToTxn,
        3,
        &testbed::requests::add_offsets(&name, producer),
    );
    succeed(&mut direct, Api::TxnOffsetCommit, 3, &commit);
    succeed(
        &mut direct,
        Api::EndTxn,
        3,
        &testbed::requests::end(&name, producer, true),
    );
    by_group().assert(
        2,
        &format!("User:fencepost lacks Describe on the Group `{name}`"),
    );
    grant(Right::Describe, Resource::Group, &name);
    testbed::wait_until("the group's offsets", || by_group().code == 0);

    // A transaction that hangs has not ended just because its topic is hidden.
    let write = produce_in(&cluster, &name, start(&mut direct, &name), &name, 0);
    succeed(&mut direct, Api::Produce, 9, &write);
    let fix = proxy.event("hanging")["fix"].take();
    proxy
        .shell(fix.as_str().unwrap(), "y\n")
        .assert(1, "a login of your own");
    deny(&cluster, "fencepost", Right::All, Resource::Topic, &name);
    await_attention(&proxy, "scan_incomplete", topics);
    assert_eq!(proxy.metric("fencepost_hanging_transactions", ""), 1.0);
    assert_eq!(proxy.events("hanging_ended").first(), None);
    proxy
        .command(&["status"])
        .assert(1, "Hanging            at least 1");
}

#[test]
fn with_no_login_an_override_covers_one_principal_and_its_transaction_is_listed() {
    let (name, policy) = (topic(), "[default]\nallowed_ids = ['nothing']");
    let proxy = launch("SASL").policy(policy).ready();
    let client = |user| {
        entitle(user, &name);
        let access = Access::default().sasl("PLAIN", user, PASSWORD);
        Client::start_with(Library::Java, &proxy.bootstrap(), &access)
    };
    let (mut ada, mut bob) = (client("ada"), client("bob"));
    ada.init(&name, &[]).unwrap_err();

    let answer = json(&proxy, "override --principal ada --for 1h");

    assert_eq!(answer["warnings"], json!([]));
    bob.init(&name, &[]).unwrap_err();
    ada.init(&name, &[]).unwrap();
    ada.begin()
        .and_then(|()| ada.send(&name, 0, "open"))
        .unwrap();
    let listed = json(&proxy, "transactions");
    let software = format!("apache-kafka-java {}", ada.version());
    assert_eq!(listed["items"][0]["holder"]["software"], software);
    assert_gaps(
        &listed,
        &[
            "the proxy has no login that the brokers accept",
            "hanging transactions may be missing",
        ],
    );
    let status = json(&proxy, "status").to_string();
    assert!(status.contains("locked_out") && status.contains("refused_at_next_start"));
    assert!(!proxy.log().contains(&proxy.token()));
}
