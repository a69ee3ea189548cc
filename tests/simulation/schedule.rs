//! What a seed decides: the policy, the clients, and what befalls them, the proxy and the broker.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use fencepost_core::base::{Identity, Moment, Principal};
use testbed::Dice;

use crate::client::{ID, Process};
use crate::proxy::Proxy;
use crate::referee::Violation;
use crate::rule::Rule;
use crate::time::{Time, ms};
use crate::world::{Plant, World};

const LENGTH_MS: u64 = 40_000;

pub type Tally = BTreeMap<&'static str, u64>;

pub fn run(seed: u64, plant: Option<Plant>, traced: bool) -> Result<Tally, Violation> {
    let mut dice = Dice(seed);
    let rule = Rule::pick(&mut dice);
    let (transaction_version, clients_speak_v2) = dice.pick(&[(0, false), (2, false), (2, true)]);
    let world = Rc::new(World {
        time: Time::default(),
        plant,
        transaction_version,
        clients_speak_v2,
        idleness: dice.pick(&[5, 20, 70]),
        roughness: dice.pick(&[0, 0, 2, 20]),
        broker: RefCell::default(),
        proxy: RefCell::new(Proxy::new(rule, Moment::START)),
        rule: Cell::new(rule),
        processes: RefCell::default(),
        troubled_until: Cell::default(),
        hindered_until: Cell::default(),
        violation: RefCell::default(),
        tally: RefCell::default(),
        traced,
        dice: RefCell::new(dice),
    });
    world.trace(format_args!("{rule:?} at {}", world.transaction_version));
    world.time.spawn(world.proxy().sweep(Rc::clone(&world)));
    world.time.spawn(Rc::clone(&world).watch());
    world.time.spawn(supervise(Rc::clone(&world)));
    if world.percent(40) {
        world.time.spawn(neighbour(Rc::clone(&world)));
    }
    for _ in 0..world.below(4) {
        world.time.spawn(disturb(Rc::clone(&world)));
    }
    world.time.run_until(Moment::START + ms(LENGTH_MS));
    // They refer to the world.
    world.processes.take();
    world.violation.take().map_or(Ok(world.tally.take()), Err)
}

fn process(world: &Rc<World>, client_id: &str, direct: bool) -> Rc<Process> {
    let number = world.processes.borrow().len();
    let host = if world.percent(70) { 0 } else { number as u8 };
    let process = Rc::new(Process {
        world: Rc::clone(world),
        number,
        identity: Identity {
            principal: Principal::Anonymous,
            source: [10, 0, 0, host].into(),
            client_id: client_id.into(),
        },
        library: world.pick(&["apache-kafka-java", "kgo", "sarama"]),
        direct,
        timeout_ms: match world.below(20) {
            0 => i32::MAX,
            1 => 3_000,
            _ => 60_000,
        },
        heartbeat: world.percent(65).then(|| world.within(200..900)),
        facts: RefCell::default(),
        connections: Default::default(),
        frozen_until: Cell::default(),
        dead: Cell::new(false),
    });
    let Process {
        identity,
        heartbeat,
        ..
    } = &*process;
    world.trace(format_args!(
        "process {number}: {identity:?}, beats {heartbeat:?}, direct: {direct}"
    ));
    world.processes.borrow_mut().push(Rc::clone(&process));
    process
}

/// Runs one producer after another. Each is killed or frozen, and may wake beside its successor.
async fn supervise(world: Rc<World>) {
    let client_id = match world.percent(25) {
        true => format!("producer-{ID}"),
        false => "app".to_owned(),
    };
    world.time.sleep(world.within(0..2_000)).await;
    let (mut direct, longest) = (false, world.pick(&[8_000, 15_000, 60_000]));
    loop {
        let producer = process(&world, &client_id, direct);
        world.time.spawn(Rc::clone(&producer).produce());
        let lifetime = if direct { 0..3_000 } else { 0..longest };
        world.time.sleep(world.within(lifetime)).await;
        halt(&world, &producer);
        let threshold = world
            .rule
            .get()
            .some_threshold(&mut world.dice.borrow_mut());
        let wait = match world.percent(50) {
            true => threshold - ms(600) + world.within(0..900),
            false => world.within(0..10_000),
        };
        world.time.sleep(wait).await;
        direct = world.percent(30);
    }
}

async fn neighbour(world: Rc<World>) {
    world.time.sleep(world.within(0..4_000)).await;
    let (neighbour, fetches) = (process(&world, "app", false), world.percent(50));
    world
        .time
        .spawn(Rc::clone(&neighbour).live_next_door(fetches));
    world.time.sleep(world.within(0..25_000)).await;
    halt(&world, &neighbour);
}

fn halt(world: &World, process: &Rc<Process>) {
    let threshold = world
        .rule
        .get()
        .some_threshold(&mut world.dice.borrow_mut());
    match world.below(4) {
        0 | 1 => process.crash(),
        2 => process.freeze(threshold - ms(600) + world.within(0..900)),
        _ => process.freeze(world.within(0..20_000)),
    }
}

async fn disturb(world: Rc<World>) {
    world.time.sleep(world.within(0..LENGTH_MS)).await;
    let (until, proxy) = (world.now() + world.within(0..5_000), world.proxy());
    match world.below(6) {
        0 => {
            world.trouble("the proxy stopped", until);
            proxy
                .stopped_until
                .set(until.max(proxy.stopped_until.get()));
        }
        1 => {
            world.trouble("the proxy killed", until);
            proxy.killed.set(true);
            for process in world.processes.borrow().iter() {
                process.facts.borrow_mut().cut_at = until;
            }
            world.proxy.replace(Proxy::new(world.rule.get(), until));
            world.time.spawn(world.proxy().sweep(Rc::clone(&world)));
        }
        2 => {
            world.trouble("the coordinator away", until);
            world.broker.borrow_mut().away_until = until;
        }
        3 => {
            world.trouble("the broker stalled", until);
            world.broker.borrow_mut().stalled_until = until;
        }
        4 if proxy.runs(&world).await => {
            world.trouble("the broker restarted", world.now());
            for process in world.processes.borrow().iter() {
                process.facts.borrow_mut().cut_at = world.now();
                process
                    .open_connections()
                    .iter()
                    .for_each(|it| it.cut(&world));
            }
        }
        _ if proxy.runs(&world).await => {
            world.note_reload();
            world.rule.set(Rule::pick(&mut world.dice.borrow_mut()));
            proxy.ledger.set_policy(world.rule.get().policy());
        }
        _ => {}
    }
}
