//! Duplicate ids, budgets and clamps, when the InitProducerIds pass different replicas.

use fencepost_core::abort::SkipReason;
use fencepost_core::admission::Reason;
use fencepost_core::base::{CloseCause, Producer, RequestOutcome};

use super::client::{Client, Connection, Verdict};
use super::*;

const REJECT: &str = "[default]\nduplicate_ids = 'reject'\nholder_ttl = '8s'";

fn is_kept_out(world: &mut World, at: usize, host: u8) -> bool {
    Connection::open(world, at, host, false).ask_in_vain(world) != Verdict::Admit
}

#[test]
fn a_start_keeps_challengers_out_of_every_replica_within_a_tenth_of_a_second() {
    let mut world = World::new(REJECT);
    let _holder = Client::start(&mut world, true, 1, [0; 3]);

    world.wait(Duration::from_millis(100));

    assert!(is_kept_out(&mut world, 1, 2) && is_kept_out(&mut world, 2, 2));
}

#[test]
fn a_challengers_clock_goes_with_it_from_replica_to_replica() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0; 3]);
    world.wait(seconds(1));

    let verdicts = [1, 2].map(|at| {
        holder.write(&mut world);
        Connection::open(&mut world, at, 2, false).init(&mut world)
    });

    assert!(matches!(
        verdicts,
        [Verdict::Retry, Verdict::Refuse(Reason::Duplicate { .. })]
    ));
}

#[test]
fn a_restart_after_a_crash_waits_only_for_the_other_replicas_to_answer() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0, 0, 1]);
    holder.goes_on(&mut world, 3, Client::write);

    holder.crash(&mut world);
    let crashed_at = world.time;
    Client::start(&mut world, true, 1, [2; 3]);

    assert!(world.time - crashed_at <= TICK * 4);
}

#[test]
fn a_challenger_whose_time_has_run_out_is_not_refused_for_a_holder_that_has_just_crashed() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0; 3]);
    world.wait(seconds(1));
    let verdicts = [(); 2].map(|()| {
        holder.write(&mut world);
        Connection::open(&mut world, 1, 2, false).init(&mut world)
    });
    assert!(matches!(verdicts, [_, Verdict::Refuse(_)]));
    holder.write(&mut world);

    holder.crash(&mut world);

    assert_eq!(
        Connection::open(&mut world, 1, 2, false).init(&mut world),
        Verdict::Admit
    );
}

#[test]
fn takeovers_on_different_replicas_add_up_to_flapping() {
    let mut world = World::new("[default]\nduplicate_ids = 'reject-flapping'");

    let _instances = [(1, 0), (2, 1), (1, 2)].map(|(host, at)| {
        let client = Client::start(&mut world, true, host, [at; 3]);
        world.wait(seconds(6));
        client
    });

    assert!(
        is_kept_out(&mut world, 0, 1),
        "one that looks like the holder"
    );
    assert!(!is_kept_out(&mut world, 0, 2), "the newer instance");
}

#[test]
fn a_group_member_is_protected_on_the_replicas_that_never_see_its_offsets() {
    let mut world = World::new("[default]\nduplicate_ids = 'protect-group-members'");
    let mut holder = Client::start(&mut world, true, 1, [0, 0, 1]);
    holder.goes_on(&mut world, 2, Client::write);
    assert!(!is_kept_out(&mut world, 2, 2));

    holder.send_offsets(&mut world);
    holder.commit(&mut world);
    holder.goes_on(&mut world, 2, Client::write);

    assert!(
        [0, 1, 2]
            .into_iter()
            .all(|at| is_kept_out(&mut world, at, 2))
    );
}

#[test]
fn a_slow_answer_lets_no_challenger_past_a_holder_on_another_replica() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0; 3]);
    holder.goes_on(&mut world, 2, Client::write);

    world.replicas[0].delay = Duration::from_millis(1_200);

    assert!(is_kept_out(&mut world, 1, 2));
}

#[test]
fn a_successor_waits_for_a_dead_replica_only_until_that_is_missing() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0; 3]);
    holder.goes_on(&mut world, 2, Client::write);

    world.replicas[0].is_running = false;
    let died_at = world.time;
    Client::start(&mut world, true, 1, [1; 3]);

    assert!(world.time - died_at < Duration::from_millis(3_200));
}

#[test]
fn a_stale_view_keeps_nobody_out() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0; 3]);
    holder.goes_on(&mut world, 2, Client::write);

    world.replicas[2].is_cut_off = true;
    holder.goes_on(&mut world, 4, Client::write);

    assert_eq!(
        [0, 1, 2].map(|at| is_kept_out(&mut world, at, 2)),
        [true, true, false]
    );
}

