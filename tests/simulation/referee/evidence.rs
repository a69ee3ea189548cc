//! Checks that an abort has its evidence, and hits the transaction that it was meant for.

use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{Moment, RequestOutcome};
use fencepost_core::policy::Trigger;

use super::{Invariant, JITTER, MARGIN, PUBLISHED, REGROUPING, Referee};
use crate::broker::{AppTxn, Request};
use crate::client::Process;
use crate::history::{LatestTxn, ReplicaLoss, Traffic};
use crate::library::Library;
use crate::orphan::Orphan;
use crate::proxy::{MAX_DRIFT, Proxy};
use crate::time::{Clock, ms};

/// A replica sends an abort at most this long after it has asked the others.
const OLDEST_ANSWER: Duration = ms(5_000);

impl Referee<'_> {
    /// Whether `proxy` may abort the producer with this epoch now.
    pub fn is_met(&self, trigger: Trigger, epoch: i16, proxy: &Proxy) -> bool {
        (self.producer_with(epoch))
            .is_some_and(|(process, txn)| self.has_met(&process, txn, trigger, proxy))
    }

    /// Checks an abort that `proxy` is about to send for the producer with this epoch, whose trigger
    /// was last met at `met_at`. Gives the transaction that the abort is meant for.
    pub fn check_evidence(
        &self,
        trigger: Trigger,
        epoch: i16,
        proxy: &Proxy,
        met_at: Option<Moment>,
    ) -> Option<AppTxn> {
        let (world, target) = (self.world, self.producer_with(epoch));
        world.count(trigger.key());
        if world.has_group() {
            world.count("an abort by a group");
        }
        if (target.as_ref()).is_some_and(|(process, _)| Orphan::new(world, process).is_some()) {
            world.count("an abort of an orphan");
        }
        // A replica knows what the others have seen only as of their last answers.
        let was_met = world.has_group() && met_at.is_some_and(|at| self.now() < at + OLDEST_ANSWER);
        if self.is_met(trigger, epoch, proxy) {
        } else if was_met {
            world.count("an abort of a producer that woke after the last answers");
        } else if target.as_ref().is_some_and(|(process, _)| {
            trigger == Trigger::Silent && self.is_unseen_successor(process)
        }) {
            world.count("an abort of an unseen successor to a producer that died with a replica");
        } else {
            let process = target.as_ref().map(|(process, _)| &**process);
            let detail = format!("an abort by {}, which is not met", trigger.key());
            self.fail_for(process, Invariant::NoAbortWithoutEvidence, detail);
        }
        target.map(|(_, latest)| latest.txn)
    }

    fn producer_with(&self, epoch: i16) -> Option<(Rc<Process>, LatestTxn)> {
        self.world.processes.borrow().iter().find_map(|process| {
            let latest = process.history.borrow().txn?;
            (latest.epoch == epoch).then(|| (Rc::clone(process), latest))
        })
    }

    /// Under protocol v2 each commit raises the epoch. So a successor that connects directly looks like
    /// the holder's own next transaction, if the holder was alive until about its replica's loss. So does one
    /// with the holder's identity, whose start only that replica saw.
    fn is_unseen_successor(&self, process: &Process) -> bool {
        let threshold = self.world.rule.get().enforced(Trigger::Silent);
        let own = process.history.borrow();
        let lost_with_start = own.replica_lost.filter(|_| own.init_seen_at.is_none());
        let died_with_a_replica = |holder: &Rc<Process>| {
            let history = holder.history.borrow();
            let lived_until =
                history.last_traffic_at() + threshold.unwrap_or_default() + REGROUPING;
            let is_unseen = |loss: ReplicaLoss| match process.is_direct {
                true => self.world.clients_use_v2,
                false => {
                    holder.identity == process.identity
                        && lost_with_start.is_some_and(|own| own.run == loss.run)
                }
            };
            holder.number < process.number
                && (history.replica_lost)
                    .is_some_and(|loss| loss.at < lived_until && is_unseen(loss))
        };
        self.world
            .processes
            .borrow()
            .iter()
            .any(died_with_a_replica)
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
        let hit = before.filter(|_| open_txn().is_none());
        if let Some((hit, _)) = hit {
            let processes = world.processes.borrow();
            processes[hit.process].history.borrow_mut().was_fenced = true;
        }
        match hit {
            None => world.count("an abort that found nothing"),
            Some((hit, _)) if Some(hit) == target => world.count("an abort that landed"),
            Some((hit, opened_at)) => {
                world.count("an abort that hit a later transaction");
                let is_successor = target.is_none_or(|target| target.process != hit.process);
                let could_be_held =
                    !world.processes.borrow()[hit.process].is_direct && !proxy.has_ended();
                if opened_at < described_at || is_successor && could_be_held {
                    let detail = format!("{hit:?} was aborted in place of {target:?}");
                    self.fail(Invariant::NoAbortWithoutEvidence, detail);
                }
            }
        }
        outcome
    }

    /// Whether the proxy may abort the process's transaction by this trigger.
    fn has_met(&self, process: &Process, txn: LatestTxn, trigger: Trigger, proxy: &Proxy) -> bool {
        let (history, rule) = (process.history.borrow(), self.world.rule.get());
        let seen = txn.seen.filter(|_| !txn.straddles_a_reload);
        let opening_rule = seen.map_or(rule, |seen| seen.rule);
        let Some(threshold) = opening_rule.common_threshold(rule, trigger) else {
            return false;
        };
        let (watched_since, drift) = match self.world.has_group() {
            true => (
                Moment::START,
                threshold * 2 * MAX_DRIFT as u32 / Clock::TRUE_RATE as u32,
            ),
            false => (proxy.clock.started_at, Duration::ZERO),
        };
        let unknown = history.run_ended_at - PUBLISHED..=history.run_ended_at;
        let has_lasted = |since: Moment| {
            let is_unknown = history.was_loss_unknown && unknown.contains(&since);
            let since = if is_unknown { *unknown.start() } else { since };
            self.now().since(since.max(watched_since)) + drift >= threshold
        };
        let is_idle = |traffic: Traffic| traffic.unanswered == 0 && has_lasted(traffic.last_at);
        // A producer whose requests hang cannot reach any replica.
        let was_halted = process.is_dead()
            || !has_lasted(process.frozen_until())
            || self.now() < history.hangs_until + MARGIN;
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
                let has_halted_beside_a_zombie = was_halted && process.has_duplicate();
                (has_missed_metadata || has_missed_pushes || has_halted_beside_a_zombie)
                    && has_stopped(history.txn_requests)
                    || has_missed_probes && has_lasted(history.last_write_at)
            }
            Trigger::NoWrites => is_idle(history.txn_requests),
            Trigger::Open => has_lasted(txn.began_at),
        };
        is_met && !process.is_direct && !process.is_two_phase()
    }
}
