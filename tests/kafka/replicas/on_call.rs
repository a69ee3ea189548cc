//! Any replica shows the whole group, and takes an override for it.

use serde_json::{Value, json};
use testbed::requests::{add_partition, error, fresh_init, open, start};
use testbed::{Api, Library, Proxy, wait_for, wait_until};

use crate::fixture::group::{ReplicaGroup, attention, launch_replica, name_of};

pub fn overrides(replica: &Proxy) -> Vec<Value> {
    let all = replica.api("overrides")["overrides"].take();
    all.as_array()
        .unwrap()
        .iter()
        .map(|it| it["note"].clone())
        .collect()
}

#[test]
fn each_replica_shows_what_happened_on_the_others_even_after_they_have_restarted() {
    let mut group = ReplicaGroup::new("");
    let (id, busy) = (group.name.clone(), format!("{}-busy", group.name));
    let _producer = group.in_transaction(Library::Librdkafka, &busy);
    let (mut first, mut second) = (group.raw(0, 7, &id), group.raw(1, 8, &id));
    let fenced = start(&mut first, &id);
    open(&mut first, &id, fenced, &id);
    wait_until("the news", || {
        group.each_metric("fencepost_open_transactions", "") == [2.0; 3]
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
    for replica in &group.replicas {
        explains(replica);
        let open = replica
            .command(&["transactions", "--topic", &id, "--json"])
            .json();
        let holder = &open["items"][0]["holder"];
        assert_eq!(holder["client_id"], "rdkafka", "{open}");
        assert_eq!(holder["connected"], true);
        let connections = || group.each_metric("fencepost_connections", "").iter().sum();
        wait_until("the sum", || {
            replica.api("status")["connections"].as_f64() == Some(connections())
        });
    }
    let through = name_of(&group.replicas[1]);
    let told = group.replicas[2].command(&["why", &id]).stdout;
    assert!(told.contains(through.as_str().unwrap()), "{told}");

    (0..3).for_each(|at| group.restart(at, "TERM"));
    explains(&group.replicas[0]);
    let lines = || group.events("found_open");
    let surveyed = group.replicas[2].event("surveyed");
    assert!(
        lines().iter().all(|it| it["transactional_id"] != *busy),
        "{surveyed}"
    );
}

#[test]
fn an_override_reaches_every_replica_and_one_that_was_lifted_does_not_come_back() {
    let mut group = ReplicaGroup::new("[default]\nallowed_ids = 'none'");
    let id = group.name.clone();
    let is_refused = |group: &ReplicaGroup, at: usize| {
        error(
            &group
                .raw(at, 7, &id)
                .call(Api::InitProducerId, 4, &fresh_init(&id)),
        ) == 53
    };
    assert!(is_refused(&group, 2));

    let set = group.replicas[0].command(&[
        "override", "--all", "--for", "1h", "--note", "first", "--json",
    ]);

    assert_eq!(set.json()["warnings"], json!([]));
    assert!((0..3).all(|at| !is_refused(&group, at)));
    assert_eq!(group.replicas[2].event("override")["note"], "first");

    let away = group.replicas.pop().unwrap().stop("TERM");
    group.replicas[1]
        .command(&["override", "--all", "--lift"])
        .assert(0, "");
    group.replicas[1]
        .command(&["override", "--aborts", "--for", "1h", "--note", "second"])
        .assert(0, "");
    group.replicas.push(away.ready());

    assert!((0..3).all(|at| is_refused(&group, at)));
    group.await_whole();
    assert!(group.replicas.iter().all(|it| overrides(it) == ["second"]));
}

#[test]
fn replicas_that_advertise_different_addresses_say_so_until_the_odd_one_leaves() {
    let group = ReplicaGroup::new("");
    let (topic, usual) = (format!("{}-state", group.name), group.balancer.bootstrap());
    assert_eq!(group.events("addresses_differ").first(), None);

    let odd = launch_replica(&group.cluster.bootstrap(), &topic)
        .policy("")
        .flags(&["--advertise", "odd.invalid:19092"])
        .ready();

    for replica in group.replicas.iter().chain([&odd]) {
        let why = attention(replica, "addresses_differ")["why"].to_string();
        assert!(why.contains("odd.invalid") && why.contains(&usual), "{why}");
        replica.event("addresses_differ");
    }
    odd.stop("TERM");
    wait_until("the concern to end", || {
        let status = group.replicas[0].api("status").to_string();
        !status.contains("addresses_differ")
    });
}
