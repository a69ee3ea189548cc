//! Checks the proxy against what really happened. The referee keeps its own history of each
//! process, and never reads the core's tables.

mod checks;
mod evidence;

use std::cell::{Cell, RefCell};
use std::mem::take;
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{CloseCause, Moment, RequestOutcome};
use fencepost_core::ids::FencingCause;

use crate::broker::{AppTxn, Request};
use crate::client::Process;
use crate::history::{Halt, History, LatestTxn, ReplicaLoss, SeenWrite};
use crate::library::Library;
use crate::machine::Machine;
use crate::proxy::Proxy;
use crate::time::ms;
use crate::world::World;

/// How long after its threshold an abort may land.
pub const MARGIN: Duration = ms(1_000);
/// A group may take this much longer, for its questions and their answers.
const GROUP_MARGIN: Duration = ms(1_000);
/// A group that is whole again takes this long to find that out.
pub const REGROUPING: Duration = ms(4_000);
/// The replicas of a whole group have heard of a start after this long.
pub const PUBLISHED: Duration = ms(1_500);
/// The most that the network adds to the time between two heartbeats.
const JITTER: Duration = ms(250);
/// For this long after trouble, the proxy may still doubt what it sees of a producer.
pub const AFTERMATH: Duration = ms(1_300);
/// A later close may be that of an idle connection, and not a crash.
const SURELY_NOT_IDLE: Duration = ms(18_000);
/// The others keep the lock of a replica that has died in an abort for this long.
const LOCK_TIMEOUT: Duration = ms(20_000);
/// The proxy waits this long to learn what became of an abort, and meanwhile sends no other.
const SETTLE_TIMEOUT: Duration = ms(10_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    /// A commit covers all the records of one transaction, and no others.
    NoTornTransaction,
    /// An abort is sent only when its trigger is really met, and hits no transaction that the
    /// proxy could have protected.
    NoAbortWithoutEvidence,
    /// A straggler is aborted within [`MARGIN`] of its threshold, unless a skip reason applies.
    EveryStragglerInTime,
    /// The transaction of a producer that died with a replica is aborted or reported in time.
    NoOrphanForgotten,
    /// Under `duplicate_ids = "reject"`, no challenger passes while the holder is live.
    NoLiveHolderFenced,
    /// A producer commits again once its requests are on time.
    NoProducerStalled,
}

#[derive(Debug, PartialEq)]
pub struct Failure {
    pub invariant: Invariant,
    pub detail: String,
}

/// What the referee knows of the schedule as a whole.
#[derive(Default)]
pub struct RefereeNotes {
    /// The end of the last trouble that was not a producer's own fault.
    trouble_until: Cell<Moment>,
    /// The last moment at which a trigger's clock may restart, for trouble or any other cause.
    clocks_restart_at: Cell<Moment>,
    /// When a Java producer first learned through the proxy that it had been aborted.
    first_survivor_at: Cell<Option<Moment>>,
    last_init_at: Cell<Moment>,
    last_reload_at: Cell<Moment>,
    balancer_missed_at: Cell<Moment>,
    last_run_ended_at: Cell<Moment>,
    /// When the last run had ended, at the time that the group last found a run with clients to be over.
    last_loss_at: Cell<Moment>,
    /// When a run last ended, or was succeeded or dismissed.
    last_run_over_at: Cell<Moment>,
    /// When a proxy last forwarded an InitProducerId.
    last_admission_at: Cell<Moment>,
    /// A run that had clients has ended, and the group has yet to be whole again.
    has_lost_clients: Cell<bool>,
    /// A Java producer's commit came after another start, as a late committer's does.
    has_seen_a_late_commit: Cell<bool>,
    first_failure: RefCell<Option<Failure>>,
}

/// The `note_` methods record what happens. [`Referee::check_evidence`],
/// [`Referee::deliver_abort`] and [`Referee::check_broker`] check the invariants.
pub struct Referee<'a> {
    world: &'a World,
    notes: &'a RefereeNotes,
}

impl<'a> Referee<'a> {
    pub fn new(world: &'a World, notes: &'a RefereeNotes) -> Self {
        Self { world, notes }
    }

    pub fn take_failure(&self) -> Option<Failure> {
        self.notes.first_failure.take()
    }

    /// Notes trouble that is no producer's fault, and that lasts `until` then.
    pub fn note_trouble(&self, what: &'static str, until: Moment) {
        self.world.count(what);
        self.notes.trouble_until.update(|last| last.max(until));
        self.note_clock_restart(until);
    }

    /// Notes that the proxy may restart the triggers' clocks `at` that moment.
    pub fn note_clock_restart(&self, at: Moment) {
        self.notes.clocks_restart_at.update(|last| last.max(at));
    }

