//! What a group owes a producer that died with a replica, or just before it. If the producer had a
//! heartbeat, its transaction is aborted. Otherwise that transaction is reported.

use std::cell::Ref;
use std::time::Duration;

use fencepost_core::base::{CloseCause, Moment};
use fencepost_core::policy::Trigger;

use crate::client::Process;
use crate::deadline::stayed_away_since;
use crate::history::{Halt, History, LatestTxn, ReplicaLoss};
use crate::library::Library;
use crate::referee::{PUBLISHED, REGROUPING};
use crate::time::ms;
use crate::world::World;

/// How long a group may take from being whole again, on top of any threshold.
const ALLOWANCE: Duration = ms(10_000);

pub struct Orphan<'a> {
    world: &'a World,
    process: &'a Process,
    history: Ref<'a, History>,
    txn: LatestTxn,
    halt: Halt,
    loss: ReplicaLoss,
}

impl<'a> Orphan<'a> {
    /// Gives `None` unless the process has not run since the end of a replica that it had used.
    pub fn new(world: &'a World, process: &'a Process) -> Option<Self> {
        let history = process.history.borrow();
        let (txn, halt, loss) = (history.txn?, history.last_halt?, history.replica_lost?);
        let is_orphan = !process.is_running()
            && halt.at <= loss.at
            && (loss.was_known || loss.had_known_clients)
            && history.init_seen_at.is_some()
            && world.referee().last_reload_at() < txn.began_at;
        is_orphan.then_some(Self {
            world,
            process,
            history,
            txn,
            halt,
            loss,
        })
    }

    /// Says what the group should have done by now, and has not.
    pub fn overdue(&self) -> Option<&'static str> {
        let (world, now) = (self.world, self.world.now());
        let since = (world.whole_since()?).max(world.referee().clocks_restart_at());
        let threshold = world.rule.get().enforced(Trigger::Silent)?;
        let has_no_heartbeat = self.history.pushes.last_at == Moment::START
            && self.process.metadata_interval.is_none()
            && !self.process.has_duplicate();
        let watches_crashes = world.rule.get().enforced(Trigger::Disconnected).is_some();
        let report_at = match has_no_heartbeat && watches_crashes {
            true => since + ALLOWANCE,
            false => since + threshold + ALLOWANCE,
        };
        // Before protocol v2, the others take the transaction for the last one that they knew of.
        let was_reported = self.txn.was_reported
            || !world.clients_use_v2 && self.history.ends_hidden_by == Some(self.loss.run);
        if now > report_at && !was_reported {
            return Some("an orphan is neither aborted nor reported");
        }
        let silent_since = stayed_away_since(self.process, since, true)?;
        (self.is_abortable(threshold) && now > silent_since + threshold + ALLOWANCE)
            .then_some("an orphan with a heartbeat is not aborted")
    }

    fn is_abortable(&self, threshold: Duration) -> bool {
        let (process, txn) = (self.process, self.txn);
        let may_commit_late =
            process.library == Library::Java && self.world.referee().has_seen_a_late_commit();
        self.had_heartbeat(threshold)
            && self.world.referee().balancer_missed_at() < self.halt.at
            && self.loss.was_known
            && self.history.run_ended_at == self.loss.at
            && !txn.had_failed_abort
            && !process.is_two_phase()
            && !process.has_duplicate()
            && !may_commit_late
            && self.is_epoch_explained()
            && !self.may_have_lost_a_push()
            && !self.has_a_new_unnamed_connection()
            && !self.was_cut_by_the_broker()
    }

    fn was_cut_by_the_broker(&self) -> bool {
        let mut closes = self.history.connections.iter().filter_map(|it| it.closed());
        closes.any(|(cause, at)| cause == CloseCause::ByBroker && at + PUBLISHED > self.halt.at)
    }

    /// A living producer opens such a connection when it loses its replica.
    fn has_a_new_unnamed_connection(&self) -> bool {
        self.history.connections.iter().any(|connection| {
            connection.closed().is_none()
                && connection.named_at().is_none()
                && connection.opened_at() >= Some(self.halt.at - PUBLISHED)
        })
    }

    /// Under protocol v2 only the lost replica may have seen the transaction's epoch. The others take
    /// that epoch for the holder's only if they knew that it was committing there, and could ask at once. A producer that has
    /// been fenced may have taken a new epoch there under either protocol.
    fn is_epoch_explained(&self) -> bool {
        let history = &self.history;
        let has_known_commits = self.loss.was_known_as_connected
            && self.world.last_topic_trouble() < self.loss.at
            && (history.first_end_at).is_none_or(|at| at + PUBLISHED < self.halt.at);
        !history.was_fenced && (has_known_commits || !self.world.clients_use_v2)
    }

    /// A living Java producer that has lost a push with the replica makes one lookup, and then says
    /// nothing. So while it has a connection, any lookup of its identity around the loss may be that.
    fn may_have_lost_a_push(&self) -> bool {
        let (process, from) = (self.process, self.halt.at - PUBLISHED);
        process.library == Library::Java
            && (self.history.connections.iter()).any(|connection| connection.closed().is_none())
            && process.has_identity_looked_up_since(from)
    }

    /// Whether the producer was pushing until about the loss, and the whole group had had time to hear so.
    fn had_heartbeat(&self, threshold: Duration) -> bool {
        let (history, halt) = (&self.history, self.halt);
        history.last_push.is_some_and(|(pushed_at, interval)| {
            let shown_in = interval * 2 + PUBLISHED;
            interval * 2 <= threshold
                && halt.at < pushed_at + interval + ms(250)
                && self.loss.at + ms(500) < pushed_at + threshold
                && halt.calm_for > shown_in
                && halt.whole_for > REGROUPING + PUBLISHED
        })
    }
}
