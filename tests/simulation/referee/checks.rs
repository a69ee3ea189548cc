//! Checks each admission, and what the broker has committed or left open.

use std::rc::Rc;

use fencepost_core::base::Moment;
use fencepost_core::policy::Trigger;

use super::{GROUP_MARGIN, Invariant, JITTER, MARGIN, PUBLISHED, REGROUPING, Referee};
use crate::client::Process;
use crate::deadline::Deadline;
use crate::orphan::Orphan;
use crate::time::ms;

impl Referee<'_> {
    /// Checks an InitProducerId that a proxy is about to forward. One that `is_fresh` gives no epoch.
    pub fn check_admission(&self, challenger: &Process, is_fresh: bool) {
        let (world, now) = (self.world, self.now());
        let last_admission_at = self.notes.last_admission_at.replace(now);
        let is_whole =
            (world.whole_since()).is_some_and(|since| now > since + REGROUPING + PUBLISHED);
        let Some(ttl) = (world.rule.get().protects_holder_for()).filter(|_| is_fresh && is_whole)
        else {
            return;
        };
        let is_live_holder = |process: &&Rc<Process>| {
            let history = process.history.borrow();
            // A replica decides on answers that are up to a second old.
            let is_settled = |at: Moment| now > at + PUBLISHED;
            process.number != challenger.number
                && history
                    .txn
                    .is_some_and(|txn| txn.epoch == world.broker.borrow().epoch())
                && (history.init_seen_at)
                    .is_some_and(|at| at >= last_admission_at && is_settled(at))
                && history.connections.iter().any(|connection| {
                    let has_worked = |(read_at, answered_at): &(Moment, Moment)| {
                        is_settled(*answered_at) && now.since(*read_at) + JITTER < ttl
                    };
                    connection.closed().is_none()
                        && connection.accepted_at.borrow().iter().any(has_worked)
                })
                && process.is_running()
                && history.unseen_closes == 0
        };
        if let Some(holder) = world.processes.borrow().iter().find(is_live_holder) {
            let detail = format!(
                "process {} passed process {}",
                challenger.number, holder.number
            );
            self.fail(Invariant::NoLiveHolderFenced, detail);
        }
    }

    /// Checks that no commit was torn, and that the open transaction's abort is not overdue.
    pub fn check_broker(&self) {
        let world = self.world;
        if let Some(detail) = world.broker.borrow_mut().take_torn_commit() {
            self.fail(Invariant::NoTornTransaction, detail);
        }
        let (margin, regrouped_at) = match (world.has_group(), world.whole_since()) {
            (false, _) => (MARGIN, Moment::START),
            (true, Some(since)) => (MARGIN + GROUP_MARGIN, since + REGROUPING),
            (true, None) => return self.note_starts_unheard(),
        };
        if self.now() < regrouped_at {
            return;
        }
        self.note_regrouped(
            (regrouped_at - REGROUPING + PUBLISHED).max(world.last_start() + ms(500)),
        );
        let Some((txn, _)) = world.broker.borrow().open_txn() else {
            return;
        };
        let process = &world.processes.borrow()[txn.process];
        if let Some(detail) = Orphan::new(world, process).and_then(|orphan| orphan.overdue()) {
            self.fail_for(Some(process), Invariant::NoOrphanForgotten, detail.into());
        }
        for trigger in Trigger::ALL {
            let due_at = Deadline::new(world, process, trigger).and_then(|it| it.due_at());
            if due_at.is_some_and(|due| self.now() > due.max(regrouped_at) + margin) {
                let detail = format!("no abort by {}, which is due", trigger.key());
                self.fail_for(Some(process), Invariant::EveryStragglerInTime, detail);
            }
        }
    }
}