    pub fn note_all_connections_cut(&self, what: &'static str, until: Moment) {
        self.note_trouble(what, until);
        for process in self.world.processes.borrow().iter() {
            let mut history = process.history.borrow_mut();
            history.last_cut_at = until;
            history.note_failure(self.now() - PUBLISHED);
        }
    }

    /// Notes that a proxy has found its balancer gone. A crash just before cannot be told from that.
    pub fn note_balancer_missed(&self) {
        self.note_trouble("a balancer missed", self.now());
        self.notes.balancer_missed_at.set(self.now());
        for process in self.world.processes.borrow().iter() {
            process.history.borrow_mut().is_surely_gone = false;
        }
    }

    /// Notes that a connection of the process with this number was drained, or ended with its proxy.
    /// The proxies cannot always tell it from a look-alike's.
    pub fn note_connection_lost(&self, number: usize) {
        let process = Rc::clone(&self.world.processes.borrow()[number]);
        for process in process.look_alikes().into_iter().chain([process]) {
            let mut history = process.history.borrow_mut();
            (history.last_cut_at, history.connection_lost_at) = (self.now(), self.now());
            // A replica may have been cut off for any time before it ends.
            history.note_failure(Moment::START);
            history.is_surely_gone = false;
        }
    }

    /// Notes the end of a proxy's run. What only that proxy knew is lost.
    pub fn note_run_ended(&self, proxy: &Proxy) {
        let (world, now) = (self.world, self.now());
        self.notes.last_run_over_at.set(now);
        self.notes.last_run_ended_at.set(now);
        world.late.note_gap();
        if !world.has_group() {
            self.notes.first_survivor_at.set(None);
        }
        if proxy.has_lock.get() {
            self.note_clock_restart(now + LOCK_TIMEOUT);
        }
        let rest_whole_since = world.whole_since_but_for(proxy);
        let had_known_clients = world.processes.borrow().iter().any(|process| {
            process
                .history
                .borrow()
                .connections
                .iter()
                .any(|connection| {
                    connection.run == proxy.run
                        && connection.closed().is_none()
                        && connection
                            .opened_at()
                            .is_some_and(|at| now > at + PUBLISHED)
                })
        });
        let was_heard = rest_whole_since.is_some_and(|since| now > since + REGROUPING);
        (proxy.machine.ended_harmlessly_at).set(was_heard.then_some(now));
        for process in world.processes.borrow().iter() {
            let mut history = process.history.borrow_mut();
            let is_shared = |at: &Moment| {
                rest_whole_since
                    .is_some_and(|since| now > (*at + PUBLISHED).max(since + REGROUPING))
            };
            history.init_seen_at = history.init_seen_at.filter(is_shared);
            if let Some(txn) = &mut history.txn {
                txn.seen.take_if(|seen| seen.run == proxy.run);
            }
            let mut lost = history.connections.clone();
            lost.retain(|connection| connection.run == proxy.run);
            let first_uses = || (lost.iter()).filter_map(|it| it.first_use());
            if first_uses().next().is_some() {
                let is_published = |at: Moment| now > at + PUBLISHED;
                history.replica_lost = Some(ReplicaLoss {
                    run: proxy.run,
                    at: now,
                    had_known_clients,
                    was_known: first_uses().any(is_published),
                    was_known_as_connected: first_uses().all(is_published),
                });
            }
            if !lost.is_empty() {
                (history.run_ended_at, history.was_loss_unknown) = (now, !had_known_clients);
            }
            drop(history);
            for connection in lost {
                connection.note_close(CloseCause::ByProxy, now);
                self.note_connection_lost(process.number);
                process.history.borrow_mut().awaits_regrouping = world.has_group();
                proxy.machine.ended_harmlessly_at.set(None);
            }
        }
    }

    /// Notes that a machine's last run is succeeded or dismissed. The others must assume that a run
    /// which they have missed was cut off, and had clients.
    pub fn note_run_over(&self, machine: &Machine) {
        if machine.has_run() {
            self.notes.last_run_over_at.set(self.now());
        }
        let is_harmless =
            (machine.ended_harmlessly_at.take()).is_some_and(|at| self.now() < at + PUBLISHED);
        if !is_harmless && machine.has_run() && self.world.has_group() {
            self.notes.has_lost_clients.set(true);
        }
    }

