use fencepost_core::hygiene::sharing::news::Dissent;
use fencepost_core::hygiene::{
    Close, Conclusion, Doubt, Ending, Loss, Obstacle, Reason, Sequel, Verdict,
};
use testbed::cases;

use super::client::{Client, Connection, ID};
use super::*;

pub(super) const SPREAD: [usize; 3] = [0, 1, 2];

/// It names the id, so it needs no proof.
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

/// Exactly one, from `after` to three seconds past it.
#[track_caller]
pub(super) fn assert_aborted_once(world: &mut World, after: u64) {
    let from = world.time;
    world.wait(seconds(after + 30));
    let [(at, _)] = world.cluster.aborts[..] else {
        panic!(
            "{:?}, {:?}",
            world.cluster.conclusions, world.cluster.doubts
        );
    };
    assert!(
        (seconds(after)..seconds(after + 3)).contains(&(at - from)),
        "{:?}",
        at - from
    );
}

fn a_crashed_producer_is_aborted_once_and_every_replica_knows(bumps: bool) {
    let (mut world, client) = open("abort_disconnected_after = '2s'", bumps);

    client.crash(&world);

    assert_aborted_once(&mut world, 2);
    for at in SPREAD {
        let holding = world.ledger(at).holding(&ID.into(), world.now(at)).unwrap();
        assert_eq!(
            (holding.opened_at, holding.loss),
            (None, Some(Loss::Aborted))
        );
    }
}
cases!(a_crashed_producer_is_aborted_once_and_every_replica_knows: v1(false), v2(true));

#[test]
fn a_producer_is_not_disconnected_while_any_replica_has_a_connection_of_its() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", true);

    client.bootstrap.close(&world, Close::ByClient);
    client.coordinator.close(&world, Close::ByClient);
    world.wait(seconds(60));

    assert_eq!(world.cluster.aborts, []);
    client.leader.close(&world, Close::ByClient);
    assert_aborted_once(&mut world, 2);
}

fn a_heartbeat_on_any_replica_is_life_and_its_end_is_silence(beat: fn(&mut Client, &mut World)) {
    let (mut world, mut client) = open("abort_silent_after = '4s'", true);

    client.goes_on(&mut world, 60, beat);

    assert_eq!(world.cluster.aborts, []);
    assert_aborted_once(&mut world, 4);
}
cases!(a_heartbeat_on_any_replica_is_life_and_its_end_is_silence:
own(|it: &mut super::Client, world: &mut super::World| it.leader.beat(world)),
bootstrap(|it: &mut super::Client, world: &mut super::World| it.bootstrap.beat(world)),
by_turns(|it: &mut super::Client, world: &mut super::World| {
    it.connections()[world.time.as_secs() as usize % 3].beat(world)
}));

#[test]
fn the_heartbeat_of_a_neighbour_that_came_by_another_replica_causes_no_abort() {
    let mut world = World::new(&rule("abort_silent_after = '4s'"));
    let neighbour = Connection::open(&world, 1, 1, true);
    world.wait(seconds(5));
    let mut client = Client::start(&mut world, true, 1, [0, 2, 2]);
    client.write(&mut world);

    for _ in 0..20 {
        world.wait(seconds(1));
        neighbour.beat(&world);
    }
    world.wait(seconds(30));

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(world.cluster.doubts, [Doubt::SharedHeartbeat]);
}

fn short_transactions_that_end_on_another_replica_are_not_one_long_one(bumps: bool) {
    let (mut world, mut client) = open("abort_open_after = '5s'", bumps);

    client.goes_on(&mut world, 60, |it, world| {
        it.commit(world);
        it.write(world);
    });

    assert_eq!(world.cluster.aborts, []);
    assert_aborted_once(&mut world, 5);
}
cases!(short_transactions_that_end_on_another_replica_are_not_one_long_one: v1(false), v2(true));

#[test]
fn life_that_has_not_been_told_yet_stops_an_abort() {
    let (mut world, mut client) = open("abort_no_writes_after = '5s'", true);
    let due = world.time + seconds(5);
    world.cluster.meanwhile = Some(Box::new(move |world| {
        if world.time + TICK == due {
            client.write(world);
        }
    }));

    world.wait(seconds(8));

    assert_eq!(
        world.cluster.conclusions,
        [Conclusion::Stopped(Obstacle::EvidenceGone)]
    );
}

#[test]
fn every_replica_delays_the_id_during_an_abort_and_not_after_it() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", false);
    world.cluster.on_abort = Some(|world| {
        for at in SPREAD {
            let (_, verdict) = Connection::open(world, at, 2, false).ask(world, Some(ID));
            assert!(
                matches!(
                    verdict,
                    Verdict::Hold {
                        reason: Reason::Aborting,
                        ..
                    }
                ),
                "{at}"
            );
        }
    });

    client.crash(&world);
    world.wait(seconds(4));

    assert_eq!(world.cluster.aborts.len(), 1);
    let (_, verdict) = Connection::open(&world, 2, 2, false).ask(&world, Some(ID));
    assert_eq!(verdict, Verdict::Admit { despite: None });
}

