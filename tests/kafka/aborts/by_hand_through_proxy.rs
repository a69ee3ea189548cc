//! `fencepost abort`, through a running proxy.

use serde_json::json;
use testbed::requests::{end, open, start, succeed};
use testbed::{Api, Library, crash, crowd, wait_until};

use super::by_hand::answer_after;
use crate::fixture::clusters::LAX_BROKER;
use crate::fixture::group::ReplicaGroup;
use crate::fixture::{Fixture, binary, new_topic};

fn it_aborts_with_consent_and_why_names_who_did(version: u8) {
    let fixture = Fixture::at_version(version, "[default]\nmode = 'observe'");
    let id = &fixture.name;
    let abort = |flags: &str, answer: &str| {
        fixture
            .proxy
            .shell(&format!("fencepost abort {id} {flags}"), answer)
    };
    abort("-y", "").assert(1, "has no open transaction");
    let mut producer = fixture.in_transaction(Library::Librdkafka, id, &[]);
    abort("--dry-run", "y\n").assert(0, &format!("{id}-0"));
    abort("", "n\n").assert(1, "not confirmed");
    abort("--blocking", "y\n").assert(1, "may be alive");
    assert_eq!(fixture.state(id), "Ongoing");

    abort("--by sam --note 'ticket 44'", "y\n").assert(0, &format!("Aborted {id}."));

    assert!(producer.commit().unwrap_err().contains("fenced"));
    assert_eq!(fixture.committed(), [""; 0]);
    let why = fixture.proxy.command(&["why", id]);
    why.assert(
        0,
        "What aborted: sam at 127.0.0.1 ran `fencepost abort`, with the token `admin`: ticket 44",
    );
    assert!(!why.stdout.contains("outside"), "{why:?}");
    assert_eq!(fixture.audited("abort_by_hand", 1)[0]["outcome"], "aborted");
    assert_eq!(
        fixture
            .proxy
            .metric("fencepost_stragglers_total", "by_hand"),
        1.0
    );
    producer
        .init(id, &[])
        .and_then(|()| producer.transact(id, "next"))
        .unwrap();
}
cases!(it_aborts_with_consent_and_why_names_who_did: at_2(2), at_0(0));

fn a_transaction_begun_while_it_asks_is_left_alone(version: u8, new_epoch: bool) {
    let fixture = Fixture::at_version(version, "");
    let id = &fixture.name;
    let (mut raw, mut producer) = fixture.open_transaction(id);
    let mut command = fixture.proxy.beside(binary());
    command.args(["abort", id]);

    let ended = answer_after(command, "y", || {
        match new_epoch {
            true => producer = start(&mut raw, id),
            false => drop(succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, true))),
        }
        open(&mut raw, id, producer, id);
    });

    ended.assert(1, "nothing was changed");
    succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, true));
}
cases!(a_transaction_begun_while_it_asks_is_left_alone:
    by_a_successor_at_0(0, true), on_the_same_epoch_at_0(0, false), on_the_same_epoch_at_2(2, false));

#[test]
fn a_topic_selects_its_dead_producers_and_the_living_only_on_request() {
    let fixture = Fixture::on(&LAX_BROKER, "");
    let name = &fixture.name;
    let ids = Vec::from_iter((0..70).map(|n| format!("{name}-worker{n}")));
    let _alive = crowd::start(&fixture.proxy.address(0), &ids, Some(name));
    let elsewhere = new_topic(&fixture.cluster);
    let _bystander = crowd::start(
        &fixture.proxy.address(0),
        std::slice::from_ref(&elsewhere),
        Some(&elsewhere),
    );
    let dead = format!("{name}-dead");
    crash(fixture.in_transaction(Library::Librdkafka, &dead, &[]));
    let blocking = format!("transactions?blocking=true&topic={name}");
    wait_until("it to block", || fixture.proxy.api(&blocking)["total"] == 1);

    let first = fixture.proxy.command(&["abort", "--topic", name, "-y"]);

    first.assert(0, "Left alone: 70 transactions whose producer may be alive");
    assert_eq!(
        [fixture.state(&dead), fixture.state(&ids[0])],
        ["CompleteAbort", "Ongoing"]
    );
    let second = fixture
        .proxy
        .command(&["abort", "--topic", name, "--even-if-alive", "-y"]);
    assert_eq!(
        (second.code, second.stdout.matches("\nAborted test").count()),
        (0, 70),
        "{second:?}"
    );
    assert_eq!(
        fixture.proxy.api(&format!("transactions?topic={name}"))["items"],
        json!([])
    );
    assert_eq!(fixture.state(&elsewhere), "Ongoing");
}

#[test]
fn a_flink_job_needs_the_loss_accepted_in_the_command_and_in_the_api() {
    let fixture =
        Fixture::new("[[rule]]\nname = 'jobs'\nmatch.client_id = 'raw'\npreset = 'flink'");
    let (proxy, id) = (&fixture.proxy, &fixture.name);
    let _job = fixture.open_transaction(id);
    let open = proxy.api(&format!("transactions?id={id}"))["items"][0].take();
    let body = json!({"transactions": [{"producer_id": open["producer_id"], "opened_at": open["opened_at"]}]});
    let bearer = format!("Bearer {}", proxy.token());
    let headers = [
        ("content-type", "application/json"),
        ("authorization", &bearer),
    ];

    proxy
        .command(&["abort", id, "-y"])
        .assert(1, "an abort loses its data");
    let url = format!("{}/v1/aborts", proxy.admin_url());
    let (_, answer) = testbed::http("POST", &url, &headers, &body.to_string()).unwrap();

    assert!(answer.contains("an abort could lose data"), "{answer}");
    assert_eq!(fixture.state(id), "Ongoing");
    proxy
        .command(&["abort", id, "-y", "--accept-data-loss"])
        .assert(0, "Aborted test");
}

#[test]
fn any_replica_aborts_even_while_another_is_missing_and_each_says_who_did() {
    let mut group = ReplicaGroup::new("");
    let [first, second] = ["first", "second"].map(|it| format!("{}-{it}", group.name));
    let _producers = [&first, &second].map(|id| {
        let mut raw = group.raw(1, 7, id);
        let producer = start(&mut raw, id);
        open(&mut raw, id, producer, &group.name);
        raw
    });
    let abort = |group: &ReplicaGroup, id: &str| {
        group.replicas[0]
            .command(&["abort", id, "-y", "--by", "sam"])
            .assert(0, "Aborted test");
        for replica in &group.replicas {
            wait_until("each replica to know", || {
                replica.api(&format!("why?id={id}"))["summary"]["reason"] == "by_hand"
            });
        }
    };

    abort(&group, &first);
    group.replicas.pop().unwrap().stop("KILL");
    wait_until("aborts to pause", || {
        group.each_metric("fencepost_aborts_paused", "") == [1.0; 2]
    });
    abort(&group, &second);

    assert_eq!(group.events("abort_by_hand").len(), 2);
    for id in [&first, &second] {
        start(&mut group.raw(1, 8, id), id);
    }
}
