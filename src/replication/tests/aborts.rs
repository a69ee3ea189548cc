//! Aborts of a producer whose connections go through different replicas.

use fencepost_core::abort::{AbortOutcome, SkipReason};
use fencepost_core::base::CloseCause;
use fencepost_core::ids::{Committer, FencingCause};
use fencepost_core::policy::Trigger;
use testbed::cases;

use super::client::{Client, Connection, ID, producer};
use super::*;

pub(super) const SPREAD: [usize; 3] = [0, 1, 2];

/// The rule names the id, so the producer needs no proof that it commits for itself.
pub(super) fn rule(keys: &str) -> String {
    super::rule(&format!("match.transactional_id = '{ID}'\n{keys}"))
}

pub(super) fn open(keys: &str, bumps: bool) -> (World, Client) {
    let mut world = World::new(&rule(keys));
    let mut client = Client::start(&mut world, bumps, 1, SPREAD);
    client.write(&mut world);
    client.commit(&mut world);
    client.write(&mut world);
    (world, client)
}

/// Asserts that there is exactly one abort, between `after` and `after + 3` seconds from now.
#[track_caller]
pub(super) fn assert_aborted_once(world: &mut World, after: u64) {
    let from = world.time;
    world.wait(seconds(after + 30));
    let [(at, _)] = world.cluster.aborts[..] else {
        panic!("{:?}, {:?}", world.cluster.outcomes, world.cluster.skips);
    };
    assert!(
        (seconds(after)..seconds(after + 3)).contains(&(at - from)),
        "{:?}",
        at - from
    );
}

fn a_crashed_producer_is_aborted_once_and_every_replica_knows(bumps: bool) {
    let (mut world, client) = open("abort_disconnected_after = '2s'", bumps);

    client.crash(&mut world);

    assert_aborted_once(&mut world, 2);
    for at in SPREAD {
        let holder = world
            .core(at)
            .inspector()
            .holder(&ID.into(), world.now(at))
            .unwrap();
        assert_eq!(
            (holder.opened_at, holder.fenced_by),
            (None, Some(FencingCause::Aborted))
        );
    }
}
cases!(a_crashed_producer_is_aborted_once_and_every_replica_knows: v1(false), v2(true));

#[test]
fn a_producer_is_not_disconnected_while_any_replica_has_a_connection_of_its() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", true);

    client.bootstrap.close(&mut world, CloseCause::ByClient);
    client.coordinator.close(&mut world, CloseCause::ByClient);
    world.wait(seconds(60));

    assert_eq!(world.cluster.aborts, []);
    client.leader.close(&mut world, CloseCause::ByClient);
    assert_aborted_once(&mut world, 2);
}

fn a_heartbeat_on_any_replica_is_life_and_its_end_is_silence(beat: fn(&mut Client, &mut World)) {
    let (mut world, mut client) = open("abort_silent_after = '4s'", true);

    client.goes_on(&mut world, 60, beat);

    assert_eq!(world.cluster.aborts, []);
    assert_aborted_once(&mut world, 4);
}
cases!(a_heartbeat_on_any_replica_is_life_and_its_end_is_silence:
own(|client: &mut super::Client, world: &mut super::World| client.leader.beat(world)),
own_by_turns(|client: &mut super::Client, world: &mut super::World| {
    client.connections()[1 + world.time.as_secs() as usize % 2].beat(world)
}),
pushes(|client: &mut super::Client, world: &mut super::World| client.bootstrap.push(world)),
pushes_by_turns(|client: &mut super::Client, world: &mut super::World| {
    client.connections()[world.time.as_secs() as usize % 3].push(world)
}));

#[test]
fn a_push_that_may_have_been_lost_on_any_replica_causes_no_abort() {
    for lost in SPREAD {
        let (mut world, mut client) = open("abort_silent_after = '4s'", true);
        client.goes_on(&mut world, 10, |client, world| {
            client.coordinator.push(world)
        });

        world.wait(seconds(1));
        client.connections()[lost].close(&mut world, CloseCause::ByClient);
        world.wait(seconds(60));

        assert_eq!(world.cluster.aborts, [], "{lost}");
    }
}

#[test]
fn a_host_is_lost_once_no_replica_has_an_answer_from_it() {
    let (mut world, client) = open("abort_silent_after = '4s'", false);
    world.wait(seconds(10));

    client.leader.fail_probes(&mut world);
    world.wait(seconds(30));
    assert_eq!(world.cluster.aborts, []);

    client.coordinator.fail_probes(&mut world);
    assert_aborted_once(&mut world, 1);
}

