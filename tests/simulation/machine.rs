//! The place of one proxy. Its name and the state of its network outlast each run.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use fencepost_core::base::Moment;

use crate::proxy::{Proxy, Stage};

const LISTENING: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Machine {
    pub name: String,
    /// Until then, the proxy cannot append to the state topic.
    pub no_appends_until: Cell<Moment>,
    /// Until then, the proxy cannot read the state topic.
    pub no_reads_until: Cell<Moment>,
    /// Until then, the proxy's own requests do not reach the coordinator. Its clients' requests do.
    pub no_coordinator_until: Cell<Moment>,
    /// When an operator dismissed the replica, unless it has started again since.
    pub dismissed_at: Cell<Option<Moment>>,
    /// The balancer deals no connections to this machine.
    pub is_unlisted: Cell<bool>,
    /// A fault has ended the proxy or is about to, and will decide when the next one starts.
    pub is_being_restarted: Cell<bool>,
    /// When the last run ended, if the others had been hearing it and it had no clients.
    pub ended_harmlessly_at: Cell<Option<Moment>>,
    has_run: Cell<bool>,
    latest: RefCell<Weak<Proxy>>,
}

impl Machine {
    pub fn new(number: u64) -> Rc<Self> {
        Rc::new(Self {
            name: format!("proxy-{number}"),
            ..Self::default()
        })
    }

    pub fn install(&self, proxy: &Rc<Proxy>) {
        self.latest.replace(Rc::downgrade(proxy));
        self.dismissed_at.set(None);
        self.has_run.set(true);
    }

    pub fn has_run(&self) -> bool {
        self.has_run.get()
    }

    /// Gives `None` while no proxy runs here.
    pub fn proxy(&self) -> Option<Rc<Proxy>> {
        (self.latest.borrow().upgrade()).filter(|proxy| !proxy.has_ended())
    }

    /// When the machine stopped holding up its group, or will. Gives `None` if that is not known yet.
    pub fn sound_since(&self) -> Option<Moment> {
        let Some(proxy) = self.proxy() else {
            return self.dismissed_at.get();
        };
        // The others can abort as soon as a replica answers, while it still listens before it asks.
        let head_start = if self.is_unlisted.get() {
            LISTENING
        } else {
            Duration::ZERO
        };
        let runs_since = (proxy.clock.started_at - head_start).max(proxy.frozen_until());
        (proxy.stage().0 != Stage::Stopping).then_some(runs_since.max(self.has_topic_since()))
    }

    pub fn has_topic_since(&self) -> Moment {
        self.no_appends_until.get().max(self.no_reads_until.get())
    }
}