    /// Notes that the whole group has known since `at` which runs are over.
    fn note_regrouped(&self, at: Moment) {
        if !self.notes.has_lost_clients.take() {
            return;
        }
        self.note_clock_restart(at);
        (self.notes.last_loss_at).set(self.notes.last_run_ended_at.get());
        for process in self.world.processes.borrow().iter() {
            let history = &mut *process.history.borrow_mut();
            if take(&mut history.awaits_regrouping) {
                history.connection_lost_at = history.connection_lost_at.max(at);
                history.is_surely_gone &= history.last_write_at > at;
            }
            // Java may have lost a push on a connection that only the lost run knew of.
            if process.library == Library::Java || history.connection_lost_at >= at {
                history.last_cut_at = history.last_cut_at.max(at);
            }
        }
    }

    /// Notes that a request waits `until` then for a machine that has vanished.
    pub fn note_hang(&self, process: &Process, until: Moment) {
        self.world.count("a request that hangs");
        let mut history = process.history.borrow_mut();
        history.hangs_until = history.hangs_until.max(until);
    }

    /// Notes that an InitProducerId is held `until` then. It `is_new` unless it has been held before.
    pub fn note_held_init(&self, until: Moment, is_new: bool) {
        match (self.world.proxies()).any(|proxy| proxy.abort_tasks.get() > 0) {
            true => self.note_trouble("an InitProducerId held behind an abort", until),
            false if is_new => self.world.count("an InitProducerId held for a holder"),
            false => {}
        }
    }

    /// Notes that a proxy has logged the open transaction.
    pub fn note_reported(&self) {
        if let Some((open, _)) = self.world.broker.borrow().open_txn() {
            let process = &self.world.processes.borrow()[open.process];
            if let Some(txn) = &mut process.history.borrow_mut().txn {
                txn.was_reported = true;
            }
        }
    }

    pub fn note_dropped(&self, process: &Process) {
        self.note_trouble("a firewall that dropped a client", self.now() + ms(300));
        let mut history = process.history.borrow_mut();
        (history.dropped_at, history.last_cut_at) = (Some(self.now()), self.now());
    }

    pub fn note_reload(&self) {
        self.world.count("a reload");
        self.notes.last_reload_at.set(self.now());
        self.note_clock_restart(self.now());
        for process in self.world.processes.borrow().iter() {
            if let Some(txn) = &mut process.history.borrow_mut().txn {
                txn.straddles_a_reload |= txn.seen.is_none();
            }
        }
    }

    pub fn note_begin(&self, process: &Process, txn: AppTxn, epoch: i16) {
        process.history.borrow_mut().txn = Some(LatestTxn {
            txn,
            epoch,
            began_at: self.now(),
            seen: None,
            straddles_a_reload: false,
            had_failed_abort: false,
            was_reported: false,
        });
    }

    /// Notes that the proxy has read a request.
    pub fn note_request(&self, process: &Process, request: Request) {
        if let Request::InitProducerId { .. } = request {
            self.notes.last_init_at.set(self.now());
        }
        if let Some(traffic) = process.history.borrow_mut().traffic_of(request) {
            traffic.note_request(self.now());
        }
    }

    /// Notes the end of a request that `proxy` read at `read_at`.
    pub fn note_response(
        &self,
        process: &Process,
        proxy: &Proxy,
        request: Request,
        read_at: Moment,
        outcome: RequestOutcome,
    ) {
        let (mut history, now) = (process.history.borrow_mut(), self.now());
        if let Some(traffic) = history.traffic_of(request) {
            traffic.note_response(now);
        }
        if let Request::Push = request {
            let interval = process.subscription.interval();
            let is_accepted = outcome == RequestOutcome::Accepted(None);
            history.last_push = interval
                .filter(|_| is_accepted)
                .map(|interval| (read_at, interval));
        }
        if matches!(outcome, RequestOutcome::Failed | RequestOutcome::Unanswered) {
            history.note_failure(read_at - PUBLISHED);
        }
        if outcome == RequestOutcome::Unanswered {
            self.note_trouble("a cut connection", now);
            (history.last_cut_at, history.is_surely_gone) = (now, false);
        }
        if request.is_lookup() {
            history.last_lookup_at = now;
        }
        if !request.is_transactional() {
            return;
        }
        history.was_fenced |= outcome == RequestOutcome::Refused;
        if let (Request::EndTxn { .. }, RequestOutcome::Accepted(_)) = (request, outcome) {
            history.first_end_at.get_or_insert(now);
            let is_hidden = history.txn.is_some_and(|txn| txn.was_reported)
                || history.ends_hidden_by == Some(proxy.run);
            history.ends_hidden_by = is_hidden.then_some(proxy.run);
        }
        // The replica that relays a commit may have seen none of the writes.
        let last_seen_work = match self.world.has_group() {
            true => history.init_seen_at.unwrap_or_default(),
            false => history.last_write_at,
        };
        if let Request::EndTxn {
            commit: Some(_), ..
        } = request
            && process.library == Library::Java
            && outcome != RequestOutcome::Refused
            && self.notes.last_init_at.get() > last_seen_work
        {
            self.notes.has_seen_a_late_commit.set(true);
        }
        match (request, outcome) {
            (Request::Write { .. }, RequestOutcome::Accepted(_)) => {
                if history.connection_lost_at > history.last_write_at {
                    history.resumed_at = now;
                }
                history.last_write_at = read_at;
                let txn = history.txn.as_mut().expect("a write is in a transaction");
                txn.seen.get_or_insert(SeenWrite {
                    at: now,
                    rule: self.world.rule.get(),
                    run: proxy.run,
                });
            }
            (Request::InitProducerId { .. }, RequestOutcome::Accepted(_)) => {
                history.init_seen_at = Some(now)
            }
            (_, RequestOutcome::Failed) => self.note_trouble("a failed request", now),
            _ => self.note_clock_restart(now),
        }
    }

