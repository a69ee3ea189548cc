//! The lock that every replica takes for an abort, which delays the id's starts.

use fencepost_core::abort::{AbortOutcome, SkipReason};
use fencepost_core::admission::Reason;
use fencepost_core::base::RequestOutcome;
use fencepost_core::peers::Purpose;
use fencepost_core::policy::Mode;

use super::aborts::{SPREAD, open};
use super::client::{Connection, ID, Verdict, producer};
use super::*;

#[test]
fn every_replica_delays_the_id_during_an_abort_and_not_after_it() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", false);
    world.cluster.on_abort = Some(|world| {
        for at in SPREAD {
            let verdict = Connection::open(world, at, 2, false).ask_in_vain(world);
            assert_eq!(verdict, Verdict::Hold(Some(Reason::Aborting)), "{at}");
        }
    });

    client.crash(&mut world);
    world.wait(seconds(4));

    assert_eq!(world.cluster.aborts.len(), 1);
    let verdict = Connection::open(&mut world, 2, 2, false).await_verdict(&mut world);
    assert_eq!(verdict, Verdict::Admit);
}

#[test]
fn an_id_is_delayed_for_at_most_twenty_seconds_for_a_replica_that_dies_while_it_aborts() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", false);
    world.cluster.on_abort =
        Some(|world| world.replicas[world.cluster.aborts[0].1].is_running = false);

    client.crash(&mut world);
    world.wait(seconds(4));
    let successor = Connection::open(&mut world, 0, 2, false);
    while successor.init(&mut world) == Verdict::Retry {}

    assert_eq!((world.time - world.cluster.aborts[0].0).as_secs(), 19);
}

#[test]
fn a_lock_delays_the_id_on_a_replica_that_has_yet_to_hear_of_its_holder() {
    let mut world = World::new("");
    let lock = Purpose::Lock {
        producer: producer(0),
        mode: Mode::Enforce,
        is_by_hand: false,
    };
    let replicator = world.core(2).replicator().unwrap();

    assert!(replicator.note_question(replica_id(0), &ID.into(), &lock, world.now(2)));

    let verdict = Connection::open(&mut world, 2, 2, false).ask_in_vain(&mut world);
    assert_eq!(verdict, Verdict::Hold(Some(Reason::Aborting)));
}

#[test]
fn of_two_locks_only_the_first_in_the_topic_is_granted_on_every_replica() {
    let (mut world, _client) = open("", false);
    world.wait(seconds(1));
    let lock = Purpose::Lock {
        producer: producer(world.cluster.epoch),
        mode: Mode::Enforce,
        is_by_hand: false,
    };

    for at in SPREAD {
        let replicator = world.core(at).replicator().unwrap();
        let is_granted =
            |asker| replicator.note_question(replica_id(asker), &ID.into(), &lock, world.now(at));
        assert_eq!([1, 0, 2, 1].map(is_granted), [true, false, false, true]);
    }
}

#[test]
fn an_abort_that_is_called_off_before_its_lock_is_sent_delays_nobody() {
    let (mut world, client) = open("abort_disconnected_after = '2s'", true);
    client.crash(&mut world);
    let due = world.time + seconds(2);
    world.cluster.meanwhile = Some(Box::new(move |world| {
        // No replica can write just as the lock is asked for, and the producer is back on each.
        world
            .replicas
            .iter_mut()
            .for_each(|replica| replica.is_cut_off = world.time + TICK * 2 >= due);
        if world.time == due + TICK * 8 {
            SPREAD
                .iter()
                .for_each(|at| Connection::open(world, *at, 1, false).beat(world));
        }
    }));
    world.wait(seconds(2));
    world.reconnect_all();
    world.wait(seconds(1));

    assert_eq!(
        world.cluster.outcomes,
        [AbortOutcome::Skipped(SkipReason::EvidenceGone)]
    );
    assert_eq!(
        Connection::open(&mut world, 1, 2, false).await_verdict(&mut world),
        Verdict::Admit
    );
}

#[test]
fn locks_beyond_max_aborts_per_minute_are_refused_whichever_replica_asks() {
    let mut world = World::new("max_aborts_per_minute = 2");
    let connection = Connection::open(&mut world, 0, 1, false);
    for id in ["0", "1", "2"] {
        assert_eq!(connection.ask(&mut world, Some(id)), Verdict::Admit);
        connection.respond(&mut world, RequestOutcome::Accepted(Some(producer(0))));
    }
    let lock = Purpose::Lock {
        producer: producer(0),
        mode: Mode::Enforce,
        is_by_hand: false,
    };

    let replicator = world.core(0).replicator().unwrap();
    let is_granted = |asker: usize| {
        replicator.note_question(
            replica_id(asker),
            &asker.to_string().as_str().into(),
            &lock,
            world.now(0),
        )
    };
    assert_eq!(SPREAD.map(is_granted), [true, true, false]);
}

#[test]
fn a_replica_that_joins_again_drops_a_lock_whose_release_it_may_have_missed() {
    let (mut world, _client) = open("abort_disconnected_after = '2s'", true);
    world.cut_off(&[2]);
    world.wait(seconds(11));
    let lock = Purpose::Lock {
        producer: producer(2),
        mode: Mode::Enforce,
        is_by_hand: false,
    };
    let replicator = world.core(2).replicator().unwrap();
    assert!(replicator.note_question(replica_id(0), &ID.into(), &lock, world.now(2)));
    world.reconnect_all();
    world.await_whole();

    let successor = Connection::open(&mut world, 2, 1, false);

    assert_eq!(successor.await_verdict(&mut world), Verdict::Admit);
}
