//! A real [`Core`], and the timers that a running proxy has around it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::aborts::AbortRunner;
use super::client::SharedSession;
use super::clock::Clock;
use super::coordinator::FakeCoordinator;
use super::events::Events;
use super::seconds;
use crate::Core;
use crate::base::Moment;
use crate::ids::{TableLimits, TableStats};
use crate::policy::{Policy, Source};
use crate::session::SessionContext;
use crate::stragglers::SweepEvent;

/// The time between two sweeps.
pub const TICK: Duration = Duration::from_millis(100);

/// Clones stand for the same proxy.
#[derive(Clone)]
pub struct Proxy {
    pub events: Events,
    pub coordinator: FakeCoordinator,
    pub(super) context: Arc<SessionContext>,
    pub(super) aborts: Rc<AbortRunner>,
    /// A connection stays open until it is closed, even if the test drops its client.
    pub(super) sessions: Rc<RefCell<Vec<SharedSession>>>,
    clock: Clock,
}

impl Proxy {
    /// `policy` is the text of a policy file, without its `version` line.
    pub fn new(policy: &str) -> Self {
        Self::with_limits(policy, TableLimits::of(1_000))
    }

    /// A proxy that enforces policies/recommended.toml, with `rules` after it.
    pub fn recommended(rules: &str) -> Self {
        let text = include_str!("../../../../policies/recommended.toml");
        Self::new(&(text.replace("version = 1", "") + rules))
    }

    pub fn with_limits(policy: &str, limits: TableLimits) -> Self {
        let proxy = Self::just_launched(policy, limits);
        proxy.wait(seconds(2));
        proxy
    }

    /// A proxy that has not swept yet.
    pub fn just_launched(policy: &str, limits: TableLimits) -> Self {
        let (core, clock) = (Core::new(compile(policy), limits, None), Clock::at_launch());
        Self {
            events: Events::default(),
            coordinator: FakeCoordinator::new(clock.clone()),
            context: SessionContext::without_limits(Arc::new(core)),
            aborts: Rc::default(),
            sessions: Rc::default(),
            clock,
        }
    }

    pub fn core(&self) -> &Core {
        self.context.core()
    }

    pub fn now(&self) -> Moment {
        self.clock.now()
    }

    /// Lets time pass with the proxy running. At each [`TICK`] it sweeps, and runs the aborts.
    pub fn wait(&self, duration: Duration) {
        let end = self.now() + duration;
        while self.now() < end {
            self.clock.advance(TICK.min(end.since(self.now())));
            self.sweep();
            self.run_aborts();
        }
    }

    /// Lets time pass with no sweep. The proxy takes more than a second of this for a stall.
    pub fn skip(&self, duration: Duration) {
        self.clock.advance(duration);
    }

    pub fn sweep(&self) {
        for event in self.core().stragglers().sweep(self.now()) {
            match event {
                SweepEvent::Candidate(task) => {
                    self.aborts.spawn(task, &self.coordinator, &self.events);
                }
                SweepEvent::Skipped(straggler) => {
                    let description = self.coordinator.describe(&straggler.candidate.id).ok();
                    if let Some(event) = straggler.into_event(description) {
                        self.events.push(event);
                    }
                }
                SweepEvent::Report(event) => self.events.push(event),
            }
        }
    }

    /// Takes each abort as far as it can go at the present time.
    pub fn run_aborts(&self) {
        self.aborts.poll();
    }

    pub fn reload(&self, policy: &str) {
        self.core().policy().set(compile(policy));
    }

    /// Tells the proxy that the cluster has this transactional id, as a listing would.
    pub fn learn_id(&self, id: &str) {
        self.core().learn_id(&id.into(), self.now());
    }

    pub fn evict(&self) {
        self.core().evict(self.now());
    }

    pub fn stats(&self) -> TableStats {
        self.core().table_stats()
    }
}

fn compile(policy: &str) -> Arc<Policy> {
    let source = Source::new("test", format!("version = 1\n{policy}"));
    Policy::compile(&[source]).unwrap().into()
}
