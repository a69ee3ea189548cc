//! Aborts while replicas are cut off, given up or gone.

use fencepost_core::abort::{AbortOutcome, SkipReason};
use fencepost_core::base::CloseCause;
use testbed::cases;

use super::aborts::{SPREAD, assert_aborted_once, open, rule};
use super::client::{Client, Connection};
use super::*;

fn aborts_pause_while_replicas_are_cut_off_and_then_go_on(cut_off: &[usize], outage: u64) {
    let (mut world, client) = open("abort_disconnected_after = '5s'", true);
    world.cut_off(cut_off);

    client.crash(&mut world);
    world.wait(seconds(outage));

    assert_eq!(world.cluster.aborts, []);
    world.reconnect_all();
    while SPREAD.iter().any(|at| world.pause(*at).is_some()) {
        world.tick();
    }
    assert_aborted_once(&mut world, 5);
}
cases!(aborts_pause_while_replicas_are_cut_off_and_then_go_on:
    the_eldest(&[0], 20), another_briefly(&[2], 7), another(&[2], 20), all(&[0, 1, 2], 600));

#[test]
fn a_replica_that_is_gone_stops_pausing_aborts_after_its_time() {
    let mut world = World::new(&rule("abort_disconnected_after = '2s'"));
    let mut client = Client::start(&mut world, true, 1, [1, 1, 2]);
    client.write(&mut world);

    world.replicas[0].is_running = false;
    client.crash(&mut world);
    world.wait(GONE_AFTER - seconds(1));

    assert_aborted_once(&mut world, 2);
    assert_eq!(
        world.replicas[1].events.last(),
        Some(&GroupEvent::Gone("r0".into()))
    );
}

#[test]
fn a_producer_at_work_through_a_replica_that_was_given_up_is_spared() {
    let (mut world, mut client) = open("abort_no_writes_after = '5s'", false);
    world.wait(seconds(2));

    world.replicas[2].is_cut_off = true;
    for _ in 0..12 {
        client.goes_on(&mut world, 10, Client::write);
        client.commit(&mut world);
    }

    assert_eq!((world.pause(0), &*world.cluster.aborts), (None, &[][..]));
    assert!(world.cluster.skips.contains(&SkipReason::ReplicaLost));
}

#[test]
fn a_replica_whose_clock_stopped_for_a_while_makes_no_life_seem_old() {
    let (mut world, mut client) = open("abort_no_writes_after = '3s'", true);
    client.goes_on(&mut world, 3, Client::write);

    world.replicas[2].is_running = false;
    world.wait(seconds(2));
    world.replicas[2].started += seconds(2);
    world.replicas[2].is_running = true;
    client.write(&mut world);
    client.goes_on(&mut world, 30, Client::write);

    assert_eq!(world.cluster.aborts, []);
    assert_aborted_once(&mut world, 3);
}

#[test]
fn a_producer_that_lived_and_died_while_the_topic_was_away_is_aborted_when_it_is_back() {
    for spread in 0..54 {
        let mut world = World::new(&rule("abort_disconnected_after = '2s'"));
        world.cut_off(&[0, 1, 2]);
        world.wait(seconds(5));
        let at = [1, 3, 9].map(|digit| spread / digit % 3);
        let mut client = Client::start(&mut world, spread >= 27, 1, at);
        for step in [Client::write, Client::commit, Client::write] {
            step(&mut client, &mut world);
            world.tick();
        }
        client.crash(&mut world);
        world.wait(seconds(10));

        for replica in 0..3 {
            world.replicas[replica].is_cut_off = false;
            world.replicas[replica].delay = TICK * (spread + replica) as u32 / 8;
        }
        world.wait(seconds(10));

        let cluster = &world.cluster;
        assert_eq!(
            cluster.aborts.len(),
            1,
            "{at:?}: {:?} {:?}",
            cluster.outcomes,
            cluster.skips
        );
    }
}

/// Another replica is cut off for `outage` seconds, and so reads the dead one's last records late.
fn a_producer_that_has_moved_on_from_a_dead_replica_is_watched_again(outage: u64) {
    let (mut world, mut client) = open("abort_no_writes_after = '5s'", true);
    let work = |client: &mut Client, world: &mut World| {
        client.commit(world);
        client.write(world);
    };
    world.wait(seconds(2));
    world.replicas[1].is_cut_off = outage > 0;
    world.wait(seconds(2));

    world.replicas[2].is_running = false;
    world.wait(seconds(1));
    client.leader = Connection::open(&mut world, 0, 1, false);
    client.goes_on(&mut world, outage, work);
    world.replicas[1].is_cut_off = false;
    client.goes_on(&mut world, GONE_AFTER.as_secs() + 5, work);

    assert_aborted_once(&mut world, 5);
}
cases!(a_producer_that_has_moved_on_from_a_dead_replica_is_watched_again:
    heard_at_once(0), heard_late(4), heard_after_joining_anew(15));

