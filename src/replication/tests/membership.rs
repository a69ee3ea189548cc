//! Replicas that join, leave, go missing or write what the others cannot read.

use fencepost_core::base::{Producer, RequestOutcome};

use super::client::{Client, Connection, Verdict};
use super::*;
use crate::replication::member::State;

fn waits_for(name: &str, state: State) -> Option<PauseReason> {
    Some(PauseReason::Replica(name.into(), state))
}

#[test]
fn an_idle_group_writes_one_record_a_second_for_each_replica() {
    let mut world = World::new("");
    let mut client = Client::start(&mut world, true, 1, [0, 1, 2]);
    client.write(&mut world);
    world.wait(seconds(3));
    let before = world.log.len();

    world.wait(seconds(10));

    assert_eq!(world.log.len() - before, 30);
    let is_empty = |record: &Vec<u8>| record.ends_with(br#""news":[],"notes":[]}"#);
    assert!(world.log[before..].iter().all(is_empty), "a message echoes");
}

#[test]
fn one_that_says_goodbye_is_not_waited_for() {
    let mut world = World::new("");

    world.leave(0);

    assert_eq!(world.pause(1), None);
    assert_eq!(
        world.replicas[1].events.last(),
        Some(&GroupEvent::Left("r0".into()))
    );
    let view = world.replicas[2].group.view(world.now(2));
    assert_eq!(
        Vec::from_iter(view.replicas.iter().map(|replica| replica.is_eldest)),
        [false, true]
    );
}

#[test]
fn one_that_joins_waits_for_a_missing_one_as_long_as_the_others_do() {
    let mut world = World::new("");
    world.replicas[2].is_cut_off = true;
    world.wait(GONE_AFTER - seconds(10));

    let new = world.start();
    world.leave(0);
    world.leave(1);
    world.wait(seconds(4));

    assert_eq!(world.pause(new), waits_for("r2", State::Missing));
    world.wait(seconds(3));
    assert_eq!(world.pause(new), None);
}

#[test]
fn one_that_cannot_hear_gives_nobody_up() {
    let mut world = World::new("");

    world.replicas[2].is_cut_off = true;
    world.wait(GONE_AFTER * 2);

    assert_eq!(
        [world.pause(0), world.pause(2)],
        [None, Some(PauseReason::Stale)]
    );
    assert_eq!(world.replicas[2].group.view(world.now(2)).replicas.len(), 3);
    world.replicas[2].is_cut_off = false;
    world.wait(seconds(5));
    assert_eq!([world.pause(0), world.pause(2)], [None, None]);
}

#[test]
fn a_record_that_lands_twice_counts_once() {
    let mut world = World::new("[default]\nproducer_id_rate = '2/h'");
    let connection = Connection::open(&mut world, 0, 1, false);
    assert_eq!(connection.ask(&mut world, None), Verdict::Admit);
    connection.respond(&mut world, RequestOutcome::Accepted(Producer::new(1, 0)));
    let before = world.log.len();
    world.wait(seconds(1));

    world.log.extend_from_within(before..);
    world.wait(seconds(1));

    let asked = [0; 2].map(|_| Connection::open(&mut world, 1, 1, false).ask(&mut world, None));
    assert_eq!(
        asked.map(|verdict| verdict == Verdict::Admit),
        [true, false]
    );
}

#[test]
fn the_contents_of_a_lost_record_are_sent_again() {
    let mut world = World::new("");
    world.replicas[0].delay = TICK;
    Client::start(&mut world, true, 1, [0; 3]);
    world.tick();

    world.replicas[0].unsent.take().unwrap();
    world.wait(seconds(4));

    assert_eq!(world.core(1).table_stats().holders, 1);
    assert_eq!(world.pause(1), None);
}

#[test]
fn what_is_no_replicas_record_is_counted_and_skipped() {
    let mut world = World::new("");

    (world.log).extend([&b""[..], b"\xff\xfe", b"[1]", br#"{"version":1}"#].map(Vec::from));
    world.wait(seconds(1));

    let events = world.replicas[0].events.iter();
    assert_eq!(
        events
            .filter(|event| matches!(event, GroupEvent::Unreadable { .. }))
            .count(),
        4
    );
    assert_eq!(world.pause(0), None);
}

#[test]
fn a_replica_that_writes_a_later_version_pauses_aborts_for_as_long_as_it_does() {
    let mut world = World::new("");

    for _ in 0..GONE_AFTER.as_secs() * 2 {
        world
            .log
            .push(br#"{"version":2,"from":5,"all":"else differs"}"#.into());
        world.wait(seconds(1));
    }

    assert_eq!(world.pause(0), waits_for("#5", State::Unreadable));
    let why = "it has version 2, and this release reads 1";
    let last = world.replicas[0].events.last();
    assert!(matches!(last, Some(GroupEvent::Unreadable { why: found, .. }) if found == why));
    world.wait(GONE_AFTER);
    assert_eq!(world.pause(0), None);
}

#[test]
fn many_messages_are_split_into_records_that_a_broker_takes() {
    let mut world = World::new("");
    let connection = Connection::open(&mut world, 0, 1, false);
    for number in 0..5_000 {
        let id = format!("id-{number}");
        assert_eq!(connection.ask(&mut world, Some(&id)), Verdict::Admit);
        connection.respond(
            &mut world,
            RequestOutcome::Accepted(Producer::new(number, 0)),
        );
    }
    world.wait(seconds(2));

    let new = world.start();
    while !world.replicas[new].group.has_caught_up(world.now(new)) {
        world.tick();
    }

    assert_eq!(world.core(new).table_stats().holders, 5_000);
    assert!(world.log.iter().all(|record| record.len() < 450_000));
}

#[test]
fn one_that_has_left_is_not_waited_for_on_the_word_of_one_that_lags() {
    let mut world = World::new("");
    world.replicas[2].is_cut_off = true;
    world.leave(0);
    world.wait(seconds(3));

    world.replicas[2].is_cut_off = false;
    world.wait(seconds(2));

    assert_eq!([world.pause(1), world.pause(2)], [None, None]);
}
