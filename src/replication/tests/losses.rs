//! Aborts after a replica's run has ended, with all that it had seen.

use fencepost_core::abort::SkipReason;
use fencepost_core::base::CloseCause;
use testbed::cases;

use super::aborts::{SPREAD, assert_aborted_once, open};
use super::client::{Client, Connection, ID};
use super::*;

/// The rule names no ids, so the producer needs its proof.
fn world() -> World {
    World::new(&rule(
        "abort_disconnected_after = '2s'\nabort_silent_after = '4s'",
    ))
}

/// A producer in its fourth transaction, which has pushed telemetry if it `has_heartbeat`.
fn working(world: &mut World, bumps: bool, at: [usize; 3], has_heartbeat: bool) -> Client {
    let mut client = Client::start(world, bumps, 1, at);
    client.write(world);
    for _ in 0..3 {
        client.commit(world);
        client.write(world);
        if has_heartbeat {
            client.bootstrap.push(world);
        }
        world.wait(seconds(1));
    }
    client
}

fn every_spread() -> impl Iterator<Item = (bool, [usize; 3])> {
    (0..54).map(|number| (number >= 27, [1, 3, 9].map(|digit| number / digit % 3)))
}

fn a_producer_with_a_heartbeat_that_dies_with_a_replica_is_aborted(downtime: u64) {
    for (bumps, at) in every_spread().filter(|(_, at)| at.contains(&0)) {
        let mut world = world();
        let client = working(&mut world, bumps, at, true);

        world.replicas[0].is_running = false;
        client.crash(&mut world);
        world.wait(seconds(downtime));
        world.restart(0);
        let restarted_at = world.time;
        world.wait(seconds(20));

        let cluster = &world.cluster;
        let is_on_time = matches!(cluster.aborts[..], [(at, _)] if at < restarted_at + seconds(7));
        assert!(
            is_on_time,
            "{bumps} {at:?}: {:?} {:?}",
            cluster.outcomes, cluster.skips
        );
    }
}
cases!(a_producer_with_a_heartbeat_that_dies_with_a_replica_is_aborted: at_once(0), later(30));

#[test]
fn a_reload_that_watches_for_silence_makes_the_heartbeats_of_idle_producers_known() {
    let mut world = World::new(&rule("abort_disconnected_after = '2s'"));
    let mut client = working(&mut world, false, [0, 1, 1], false);
    client.commit(&mut world);
    world.policy = compile(&rule("abort_silent_after = '4s'"));
    (SPREAD.iter()).for_each(|at| world.core(*at).policy().set(world.policy.clone()));
    client.goes_on(&mut world, 5, |client, world| client.bootstrap.push(world));
    client.write(&mut world);

    world.restart(0);
    client.crash(&mut world);
    world.wait(seconds(20));

    assert_eq!(world.cluster.aborts.len(), 1, "{:?}", world.cluster.skips);
}

#[test]
fn a_producer_with_no_heartbeat_that_dies_with_a_replica_is_reported_at_once() {
    for (bumps, at) in every_spread().filter(|(_, at)| at[1..].contains(&0)) {
        let mut world = world();
        let client = working(&mut world, bumps, at, false);

        world.restart(0);
        client.crash(&mut world);
        world.wait(seconds(1));
        assert_eq!(
            world.cluster.skips,
            [SkipReason::ReplicaLost],
            "{bumps} {at:?}"
        );

        world.wait(seconds(30));
        assert_eq!(world.cluster.aborts, []);
    }
}

#[test]
fn a_java_producer_that_outlives_a_replica_and_has_lost_its_push_is_spared() {
    for (bumps, at) in every_spread().filter(|(_, at)| at.contains(&0)) {
        let mut world = world();
        working(&mut world, bumps, at, true);

        world.restart(0);
        world.tick();
        Connection::open(&mut world, 1, 1, false).beat(&mut world);
        world.wait(seconds(60));

        assert_eq!(world.cluster.aborts, [], "{bumps} {at:?}");
    }
}

#[test]
fn a_transaction_under_an_epoch_that_a_cut_off_replica_may_have_given_a_successor_is_only_reported()
{
    let mut world = world();
    let mut client = working(&mut world, true, [0; 3], true);
    client.commit(&mut world);

    world.cut_off(&[0]);
    client.crash(&mut world);
    world.wait(seconds(10));
    Client::start(&mut world, true, 2, [0; 3]).write(&mut world);
    world.restart(0);
    world.wait(seconds(60));

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(world.cluster.skips, [SkipReason::ReplicaLost]);
}

