//! One run of a proxy, from its start until it ends: a real [`Core`], and the jobs around it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::base::Moment;
use fencepost_core::ids::TableLimits;
use fencepost_core::session::SessionContext;
use fencepost_core::stragglers::{AbortTask, SweepEvent};

use crate::balancer::Pinger;
use crate::connection::Connection;
use crate::coordinator::ModelCoordinator;
use crate::machine::Machine;
use crate::replication::{self, Member};
use crate::time::{Clock, ms};
use crate::world::World;

const SWEEP_INTERVAL: Duration = ms(100);
/// A proxy serves for this long after SIGTERM.
const NOTICE: Duration = ms(2_000);
/// The time between the ends of two connections that are drained.
const DRAIN_GAP: Duration = ms(100);
/// The most that a replica's clock gains or loses, in parts per million.
pub const MAX_DRIFT: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Starting,
    Ready,
    /// The proxy has had SIGTERM.
    Stopping,
    /// The process has ended, and its kernel has closed its connections.
    Ended,
    /// The machine is gone, and has closed nothing.
    Vanished,
}

pub struct Proxy {
    pub world: Rc<World>,
    pub machine: Rc<Machine>,
    /// Counts the runs of all the proxies.
    pub run: usize,
    pub clock: Clock,
    /// It is `None` for a single proxy.
    pub member: Option<Member>,
    /// How many aborts are under way.
    pub abort_tasks: Cell<u32>,
    /// The proxy has sent a lock to the state topic, and its release is not there yet.
    pub has_lock: Cell<bool>,
    context: Arc<SessionContext>,
    /// The stage, and when it began.
    stage: Cell<(Stage, Moment)>,
    frozen_until: Cell<Moment>,
    connections: RefCell<Vec<Weak<Connection>>>,
}

impl Proxy {
    /// Starts a proxy on a machine that has none running.
    pub fn start(world: &Rc<World>, machine: &Rc<Machine>) -> Rc<Self> {
        let run = world.runs.replace(world.runs.get() + 1);
        let id = (world.has_group()).then(|| replication::replica_id(world));
        let policy = world.policy();
        let core = Arc::new(Core::new(policy, TableLimits::of(100), id));
        let proxy = Rc::new(Self {
            world: Rc::clone(world),
            machine: Rc::clone(machine),
            run,
            clock: Clock {
                started_at: world.now(),
                rate: match world.has_group() {
                    true => Clock::TRUE_RATE - MAX_DRIFT + world.below(2 * MAX_DRIFT),
                    false => Clock::TRUE_RATE,
                },
            },
            member: Member::of(&core, &machine.name),
            abort_tasks: Cell::new(0),
            has_lock: Cell::new(false),
            context: SessionContext::without_limits(core),
            stage: Cell::new((Stage::Starting, world.now())),
            frozen_until: Cell::default(),
            connections: RefCell::default(),
        });
        proxy.enter(Stage::Starting);
        world.referee().note_run_over(machine);
        machine.install(&proxy);
        world.time.spawn(Rc::clone(&proxy).serve());
        proxy
    }

    /// The reading of the proxy's own clock.
    pub fn now(&self) -> Moment {
        self.clock.read(self.world.now())
    }

    pub fn core(&self) -> &Core {
        self.context.core()
    }

    pub fn context(&self) -> Arc<SessionContext> {
        Arc::clone(&self.context)
    }