#[test]
fn a_producer_that_comes_back_through_another_replica_is_not_aborted() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", true);

    client.crash(&mut world);
    world.tick();
    Connection::open(&mut world, 2, 1, false).beat(&mut world);
    world.wait(seconds(60));

    assert_eq!(world.cluster.aborts, []);
}

#[test]
fn the_heartbeat_of_a_neighbour_that_came_by_another_replica_causes_no_abort() {
    let mut world = World::new(&rule("abort_silent_after = '4s'"));
    let neighbour = Connection::open(&mut world, 1, 1, true);
    world.wait(seconds(5));
    let mut client = Client::start(&mut world, true, 1, [0, 2, 2]);
    client.write(&mut world);

    for _ in 0..20 {
        world.wait(seconds(1));
        neighbour.beat(&mut world);
    }
    world.wait(seconds(30));

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(world.cluster.skips, [SkipReason::NoHeartbeat]);
}

fn short_transactions_that_end_on_another_replica_are_not_one_long_one(bumps: bool) {
    let (mut world, mut client) = open("abort_open_after = '5s'", bumps);

    client.goes_on(&mut world, 60, |client, world| {
        client.commit(world);
        client.write(world);
    });

    assert_eq!(world.cluster.aborts, []);
    assert_aborted_once(&mut world, 5);
}
cases!(short_transactions_that_end_on_another_replica_are_not_one_long_one: v1(false), v2(true));

#[test]
fn life_at_the_last_moment_on_another_replica_stops_an_abort() {
    let (mut world, mut client) = open("abort_no_writes_after = '5s'", true);
    let due = world.time + seconds(5);
    world.cluster.meanwhile = Some(Box::new(move |world| {
        if world.time + TICK == due {
            client.write(world);
        }
    }));

    world.wait(seconds(8));

    assert_eq!(
        world.cluster.outcomes,
        [AbortOutcome::Skipped(SkipReason::EvidenceGone)]
    );
}

#[test]
fn a_replica_whose_policy_would_not_abort_prevents_the_abort() {
    for at in SPREAD {
        let (mut world, client) = open("abort_disconnected_after = '2s'", true);
        world
            .core(at)
            .policy()
            .set(compile(&rule("preset = 'flink'")));

        client.crash(&mut world);
        world.wait(seconds(30));

        assert_eq!(world.cluster.aborts, [], "{at}");
        assert_eq!(world.cluster.skips.len(), 1, "{at}");
    }
}

#[test]
fn a_watcher_whose_question_goes_unanswered_asks_again() {
    let (mut world, mut client) = open("abort_silent_after = '4s'", true);
    client.goes_on(&mut world, 10, |client, world| client.bootstrap.push(world));
    // The watcher has lost the transaction that it was told of, by the end of a later one.
    client.coordinator = Connection::open(&mut world, 0, 1, false);
    client.commit(&mut world);
    client.write(&mut world);
    client.bootstrap.push(&mut world);

    world.wait(seconds(2));
    world.cut_off(&[2]);
    world.wait(seconds(5));
    world.reconnect_all();
    world.wait(seconds(10));

    assert_eq!(world.cluster.aborts.len(), 1, "{:?}", world.cluster.skips);
}

#[test]
fn a_producer_whose_epochs_have_run_out_is_still_one_holder() {
    for pause in [0, 2] {
        let (mut world, mut client) = open("abort_disconnected_after = '2s'", true);
        world.wait(seconds(2));

        client.commit_the_last_epoch(&mut world);
        world.wait(seconds(pause));
        client.write(&mut world);
        world.wait(seconds(3));
        client.crash(&mut world);

        assert_aborted_once(&mut world, 2);
    }
}

#[test]
fn a_commit_that_passes_another_replica_than_its_writes_is_no_sign_of_committing_late() {
    let mut world = World::new(&rule(""));
    let mut client = Client::start(&mut world, true, 1, SPREAD);
    client.write(&mut world);
    client.commit(&mut world);

    let holder = world
        .core(1)
        .inspector()
        .holder(&ID.into(), world.now(1))
        .unwrap();
    assert_eq!(holder.committer, Committer::Unknown);
}

