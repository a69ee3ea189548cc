use fencepost_core::base::{Producer, RequestOutcome};
use fencepost_core::hygiene::{Application, Doubt, Reason, Verdict};

use super::client::{Client, Connection, ID};
use super::*;

const ADMIT: Verdict = Verdict::Admit { despite: None };
const REJECT: &str = "[default]\nduplicate_ids = 'reject'\nholder_ttl = '8s'";

fn is_kept_out(world: &World, at: usize, host: u8) -> bool {
    let challenger = Connection::open(world, at, host, false);
    let (application, verdict) = challenger.ask(world, Some(ID));
    world
        .ledger(at)
        .conclude(application, RequestOutcome::Refused, world.now(at));
    verdict != ADMIT
}

#[test]
fn a_start_keeps_challengers_out_of_every_replica_within_a_tenth_of_a_second() {
    let mut world = World::new(REJECT);
    let _holder = Client::start(&mut world, true, 1, [0; 3]);

    world.wait(Duration::from_millis(100));

    assert!(is_kept_out(&world, 1, 2) && is_kept_out(&world, 2, 2));
}

#[test]
fn a_challengers_clock_goes_with_it_from_replica_to_replica() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0; 3]);
    world.wait(seconds(1));

    let verdicts = [1, 2].map(|at| {
        holder.write(&mut world);
        Connection::open(&world, at, 2, false).init(&mut world)
    });

    assert!(matches!(
        verdicts,
        [Verdict::Retry, Verdict::Refuse(Reason::Duplicate { .. })]
    ));
}

#[test]
fn a_restart_after_a_crash_waits_at_most_a_second_for_the_news() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0, 0, 1]);
    holder.goes_on(&mut world, 3, Client::write);

    holder.crash(&world);
    let crashed_at = world.time;
    Client::start(&mut world, true, 1, [2; 3]);

    assert!(world.time - crashed_at <= seconds(1) + TICK);
}

#[test]
fn a_challenger_whose_time_has_run_out_is_not_refused_for_a_holder_that_has_just_crashed() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0; 3]);
    world.wait(seconds(1));
    let verdicts = [(); 2].map(|()| {
        holder.write(&mut world);
        Connection::open(&world, 1, 2, false).init(&mut world)
    });
    assert!(matches!(verdicts, [_, Verdict::Refuse(_)]));
    holder.write(&mut world);

    holder.crash(&world);

    assert_eq!(
        Connection::open(&world, 1, 2, false).init(&mut world),
        ADMIT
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

    assert!(is_kept_out(&world, 0, 1), "one that looks like the holder");
    assert!(!is_kept_out(&world, 0, 2), "the newer instance");
}

#[test]
fn a_stale_view_keeps_nobody_out() {
    let mut world = World::new(REJECT);
    let mut holder = Client::start(&mut world, true, 1, [0; 3]);
    holder.goes_on(&mut world, 2, Client::write);

    world.replicas[2].is_cut_off = true;
    holder.goes_on(&mut world, 4, Client::write);

    assert_eq!(
        [0, 1, 2].map(|at| is_kept_out(&world, at, 2)),
        [true, true, false]
    );
}

/// Each replica always has so many starts waiting. Gives how many each has granted.
fn storm(world: &mut World, waiting: usize, duration: Duration) -> Vec<usize> {
    let mut queues: Vec<Vec<Application>> = world.replicas.iter().map(|_| Vec::new()).collect();
    let (mut granted, end) = (vec![0; queues.len()], world.time + duration);
    while world.time < end {
        for (at, queue) in queues.iter_mut().enumerate() {
            let (ledger, now) = (world.ledger(at), world.now(at));
            while queue.len() < waiting {
                queue.push(Connection::open(world, at, 1, false).ask(world, None).0);
            }
            for mut application in std::mem::take(queue) {
                match ledger.judge(&mut application, now) {
                    Verdict::Hold { .. } => queue.push(application),
                    Verdict::Admit { .. } => {
                        ledger.conclude(
                            application,
                            RequestOutcome::Accepted(Producer::new(1, 0)),
                            now,
                        );
                        granted[at] += 1;
                    }
                    _ => ledger.withdraw(application),
                }
            }
        }
        world.tick();
    }
    for (at, queue) in queues.into_iter().enumerate() {
        queue
            .into_iter()
            .for_each(|it| world.ledger(at).withdraw(it));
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
        assert!(granted.iter().all(|it| *it >= due / 6), "{granted:?}");
    }
}

#[test]
fn what_was_spent_while_budgets_were_local_is_not_owed_afterwards() {
    let mut world = World::new("[default]\nproducer_id_rate = '20/s'");
    world
        .replicas
        .iter_mut()
        .for_each(|it| it.is_cut_off = true);
    assert!(
        storm(&mut world, 5, seconds(60))
            .iter()
            .all(|it| *it >= 1_200)
    );

    world
        .replicas
        .iter_mut()
        .for_each(|it| it.is_cut_off = false);
    world.wait(seconds(2));

    assert_eq!(
        Connection::open(&world, 0, 1, false).ask(&world, None).1,
        ADMIT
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
    assert!(is_kept_out(&world, new, 3));
    assert_ne!(
        Connection::open(&world, new, 1, false).ask(&world, None).1,
        ADMIT
    );
}

#[test]
fn a_tighter_budget_that_reaches_one_replica_first_locks_nobody_out_for_hours() {
    let mut world = World::new("[default]\nproducer_id_rate = '20/s'");
    let tight = compile("[default]\nproducer_id_rate = '100/h'");
    world.ledger(1).set_policy(tight.clone());
    storm(&mut world, 1, seconds(60));

    (0..3).for_each(|at| world.ledger(at).set_policy(tight.clone()));
    world.wait(seconds(6 * 60));

    assert_eq!(
        Connection::open(&world, 1, 1, false).ask(&world, None).1,
        ADMIT
    );
}

#[test]
fn a_survivors_next_try_is_not_clamped_by_another_replica() {
    let mut world = World::new(
        "[[rule]]\nname = 'r'\nmatch.transactional_id = 'id'
        max_transaction_timeout = '10s'\nover_timeout = 'clamp'",
    );
    let survivor = Client::start(&mut world, true, 1, [0; 3]);

    survivor.coordinator.survive(&world, world.cluster.epoch);
    world.wait(Duration::from_millis(100));

    let (next_try, _) = Connection::open(&world, 1, 1, false).ask(&world, Some(ID));
    assert_eq!(next_try.unclamped(), Some(Doubt::Retrying));
}