#[test]
fn a_producer_that_reconnects_just_after_a_dead_replicas_last_record_is_watched_again() {
    let (mut world, mut client) = open("abort_no_writes_after = '5s'", true);
    world.wait(seconds(2));
    world.replicas[1].is_cut_off = true;
    let sender = |world: &World| {
        record::read(world.log.last().unwrap())
            .ok()
            .unwrap()
            .about
            .name
    };
    while &*sender(&world) == "r2" {
        world.tick();
    }
    while &*sender(&world) != "r2" {
        world.tick();
    }

    world.replicas[2].is_running = false;
    world.tick();
    client.leader = Connection::open(&mut world, 0, 1, false);
    client.write(&mut world);
    client.goes_on(&mut world, 3, Client::begin_the_next);
    world.replicas[1].is_cut_off = false;
    client.goes_on(&mut world, GONE_AFTER.as_secs() + 5, Client::begin_the_next);

    assert_aborted_once(&mut world, 5);
}

#[test]
fn a_replica_that_was_given_up_is_not_back_because_a_slow_one_still_waits_for_it() {
    for later in [0, 300, 600, 900] {
        let mut world = World::new(&rule("abort_no_writes_after = '5s'"));
        let mut client = Client::after_its_leader_moved(&mut world, false);

        world.replicas[2].is_cut_off = true;
        world.wait(Duration::from_millis(later));
        let new = world.start();
        world.replicas[new].delay = Duration::from_millis(900);
        client.goes_on(&mut world, GONE_AFTER.as_secs() + 5, Client::begin_the_next);
        client.goes_on(&mut world, 20, Client::write);

        assert_eq!(world.cluster.aborts, [], "{later}");
    }
}

fn a_producer_that_a_replica_closed_on_is_spared_though_all_who_saw_that_have_left(at: [usize; 3]) {
    let mut world = World::new(&rule("abort_disconnected_after = '3s'"));
    let mut client = Client::start(&mut world, true, 1, at);
    client.write(&mut world);
    world.wait(seconds(2));
    for connection in client.connections() {
        let cause = [CloseCause::ByProxy, CloseCause::ByClient][connection.at.min(1)];
        connection.close(&mut world, cause);
    }

    for old in [0, 2, 3, 4] {
        world.leave(old);
        world.start();
        world.wait(seconds(15));
    }
    world.leave(1);
    world.wait(seconds(15));

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(
        world.cluster.skips.last(),
        Some(&SkipReason::NotClosedByClient)
    );
}
cases!(a_producer_that_a_replica_closed_on_is_spared_though_all_who_saw_that_have_left:
    all([0; 3]), one([1, 0, 1]));

#[test]
fn a_producer_whose_replica_left_is_watched_again_once_it_has_written() {
    for writes in [false, true] {
        let (mut world, mut client) = open("abort_disconnected_after = '2s'", true);
        client.leader.close(&mut world, CloseCause::ByProxy);
        world.leave(2);
        world.wait(seconds(10));
        client.leader = Connection::open(&mut world, 0, 1, false);
        if writes {
            client.write(&mut world);
        }

        client.crash(&mut world);
        world.wait(seconds(30));

        assert_eq!(world.cluster.aborts.len(), usize::from(writes));
    }
}

#[test]
fn what_one_eldest_has_left_alone_the_next_does_too() {
    let mut world = World::new(&rule("abort_disconnected_after = '2s'"));
    let mut client = Client::start(&mut world, true, 1, [1; 3]);
    client.write(&mut world);
    world.cluster.meanwhile = Some(Box::new(|world| world.cluster.opened_at = Some(world.time)));
    client.crash(&mut world);
    world.wait(seconds(5));

    world.cluster.meanwhile = None;
    world.leave(0);
    world.wait(seconds(10));

    assert_eq!(
        world.cluster.outcomes,
        [AbortOutcome::Skipped(SkipReason::AnotherTransaction)]
    );
}

fn a_producer_is_watched_again_when_replicas_that_were_given_up_are_back(cut_off: &[usize]) {
    let (mut world, mut client) = open("abort_no_writes_after = '5s'", true);
    client.goes_on(&mut world, 2, Client::write);
    world.cut_off(cut_off);
    client.goes_on(&mut world, GONE_AFTER.as_secs() + 5, Client::write);

    world.reconnect_all();
    client.goes_on(&mut world, 5, Client::write);

    assert_aborted_once(&mut world, 5);
}
cases!(a_producer_is_watched_again_when_replicas_that_were_given_up_are_back:
    one(&[2]), two(&[1, 2]));
