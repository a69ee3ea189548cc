//! Checks the proxy against what really happened. The referee keeps its own history of each
//! process, and never reads the core's tables.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use fencepost_core::base::{Moment, RequestOutcome};
use fencepost_core::ids::FencingCause;
use fencepost_core::policy::Trigger;

use crate::broker::{AppTxn, Request};
use crate::client::Process;
use crate::deadline::Deadline;
use crate::history::{Halt, History, LatestTxn, Traffic};
use crate::library::Library;
use crate::proxy::Proxy;
use crate::time::ms;
use crate::world::World;

/// How long after its threshold an abort may land.
pub const MARGIN: Duration = ms(1_000);
/// The most that the network adds to the time between two heartbeats.
const JITTER: Duration = ms(250);
/// For this long after trouble, the proxy may still doubt what it sees of a producer.
const AFTERMATH: Duration = ms(1_300);
/// A later close may be that of an idle connection, and not a crash.
const SURELY_NOT_IDLE: Duration = ms(18_000);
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
            process.history.borrow_mut().last_cut_at = until;
        }
    }

    /// A crash just before a balancer's restart cannot be told from that restart.
    pub fn note_balancer_restart(&self, until: Moment) {
        self.note_all_connections_cut("the balancer restarted", until);
        for process in self.world.processes.borrow().iter() {
            process.history.borrow_mut().is_surely_gone = false;
        }
    }

    pub fn note_dropped(&self, process: &Process) {
        self.note_trouble("a firewall that dropped a client", self.now() + ms(300));
        let mut history = process.history.borrow_mut();
        (history.dropped_at, history.last_cut_at) = (Some(self.now()), self.now());
    }

    pub fn note_reload(&self) {
        self.world.count("a reload");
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
        if outcome == RequestOutcome::Unanswered {
            self.note_trouble("a cut connection", now);
            (history.last_cut_at, history.is_surely_gone) = (now, false);
        }
        if !request.is_transactional() {
            return;
        }
        if let Request::EndTxn {
            commit: Some(_), ..
        } = request
            && process.library == Library::Java
            && outcome != RequestOutcome::Refused
            && self.notes.last_init_at.get() > history.last_write_at
        {
            self.notes.has_seen_a_late_commit.set(true);
        }
        match (request, outcome) {
            (Request::Write { .. }, RequestOutcome::Accepted(_)) => {
                history.last_write_at = read_at;
                let txn = history.txn.as_mut().expect("a write is in a transaction");
                txn.seen.take_if(|(at, _)| *at < proxy.started_at);
                txn.seen.get_or_insert((now, self.world.rule.get()));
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

    /// Checks an abort that `proxy` is about to send for the producer with this epoch. Gives the
    /// transaction that the abort is meant for.
    pub fn check_evidence(&self, trigger: Trigger, epoch: i16, proxy: &Proxy) -> Option<AppTxn> {
        self.world.count(trigger.key());
        let processes = self.world.processes.borrow();
        let target = processes.iter().find_map(|process| {
            let latest = process.history.borrow().txn?;
            (latest.epoch == epoch).then_some((process, latest))
        });
        if !target.is_some_and(|(process, latest)| self.has_met(process, latest, trigger, proxy)) {
            let history = target.map(|(process, _)| &process.history);
            self.world.trace(format_args!("{history:?}"));
            let detail = format!("an abort by {}, which is not met", trigger.key());
            self.fail(Invariant::NoAbortWithoutEvidence, detail);
        }
        target.map(|(_, latest)| latest.txn)
    }

    /// Hands an abort to the broker, and checks what it hits. Besides its `target`, it may hit a
    /// transaction that opened after the proxy's last description. That transaction must not be of
    /// a successor that the proxy let in.
    pub fn deliver_abort(
        &self,
        request: Request,
        target: Option<AppTxn>,
        described_at: Moment,
        proxy: &Proxy,
    ) -> RequestOutcome {
        let world = self.world;
        let open_txn = || world.broker.borrow().open_txn();
        let (before, outcome) = (open_txn(), world.deliver(request));
        match before.filter(|_| open_txn().is_none()) {
            None => world.count("an abort that found nothing"),
            Some((hit, _)) if Some(hit) == target => world.count("an abort that landed"),
            Some((hit, opened_at)) => {
                world.count("an abort that hit a later transaction");
                let is_successor = target.is_none_or(|target| target.process != hit.process);
                let could_be_held =
                    !world.processes.borrow()[hit.process].is_direct && !proxy.is_killed();
                if opened_at < described_at || is_successor && could_be_held {
                    let detail = format!("{hit:?} was aborted in place of {target:?}");
                    self.fail(Invariant::NoAbortWithoutEvidence, detail);
                }
            }
        }
        outcome
    }

    /// Checks that no commit was torn, and that the open transaction's abort is not overdue.
    pub fn check_broker(&self) {
        let mut broker = self.world.broker.borrow_mut();
        if let Some(detail) = broker.take_torn_commit() {
            self.fail(Invariant::NoTornTransaction, detail);
        }
        let Some((txn, _)) = broker.open_txn() else {
            return;
        };
        let process = &self.world.processes.borrow()[txn.process];
        for trigger in Trigger::ALL {
            let deadline = Deadline::new(self.world, process, trigger);
            if deadline
                .and_then(|deadline| deadline.due_at())
                .is_some_and(|due| self.now() > due + MARGIN)
            {
                self.world.trace(format_args!("{:?}", process.history));
                let detail = format!("no abort by {}, which is due", trigger.key());
                self.fail(Invariant::EveryStragglerInTime, detail);
            }
        }
    }

    /// Whether the proxy may abort the process's transaction by this trigger.
    fn has_met(&self, process: &Process, txn: LatestTxn, trigger: Trigger, proxy: &Proxy) -> bool {
        let (history, rule) = (process.history.borrow(), self.world.rule.get());
        let seen = txn.seen.filter(|_| !txn.straddles_a_reload);
        let opening_rule = seen.map_or(rule, |(_, rule)| rule);
        let Some(threshold) = opening_rule.common_threshold(rule, trigger) else {
            return false;
        };
        let has_lasted = |since: Moment| self.now().since(since.max(proxy.started_at)) >= threshold;
        let is_idle = |traffic: Traffic| traffic.unanswered == 0 && has_lasted(traffic.last_at);
        let was_halted = process.is_dead() || !has_lasted(process.frozen_until());
        let is_met = match trigger {
            // A process that froze as a firewall dropped it cannot be told from a dead one.
            Trigger::Disconnected if !process.is_dead() => {
                was_halted && history.dropped_at.is_some_and(has_lasted)
            }
            Trigger::Disconnected => {
                let halted_at = history.last_halt.map(|halt| halt.at);
                halted_at.is_some_and(has_lasted) || history.dropped_at.is_some_and(has_lasted)
            }
            Trigger::Silent => {
                let has_stopped = |traffic: Traffic| has_lasted(traffic.last_read_at);
                let has_missed_metadata = process.metadata_interval.is_some_and(|interval| {
                    // A heartbeat that is nearly as slow as the threshold can be late by chance.
                    let may_be_late = interval < threshold && interval + JITTER > threshold;
                    was_halted && has_stopped(history.metadata)
                        || may_be_late && is_idle(history.metadata)
                });
                // An interval of half the threshold leaves no room for a push that is lost.
                let has_lost_a_push = process.library == Library::Librdkafka
                    && !has_lasted(history.last_close_seen_at)
                    && history
                        .last_push
                        .is_some_and(|(_, interval)| interval * 2 >= threshold);
                let has_missed_pushes = (was_halted || has_lost_a_push)
                    && history.pushes.last_at > Moment::START
                    && has_stopped(history.pushes);
                // A host that is back shows no sign of that until its process sends something.
                let has_missed_probes = history.probed_out_at() > history.last_write_at;
                // A zombie pushes the same id, and the proxy may never have known it as a holder.
                let has_died_beside_a_zombie = process.is_dead() && process.has_duplicate();
                (has_missed_metadata || has_missed_pushes || has_died_beside_a_zombie)
                    && has_stopped(history.txn_requests)
                    || has_missed_probes && has_lasted(history.last_write_at)
            }
            Trigger::NoWrites => is_idle(history.txn_requests),
            Trigger::Open => has_lasted(txn.began_at),
        };
        is_met && !process.is_direct && !process.is_two_phase()
    }

    /// A restarted proxy knows of no earlier survivor.
    pub fn first_survivor_at(&self) -> Option<Moment> {
        let proxy_started_at = self.world.proxy.borrow().started_at;
        (self.notes.first_survivor_at.get()).filter(|at| *at >= proxy_started_at)
    }

    pub fn has_seen_a_late_commit(&self) -> bool {
        self.notes.has_seen_a_late_commit.get()
    }

    pub fn clocks_restart_at(&self) -> Moment {
        self.notes.clocks_restart_at.get()
    }

    pub fn has_written_since_trouble(&self, history: &History) -> bool {
        self.notes.trouble_until.get() + AFTERMATH < history.last_write_at
    }

    fn fail(&self, invariant: Invariant, detail: String) {
        let mut first = self.notes.first_failure.borrow_mut();
        if first.is_none() {
            self.world
                .trace(format_args!("BROKEN: {invariant:?}: {detail}"));
            *first = Some(Failure { invariant, detail });
        }
    }

    fn now(&self) -> Moment {
        self.world.now()
    }
}
