//! Schedules in which a client gives requests up, and those arrive late. The rule aborts nothing, and one
//! producer at a time speaks protocol v1.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{Moment, RequestOutcome};

use crate::broker::Request;
use crate::client::{Process, Role};
use crate::connection::Connection;
use crate::faults::disturb_order;
use crate::referee::{Failure, Invariant};
use crate::schedule::{finish, start_proxies};
use crate::time::ms;
use crate::world::{PlantedFault, Tally, Trace, World};

/// No request is given up after this, and no other fault begins.
const FAULTS_END_MS: u64 = 25_000;
/// Every late request has arrived by then, and the group is whole.
const CALM_FROM: Duration = ms(55_000);
const LENGTH: Duration = ms(60_000);

/// Where a request is held up, and for how long.
#[derive(Clone, Copy, Debug)]
pub enum Lateness {
    OnTime,
    BeforeTheProxy(Duration),
    BehindTheProxy(Duration),
    /// The broker's connection ends at once, and the request still arrives.
    Unanswered(Duration),
}

#[derive(Default)]
pub struct LateRequests {
    /// The share of the requests to the coordinator that are given up.
    percent: Cell<u64>,
    on_their_way: Cell<u32>,
    /// While one was on its way, a proxy ended or said that another was not heard.
    is_excused: Cell<bool>,
}

impl LateRequests {
    /// The model's AddPartitionsToTxn also writes a record, so unlike a real one it is never left unanswered.
    pub fn pick(&self, world: &World, request: Request) -> Option<Lateness> {
        let is_due = || self.percent.get() > 0 && world.percent(self.percent.get());
        let delay = || world.millis(0..world.pick(&[500, 4_000, 15_000]));
        match request {
            Request::EndTxn { .. } if is_due() => Some(world.pick(&[
                Lateness::BeforeTheProxy,
                Lateness::BehindTheProxy,
                Lateness::Unanswered as fn(Duration) -> Lateness,
            ])(delay())),
            Request::Write {
                adds_partitions: true,
                ..
            } if is_due() => Some(Lateness::BeforeTheProxy(delay())),
            _ => None,
        }
    }

    /// Notes that what the proxies knew of the producer's requests may be incomplete.
    pub fn note_gap(&self) {
        self.is_excused
            .update(|was| was || self.on_their_way.get() > 0);
    }

    pub fn is_excused(&self) -> bool {
        self.is_excused.get()
    }

    /// Runs the rest of a late request's way beside its client.
    pub fn spawn(world: &Rc<World>, way: impl Future<Output = ()> + 'static) {
        let own = Rc::clone(world);
        world.late.on_their_way.update(|count| count + 1);
        world.time.spawn(async move {
            way.await;
            own.late.on_their_way.update(|count| count - 1);
        });
    }
}

/// Sends a request, and returns when the client's request timeout has passed.
pub async fn give_up(
    process: &Process,
    connection: &Rc<Connection>,
    request: Request,
    lateness: Lateness,
) -> RequestOutcome {
    let (world, connection) = (&process.world, Rc::clone(connection));
    let client = Rc::clone(&world.processes.borrow()[process.number]);
    world.count("a request given up");
    world.trace(format_args!("{request:?} is {lateness:?}"));
    LateRequests::spawn(world, async move {
        connection.exchange(&client, request, lateness).await;
    });
    world
        .time
        .sleep(world.millis(1..world.pick(&[50, 3_000])))
        .await;
    RequestOutcome::Unanswered
}

pub fn run(seed: u64, fault: Option<PlantedFault>, trace: Trace) -> Result<Tally, Failure> {
    let world = Rc::new(World::with_late_requests(seed, fault, trace));
    world.late.percent.set(world.pick(&[3, 10, 30]));
    start_proxies(&world);
    let time = &world.time;
    for _ in 0..world.below(3) {
        let at = world.now() + world.millis(0..FAULTS_END_MS);
        time.spawn_at(at, disturb_order(Rc::clone(&world)));
    }
    time.spawn(run_producers(Rc::clone(&world)));
    time.spawn(watch(Rc::clone(&world)));
    finish(&world, LENGTH)
}

/// A producer that gives up after an error is succeeded by another.
async fn run_producers(world: Rc<World>) {
    loop {
        world.time.sleep(world.millis(0..1_000)).await;
        Process::new(&world, Role::Producer, "app", false)
            .run_producer()
            .await;
    }
}

async fn watch(world: Rc<World>) {
    let mut ends = 0;
    while world.now() + ms(100) < Moment::START + LENGTH {
        world.time.sleep(ms(50)).await;
        let torn = world.broker.borrow_mut().take_torn_commit();
        match torn {
            Some(_) if world.late.is_excused() => world.count("a tear past a gap"),
            Some(detail) => world.referee().fail(Invariant::NoTornTransaction, detail),
            None => {}
        }
        if world.now() > Moment::START + ms(FAULTS_END_MS) {
            world.late.percent.set(0);
        }
        if world.now() < Moment::START + CALM_FROM {
            ends = world.broker.borrow().ends();
        }
    }
    if world.broker.borrow().ends() == ends {
        let detail = "no transaction ends after the faults".to_owned();
        world.referee().fail(Invariant::NoProducerStalled, detail);
    }
}