#[test]
fn an_id_is_delayed_for_at_most_twenty_seconds_for_a_replica_that_dies_while_it_aborts() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", false);
    world.cluster.on_abort = Some(|world| world.replicas[0].is_running = false);
    let successor = Connection::open(&world, 1, 2, false);

    client.crash(&world);
    world.wait(seconds(4));
    while successor.init(&mut world) == Verdict::Retry {}

    assert_eq!((world.time - world.cluster.aborts[0].0).as_secs(), 19);
}

#[test]
fn a_replica_whose_policy_would_not_abort_objects() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", true);
    world
        .ledger(2)
        .set_policy(compile(&rule("preset = 'flink'")));

    client.crash(&world);
    world.wait(seconds(30));

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(
        world.cluster.conclusions[0],
        Conclusion::Stopped(Obstacle::NoAgreement(Dissent::Policy))
    );
}

#[test]
fn of_two_intents_the_first_in_the_log_wins() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", true);
    client.crash(&world);
    while world.suspects.is_empty() {
        world.tick();
    }
    let (_, suspect) = world.suspects.pop_front().unwrap();
    world.wait(seconds(3));

    world.replicas[0].delay = Duration::from_millis(200);
    for at in [0, 1] {
        world.ledger(at).propose(&suspect, world.now(at));
    }
    world.wait(seconds(1));

    let carried = [0, 1].map(|at| world.ledger(at).is_carried(&suspect, world.now(at)));
    assert_eq!(carried, [Err(Obstacle::EvidenceGone), Ok(true)]);
}

#[test]
fn observe_mode_reports_once_and_hears_of_a_commit_on_another_replica() {
    let (mut world, mut client) = open("mode = 'observe'\nabort_no_writes_after = '3s'", true);

    world.wait(seconds(10));
    client.commit(&mut world);
    client.write(&mut world);
    client.commit(&mut world);
    world.wait(seconds(5));

    assert_eq!(
        world.cluster.conclusions,
        [Conclusion::Ended(Ending::Observed)]
    );
    assert_eq!(
        Vec::from_iter(world.hindsights.iter().map(|it| it.sequel)),
        [Sequel::Committed]
    );
}

#[test]
fn a_crash_just_after_a_write_counts_though_the_first_news_of_both_was_slow() {
    let mut world = World::new(&rule("abort_disconnected_after = '2s'"));
    let new = world.start();
    world.replicas[new].delay = Duration::from_millis(500);
    let mut client = Client::start(&mut world, true, 1, [new; 3]);
    client.write(&mut world);
    client.crash(&world);

    world.tick();
    world.replicas[new].delay = Duration::ZERO;
    world.wait(seconds(1));
    world.start();
    world.wait(seconds(10));

    assert_eq!(world.cluster.aborts.len(), 1, "{:?}", world.cluster.doubts);
}

#[test]
fn a_close_that_is_told_again_a_millisecond_later_does_not_start_the_wait_again() {
    let (mut world, client) = open("abort_disconnected_after = '10s'", true);
    world.wait(seconds(2));
    world.cluster.meanwhile = Some(Box::new(|world| {
        let later = world.time.as_millis() % 1_000 == 0;
        world.replicas[2].started += Duration::from_millis(later.into());
        world.replicas[1].started -= Duration::from_millis(later.into());
        world.ledger(1).tell_soon(&ID.into());
    }));

    client.crash(&world);

    assert_aborted_once(&mut world, 10);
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
    client.crash(&world);
    world.wait(seconds(30));

    assert_eq!(world.cluster.aborts, []);
    assert_eq!(world.cluster.doubts, [Doubt::NoProof]);
}
cases!(a_start_between_an_end_and_a_write_on_other_replicas_is_never_taken_for_proof: v1(false), v2(true));

#[test]
fn a_replica_that_joins_keeps_the_rule_under_which_a_transaction_opened() {
    let mut world = World::empty(&rule("abort_open_after = '60s'"));
    world.start();
    world.wait(seconds(5));
    let mut client = Client::start(&mut world, true, 1, [0; 3]);
    client.write(&mut world);
    client.commit(&mut world);
    client.write(&mut world);
    client.crash(&world);

    world.policy = compile(&rule("abort_open_after = '5s'"));
    world.start();
    world.wait(seconds(5));
    world.leave(0);

    world.wait(seconds(50));
    assert_eq!(world.cluster.aborts, []);
    world.wait(seconds(20));
    assert_eq!(world.cluster.aborts.len(), 1);
}

fn an_end_and_the_next_write_on_other_replicas_are_proof(bumps: bool) {
    let mut world = World::new(&super::rule("abort_disconnected_after = '2s'"));
    let mut client = Client::start(&mut world, bumps, 1, SPREAD);
    client.write(&mut world);
    client.commit(&mut world);
    client.write(&mut world);
    world.wait(seconds(2));

    client.crash(&world);

    assert_aborted_once(&mut world, 2);
}
cases!(an_end_and_the_next_write_on_other_replicas_are_proof: v1(false), v2(true));