#[test]
fn a_producer_that_has_since_connected_directly_is_not_aborted_when_its_old_replica_is_briefly_missing()
 {
    let mut world = world();
    let mut client = working(&mut world, true, [1; 3], true);
    client.commit(&mut world);
    client.crash(&mut world);
    world.wait(seconds(10));
    world.cluster.bump_epoch();
    world.cluster.opened_at = Some(world.time);

    world.cut_off(&[1]);
    world.wait(seconds(5));
    world.reconnect_all();
    world.wait(seconds(60));

    assert_eq!(world.cluster.aborts, []);
}

/// The holder's heartbeat goes through a replica that stays, and its coordinator's replica restarts twice.
fn a_successor_that_connects_directly_is_not_aborted_for_the_holders_silence(
    bumps: bool,
    crashes: bool,
    before: u64,
) {
    let mut world = World::new(&rule("abort_silent_after = '4s'"));
    let mut client = working(&mut world, bumps, [1, 0, 0], true);
    client.commit(&mut world);
    if crashes {
        client.crash(&mut world);
    }
    world.wait(seconds(before));
    world.cluster.bump_epoch();
    world.cluster.opened_at = Some(world.time);

    world.restart(0);
    world.wait(seconds(1));
    world.restart(1);
    world.wait(seconds(60));

    assert_eq!(world.cluster.aborts, []);
}
cases!(a_successor_that_connects_directly_is_not_aborted_for_the_holders_silence:
    under_protocol_v1(false, false, 1), after_a_crash(true, true, 1), long_after_a_freeze(true, false, 10));

#[test]
fn a_new_epoch_is_not_the_holders_if_it_reached_its_coordinator_through_a_replica_that_stays() {
    let mut world = World::new(&rule("abort_silent_after = '4s'"));
    let mut client = working(&mut world, true, [0, 1, 1], true);
    client.commit(&mut world);
    world.cluster.bump_epoch();
    world.cluster.opened_at = Some(world.time);

    world.restart(0);
    world.wait(seconds(60));

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(world.cluster.skips, [SkipReason::ReplicaLost]);
}

#[test]
fn the_last_close_after_a_loss_is_noticed_on_whichever_replica_it_comes() {
    let mut world = world();
    let mut client = working(&mut world, true, [0, 1, 0], false);
    world.restart(0);
    world.wait(seconds(1));
    client.leader = Connection::open(&mut world, 2, 1, false);
    client.write(&mut world);
    world.wait(seconds(10));

    client.leader.close(&mut world, CloseCause::ByClient);
    world.wait(seconds(10));
    client.coordinator.close(&mut world, CloseCause::ByClient);
    world.wait(seconds(10));

    assert_eq!(world.cluster.aborts.len(), 1, "{:?}", world.cluster.skips);
}

#[test]
fn a_producer_whose_metadata_timer_goes_on_through_a_new_connection_is_spared() {
    let mut world = world();
    let mut client = working(&mut world, true, [0; 3], false);
    client.goes_on(&mut world, 12, |client, world| client.leader.beat(world));

    world.restart(0);
    client.leader = Connection::open(&mut world, 1, 1, false);
    client.goes_on(&mut world, 30, |client, world| client.leader.beat(world));

    assert_eq!(world.cluster.aborts, []);
}

#[test]
fn silence_counts_only_from_the_end_of_a_replica_that_may_have_had_later_writes() {
    let mut world = world();
    let mut client = working(&mut world, false, [1, 1, 0], true);
    world.cut_off(&[0]);
    client.goes_on(&mut world, 10, Client::write);

    world.restart(0);
    let restarted_at = world.time;
    world.wait(seconds(30));

    let aborts = &world.cluster.aborts;
    assert!(
        matches!(aborts[..], [(at, _)] if at >= restarted_at + seconds(4)),
        "{aborts:?}"
    );
}

#[test]
fn a_java_producer_that_never_used_a_lost_replica_is_aborted_unless_it_has_reacted_to_the_loss() {
    for has_reacted in [false, true] {
        let mut world = world();
        Connection::open(&mut world, 0, 9, false);
        let client = working(&mut world, true, [1, 1, 2], true);

        world.restart(0);
        if has_reacted {
            client.leader.beat(&mut world);
        }
        world.wait(seconds(30));

        assert_eq!(world.cluster.aborts.is_empty(), has_reacted);
    }
}

#[test]
fn a_transaction_that_opened_through_a_replica_in_its_last_moment_is_found() {
    let mut world = world();
    Connection::open(&mut world, 0, 9, false);
    let mut client = working(&mut world, true, [1; 3], false);
    client.commit(&mut world);
    let first_leader = std::mem::replace(
        &mut client.leader,
        Connection::open(&mut world, 0, 1, false),
    );
    client.write(&mut world);

    world.restart(0);
    first_leader.close(&mut world, CloseCause::ByClient);
    client.crash(&mut world);

    assert_aborted_once(&mut world, 9);
}

