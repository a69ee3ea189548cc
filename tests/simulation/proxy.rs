//! One proxy process, from its start until it is killed: a real [`Core`], and the loop that sweeps
//! it for stragglers.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::base::Moment;
use fencepost_core::ids::TableLimits;
use fencepost_core::session::SessionContext;
use fencepost_core::stragglers::{AbortTask, SweepEvent};

use crate::coordinator::ModelCoordinator;
use crate::rule::Rule;
use crate::time::ms;
use crate::world::World;

const SWEEP_INTERVAL: Duration = ms(100);

pub struct Proxy {
    /// A proxy that replaces a killed one accepts no connection before this.
    pub started_at: Moment,
    context: Arc<SessionContext>,
    frozen_until: Cell<Moment>,
    is_killed: Cell<bool>,
}

impl Proxy {
    pub fn new(rule: Rule, started_at: Moment) -> Rc<Self> {
        let core = Core::new(rule.policy(), TableLimits::of(100), None);
        Rc::new(Self {
            started_at,
            context: SessionContext::without_limits(Arc::new(core)),
            frozen_until: Cell::default(),
            is_killed: Cell::new(false),
        })
    }

    pub fn context(&self) -> Arc<SessionContext> {
        Arc::clone(&self.context)
    }

    pub fn reload(&self, rule: Rule) {
        self.context.core().policy().set(rule.policy());
    }

    /// Plays the job that watches the balancer, which has gone and is back `until` then.
    pub async fn watch_balancer(self: Rc<Self>, world: Rc<World>, until: Moment) {
        world.time.sleep(world.client_latency()).await;
        self.wait_until_running(&world).await;
        let (balancer, since) = (self.context.core().stalls().balancer(), world.now());
        balancer.note_loss(since, since);
        balancer.note_down(since);
        world
            .time
            .sleep_until(until.max(since) + world.millis(0..250))
            .await;
        self.wait_until_running(&world).await;
        balancer.note_up(since, world.now());
    }

    /// Stops the process, as SIGSTOP does.
    pub fn freeze_until(&self, until: Moment) {
        self.frozen_until.update(|earlier| earlier.max(until));
    }

    pub fn kill(&self) {
        self.is_killed.set(true);
    }

    pub fn is_killed(&self) -> bool {
        self.is_killed.get()
    }

    /// Waits while the proxy is frozen. Its tasks then wake in any order. Gives false if the proxy
    /// has been killed.
    pub async fn wait_until_running(&self, world: &World) -> bool {
        while world.now() < self.frozen_until.get() {
            let until = self.frozen_until.get() + world.millis(0..10);
            world.time.sleep_until(until).await;
        }
        !self.is_killed()
    }

    pub async fn run_sweeps(self: Rc<Self>, world: Rc<World>) {
        world.time.sleep_until(self.started_at).await;
        while self.wait_until_running(&world).await {
            for found in self.context.core().stragglers().sweep(world.now()) {
                match found {
                    SweepEvent::Candidate(task) => {
                        let abort = Rc::clone(&self).run_abort(Rc::clone(&world), task);
                        world.time.spawn(abort);
                    }
                    SweepEvent::Skipped(straggler) => {
                        if let Some(event) = straggler.into_event(None) {
                            world.observe(&event);
                        }
                    }
                    SweepEvent::Report(event) => world.observe(&event),
                }
            }
            world.time.sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn run_abort(self: Rc<Self>, world: Rc<World>, task: AbortTask) {
        let terms = task.candidate().terms;
        world.trace(format_args!("abort candidate: {terms:?}"));
        let mut coordinator = ModelCoordinator::new(Rc::clone(&world), self, terms.trigger);
        let outcome = task
            .run(&mut coordinator, |event| world.observe(&event))
            .await;
        world.trace(format_args!("abort task ends: {outcome:?}"));
    }
}
