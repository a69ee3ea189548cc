//! One schedule: which clients run, and what happens to them, to the proxy and to the broker.

use std::rc::Rc;

use fencepost_core::base::Moment;

use crate::client::{Process, Role, TRANSACTIONAL_ID};
use crate::proxy::Proxy;
use crate::referee::Failure;
use crate::time::ms;
use crate::world::{PlantedFault, Tally, World};

const LENGTH_MS: u64 = 40_000;

pub fn run(seed: u64, fault: Option<PlantedFault>, is_traced: bool) -> Result<Tally, Failure> {
    let world = World::new(seed, fault, is_traced);
    let (rule, level) = (world.rule.get(), world.transaction_version);
    world.trace(format_args!("{rule:?}, transaction.version {level}"));
    let time = &world.time;
    time.spawn(world.proxy().run_sweeps(Rc::clone(&world)));
    time.spawn(watch_broker(Rc::clone(&world)));
    time.spawn(run_producers(Rc::clone(&world)));
    for _ in 0..world.pick(&[0, 0, 1, 1, 3]) {
        time.spawn(run_neighbour(Rc::clone(&world)));
    }
    for _ in 0..world.below(4) {
        time.spawn(disturb(Rc::clone(&world)));
    }
    time.run_until(Moment::START + ms(LENGTH_MS));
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
    let (mut is_direct, longest_life_ms) = (false, world.pick(&[8_000, 15_000, 60_000]));
    loop {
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

/// Causes one fault of the proxy, the broker or the network, or one reload of the policy.
async fn disturb(world: Rc<World>) {
    world.time.sleep(world.millis(0..LENGTH_MS)).await;
    let (until, proxy) = (world.now() + world.millis(0..5_000), world.proxy());
    let referee = world.referee();
    match world.below(8) {
        0 => {
            referee.note_trouble("the proxy frozen", until);
            proxy.freeze_until(until);
        }
        1 => {
            referee.note_all_connections_cut("the proxy killed", until);
            proxy.kill();
            world.proxy.replace(Proxy::new(world.rule.get(), until));
            let sweeps = world.proxy().run_sweeps(Rc::clone(&world));
            world.time.spawn(sweeps);
        }
        2 => {
            referee.note_trouble("the coordinator unavailable", until);
            world.broker.borrow_mut().unavailable_until = until;
        }
        3 => {
            referee.note_trouble("the broker stalled", until);
            world.broker.borrow_mut().stalled_until = until;
        }
        4 if proxy.wait_until_running(&world).await => {
            referee.note_all_connections_cut("the broker restarted", world.now());
            for process in world.processes.borrow().iter() {
                for connection in process.open_connections() {
                    connection.cut();
                }
            }
        }
        5 => {
            referee.note_balancer_restart(until + ms(350));
            world
                .balancer_down_until
                .update(|earlier| earlier.max(until));
            for process in world.processes.borrow().iter() {
                process.drop_connections();
            }
            if !world.has(PlantedFault::MissTheBalancersRestart) {
                world
                    .time
                    .spawn(proxy.watch_balancer(Rc::clone(&world), until));
            }
        }
        // A firewall that drops a library which stays away cannot be told from a crash.
        6 => {
            let processes = world.processes.borrow();
            let comes_back = |process: &&Rc<Process>| {
                process.is_running() && process.library.request_on_return().is_some()
            };
            for process in processes.iter().filter(comes_back) {
                referee.note_dropped(process);
                process.drop_connections();
            }
        }
        _ if proxy.wait_until_running(&world).await => {
            referee.note_reload();
            world.rule.set(world.pick_rule());
            proxy.reload(world.rule.get());
        }
        _ => {}
    }
}