#[test]
fn a_producer_with_no_heartbeat_whose_host_is_lost_with_a_replica_is_reported_as_a_crash_would_be()
{
    let mut world = World::new(&rule(
        "abort_disconnected_after = '2s'\nabort_silent_after = '60s'",
    ));
    working(&mut world, true, [1, 1, 0], false);

    world.restart(0);
    world.wait(seconds(4));

    assert_eq!(world.cluster.skips, [SkipReason::ReplicaLost]);
}

#[test]
fn a_question_about_an_earlier_epoch_does_not_hide_the_transaction_of_a_lost_replica() {
    let mut world = world();
    let mut client = working(&mut world, true, [2; 3], true);
    world.wait(Duration::from_millis(2_300));
    client.bootstrap.push(&mut world);
    client.goes_on(&mut world, 3, |client, world| {
        client.commit(world);
        client.write(world);
        client.bootstrap.push(world);
    });

    world.restart(2);
    world.wait(seconds(20));

    assert_eq!(world.cluster.aborts.len(), 1);
}

#[test]
fn holders_that_share_a_connection_are_kept_by_every_replica_while_their_transactions_are_open() {
    let mut world = World::new("");
    Connection::open(&mut world, 0, 9, false).open_transactions(&mut world, 6_000);
    world.wait(seconds(25));

    world.core(1).evict(world.now(1));

    assert_eq!(world.core(1).table_stats().holders, 6_000);
}

#[test]
fn a_producer_that_died_with_a_replica_is_not_forgotten_when_the_eldest_then_leaves() {
    let mut world = world();
    working(&mut world, true, [2; 3], true);

    world.restart(2);
    world.wait(seconds(1));
    world.leave(0);
    world.wait(seconds(30));

    assert_eq!(world.cluster.aborts.len(), 1, "{:?}", world.cluster.skips);
}

#[test]
fn a_crash_just_after_another_replicas_restart_is_aborted_on_time() {
    let mut world = world();
    Connection::open(&mut world, 0, 9, false);
    let client = working(&mut world, true, [1, 1, 2], false);

    world.restart(0);
    world.wait(Duration::from_millis(200));
    client.crash(&mut world);

    assert_aborted_once(&mut world, 2);
}

#[test]
fn a_replica_with_no_clients_in_a_crash_loop_holds_up_no_abort() {
    let mut world = world();
    let mut looping = world.start();
    working(&mut world, true, SPREAD, true);

    for _ in 0..4 {
        looping = world.restart(looping);
        world.wait(Duration::from_millis(1_500));
    }

    assert_eq!(
        world.cluster.aborts.len(),
        1,
        "{:?}",
        world.cluster.outcomes
    );
}

#[test]
fn the_others_ask_again_when_the_replica_that_watched_a_producer_is_over() {
    let mut world = world();
    let mut client = working(&mut world, true, SPREAD, true);
    client.goes_on(&mut world, 10, |client, world| client.bootstrap.push(world));

    world.restart(0);
    client.bootstrap = Connection::open(&mut world, 1, 1, false);
    client.goes_on(&mut world, 10, |client, world| client.bootstrap.push(world));

    assert_aborted_once(&mut world, 4);
}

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

fn a_producer_that_a_replica_closed_on_is_spared_though_all_who_saw_that_have_left(at: [usize; 3]) {
    let mut world = world();
    let mut client = working(&mut world, true, at, false);
    for connection in client.connections() {
        let cause = [CloseCause::ByProxy, CloseCause::ByClient][connection.at.min(1)];
        connection.close(&mut world, cause);
    }

    for old in [0, 2, 3, 4, 1] {
        world.leave(old);
        world.start();
        world.wait(seconds(15));
    }

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(world.cluster.skips.last(), Some(&SkipReason::ReplicaLost));
}
cases!(a_producer_that_a_replica_closed_on_is_spared_though_all_who_saw_that_have_left:
    all([0; 3]), one([1, 0, 1]));

#[test]
fn the_limit_on_an_open_transaction_holds_again_once_its_producer_has_written_after_a_loss() {
    let mut world = World::new(&rule("abort_open_after = '5s'"));
    let mut client = working(&mut world, true, [1, 1, 0], false);
    world.restart(0);
    world.wait(seconds(20));
    assert_eq!(world.cluster.skips, [SkipReason::ReplicaLost]);

    client.leader = Connection::open(&mut world, 1, 1, false);
    client.goes_on(&mut world, 12, Client::write);

    assert!(!world.cluster.aborts.is_empty());
}