    /// Notes that the process crashes or freezes, or loses its host.
    pub fn note_halt(&self, process: &Process) {
        let (mut history, now) = (process.history.borrow_mut(), self.now());
        let calm_since = (self.notes.trouble_until.get())
            .max(process.frozen_until())
            .max(history.init_seen_at.unwrap_or(now));
        history.last_halt = Some(Halt {
            at: now,
            calm_for: now.since(calm_since),
            whole_for: now.since(self.world.whole_since().unwrap_or(now)),
        });
    }

    pub fn note_close_sent(&self, process: &Process) {
        process.history.borrow_mut().unseen_closes += 1;
    }

    pub fn note_close_seen(&self, process: &Process) {
        let (mut history, now) = (process.history.borrow_mut(), self.now());
        history.unseen_closes -= 1;
        history.last_close_seen_at = now;
        history.is_surely_gone = process.is_dead()
            && history.unseen_closes == 0
            && self.has_written_since_trouble(&history)
            && now.since(history.last_write_at) < SURELY_NOT_IDLE;
    }

    /// Notes that a producer with this library has been given a fencing error. If a Java producer
    /// survives an abort, the proxy takes the transactions that follow for its retries.
    pub fn note_fenced(&self, library: Library, cause: &FencingCause) {
        let is_survivor =
            library == Library::Java && !matches!(cause, FencingCause::Takeover { .. });
        if is_survivor && self.first_survivor_at().is_none() {
            self.notes.first_survivor_at.set(Some(self.now()));
        }
    }

    pub fn note_failed_abort(&self, target: Option<AppTxn>) {
        self.note_clock_restart(self.now() + SETTLE_TIMEOUT);
        if let Some(target) = target {
            let processes = self.world.processes.borrow();
            if let Some(txn) = &mut processes[target.process].history.borrow_mut().txn {
                txn.had_failed_abort = true;
            }
        }
    }

    fn note_starts_unheard(&self) {
        for process in self.world.processes.borrow().iter() {
            let history = &mut *process.history.borrow_mut();
            let published_at = history.init_seen_at.map(|at| at + PUBLISHED);
            if published_at.max(Some(history.start_unheard_until)) > Some(self.now()) {
                history.start_unheard_until = self.now() + PUBLISHED;
            }
        }
    }

    pub fn first_survivor_at(&self) -> Option<Moment> {
        self.notes.first_survivor_at.get()
    }

    pub fn has_seen_a_late_commit(&self) -> bool {
        self.notes.has_seen_a_late_commit.get()
    }

    pub fn last_reload_at(&self) -> Moment {
        self.notes.last_reload_at.get()
    }

    pub fn last_loss_at(&self) -> Moment {
        self.notes.last_loss_at.get()
    }

    pub fn last_run_over_at(&self) -> Moment {
        self.notes.last_run_over_at.get()
    }

    pub fn balancer_missed_at(&self) -> Moment {
        self.notes.balancer_missed_at.get()
    }

    pub fn clocks_restart_at(&self) -> Moment {
        self.notes.clocks_restart_at.get()
    }

    pub fn has_written_since_trouble(&self, history: &History) -> bool {
        (self.notes.trouble_until.get()).max(history.connection_lost_at) + AFTERMATH
            < history.last_write_at
    }

    pub fn fail(&self, invariant: Invariant, detail: String) {
        self.fail_for(None, invariant, detail);
    }

    fn fail_for(&self, process: Option<&Process>, invariant: Invariant, detail: String) {
        let mut first = self.notes.first_failure.borrow_mut();
        if first.is_none() {
            process.inspect(|it| self.world.trace(format_args!("{:?}", it.history)));
            self.world
                .trace(format_args!("BROKEN: {invariant:?}: {detail}"));
            *first = Some(Failure { invariant, detail });
        }
    }

    fn now(&self) -> Moment {
        self.world.now()
    }
}
