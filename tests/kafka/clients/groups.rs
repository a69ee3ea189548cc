//! Consumer groups under both protocols, and share groups.

use std::time::Duration;

use testbed::{Client, Library, wait_for, wait_until};

use super::brokers::lack;
use super::results::Outcome;
use super::tools::{assert_row, run_tool};
use super::{assert_reads, assert_untroubled, enforcing, on_each, send_to_each};
use crate::fixture::Fixture;

const BRIEFLY: Duration = Duration::from_millis(300);

/// Polls the members until each holds some of the three partitions, and none is held twice.
fn settle(members: &mut [Client; 2]) -> [Vec<i32>; 2] {
    wait_for("the group to settle", || {
        let held = members.each_mut().map(|member| {
            assert_eq!(member.poll(1, BRIEFLY), []);
            member.assignment()
        });
        let mut all = held.concat();
        all.sort();
        (all == [0, 1, 2] && !held.iter().any(Vec::is_empty)).then_some(held)
    })
}

fn share_partitions_and_resume(library: Library, settings: &[&str]) -> Fixture {
    let fixture = enforcing("");
    let name = &fixture.name;
    let mut members = [fixture.client(library), fixture.client(library)];
    for member in &mut members {
        member.subscribe_with(name, name, settings);
    }
    let held = settle(&mut members);

    members[0].new_producer(&[]);
    send_to_each(&fixture, &mut members[0], "shared");
    for (member, partitions) in members.iter_mut().zip(held) {
        let own = partitions.iter().map(|it| format!("shared-{it}"));
        assert_reads(member, &own.collect::<Vec<_>>());
        member.checkpoint().unwrap();
        assert_untroubled(&fixture, &member.peers());
    }

    members.iter_mut().for_each(Client::leave);
    send_to_each(&fixture, &mut members[0], "later");
    members[1].subscribe_with(name, name, settings);
    assert_reads(&mut members[1], &on_each("later"));
    fixture
}

fn two_members_share_the_partitions_and_a_third_resumes_from_their_offsets(library: Library) {
    share_partitions_and_resume(library, &[]);
}
slow_scenario!(two_members_share_the_partitions_and_a_third_resumes_from_their_offsets);

fn members_share_and_resume_under_the_consumer_protocol(library: Library) -> Outcome {
    if lack("group.version") {
        return Outcome::Unsupported(
            "the consumer protocol is a preview there, and off by default",
        );
    }
    let fixture = share_partitions_and_resume(library, &["group.protocol=consumer"]);

    // A library may fall back to the classic protocol without a word.
    let groups = run_tool(&fixture, "GroupsCommand", "--list");
    assert_row(&groups, &format!("{} Consumer", fixture.name));
    Outcome::Passed
}
slow_scenario!(members_share_and_resume_under_the_consumer_protocol: java, librdkafka, franz_go);

fn a_share_group_takes_and_acknowledges_each_record_once(library: Library) -> Outcome {
    if lack("share.version") {
        return Outcome::Unsupported("it has no share groups");
    }
    let fixture = enforcing("");
    let name = &fixture.name;
    let from_the_start = "--add-config share.auto.offset.reset=earliest";
    run_tool(
        &fixture,
        "ConfigCommand",
        &format!("--alter --group NAME {from_the_start}"),
    );
    let mut members = [fixture.client(library), fixture.client(library)];
    members[0].new_producer(&[]);
    for member in &mut members {
        member.share(name, name);
    }

    for label in ["first", "second", "third"] {
        send_to_each(&fixture, &mut members[0], label);
        let mut taken = Vec::new();
        wait_until("a record of each partition", || {
            let records = members.iter_mut().flat_map(|member| member.take(BRIEFLY));
            taken.extend(records.map(|record| record.value));
            taken.len() >= 3
        });
        taken.sort();
        assert_eq!(taken, on_each(label));
    }

    assert_untroubled(&fixture, &members.each_ref().map(Client::peers).concat());
    let class = "consumer.group.ShareGroupCommand";
    let offsets = run_tool(&fixture, class, "--describe --group NAME --offsets");
    let rows = offsets.lines().filter(|row| row.starts_with(name));
    let lags: Vec<_> = rows.flat_map(|row| row.split_whitespace().last()).collect();
    assert_eq!(lags, ["0"; 3], "{offsets}");
    Outcome::Passed
}
slow_scenario!(a_share_group_takes_and_acknowledges_each_record_once: java, librdkafka, franz_go);
