//! The turn to forward a producer's requests under transaction protocol v1.

use fencepost_core::base::RequestOutcome;
use fencepost_core::late::LateReason;
use fencepost_core::session::RequestAction::{self, Hold, Reject};
use fencepost_core::wire::code;

use super::client::{Client, Connection};
use super::*;

const FORWARD: RequestAction = RequestAction::Forward(None);
const RETRY: RequestAction = Reject(code::CONCURRENT_TRANSACTIONS);

/// A producer in a transaction, whose coordinator's connection goes through the first replica.
fn in_transaction() -> (World, Client) {
    let mut world = World::new("");
    let mut client = Client::start(&mut world, false, 1, [0; 3]);
    client.write(&mut world);
    world.wait(seconds(1));
    (world, client)
}

/// Moves the producer to a new connection, and gives the old one.
fn move_to(world: &mut World, client: &mut Client, at: usize) -> Connection {
    std::mem::replace(
        &mut client.coordinator,
        Connection::open(world, at, 1, false),
    )
}

fn questions(world: &World) -> usize {
    let has_question = |record: &&Vec<u8>| String::from_utf8_lossy(record).contains("\"turn\"");
    world.log.iter().filter(has_question).count()
}

#[test]
fn only_a_move_to_another_replica_is_asked_about() {
    let (mut world, mut client) = in_transaction();
    client.begin_the_next(&mut world);
    move_to(&mut world, &mut client, 0);
    client.begin_the_next(&mut world);
    world.wait(seconds(1));
    assert_eq!(questions(&world), 0);

    move_to(&mut world, &mut client, 1);
    client.goes_on(&mut world, 5, Client::begin_the_next);
    assert_eq!(questions(&world), 1);
}

#[test]
fn a_commit_is_stopped_on_any_replica_once_a_later_request_has_passed_another() {
    let (mut world, mut client) = in_transaction();
    let unused = Connection::open(&mut world, 2, 1, false);
    world.wait(seconds(1));
    let old = move_to(&mut world, &mut client, 1);
    client.begin_the_next(&mut world);

    for connection in [old, unused] {
        assert_eq!(client.offer_commit(&mut world, connection), RETRY);
    }
}

#[test]
fn a_replica_that_has_missed_the_move_asks_before_it_forwards() {
    let (mut world, mut client) = in_transaction();
    world.cut_off(&[0]);
    let old = move_to(&mut world, &mut client, 1);
    client.begin_the_next(&mut world);
    world.wait(seconds(15));
    world.reconnect_all();
    world.await_whole();

    assert_eq!(client.offer_commit(&mut world, old), Hold);
    world.wait(seconds(1));
    assert_eq!(client.offer_commit(&mut world, old), RETRY);
}

#[test]
fn a_commit_waits_for_the_answer_that_another_replica_will_get() {
    let (mut world, mut client) = in_transaction();
    assert_eq!(client.offer_commit(&mut world, client.coordinator), FORWARD);
    world.wait(seconds(1));
    let old = move_to(&mut world, &mut client, 1);

    for _ in 0..6 {
        assert_eq!(client.offer_commit(&mut world, client.coordinator), Hold);
        world.wait(Duration::from_millis(500));
    }
    old.respond(&mut world, RequestOutcome::Accepted(None));
    let answered_at = world.time;
    client.begin_the_next(&mut world);

    assert!(world.time < answered_at + seconds(1));
}

#[test]
fn a_request_waits_only_so_long_for_a_replica_that_is_not_heard_and_that_is_counted_once() {
    for cut_off in [&[0][..], &[1], &[0, 1, 2]] {
        let (mut world, mut client) = in_transaction();
        world.cut_off(cut_off);
        move_to(&mut world, &mut client, 1);
        let began = world.time;

        for _ in 0..5 {
            client.begin_the_next(&mut world);
        }

        assert!(world.time < began + seconds(5), "{cut_off:?}");
        assert_eq!(world.late_requests, [LateReason::ReplicaUnheard]);
    }
}

#[test]
fn each_move_is_counted_while_a_replica_is_not_heard_and_so_is_a_move_back() {
    for cut_off in [0, 1] {
        let (mut world, mut client) = in_transaction();
        world.cut_off(&[cut_off]);

        for at in [1, 0, 1] {
            move_to(&mut world, &mut client, at);
            client.goes_on(&mut world, 2, Client::begin_the_next);
        }

        assert_eq!(world.late_requests, [LateReason::ReplicaUnheard; 3]);
    }
}

#[test]
fn a_commit_waits_for_one_that_a_replica_forwarded_while_it_was_briefly_cut_off() {
    let (mut world, mut client) = in_transaction();
    world.cut_off(&[1]);
    world.wait(seconds(4));
    move_to(&mut world, &mut client, 1);
    assert_eq!(client.offer_commit(&mut world, client.coordinator), FORWARD);
    world.reconnect_all();
    world.await_whole();

    move_to(&mut world, &mut client, 0);

    for _ in 0..4 {
        assert_eq!(client.offer_commit(&mut world, client.coordinator), Hold);
        world.wait(Duration::from_millis(500));
    }
}

#[test]
fn a_commit_that_has_lain_in_a_frozen_replica_is_stopped() {
    let (mut world, mut client) = in_transaction();
    world.replicas[0].is_running = false;
    let old = move_to(&mut world, &mut client, 1);
    client.begin_the_next(&mut world);
    world.wait(seconds(1));

    assert_eq!(client.offer_commit(&mut world, old), RETRY);
}

#[test]
fn an_offset_commit_that_is_lost_on_one_replica_stops_the_next_transaction_on_another() {
    let (mut world, mut client) = in_transaction();
    client.leader = Connection::open(&mut world, 1, 1, false);
    client.send_offsets_with(&mut world, RequestOutcome::Unanswered);
    world.wait(seconds(1));
    client.leader = Connection::open(&mut world, 2, 1, false);
    client.send_offsets(&mut world);
    client.commit(&mut world);

    let action = client.add_partitions(&mut world);

    assert_eq!(action, Reject(code::UNKNOWN_PRODUCER_ID));
}

#[test]
fn a_lost_commit_is_remembered_when_the_replica_that_asked_first_has_gone() {
    let (mut world, mut client) = in_transaction();
    assert_eq!(client.offer_commit(&mut world, client.coordinator), FORWARD);
    (client.coordinator).respond(&mut world, RequestOutcome::Unanswered);
    world.wait(seconds(1));
    move_to(&mut world, &mut client, 1);
    client.commit(&mut world);
    world.leave(1);
    move_to(&mut world, &mut client, 2);

    assert_eq!(
        client.add_partitions(&mut world),
        Reject(code::UNKNOWN_PRODUCER_ID)
    );
}

#[test]
fn nothing_waits_for_the_answer_that_a_replica_got_before_it_left() {
    let (mut world, mut client) = in_transaction();
    assert_eq!(client.offer_commit(&mut world, client.coordinator), FORWARD);
    world.wait(seconds(1));
    let old = move_to(&mut world, &mut client, 1);
    for _ in 0..2 {
        assert_eq!(client.offer_commit(&mut world, client.coordinator), Hold);
        world.wait(Duration::from_millis(150));
    }
    old.respond(&mut world, RequestOutcome::Accepted(None));
    world.leave(0);
    let began = world.time;

    client.begin_the_next(&mut world);

    assert!(world.time < began + seconds(1));
}
