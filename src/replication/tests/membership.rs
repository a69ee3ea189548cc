//! Replicas that join, leave, go missing or write what the others cannot read.

use fencepost_core::base::{Producer, RequestOutcome};

use super::client::{Client, Connection, ID, Verdict};
use super::*;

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
    let is_empty = |record: &Vec<u8>| record.ends_with(br#""messages":[]}}"#);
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
fn one_that_joins_waits_for_a_missing_one_until_it_is_dismissed() {
    let mut world = World::new("");
    world.replicas[2].is_cut_off = true;
    world.wait(seconds(600));

    let new = world.start();
    world.leave(0);
    world.leave(1);
    world.wait(seconds(4));

    assert_eq!(world.pause(new), waits_for("r2", State::Missing));
    world.dismiss(new, "r2");
    world.wait(TICK * 2);
    assert_eq!(world.pause(new), None);
}

#[test]
fn one_that_joins_alone_does_not_wait_for_one_that_was_dismissed_just_before() {
    let mut world = World::new("");
    world.replicas[2].is_running = false;
    world.wait(seconds(4));
    world.dismiss(0, "r2");
    world.leave(1);
    world.leave(0);

    let new = world.start();
    world.wait(seconds(4));

    assert_eq!(world.pause(new), None);
}

#[test]
fn one_that_joins_again_does_not_wait_for_one_that_it_has_dismissed() {
    let mut world = World::new("");
    world.leave(1);
    world.replicas[2].is_running = false;
    world.wait(seconds(4));
    world.dismiss(0, "r2");
    world.wait(seconds(1));

    world.cut_off(&[0]);
    world.wait(seconds(20));
    world.reconnect_all();
    world.wait(seconds(5));

    assert_eq!(world.pause(0), None);
}

#[test]
fn one_that_restarts_alone_does_not_wait_for_one_that_it_had_dismissed() {
    for missing_for in 4..8 {
        let mut world = World::new("");
        world.leave(1);
        world.replicas[2].is_running = false;
        world.wait(seconds(missing_for));
        world.dismiss(0, "r2");
        world.wait(seconds(2));

        let new = world.restart(0);
        world.wait(seconds(4));

        assert_eq!(world.pause(new), None, "{missing_for}");
    }
}

#[test]
fn only_a_missing_one_is_dismissed_and_then_on_every_replica() {
    let mut world = World::new("");
    world.replicas[2].is_running = false;
    world.wait(seconds(4));
    let (now, group) = (world.now(0), &mut world.replicas[0].group);

    let results = ["r0", "r1", "r9", "r2"].map(|name| group.dismiss(name, now));
    world.wait(seconds(1));

    assert_eq!(
        results,
        [
            Err(Some(State::Serving)),
            Err(Some(State::Serving)),
            Err(None),
            Ok(())
        ]
    );
    assert_eq!([world.pause(0), world.pause(1)], [None, None]);
    assert_eq!(
        world.replicas[1].events.last(),
        Some(&GroupEvent::Gone("r2".into()))
    );
}

#[test]
fn a_restart_under_the_same_name_ends_the_wait_at_once() {
    for downtime in [0, 60] {
        let mut world = World::new("");
        world.replicas[0].is_running = false;
        world.wait(seconds(downtime));

        let new = world.restart(0);
        world.wait(Duration::from_millis(300));
        assert_eq!([world.pause(1), world.pause(2)], [None, None]);
        assert!(
            world.replicas[1]
                .events
                .contains(&GroupEvent::Restarted("r0".into()))
        );

        world.wait(seconds(10));
        assert_eq!([new, 1, 2].map(|at| world.pause(at)), [None, None, None]);
    }
}

#[test]
fn a_whole_group_that_is_killed_and_restarted_waits_for_nobody() {
    let mut world = World::new("");

    let new = [0, 1, 2].map(|at| world.restart(at));
    world.wait(seconds(4));

    assert_eq!(new.map(|at| world.pause(at)), [None, None, None]);
}

#[test]
fn a_producer_is_shown_as_gone_by_a_replica_that_is_alone_but_not_while_another_is_missing() {
    for is_alone in [true, false] {
        let mut world = World::new("");
        world.leave(2);
        let mut client = Client::start(&mut world, true, 1, [0; 3]);
        client.write(&mut world);
        match is_alone {
            true => world.leave(1),
            false => world.cut_off(&[1]),
        }

        client.crash(&mut world);
        world.wait(seconds(30));

        let holder = world.core(0).inspector().holder(&ID.into(), world.now(0));
        assert_eq!(holder.unwrap().gone_since.is_some(), is_alone);
    }
}

#[test]
fn two_that_run_under_one_name_are_both_members() {
    let mut world = World::new("");

    let twin = world.start_as(0);
    world.wait(seconds(10));

    for at in [0, 1, 2, twin] {
        let view = world.replicas[at].group.view(world.now(at));
        assert_eq!((view.replicas.len(), view.pause), (4, None), "{at}");
    }
}

#[test]
fn one_that_left_while_another_was_cut_off_is_not_waited_for() {
    let mut world = World::new("");
    world.cut_off(&[2]);
    world.leave(0);
    world.wait(seconds(60));

    world.reconnect_all();
    world.wait(seconds(5));

    assert_eq!([world.pause(1), world.pause(2)], [None, None]);
}

#[test]
fn gone_after_dismisses_by_itself_but_not_on_a_replica_that_cannot_hear() {
    let mut world = World::empty("");
    world.gone_after = Some(seconds(30));
    (0..3).for_each(|_| _ = world.start());
    world.wait(seconds(5));

    world.replicas[2].is_cut_off = true;
    world.wait(seconds(60));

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
    world.wait(seconds(6));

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

    for _ in 0..60 {
        world
            .log
            .push(br#"{"version":3,"from":5,"all":"else differs"}"#.into());
        world.wait(seconds(1));
    }

    assert_eq!(world.pause(0), waits_for("#5", State::Unreadable));
    let why = "it has version 3, and this release reads 2";
    let last = world.replicas[0].events.last();
    assert!(matches!(last, Some(GroupEvent::Unreadable { why: found, .. }) if found == why));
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
