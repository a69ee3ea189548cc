//! Aborts while replicas are cut off from the state topic.

use testbed::cases;

use super::aborts::{assert_aborted_once, open, rule};
use super::client::{Client, Connection};
use super::*;

fn aborts_pause_while_replicas_are_cut_off_and_then_go_on(cut_off: &[usize], outage: u64) {
    let (mut world, client) = open("abort_disconnected_after = '5s'", true);
    world.cut_off(cut_off);

    client.crash(&mut world);
    world.wait(seconds(outage));

    assert_eq!(world.cluster.aborts, []);
    world.reconnect_all();
    world.await_whole();
    let whole_at = world.time;
    world.wait(seconds(30));
    assert!(
        matches!(world.cluster.aborts[..], [(at, _)] if at < whole_at + seconds(7)),
        "{:?}",
        world.cluster.aborts
    );
}
cases!(aborts_pause_while_replicas_are_cut_off_and_then_go_on:
    the_eldest(&[0], 20), another_briefly(&[2], 7), another(&[2], 20), all(&[0, 1, 2], 600));

#[test]
fn a_producer_that_has_moved_to_a_replica_that_is_cut_off_is_never_aborted() {
    let (mut world, mut client) = open(
        "abort_no_writes_after = '5s'\nabort_silent_after = '4s'",
        true,
    );
    let unused = world.start();
    client.goes_on(&mut world, 5, |client, world| {
        client.write(world);
        client.bootstrap.push(world);
    });

    world.cut_off(&[unused]);
    client.leader = Connection::open(&mut world, unused, 1, false);
    client.goes_on(&mut world, 600, Client::write);

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(
        world.pause(0),
        Some(PauseReason::Replica("r3".into(), State::Missing))
    );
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

fn a_producer_is_watched_again_when_replicas_that_were_cut_off_are_back(
    cut_off: &[usize],
    is_dismissed: bool,
) {
    let (mut world, mut client) = open("abort_no_writes_after = '5s'", true);
    client.goes_on(&mut world, 2, Client::write);
    world.cut_off(cut_off);
    client.goes_on(&mut world, 5, Client::write);
    if is_dismissed {
        cut_off
            .iter()
            .for_each(|at| world.dismiss(0, &format!("r{at}")));
    }
    client.goes_on(&mut world, 30, Client::write);

    world.reconnect_all();
    client.goes_on(&mut world, 5, Client::write);

    assert_aborted_once(&mut world, 5);
}
cases!(a_producer_is_watched_again_when_replicas_that_were_cut_off_are_back:
    one(&[2], false), two(&[1, 2], false), one_dismissed(&[2], true), two_dismissed(&[1, 2], true));
