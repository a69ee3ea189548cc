//! `duplicate_ids = "protect-group-members"`, and a producer that replaces its own.

use crate::admission::{Protection, Reason};
use crate::base::RequestOutcome;
use crate::tests::harness::*;
use crate::wire::code;

/// One transaction that commits these partitions' offsets.
fn process(client: &Client, id: &str, generation: i32, partitions: &[i32]) {
    client.write(id, 0);
    client.send_offsets(id, 0, generation, partitions);
    client.respond(ACCEPTED);
    client.commit(id, 0);
}

fn with_member(id: &str, partitions: &[i32]) -> (Proxy, Client) {
    let proxy = Proxy::recommended("");
    let member = proxy.connect(1);
    member.init(id, 0);
    process(&member, id, 3, partitions);
    (proxy, member)
}

#[test]
fn a_working_member_keeps_its_id_from_the_first_challenger() {
    let (proxy, member) = with_member("tx-0", &[0]);
    let verdicts = [(); 4].map(|()| {
        process(&member, "tx-0", 3, &[0]);
        proxy.connect(2).init("tx-0", 1)
    });
    let (holder, protection) = (member.identity(), Protection::GroupMember);
    assert_eq!(verdicts[2], Verdict::Retry);
    assert_eq!(
        verdicts[3],
        Verdict::Refused(Reason::Duplicate { holder, protection })
    );
}

#[test]
fn only_an_accepted_commit_with_a_generation_protects_and_only_under_this_value() {
    for (value, generation, outcome, is_protected) in [
        ("protect-group-members", 3, ACCEPTED, true),
        ("protect-group-members", -1, ACCEPTED, false),
        ("protect-group-members", 3, RequestOutcome::Failed, false),
        ("reject-flapping", 3, ACCEPTED, false),
    ] {
        let proxy = Proxy::new(&format!("[default]\nduplicate_ids = '{value}'"));
        let holder = proxy.connect(1);
        holder.init("id", 0);
        holder.send_offsets("id", 0, generation, &[0]);
        holder.respond(outcome);
        assert_eq!(
            proxy.keeps_out(2, "id"),
            is_protected,
            "{value} {generation}"
        );
    }
}

#[test]
fn a_members_successor_passes_once_the_member_has_crashed_or_stopped_work() {
    let (proxy, member) = with_member("tx-0", &[0, 1]);
    Pusher::new(&member, Some("tx-0")).push(&member);
    assert!(proxy.keeps_out(2, "tx-0"));
    member.crash();
    assert!(!proxy.keeps_out(2, "tx-0"));

    let (proxy, _frozen) = with_member("tx-0", &[0, 1]);
    proxy.wait(seconds(20));
    assert!(!proxy.keeps_out(2, "tx-0"));
}

#[test]
fn an_operators_admin_client_may_fence_a_member() {
    let (proxy, _member) = with_member("tx-0", &[0]);
    let admin = proxy.connect_as(2, "adminclient-1", JAVA);
    assert_eq!(admin.init("tx-0", 1), Verdict::Admitted);
}

#[test]
fn an_idle_member_that_still_beats_keeps_its_id_unless_that_may_move_with_a_partition() {
    for (id, partitions, keeps) in [
        ("tx-0", &[0, 1][..], true),
        ("tx-0", &[4], true),
        ("app-orders-4", &[4], false),
        ("app", &[0, 1], false),
    ] {
        let (proxy, member) = with_member(id, partitions);
        let pusher = Pusher::new(&member, Some(id));
        for _ in 0..20 {
            proxy.wait(seconds(5));
            pusher.push(&member);
        }
        assert_eq!(proxy.keeps_out(2, id), keeps, "{id} {partitions:?}");
        proxy.wait(seconds(20));
        assert!(!proxy.keeps_out(2, id), "{id} has frozen");
    }
}

#[test]
fn a_challengers_own_pushes_do_not_keep_a_frozen_member_alive() {
    let (proxy, _frozen) = with_member("tx-0", &[0, 1]);
    proxy.wait(seconds(30));
    let successor = proxy.connect(1);
    Pusher::new(&successor, Some("tx-0")).push(&successor);
    assert_eq!(successor.init("tx-0", 1), Verdict::Admitted);
}

#[test]
fn a_producer_that_may_be_springs_is_protected_until_it_shows_what_it_is() {
    let started = |software| {
        let proxy = Proxy::recommended("");
        let first = proxy.connect_as(1, "app", software);
        first.init("tx-0", 0);
        first.write("tx-0", 0);
        (proxy, first)
    };
    assert!(!started(LIBRDKAFKA).0.keeps_out(2, "tx-0"));

    let (proxy, first) = started(JAVA);
    assert!(proxy.keeps_out(2, "tx-0"));
    first.commit("tx-0", 0);
    assert!(!proxy.keeps_out(2, "tx-0"));

    let (proxy, first) = started(JAVA);
    proxy.wait(seconds(20));
    first.write("tx-0", 0);
    assert!(!proxy.keeps_out(2, "tx-0"));
}

#[test]
fn a_slow_first_record_is_waited_for_as_long_as_java_waits_and_nobody_is_refused() {
    let proxy = Proxy::recommended("");
    let (first, second) = (proxy.connect(1), proxy.connect(2));
    first.init("tx-0", 0);
    let (pusher, began) = (Pusher::new(&first, Some("tx-0")), proxy.now());
    let verdict = std::iter::repeat_with(|| {
        pusher.push(&first);
        second.init("tx-0", 1)
    })
    .find(|verdict| *verdict != Verdict::Retry);
    assert_eq!(verdict, Some(Verdict::Admitted));
    assert_eq!(proxy.now().since(began), seconds(60));
}

#[test]
fn a_successor_that_comes_back_for_the_same_id_passes_a_member_that_only_beats() {
    let (proxy, hung) = with_member("orders-v2", &[0, 1]);
    let pusher = Pusher::new(&hung, Some("orders-v2"));
    let verdicts = [(); 5].map(|()| {
        pusher.push(&hung);
        proxy.connect(2).init("orders-v2", 1)
    });
    assert!(matches!(
        verdicts,
        [.., Verdict::Refused(_), Verdict::Admitted]
    ));
}

/// Each message has a new producer, and the last stays connected.
fn send_one(proxy: &Proxy, epoch: i16) -> (Client, Verdict) {
    let client = proxy.connect_silently(1, "kafkajs");
    let verdict = client.send_init(Init::of("id"));
    if verdict.is_forwarded() {
        client.respond(granted(epoch));
        client.write("id", epoch);
        client.commit("id", epoch);
    }
    (client, verdict)
}

#[test]
fn a_host_may_replace_its_idle_producer_until_one_that_was_replaced_comes_back() {
    let proxy = Proxy::recommended("");
    let (first, _) = send_one(&proxy, 0);
    for epoch in 1..10 {
        assert_eq!(send_one(&proxy, epoch).1, Verdict::Admitted);
    }
    first.send_produce("id", 0);
    first.respond_with_error(code::PRODUCER_FENCED);
    assert!(matches!(send_one(&proxy, 10).1, Verdict::Held(_)));
    let fixes = proxy.events.take(|event| match event {
        crate::Event::Violation(report) => Some(report.advice().explanation.fix.clone()),
        _ => None,
    });
    assert!(fixes[0].contains("close each producer"), "{fixes:?}");
}
