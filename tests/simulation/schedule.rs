//! One schedule: which clients run, what happens to them, and when the faults come.

use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::Moment;

use crate::client::{Process, Role, TRANSACTIONAL_ID};
use crate::faults::{disturb, disturb_group};
use crate::proxy::Proxy;
use crate::referee::Failure;
use crate::rule::Pace;
use crate::time::ms;
use crate::world::{PlantedFault, Tally, Trace, World};

pub fn run(seed: u64, fault: Option<PlantedFault>, trace: Trace) -> Result<Tally, Failure> {
    let world = Rc::new(World::new(seed, fault, trace));
    let (rule, level) = (world.rule.get(), world.transaction_version);
    world.trace(format_args!("{rule:?}, transaction.version {level}"));
    let length_ms = match world.pace {
        Pace::Fastest => 40_000,
        Pace::Fast => 50_000,
        Pace::Recommended => 65_000,
    };
    start_proxies(&world);
    let time = &world.time;
    time.spawn(watch_broker(Rc::clone(&world)));
    time.spawn(run_producers(Rc::clone(&world)));
    for _ in 0..world.pick(&[0, 0, 1, 1, 3]) {
        time.spawn(run_neighbour(Rc::clone(&world)));
    }
    if rule.protects_holder_for().is_some() {
        let challenger = run_challenger(Rc::clone(&world));
        spawn_after(&world, world.millis(0..length_ms), challenger);
    }
    for _ in 0..world.below(if world.has_group() { 3 } else { 4 }) {
        let fault = disturb(Rc::clone(&world));
        spawn_after(&world, world.millis(0..length_ms), fault);
    }
    if world.has_group() {
        world.count("a schedule with a group");
        // These come early enough for the group to be whole again, and for the deadlines to pass.
        for _ in 0..world.pick(&[0, 1, 1, 1, 2, 2, 4]) {
            let fault = disturb_group(Rc::clone(&world));
            spawn_after(&world, world.millis(0..30_000), fault);
        }
    }
    finish(&world, ms(length_ms))
}

/// Starts the proxies at about the same time.
pub fn start_proxies(world: &Rc<World>) {
    for machine in &world.machines {
        let (own_world, machine) = (Rc::clone(world), Rc::clone(machine));
        let start = async move { drop(Proxy::start(&own_world, &machine)) };
        spawn_after(world, world.millis(0..500), start);
    }
}

fn spawn_after(world: &World, delay: Duration, task: impl Future<Output = ()> + 'static) {
    world.time.spawn_at(world.now() + delay, task);
}

/// Plays the schedule to its end.
pub fn finish(world: &World, length: Duration) -> Result<Tally, Failure> {
    world.time.run_until(Moment::START + length);
    // The processes refer to the world, and would keep it from being freed.
    world.processes.take();
    match world.referee().take_failure() {
        Some(failure) => Err(failure),
        None => Ok(world.take_tally()),
    }
}

/// Applies the broker's own transaction timeout, and has the referee look at the broker.
async fn watch_broker(world: Rc<World>) {
    loop {
        world.time.sleep(ms(50)).await;
        world.broker.borrow_mut().abort_if_timed_out(world.now());
        world.referee().check_broker();
    }
}

/// Runs one producer after another. Each is halted, and may wake beside its successor.
async fn run_producers(world: Rc<World>) {
    let client_id = match world.percent(25) {
        true => format!("producer-{TRANSACTIONAL_ID}"),
        false => "app".to_owned(),
    };
    world.time.sleep(world.millis(0..2_000)).await;
    // A group's faults take longer, and matter most to a producer that lives through them.
    let longest_lives_ms = match world.has_group() {
        true => [15_000, 60_000, 200_000],
        false => [8_000, 15_000, 60_000],
    };
    let (mut is_direct, longest_life_ms) = (false, world.pick(&longest_lives_ms));
    loop {
        while world.now() < world.no_producers_until.get() {
            world.time.sleep_until(world.no_producers_until.get()).await;
        }
        let producer = Process::new(&world, Role::Producer, &client_id, is_direct);
        world.time.spawn(Rc::clone(&producer).run_producer());
        let life_ms = if is_direct { 3_000 } else { longest_life_ms };
        world.time.sleep(world.millis(0..life_ms)).await;
        halt(&world, &producer);
        // Half of the successors start just as a threshold passes.
        let threshold = world.pick_threshold();
        let wait = match world.percent(50) {
            true => threshold - ms(600) + world.millis(0..900),
            false => world.millis(0..10_000),
        };
        world.time.sleep(wait).await;
        is_direct = world.percent(30);
    }
}

/// Runs a second producer with the same transactional id, whatever the first is doing.
pub async fn run_challenger(world: Rc<World>) {
    if world.now() < world.no_producers_until.get() {
        return;
    }
    let challenger = Process::new(&world, Role::Producer, "app", false);
    world.time.spawn(Rc::clone(&challenger).run_producer());
    world.time.sleep(world.millis(0..10_000)).await;
    challenger.crash();
}

/// Runs a client that may have the same identity as a producer.
async fn run_neighbour(world: Rc<World>) {
    let latest_start_ms = world.pick(&[4_000, 30_000]);
    world.time.sleep(world.millis(0..latest_start_ms)).await;
    let role = world.pick(&[Role::OtherProducer, Role::Consumer, Role::Idle]);
    let neighbour = Process::new(&world, role, "app", false);
    world.time.spawn(Rc::clone(&neighbour).run_neighbour());
    world.time.sleep(world.millis(0..25_000)).await;
    halt(&world, &neighbour);
}

/// Kills the process, freezes it, or cuts its host off.
fn halt(world: &World, process: &Rc<Process>) {
    let threshold = world.pick_threshold();
    let duration = match world.percent(50) {
        true => threshold - ms(600) + world.millis(0..900),
        false => world.millis(0..20_000),
    };
    match world.below(5) {
        0 | 1 => process.crash(),
        2 | 3 => process.freeze(duration),
        _ => process.lose_host(duration),
    }
}
