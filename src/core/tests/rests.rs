//! A healthy transaction is not looked at in every sweep, and no straggler is found later for it.

use super::stragglers::ABORTS;
use super::*;

fn rule(keys: &str) -> String {
    format!("[[rule]]\nname = 'r'\nmatch.transactional_id = 'id'\n{keys}")
}

/// With a transaction that a sweep has seen.
fn writing(policy: &str) -> (World, Caller) {
    let world = World::new(policy);
    let caller = world.connect(1);
    world.init(&caller, "id", 0);
    world.write(&caller, "id", 0);
    world.wait(TICK);
    (world, caller)
}

#[test]
fn a_healthy_transaction_rests_until_its_connection_closes() {
    let (world, caller) = writing(ABORTS);
    let rests = || world.ledger.watched.lock().0[0].is_resting(world.now() + seconds(5));
    assert!(rests());
    world.crash(&caller);
    assert!(!rests());
    assert!(world.sighting().unwrap().is_ok());
}

#[test]
fn a_successors_crash_is_seen_at_once_though_its_zombie_stays_connected() {
    let (world, _zombie) = writing(ABORTS);
    let successor = world.connect(2);
    world.init(&successor, "id", 1);
    world.write(&successor, "id", 1);
    world.crash(&successor);
    assert_eq!(world.sighting().unwrap().unwrap().producer, producer(1));
}

#[test]
fn the_next_transaction_is_found_in_time_under_a_rule_that_has_since_got_a_trigger() {
    let (world, caller) = writing(&rule(""));
    (world.ledger).set_policy(compile(&rule("abort_open_after = '2s'")));
    world.wait(TICK);
    world.commit(&caller, "id", 0);
    world.write(&caller, "id", 0);
    let opened_at = world.now();
    world.wait(seconds(2) - 3 * TICK);
    let suspect = world.sighting().unwrap().unwrap();
    assert_eq!(suspect.due(), opened_at + seconds(2));
}
