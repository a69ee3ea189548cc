//! What a group owes a producer that died with a replica, or just before it. If the producer had a
//! heartbeat, its transaction is aborted. Otherwise that transaction is reported.

use std::cell::Ref;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::policy::Trigger;

use crate::client::Process;
use crate::deadline::stayed_away_since;
use crate::history::{Halt, History, LatestTxn};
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
}

impl<'a> Orphan<'a> {
    /// Gives `None` unless the process has not run since the end of a replica that it had used.
    pub fn new(world: &'a World, process: &'a Process) -> Option<Self> {
        let history = process.history.borrow();
        let (txn, halt, lost_at) = (history.txn?, history.last_halt?, history.replica_lost_at?);
        let is_orphan = !process.is_running()
            && halt.at <= lost_at
            && history.init_seen_at.is_some()
            && world.referee().last_reload_at() < txn.began_at;
        is_orphan.then_some(Self {
            world,
            process,
            history,
            txn,
            halt,
        })
    }

    /// Says what the group should have done by now, and has not.
    pub fn overdue(&self) -> Option<&'static str> {
        let (world, now) = (self.world, self.world.now());
        let since = (world.whole_since()?).max(world.referee().clocks_restart_at());
        let threshold = world.rule.get().enforced(Trigger::Silent)?;
        let has_no_heartbeat = self.history.pushes.last_at == Moment::START
            && self.process.metadata_interval.is_none();
        let report_at = match has_no_heartbeat {
            true => since + ALLOWANCE,
            false => since + threshold + ALLOWANCE,
        };
        if now > report_at && !self.txn.was_reported {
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
            && !txn.had_failed_abort
            && !process.is_two_phase()
            && !process.has_duplicate()
            && !may_commit_late
    }

    /// Whether the producer was pushing until it halted, and the whole group had had time to hear so.
    fn had_heartbeat(&self, threshold: Duration) -> bool {
        let (history, halt) = (&self.history, self.halt);
        history.last_push.is_some_and(|(pushed_at, interval)| {
            let shown_in = interval * 2 + PUBLISHED;
            interval * 2 <= threshold
                && halt.at < pushed_at + interval + ms(250)
                && halt.calm_for > shown_in
                && halt.whole_for > REGROUPING + PUBLISHED
        })
    }
}