    /// The stage, and when it began.
    pub fn stage(&self) -> (Stage, Moment) {
        self.stage.get()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage().0, Stage::Ended | Stage::Vanished)
    }

    pub fn frozen_until(&self) -> Moment {
        self.frozen_until.get()
    }

    pub fn is_frozen(&self) -> bool {
        self.world.now() < self.frozen_until()
    }

    pub fn accept(&self, connection: &Rc<Connection>) {
        self.connections
            .borrow_mut()
            .push(Rc::downgrade(connection));
    }

    /// How many connections the proxy takes to be open.
    pub fn connection_count(&self) -> usize {
        let connections = &mut *self.connections.borrow_mut();
        connections.retain(|connection| connection.upgrade().is_some_and(|it| it.is_served()));
        connections.len()
    }

    /// Stops the process, as SIGSTOP does.
    pub fn freeze_until(&self, until: Moment) {
        self.frozen_until.update(|earlier| earlier.max(until));
    }

    /// Ends the run at once, as [`Stage::Ended`] or [`Stage::Vanished`].
    pub fn end(&self, stage: Stage) {
        if self.has_ended() {
            return;
        }
        self.enter(stage);
        self.world.referee().note_run_ended(self);
        for connection in self.connections.take().iter().filter_map(Weak::upgrade) {
            match stage {
                Stage::Ended => connection.tell_client_of_close(),
                _ => connection.hang(),
            }
        }
        self.world.time.wake_waiters();
    }

    /// Plays SIGTERM, and returns when the process has ended.
    pub async fn stop(self: &Rc<Self>) {
        let time = &self.world.time;
        if !self.wait_until_running().await {
            return;
        }
        self.enter(Stage::Stopping);
        self.core().stalls().note_refused_connection(self.now());
        self.member.iter().for_each(Member::stop);
        time.sleep(NOTICE).await;
        for connection in self.connections.take().iter().filter_map(Weak::upgrade) {
            if self.wait_until_running().await && connection.is_served() {
                connection.drain().await;
                time.sleep(DRAIN_GAP).await;
            }
        }
        replication::leave(self).await;
        self.end(Stage::Ended);
    }

    /// Waits while the proxy is frozen. Its tasks then wake in any order. Gives false if the run has
    /// ended.
    pub async fn wait_until_running(&self) -> bool {
        while self.is_frozen() && !self.has_ended() {
            let until = self.frozen_until() + self.world.millis(0..10);
            // A process that is killed meanwhile has its connections closed at once.
            while self.world.now() < until && !self.has_ended() {
                let next = until.min(self.world.now() + ms(200));
                self.world.time.sleep_until(next).await;
            }
        }
        !self.has_ended()
    }

    /// Makes a request of the proxy's own. Gives `None` if it gets no response.
    pub async fn ask_cluster<T>(&self, at_broker: impl FnOnce() -> T) -> Option<T> {
        if self.world.now() < self.machine.no_coordinator_until.get() {
            self.world.time.sleep(self.world.millis(1..1_000)).await;
            self.world.referee().note_clock_restart(self.world.now());
            return None;
        }
        self.world.round_trip(at_broker).await
    }

    fn enter(&self, stage: Stage) {
        let (name, run) = (&self.machine.name, self.run);
        (self.world).trace(format_args!("{name}, run {run}: {stage:?}"));
        self.stage.set((stage, self.world.now()));
    }

    async fn serve(self: Rc<Self>) {
        replication::join(&self).await;
        if self.stage().0 == Stage::Starting {
            self.enter(Stage::Ready);
        }
        let mut pinger = Pinger::new(&self);
        while self.wait_until_running().await && self.stage().0 == Stage::Ready {
            pinger.ping(&self);
            self.sweep();
            self.world.time.sleep(SWEEP_INTERVAL).await;
        }
    }

    fn sweep(self: &Rc<Self>) {
        for found in self.core().stragglers().sweep(self.now()) {
            match found {
                SweepEvent::Candidate(task) => {
                    self.world.time.spawn(Rc::clone(self).run_abort(task));
                }
                SweepEvent::Skipped(straggler) => {
                    if let Some(event) = straggler.into_event(None) {
                        self.world.observe(self, &event);
                    }
                }
                SweepEvent::Report(event) => self.world.observe(self, &event),
            }
        }
    }

    async fn run_abort(self: Rc<Self>, task: AbortTask) {
        let (world, name) = (&self.world, &self.machine.name);
        let terms = task.candidate().terms;
        world.trace(format_args!("{name}: abort candidate: {terms:?}"));
        self.abort_tasks.update(|count| count + 1);
        let mut coordinator = ModelCoordinator::new(Rc::clone(&self), task.candidate());
        let outcome = task
            .run(&mut coordinator, |event| world.observe(&self, &event))
            .await;
        self.abort_tasks.update(|count| count - 1);
        world.trace(format_args!("{name}: abort task ends: {outcome:?}"));
    }
}