/// Keeps this many InitProducerIds `waiting` at each replica. Returns how many each has granted.
fn storm(world: &mut World, waiting: usize, duration: Duration) -> Vec<usize> {
    let mut queues = vec![Vec::new(); world.replicas.len()];
    let (mut granted, end) = (vec![0; queues.len()], world.time + duration);
    while world.time < end {
        for (at, queue) in queues.iter_mut().enumerate() {
            queue.resize_with(waiting, || Connection::open(world, at, 1, false));
            queue.retain(|connection| {
                let verdict = connection.ask(world, None);
                if verdict == Verdict::Admit {
                    connection.respond(world, RequestOutcome::Accepted(Producer::new(1, 0)));
                    granted[at] += 1;
                }
                matches!(verdict, Verdict::Hold(_))
            });
        }
        world.tick();
    }
    for connection in queues.into_iter().flatten() {
        connection.close(world, CloseCause::ByClient);
    }
    granted
}

#[test]
fn a_budget_holds_for_the_group_within_a_seconds_worth() {
    for duration in [4, 10, 60] {
        let mut world = World::new("[default]\nproducer_id_rate = '20/s'");

        let granted = storm(&mut world, 100, seconds(duration));

        let (total, due) = (granted.iter().sum::<usize>(), 20 + 20 * duration as usize);
        assert!(total.abs_diff(due) <= 20, "{granted:?} in {duration} s");
        assert!(granted.iter().all(|count| *count >= due / 6), "{granted:?}");
    }
}

#[test]
fn the_clusters_budget_holds_for_the_group_and_a_leak_on_one_replica_starves_nobody_on_another() {
    let mut world = World::new("cluster_producer_id_rate = '60/m'");
    let leak = Connection::open(&mut world, 0, 1, false);
    while leak.ask(&mut world, None) == Verdict::Admit {
        leak.respond(&mut world, RequestOutcome::Accepted(Producer::new(1, 0)));
    }
    world.wait(Duration::from_millis(300));

    let mut passes =
        |host| Connection::open(&mut world, 1, host, false).ask(&mut world, None) == Verdict::Admit;
    assert!(!passes(1));
    assert!((2..10).all(passes));
}

#[test]
fn what_was_spent_while_budgets_were_local_is_not_owed_afterwards() {
    let mut world = World::new("[default]\nproducer_id_rate = '20/s'");
    world.cut_off(&[0, 1, 2]);
    assert!(
        storm(&mut world, 5, seconds(60))
            .iter()
            .all(|count| *count >= 1_200)
    );

    world.reconnect_all();
    world.wait(seconds(2));

    assert_eq!(
        Connection::open(&mut world, 0, 1, false).ask(&mut world, None),
        Verdict::Admit
    );
}

#[test]
fn a_replica_that_joins_catches_up_on_holders_and_budgets() {
    let mut world = World::new(&format!("{REJECT}\nproducer_id_rate = '50/h'"));
    let _holder = Client::start(&mut world, true, 2, [0, 1, 2]);
    storm(&mut world, 1, seconds(2));

    let new = world.start();
    let began = world.time;
    while !world.replicas[new].group.has_caught_up(world.now(new)) {
        world.tick();
    }

    assert!(world.time - began < Duration::from_millis(200));
    assert!(is_kept_out(&mut world, new, 3));
    assert_ne!(
        Connection::open(&mut world, new, 1, false).ask(&mut world, None),
        Verdict::Admit
    );
}

#[test]
fn a_tighter_budget_that_reaches_one_replica_first_locks_nobody_out_for_hours() {
    let mut world = World::new("[default]\nproducer_id_rate = '20/s'");
    let tight = compile("[default]\nproducer_id_rate = '100/h'");
    world.core(1).policy().set(tight.clone());
    storm(&mut world, 1, seconds(60));

    (0..3).for_each(|at| world.core(at).policy().set(tight.clone()));
    world.wait(seconds(6 * 60));

    assert_eq!(
        Connection::open(&mut world, 1, 1, false).ask(&mut world, None),
        Verdict::Admit
    );
}

#[test]
fn a_survivors_next_try_is_not_clamped_by_another_replica() {
    let mut world = World::new(
        "[[rule]]\nname = 'r'\nmatch.transactional_id = 'id'
        max_transaction_timeout = '10s'\nover_timeout = 'clamp'",
    );
    let survivor = Client::start(&mut world, true, 1, [0; 3]);

    let epoch = world.cluster.epoch;
    survivor.coordinator.survive(&mut world, epoch);
    world.wait(Duration::from_millis(100));

    let next_try = Connection::open(&mut world, 1, 1, false).await_verdict(&mut world);
    assert_eq!(next_try, Verdict::AdmitUnclamped(SkipReason::Retrying));
}
