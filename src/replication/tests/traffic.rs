//! The state topic's traffic follows starts and suspicions.

use testbed::cases;

use super::aborts::SPREAD;
use super::client::{Client, Connection, ID};
use super::*;

const TRIGGERS: &str = "abort_disconnected_after = '2s'\nabort_silent_after = '4s'
    abort_no_writes_after = '6s'\nabort_open_after = '8s'";

/// How many records have had any message since the offset `from`.
fn with_messages(world: &World, from: usize) -> usize {
    let is_empty = |record: &&Vec<u8>| record.ends_with(br#""messages":[]}}"#);
    world.log[from..]
        .iter()
        .filter(|record| !is_empty(record))
        .count()
}

/// Asserts that nothing is sent for a producer that takes this `step` each second, once each replica
/// knows its part.
fn assert_free(keys: &str, bumps: bool, step: fn(&mut Client, &mut World)) {
    let mut world = World::new(&rule(keys));
    let mut client = Client::start(&mut world, bumps, 1, SPREAD);
    client.write(&mut world);
    client.begin_the_next(&mut world);
    client.goes_on(&mut world, 30, step);
    let before = world.log.len();

    client.goes_on(&mut world, 300, step);

    assert_eq!(with_messages(&world, before), 0);
    assert_eq!(world.cluster.aborts, []);
}

fn commits_cost_nothing(bumps: bool) {
    assert_free(TRIGGERS, bumps, |client, world| {
        client.bootstrap.push(world);
        client.commit(world);
        client.write(world);
    });
}
cases!(commits_cost_nothing: v1(false), v2(true));

fn the_heartbeat_of_an_idle_transaction_costs_nothing(bumps: bool) {
    let keys = "abort_disconnected_after = '2s'\nabort_silent_after = '4s'";
    assert_free(keys, bumps, |client, world| client.bootstrap.push(world));
}
cases!(the_heartbeat_of_an_idle_transaction_costs_nothing: v1(false), v2(true));

fn an_idle_transaction_with_no_heartbeat_is_not_asked_about_again(bumps: bool) {
    assert_free(
        "abort_disconnected_after = '2s'\nabort_silent_after = '4s'",
        bumps,
        |_, _| (),
    );
}
cases!(an_idle_transaction_with_no_heartbeat_is_not_asked_about_again: v1(false), v2(true));

fn commits_that_are_further_apart_than_a_threshold_cost_nothing(bumps: bool) {
    assert_free(
        "abort_disconnected_after = '2s'\nabort_silent_after = '4s'",
        bumps,
        |client, world| {
            client.bootstrap.push(world);
            if world.time.as_secs().is_multiple_of(10) {
                client.write(world);
                client.commit(world);
            }
        },
    );
}
cases!(commits_that_are_further_apart_than_a_threshold_cost_nothing: v1(false), v2(true));

#[test]
fn answers_about_an_id_that_has_changed_hands_are_not_published_again() {
    let mut world = World::new("[default]\nduplicate_ids = 'reject-flapping'");
    world.replicas[0].delay = TICK;
    for (host, at) in [(1, 0), (2, 1)] {
        Client::start(&mut world, true, host, [at; 3]);
        world.wait(seconds(3));
    }
    let before = world.log.len();

    for at in [0, 1, 2, 0, 1, 2] {
        assert!(
            world
                .core(at)
                .inspector()
                .ask_replicas(&ID.into(), world.now(at))
        );
        world.wait(seconds(2));
    }

    let has_report = |record: &Vec<u8>| String::from_utf8_lossy(record).contains(r#"{"holder""#);
    assert!(!world.log[before..].iter().any(has_report));
}

#[test]
fn a_crash_does_not_wait_behind_a_crowd_that_can_only_be_reported() {
    let mut world = World::new(&rule(
        "abort_disconnected_after = '2s'\nabort_silent_after = '4s'\naccept_data_loss = true",
    ));
    Connection::open(&mut world, 2, 9, false).open_transactions(&mut world, 5_000);
    world.wait(seconds(2));
    let mut client = Client::start(&mut world, true, 1, SPREAD);
    client.write(&mut world);

    client.crash(&mut world);
    world.wait(Duration::from_millis(2_500));

    assert_eq!(world.cluster.aborts.len(), 1);
    assert!((1..5_000).contains(&world.cluster.skips.len()));
    world.wait(seconds(5));
    assert_eq!(world.cluster.skips.len(), 5_000);
}

#[test]
fn writes_in_a_transaction_that_is_past_its_limit_cause_no_more_questions() {
    let mut world = World::new(&rule("mode = 'observe'\nabort_open_after = '10s'"));
    let mut client = Client::start(&mut world, true, 1, [0, 1, 2]);
    client.goes_on(&mut world, 15, Client::write);
    let before = world.log.len();

    client.goes_on(&mut world, 60, |client, world| {
        client.leader = Connection::open(world, 2, 1, false);
        client.write(world);
    });

    let is_question = |record: &&Vec<u8>| String::from_utf8_lossy(record).contains("suspect");
    let questions = world.log[before..].iter().filter(is_question).count();
    assert!(questions <= 8, "{questions}");
}

#[test]
fn a_producer_whose_heartbeat_passed_another_replica_does_not_wait_behind_reports() {
    let mut world = World::new(&rule("abort_silent_after = '4s'\naccept_data_loss = true"));
    let mut client = Client::start(&mut world, true, 1, [0, 2, 2]);
    client.goes_on(&mut world, 4, |client, world| client.bootstrap.push(world));
    Connection::open(&mut world, 2, 9, false).open_transactions(&mut world, 15_000);
    client.goes_on(&mut world, 1, |client, world| client.bootstrap.push(world));
    world.wait(Duration::from_millis(1_900));

    client.write(&mut world);
    world.wait(Duration::from_millis(4_500));

    assert_eq!(world.cluster.aborts.len(), 1);
    let reported = world.cluster.skips.len();
    assert!(reported < 15_000, "{reported}");
    world.wait(seconds(20));
    assert_eq!(world.cluster.skips.len(), 15_000);
}
