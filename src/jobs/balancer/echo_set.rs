//! Chooses the echoes that the proxy keeps through one address of its balancer.
//!
//! An echo that another replica answers ends when that replica dies, which looks like the loss of the
//! balancer. So the proxy looks for an echo that it answers itself, and keeps another's only until then.
//!
//! After a reload, the balancer's old and new processes can each end on their own. So the proxy keeps an
//! echo through each process that carries its clients, if the balancer names them.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::pinger::{INTERVAL, Pinger, Reach};
use super::search::search;
use crate::net::echo::Echo;
use crate::net::proxy_protocol::BalancerProcess;
use crate::relay::Balancers;

/// A balancer may never send the proxy to itself, so the pause between searches grows to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// An old process exits when its last connection ends, so its echo is released this long after its last
/// client. A process that is being ended closes the echo itself well within that time.
const RELEASE_AFTER: Duration = Duration::from_secs(3);
/// Each reload may leave a process behind.
const MAX_PROCESSES: usize = 32;

pub(super) struct EchoSet {
    pinger: Arc<Pinger>,
    balancers: Arc<Balancers>,
    own_run: u64,
    kept: BTreeMap<BalancerProcess, Kept>,
    /// The process that took the latest connection.
    newest: BalancerProcess,
    /// The processes that were in use at the last search. One that it did not find has stopped taking
    /// connections, or is at another address.
    searched_for: BTreeSet<BalancerProcess>,
    /// Each task gives the echo that replaces its own, if that has failed.
    pings: JoinSet<Option<Echo>>,
    next_search: Instant,
    pause: Duration,
}

struct Kept {
    is_own: bool,
    last_used: Instant,
    /// Either the set or the task that pings cancels this, when it is done with the echo.
    released: CancellationToken,
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.released.cancel();
    }
}

impl EchoSet {
    pub fn new(pinger: Arc<Pinger>, balancers: Arc<Balancers>, own_run: u64) -> Self {
        Self {
            pinger,
            balancers,
            own_run,
            kept: BTreeMap::new(),
            newest: BalancerProcess::UNNAMED,
            searched_for: BTreeSet::new(),
            pings: JoinSet::new(),
            next_search: Instant::now(),
            pause: INTERVAL,
        }
    }

    pub async fn run(mut self) {
        let first = self.pinger.connect_first().await;
        self.offer(first);
        loop {
            let in_use = self.balancers.processes_in_use();
            self.release_unused(&in_use);
            if self.is_search_due(&in_use) {
                self.search(in_use).await;
            }
            // The newest process is never released, so there is always a task to wait for.
            match timeout(INTERVAL, self.pings.join_next()).await {
                Ok(Some(Ok(Some(replacement)))) => {
                    (self.next_search, self.pause) = (Instant::now(), INTERVAL);
                    self.offer(replacement);
                }
                Ok(Some(Err(failure))) if failure.is_panic() => resume_unwind(failure.into_panic()),
                _ => {}
            }
        }
    }

    fn is_search_due(&self, in_use: &BTreeSet<BalancerProcess>) -> bool {
        let has_own = self.kept.get(&self.newest).is_some_and(|kept| kept.is_own);
        let is_new =
            |process| !self.kept.contains_key(process) && !self.searched_for.contains(process);
        in_use.iter().any(is_new) || !has_own && Instant::now() >= self.next_search
    }

    async fn search(&mut self, in_use: BTreeSet<BalancerProcess>) {
        let own_run = self.own_run;
        if let Ok(echo) = search(self.pinger.address(), |answerer| answerer.run == own_run).await {
            self.searched_for = in_use;
            self.offer(echo);
        }
        self.next_search = Instant::now() + self.pause;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }

    /// Keeps the echo, unless its process has one that is as good.
    fn offer(&mut self, echo: Echo) {
        let (process, is_own) = (echo.answerer.process, echo.answerer.run == self.own_run);
        self.pinger.set_reach(Reach::Connected);
        self.newest = process;
        let is_as_good = |kept: &Kept| !kept.released.is_cancelled() && (kept.is_own || !is_own);
        if self.kept.get(&process).is_some_and(is_as_good) {
            return;
        }
        let released = CancellationToken::new();
        let kept = Kept {
            is_own,
            last_used: Instant::now(),
            released: released.clone(),
        };
        self.kept.insert(process, kept);
        let pinger = Arc::clone(&self.pinger);
        self.pings.spawn(async move {
            let _done = released.clone().drop_guard();
            pinger.follow(echo.stream, released).await
        });
        if self.kept.len() > MAX_PROCESSES {
            let others = self.kept.keys().find(|other| **other != process).copied();
            others.and_then(|oldest| self.kept.remove(&oldest));
        }
    }

    fn release_unused(&mut self, in_use: &BTreeSet<BalancerProcess>) {
        self.kept.retain(|process, kept| {
            if *process == self.newest || in_use.contains(process) {
                kept.last_used = Instant::now();
                return !kept.released.is_cancelled();
            }
            kept.last_used.elapsed() < RELEASE_AFTER
        });
    }
}