#[test]
fn a_transaction_that_a_replica_was_only_told_of_is_neither_counted_nor_blamed() {
    let (mut world, mut client) = open("", false);
    world.wait(seconds(1));
    assert!(
        world
            .core(0)
            .inspector()
            .ask_replicas(&ID.into(), world.now(0))
    );
    client.goes_on(&mut world, 1, Client::write);
    let view = |world: &World| {
        world
            .core(0)
            .inspector()
            .holder(&ID.into(), world.now(0))
            .unwrap()
    };
    assert!(view(&world).opened_at.is_some());
    assert_eq!(world.core(0).inspector().oldest_open_since(), None);

    for _ in 0..100 {
        client.goes_on(&mut world, 10, Client::begin_the_next);
        world.core(0).evict(world.now(0));
    }

    assert_eq!(
        (view(&world).opened_at, view(&world).fenced_by),
        (None, None)
    );
}

#[test]
fn observe_mode_reports_once_and_hears_of_a_commit_on_another_replica() {
    let (mut world, mut client) = open("mode = 'observe'\nabort_no_writes_after = '3s'", true);

    world.wait(seconds(10));
    client.commit(&mut world);
    client.write(&mut world);
    client.commit(&mut world);
    world.wait(seconds(5));

    assert_eq!(world.cluster.outcomes, [AbortOutcome::WouldAbort]);
    assert_eq!(world.dry_runs, [DryRunOutcome::Committed]);
}

#[test]
fn a_crash_just_after_a_write_counts_though_the_first_record_of_both_was_slow() {
    let mut world = World::new(&rule("abort_disconnected_after = '2s'"));
    let new = world.start();
    world.replicas[new].delay = Duration::from_millis(500);
    let mut client = Client::start(&mut world, true, 1, [new; 3]);
    client.write(&mut world);
    client.crash(&mut world);

    world.tick();
    world.replicas[new].delay = Duration::ZERO;
    world.wait(seconds(1));
    world.start();
    world.wait(seconds(10));

    assert_eq!(world.cluster.aborts.len(), 1, "{:?}", world.cluster.skips);
}

#[test]
fn a_change_in_a_replicas_delay_between_two_answers_does_not_start_the_wait_again() {
    let (mut world, client) = open("abort_disconnected_after = '10s'", true);
    world.wait(seconds(2));
    world.cluster.meanwhile = Some(Box::new(|world| {
        (world.replicas.iter_mut()).for_each(|replica| replica.delay = TICK * 4);
    }));

    client.crash(&mut world);

    assert_aborted_once(&mut world, 10);
    assert_eq!(world.cluster.outcomes.len(), 1);
}

fn a_start_between_an_end_and_a_write_on_other_replicas_is_never_taken_for_proof(bumps: bool) {
    let mut world = World::new(&super::rule("abort_disconnected_after = '2s'"));
    let mut client = Client::start(&mut world, bumps, 1, SPREAD);
    client.write(&mut world);
    client.commit(&mut world);
    world.wait(seconds(2));

    client.start_again(&mut world);
    client.write(&mut world);
    world.wait(seconds(2));
    client.crash(&mut world);
    world.wait(seconds(30));

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(world.cluster.skips, [SkipReason::NoProof]);
}
cases!(a_start_between_an_end_and_a_write_on_other_replicas_is_never_taken_for_proof: v1(false), v2(true));

#[test]
fn a_replica_with_a_stricter_policy_keeps_to_the_rule_under_which_a_transaction_opened() {
    let (mut world, _client) = open("abort_open_after = '60s'", true);

    let stricter = compile(&rule("abort_open_after = '5s'"));
    SPREAD
        .iter()
        .for_each(|at| world.core(*at).policy().set(stricter.clone()));

    assert_aborted_once(&mut world, 60);
}

fn an_end_and_the_next_write_on_other_replicas_are_proof(bumps: bool) {
    let mut world = World::new(&super::rule("abort_disconnected_after = '2s'"));
    let mut client = Client::start(&mut world, bumps, 1, SPREAD);
    client.write(&mut world);
    client.commit(&mut world);
    client.write(&mut world);
    world.wait(seconds(2));

    client.crash(&mut world);

    assert_aborted_once(&mut world, 2);
}
cases!(an_end_and_the_next_write_on_other_replicas_are_proof: v1(false), v2(true));

