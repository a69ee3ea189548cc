//! What goes wrong around the producers: with the broker, the network, the balancer and the proxies.

use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::Moment;

use crate::client::{Process, Role};
use crate::machine::Machine;
use crate::proxy::{Proxy, Stage};
use crate::referee::PUBLISHED;
use crate::replication;
use crate::time::ms;
use crate::world::World;

/// Something that lasts this long outlasts every schedule.
const FOR_GOOD: Duration = ms(1_000_000);
/// A replica that has not read its records for ten seconds joins again. That may begin before a partition.
const REJOIN_AFTER: Duration = ms(8_000);
const POLL_INTERVAL: Duration = ms(100);

/// Causes one fault that a single proxy can meet too, or one reload of the policy.
pub async fn disturb(world: Rc<World>) {
    let until = world.now() + world.millis(0..5_000);
    let (machine, referee) = (world.pick_machine(), world.referee());
    match world.below(8) {
        0 => freeze(&world, &machine, until),
        1 => kill_and_restart(&world, &machine, Stage::Ended).await,
        2 => {
            referee.note_trouble("the coordinator unavailable", until);
            world.broker.borrow_mut().unavailable_until = until;
        }
        3 => {
            referee.note_trouble("the broker stalled", until);
            world.broker.borrow_mut().stalled_until = until;
        }
        4 => {
            wait_until(&world, || world.proxies().all(|proxy| !proxy.is_frozen())).await;
            referee.note_all_connections_cut("the broker restarted", world.now());
            for process in world.processes.borrow().iter() {
                for connection in process.open_connections() {
                    connection.cut();
                }
            }
        }
        5 => {
            referee.note_all_connections_cut("the balancer restarted", until + ms(350));
            world.balancer.restart(&world, until);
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
        _ => {
            wait_until(&world, || world.proxies().all(|proxy| !proxy.is_frozen())).await;
            referee.note_reload();
            world.change_rule();
        }
    }
}

/// Causes one fault that only a group can meet.
pub async fn disturb_group(world: Rc<World>) {
    let machine = world.pick_machine();
    let death = world.pick(&[Stage::Ended, Stage::Ended, Stage::Vanished]);
    match world.below(12) {
        0..3 => partition(&world),
        3 => freeze(&world, &machine, world.now() + world.millis(0..15_000)),
        4 => kill_and_restart(&world, &machine, death).await,
        5 => kill_and_dismiss(&world, &machine, death).await,
        6..9 => kill_with_producers(&world, death).await,
        9 => crash_loop(&world, &machine).await,
        _ => rolling_restart(&world).await,
    }
}

/// Causes one fault that bears on the order of requests, and that is over within 20 s.
pub async fn disturb_order(world: Rc<World>) {
    let (machine, until) = (world.pick_machine(), world.now() + world.millis(0..15_000));
    match world.below(6) {
        0 => freeze(&world, &machine, until),
        1 => kill_and_restart(&world, &machine, Stage::Ended).await,
        2 if world.has_group() => rolling_restart(&world).await,
        2 | 3 => {
            let broker = &mut *world.broker.borrow_mut();
            broker.stalled_until = broker.stalled_until.max(until);
        }
        4 => world
            .balancer
            .restart(&world, world.now() + world.millis(0..2_000)),
        _ => {
            machine.no_appends_until.update(|last| last.max(until));
            machine.no_reads_until.update(|last| last.max(until));
        }
    }
}

fn freeze(world: &World, machine: &Machine, until: Moment) {
    if let Some(proxy) = machine.proxy() {
        world.referee().note_trouble("a proxy frozen", until);
        proxy.freeze_until(until);
    }
}

/// Cuts some replicas off from the state topic, in one direction or both, while they serve.
fn partition(world: &World) {
    let lasts = match world.below(10) {
        0 => FOR_GOOD,
        1..5 => world.millis(0..25_000),
        _ => world.millis(0..5_000),
    };
    let (until, first) = (world.now() + lasts, world.pick_machine());
    let is_cut = |machine: &&Rc<Machine>| Rc::ptr_eq(machine, &first) || world.percent(30);
    for machine in world.machines.iter().filter(is_cut) {
        let (name, way) = (&machine.name, world.below(10));
        world.count("a replica cut off from the topic");
        world.trace(format_args!(
            "{name} is cut off for {lasts:?}, in way {way}"
        ));
        if way != 0 {
            machine.no_appends_until.update(|last| last.max(until));
        }
        if way != 1 {
            machine.no_reads_until.update(|last| last.max(until));
        }
        // A replica that has been away for this long joins again, and restarts the clocks if it has clients.
        if lasts > REJOIN_AFTER {
            world.referee().note_clock_restart(until + PUBLISHED);
        }
        if way >= 7 {
            let what = "a replica cut off from the coordinator";
            world.referee().note_trouble(what, until);
            machine.no_coordinator_until.update(|last| last.max(until));
        }
    }
}

/// Gives the machine's proxy, unless another fault is restarting it. The caller must start the next.
fn claim(machine: &Machine) -> Option<Rc<Proxy>> {
    let proxy = machine.proxy()?;
    (!machine.is_being_restarted.replace(true)).then_some(proxy)
}

async fn restart(world: &Rc<World>, machine: &Rc<Machine>, after: Duration) -> Rc<Proxy> {
    world.time.sleep(after).await;
    machine.is_being_restarted.set(false);
    Proxy::start(world, machine)
}

async fn kill_and_restart(world: &Rc<World>, machine: &Rc<Machine>, death: Stage) {
    if let Some(proxy) = claim(machine) {
        world.count("a proxy killed");
        proxy.end(death);
        restart(world, machine, world.millis(0..5_000)).await;
    }
}

/// The operator gives the command once, unless the rest of the group has trouble around that time.
async fn kill_and_dismiss(world: &Rc<World>, machine: &Rc<Machine>, death: Stage) {
    if world.proxies().count() < world.machines.len() {
        return;
    }
    let Some(proxy) = claim(machine) else { return };
    proxy.end(death);
    let rest_is_sound_since = |since: Moment| {
        let mut rest = (world.machines.iter()).filter(|other| !Rc::ptr_eq(other, machine));
        world.topic.slow_until.get() < since
            && rest.all(|other| other.sound_since().is_some_and(|at| at < since))
    };
    while machine.dismissed_at.get().is_none() {
        world.time.sleep(world.millis(3_500..7_000)).await;
        let given_at = world.now();
        if let Some(other) = world.pick_machine().proxy().filter(|it| !it.is_frozen()) {
            replication::dismiss(&other, &machine.name);
            world.time.sleep(ms(500)).await;
            if rest_is_sound_since(given_at - ms(4_000)) {
                world.count("a replica dismissed");
                world.referee().note_run_over(machine);
                machine.dismissed_at.set(Some(given_at));
            }
        }
    }
    if world.percent(30) {
        restart(world, machine, world.millis(0..20_000)).await;
    }
}

/// Loses a machine that runs a replica and the producers, in the middle of a transaction.
async fn kill_with_producers(world: &Rc<World>, death: Stage) {
    // Most of the producers have had time to show a heartbeat.
    let age = world.pick(&[ms(0), ms(5_000), ms(5_000), ms(15_000)]);
    wait_until(world, || {
        writer(world).is_some_and(|writer| writer.age() >= age)
    })
    .await;
    let used = writer(world)
        .map(|writer| writer.open_connections())
        .unwrap_or_default();
    let machine = match used.len() as u64 {
        count if count > 0 && world.percent(80) => used[world.below(count) as usize].machine(),
        _ => world.pick_machine(),
    };
    world.count("a replica killed with the producers");
    let no_successor_for = world.pick(&[ms(0), FOR_GOOD, FOR_GOOD]);
    (world.no_producers_until).update(|last| last.max(world.now() + no_successor_for));
    for process in world.processes.borrow().iter() {
        match (process.role, death) {
            (Role::Producer, Stage::Vanished) => process.lose_host(FOR_GOOD),
            (Role::Producer, _) => process.crash(),
            _ => {}
        }
    }
    // The replica may outlive the producers for long enough to see their closes.
    let lead_ms = world.pick(&[1, 1, 50, 3_000]);
    world.time.sleep(world.millis(0..lead_ms)).await;
    match world.percent(70) {
        true => kill_and_restart(world, &machine, death).await,
        false => kill_and_dismiss(world, &machine, death).await,
    }
}

/// The running producer that has a transaction open through the proxies.
fn writer(world: &World) -> Option<Rc<Process>> {
    let (txn, _) = world.broker.borrow().open_txn()?;
    let process = Rc::clone(&world.processes.borrow()[txn.process]);
    (process.is_running() && !process.is_direct).then_some(process)
}

/// Kills a replica again and again. The balancer gives it no clients meanwhile.
async fn crash_loop(world: &Rc<World>, machine: &Rc<Machine>) {
    if world.machines.iter().any(|other| other.is_unlisted.get()) {
        return;
    }
    machine.is_unlisted.set(true);
    let longest_life_ms = world.pick(&[1_000, 4_000, 9_000]);
    while let Some(proxy) = claim(machine) {
        world.count("a crash in a loop");
        proxy.end(Stage::Ended);
        restart(world, machine, world.millis(0..2_000)).await;
        world.time.sleep(world.millis(0..longest_life_ms)).await;
    }
    machine.is_unlisted.set(false);
}

async fn rolling_restart(world: &Rc<World>) {
    for machine in &world.machines {
        let Some(proxy) = claim(machine) else { return };
        world.count("a replica stopped");
        proxy.stop().await;
        let next = restart(world, machine, world.millis(0..2_000)).await;
        wait_until(world, || next.stage().0 != Stage::Starting).await;
        world.time.sleep(world.millis(0..2_000)).await;
    }
}

async fn wait_until(world: &World, condition: impl Fn() -> bool) {
    while !condition() {
        world.time.sleep(POLL_INTERVAL).await;
    }
}