#[test]
fn a_transaction_that_has_ended_elsewhere_does_not_hide_the_next_from_the_eldest() {
    let mut world = world();
    let mut client = working(&mut world, false, [0; 3], false);
    client.coordinator = Connection::open(&mut world, 1, 1, false);
    client.commit(&mut world);
    world.wait(seconds(1));
    let [on_0, on_1] = [client.leader, client.coordinator];
    client.coordinator = Connection::open(&mut world, 2, 1, false);
    client.leader = client.coordinator;
    client.write(&mut world);
    world.wait(seconds(2));

    world.restart(2);
    world.wait(seconds(1));
    for connection in [on_0, on_1] {
        connection.close(&mut world, CloseCause::ByClient);
    }
    world.wait(seconds(10));

    assert_eq!(world.cluster.skips, [SkipReason::ReplicaLost]);
}

#[test]
fn a_transaction_that_has_ended_elsewhere_does_not_leave_its_rule_to_the_next() {
    let mut world = world();
    let mut client = working(&mut world, false, [0; 3], false);
    client.coordinator = Connection::open(&mut world, 1, 1, false);
    client.leader = client.coordinator;
    client.commit(&mut world);
    world.policy = compile(&rule("abort_open_after = '8s'"));
    (SPREAD.iter()).for_each(|at| world.core(*at).policy().set(world.policy.clone()));
    world.wait(seconds(2));
    client.write(&mut world);
    world.wait(seconds(1));

    world.cut_off(&[1]);
    world.wait(seconds(4));
    world.reconnect_all();
    world.wait(seconds(10));

    assert_eq!(world.cluster.aborts.len(), 1, "{:?}", world.cluster.skips);
}

#[test]
fn a_replica_that_has_outlived_the_eldests_start_finds_what_a_lost_one_had_open() {
    let mut world = world();
    working(&mut world, false, [0; 3], false);
    world.cut_off(&[1, 2]);
    world.restart(0);
    world.wait(seconds(15));

    world.reconnect_all();
    world.wait(seconds(15));

    assert_eq!(world.cluster.skips, [SkipReason::ReplicaLost]);
}

#[test]
fn a_java_producer_that_has_lost_its_push_with_a_replicas_first_connection_is_spared() {
    let mut world = world();
    let client = working(&mut world, true, [1; 3], true);

    world.restart(0);
    world.tick();
    client.leader.beat(&mut world);
    world.wait(seconds(60));

    assert_eq!(world.cluster.aborts, []);
}

#[test]
fn a_producer_that_returns_late_from_a_lost_replica_is_not_taken_for_a_new_neighbour() {
    let mut world = world();
    working(&mut world, false, [0; 3], true);
    world.replicas[0].is_running = false;
    world.wait(seconds(2));
    let neighbour = Connection::open(&mut world, 1, 1, true);
    neighbour.open_transactions(&mut world, 1);
    world.wait(seconds(2));

    Connection::open(&mut world, 1, 1, false).beat(&mut world);
    world.restart(0);
    world.wait(seconds(60));

    assert_eq!(world.cluster.aborts, []);
}

#[test]
fn a_producer_that_may_have_come_back_through_a_lost_replica_has_until_the_balancer_gives_that_up()
{
    let mut world = world();
    let client = working(&mut world, false, [1; 3], false);
    client.crash(&mut world);
    Connection::open(&mut world, 0, 1, false).beat(&mut world);
    world.wait(seconds(1));

    world.restart(0);
    world.wait(seconds(8));
    Connection::open(&mut world, 1, 1, false).beat(&mut world);
    world.wait(seconds(30));

    assert_eq!(world.cluster.aborts, []);
}

#[test]
fn a_transaction_whose_end_only_a_lost_replica_saw_does_not_make_the_next_seem_older() {
    let mut world = World::new(&rule("abort_open_after = '10s'"));
    let mut client = working(&mut world, false, [1; 3], false);
    let on_1 = std::mem::replace(
        &mut client.coordinator,
        Connection::open(&mut world, 0, 1, false),
    );
    client.commit(&mut world);
    world.restart(0);
    world.wait(seconds(8));

    client.coordinator = on_1;
    client.write(&mut world);

    assert_aborted_once(&mut world, 10);
}

fn a_successor_that_was_first_known_from_a_description_keeps_its_own_identity(bumps: bool) {
    let mut world = world();
    working(&mut world, bumps, [2; 3], false);
    world.wait(seconds(1));
    world.cut_off(&[2]);
    let mut successor = Client::start(&mut world, bumps, 2, [2; 3]);
    successor.write(&mut world);
    world.wait(seconds(5));

    world.reconnect_all();
    world.await_whole();
    world.wait(seconds(2));

    let sources = [0, 1, 2].map(|at| {
        let holder = world.core(at).inspector().holder(&ID.into(), world.now(at));
        holder.unwrap().client.source.to_string()
    });
    assert!(sources.iter().all(|it| it.ends_with(".2")), "{sources:?}");
}
cases!(a_successor_that_was_first_known_from_a_description_keeps_its_own_identity: v1(false), v2(true));