#[test]
fn a_frozen_predecessors_connection_does_not_hide_the_crash_of_its_successor() {
    let (mut world, _frozen) = open("abort_disconnected_after = '2s'", true);
    world.wait(seconds(1));
    let mut successor = Client::start(&mut world, true, 1, SPREAD);
    successor.write(&mut world);
    world.wait(seconds(1));
    successor.commit(&mut world);
    successor.write(&mut world);
    world.wait(seconds(2));

    successor.crash(&mut world);

    assert_aborted_once(&mut world, 2);
}

#[test]
fn a_write_through_a_replica_that_has_only_heard_of_the_transaction_restarts_no_clock() {
    let (mut world, mut client) = open("abort_open_after = '20s'\nabort_silent_after = '4s'", true);
    world.wait(seconds(10));

    client.leader = Connection::open(&mut world, 0, 1, false);
    client.write(&mut world);

    assert_aborted_once(&mut world, 9);
}

#[test]
fn a_write_that_waits_for_its_broker_counts_on_a_replica_that_has_not_heard_of_its_epoch() {
    let (mut world, mut client) = open("abort_no_writes_after = '4s'", true);
    let earlier = std::mem::replace(&mut client.leader, client.coordinator);
    client.begin_the_next(&mut world);
    client.leader = earlier;

    client.send_write(&mut world);
    world.wait(seconds(20));

    assert_eq!(world.cluster.aborts, []);
}

#[test]
fn a_predecessors_metadata_is_no_heartbeat_of_its_successor() {
    let (mut world, zombie) = open("abort_silent_after = '4s'", true);
    world.wait(seconds(2));
    let mut successor = Client::start(&mut world, true, 1, SPREAD);
    successor.write(&mut world);

    for _ in 0..20 {
        zombie.leader.beat(&mut world);
        successor.write(&mut world);
        world.wait(seconds(1));
    }
    world.wait(seconds(30));

    assert_eq!(world.cluster.aborts, []);
}

#[test]
fn a_watch_over_a_holder_is_no_watch_over_its_successor() {
    let (mut world, predecessor) = open("abort_disconnected_after = '2s'", false);
    world.wait(seconds(1));
    let mut successor = Client::start(&mut world, false, 2, [0; 3]);
    successor.write(&mut world);
    let started_as = Some(producer(1));
    for at in [0, 2] {
        let replicator = world.core(at).replicator().unwrap();
        let triggers = [Trigger::Disconnected];
        replicator.note_watch(replica_id(1), &ID.into(), started_as, &triggers, true);
    }
    predecessor.crash(&mut world);

    successor.crash(&mut world);

    assert_aborted_once(&mut world, 2);
}

#[test]
fn the_rule_of_a_transaction_that_has_ended_elsewhere_does_not_protect_the_next() {
    let (mut world, mut client) = open("abort_no_writes_after = '60s'", false);
    let stricter = compile(&rule("abort_no_writes_after = '5s'"));
    (SPREAD.iter()).for_each(|at| world.core(*at).policy().set(stricter.clone()));
    world.wait(seconds(1));

    client.coordinator = Connection::open(&mut world, 0, 1, false);
    client.leader = client.coordinator;
    client.commit(&mut world);
    client.goes_on(&mut world, 8, Client::write);

    assert_aborted_once(&mut world, 5);
}

#[test]
fn silence_counts_only_from_when_every_replica_with_such_a_client_has_heard_of_the_start() {
    let mut world = World::new(&rule("abort_silent_after = '4s'"));
    world.cut_off(&[0]);
    let mut client = Client::start(&mut world, true, 1, [1, 0, 0]);
    client.write(&mut world);
    client.coordinator.push(&mut world);
    client.goes_on(&mut world, 6, |client, world| client.bootstrap.push(world));

    world.reconnect_all();
    client.goes_on(&mut world, 10, |client, world| client.bootstrap.push(world));

    assert_eq!(world.cluster.aborts, []);
}

#[test]
fn a_producer_that_came_back_before_a_stalled_replica_read_its_close_is_not_aborted() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", true);
    world.wait(seconds(1));
    world.replicas[2].is_running = false;
    client.coordinator.close(&mut world, CloseCause::ByClient);
    Connection::open(&mut world, 0, 1, false).beat(&mut world);
    world.wait(seconds(5));

    client.leader.close(&mut world, CloseCause::ByClient);
    world.replicas[2].is_running = true;
    world.wait(seconds(30));

    assert_eq!(world.cluster.aborts, []);
}
