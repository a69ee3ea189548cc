//! A producer among replicas that come, go, lag and are cut off.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use fencepost_core::base::CloseCause;
use testbed::Dice;

use super::client::{Client, Connection};
use super::*;

const SEEDS: u64 = 40;
const TRIGGERS: &str = "abort_disconnected_after = '2s'\nabort_silent_after = '4s'
    abort_no_writes_after = '5s'\nabort_open_after = '7s'";

/// A producer that stays within each threshold, and not by much.
struct Worker {
    client: Client,
    dice: Dice,
    next_step: Duration,
    next_beat: Duration,
}

impl Worker {
    fn act(&mut self, world: &mut World) {
        let (dice, running) = (&mut self.dice, running(world));
        let host = self.client.host;
        for connection in self.client.connections() {
            let is_dead = !world.replicas[connection.at].is_running;
            if is_dead || dice.within(0..600) == 0 {
                connection.close(
                    world,
                    dice.pick(&[CloseCause::ByClient, CloseCause::ByBroker]),
                );
                *connection = Connection::open(world, dice.pick(&running), host, false);
            }
        }
        if world.time >= self.next_beat {
            self.client.connections()[dice.within(0..3) as usize].beat(world);
            self.next_beat = world.time + seconds(1);
        }
        if world.time >= self.next_step {
            let age = world.cluster.opened_at.map(|at| world.time - at);
            let pause = if age.is_some_and(|age| age > seconds(2) || dice.percent(50)) {
                self.client.commit(world);
                dice.pick(&[0, 0, 50, 900, 6_000, 20_000])
            } else {
                self.client.write(world);
                dice.pick(&[0, 0, 50, 900, 4_500])
            };
            self.next_step = world.time + Duration::from_millis(pause);
        }
    }
}

fn running(world: &World) -> Vec<usize> {
    (0..world.replicas.len())
        .filter(|at| world.replicas[*at].is_running)
        .collect()
}

/// No replica is cut off for `gone_after`, past which a producer that moves to it is out of sight.
fn disturb(world: &mut World, dice: &mut Dice) {
    let at = dice.pick(&running(world));
    let was_cut_off = world.replicas.iter().any(|replica| replica.is_cut_off);
    world.reconnect_all();
    match dice.within(0..10) {
        0 => {
            world.start();
            world.replicas[at].is_running = false;
        }
        1 => _ = (running(world).len() < 5).then(|| world.start()),
        2 => world.replicas[at].is_cut_off = !was_cut_off,
        3..6 => world.replicas[at].delay = Duration::from_millis(dice.pick(&[0, 25, 200, 1_500])),
        _ => {}
    }
}

fn seeds() -> Range<u64> {
    0..std::env::var("GROUP_SEEDS").map_or(SEEDS, |count| count.parse().unwrap())
}

#[test]
fn a_healthy_producer_is_never_aborted_and_a_dead_one_is_on_time() {
    for seed in seeds() {
        let (mut dice, mut world) = (Dice(seed), World::new(&rule(TRIGGERS)));
        let at = [0; 3].map(|_| dice.within(0..3) as usize);
        let worker = Rc::new(RefCell::new(Worker {
            client: Client::start(&mut world, seed % 2 == 0, 1, at),
            dice: Dice(!seed),
            next_step: Duration::ZERO,
            next_beat: Duration::ZERO,
        }));
        let shared = Rc::clone(&worker);
        world.cluster.meanwhile = Some(Box::new(move |world| shared.borrow_mut().act(world)));
        let work = |world: &mut World, duration: Duration| {
            let end = world.time + duration;
            while world.time < end {
                world.wait(TICK);
                worker.borrow_mut().act(world);
            }
        };

        for _ in 0..15 {
            disturb(&mut world, &mut dice);
            work(&mut world, seconds(dice.within(1..20)));
        }
        for replica in &mut world.replicas {
            (replica.is_cut_off, replica.delay) = (false, TICK);
        }
        work(&mut world, GONE_AFTER + seconds(10));
        assert_eq!(world.cluster.aborts, [], "seed {seed}");

        world.cluster.meanwhile = None;
        let mut client = Rc::into_inner(worker).unwrap().into_inner().client;
        // The worker may have been about to commit, just within a threshold.
        client.commit(&mut world);
        for step in [Client::write, Client::commit, Client::write] {
            client.goes_on(&mut world, 1, step);
        }
        assert_eq!(world.cluster.aborts, [], "seed {seed}");
        world.wait(Duration::from_millis(100));
        client.crash(&mut world);
        world.wait(seconds(2 + 3));
        assert_eq!(
            world.cluster.aborts.len(),
            1,
            "seed {seed}: {:?}",
            world.cluster.skips
        );
    }
}

/// The producer writes through replica 2, which is given up while the others lag, join and are cut
/// off. If replica 2 has died, the producer moves on. Otherwise it goes on writing out of sight.
#[test]
fn a_producer_whose_replica_was_given_up_is_aborted_only_if_it_had_moved_on() {
    for seed in seeds() {
        let (mut dice, has_died) = (Dice(seed), seed % 2 == 0);
        let mut world = World::new(&rule("abort_no_writes_after = '5s'"));
        let mut client = Client::after_its_leader_moved(&mut world, seed % 4 < 2);
        let work = Client::begin_the_next;

        for round in 0..12 {
            let others = Vec::from_iter(running(&world).into_iter().filter(|at| *at != 2));
            (others.iter()).for_each(|at| world.replicas[*at].is_cut_off = false);
            let at = dice.pick(&others);
            match dice.within(0..4) {
                0 => _ = world.start(),
                1 => world.replicas[at].is_cut_off = true,
                _ => world.replicas[at].delay = Duration::from_millis(dice.pick(&[0, 200, 900])),
            }
            world.wait(TICK * dice.within(0..80) as u32);
            if round == 0 && has_died {
                world.replicas[2].is_running = false;
                world.wait(Duration::from_millis(100));
                client.leader = Connection::open(&mut world, 0, 1, false);
            }
            world.replicas[2].is_cut_off = true;
            work(&mut client, &mut world);
            client.goes_on(&mut world, dice.within(1..12), work);
        }
        for (at, replica) in world.replicas.iter_mut().enumerate() {
            (replica.is_cut_off, replica.delay) = (at == 2, TICK);
        }
        client.goes_on(&mut world, GONE_AFTER.as_secs() + 5, work);
        match has_died {
            true => world.wait(seconds(5 + 3)),
            false => client.goes_on(&mut world, 20, Client::write),
        }

        assert_eq!(
            world.cluster.aborts.len(),
            usize::from(has_died),
            "seed {seed}: {:?}",
            world.cluster.skips
        );
    }
}
