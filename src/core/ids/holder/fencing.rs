//! Why a holder has lost its transaction or its epoch. A broker's fencing error never says.

use std::time::Duration;

use super::Holder;
use crate::abort::Description;
use crate::base::{Identity, Moment};

/// A transaction whose timeout is not known is forgotten after this.
const UNKNOWN_TIMEOUT: Duration = Duration::from_secs(86_400);
/// The broker looks for timed-out transactions every ten seconds.
const TIMEOUT_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FencingCause {
    Takeover {
        by: Identity,
        at: Moment,
    },
    /// The proxy aborted the transaction.
    Aborted,
    TimedOut {
        opened_at: Moment,
        timeout: Duration,
    },
    /// The cause did not pass through the proxy.
    Unexplained,
    /// The proxy knows no holder of the id, as after its own restart.
    Unseen,
}

impl Holder {
    pub fn fenced_by(&self) -> Option<&FencingCause> {
        self.fenced_by.as_deref()
    }

    pub fn note_taken_over(&mut self, by: Identity, at: Moment) {
        self.fenced_by = Some(Box::new(FencingCause::Takeover { by, at }));
    }

    /// Notes that the proxy has aborted the holder's transaction.
    pub(in crate::ids) fn note_aborted(&mut self) {
        (self.transaction, self.fenced_by) = (None, Some(Box::new(FencingCause::Aborted)));
    }

    /// Notes that the cluster has fenced the holder, and gives the cause. A cause that is already
    /// known stays.
    pub fn note_fenced(&mut self, now: Moment) -> FencingCause {
        let cause = self.timed_out(now).unwrap_or(FencingCause::Unexplained);
        FencingCause::clone(self.fenced_by.get_or_insert_with(|| Box::new(cause)))
    }

    pub(in crate::ids) fn note_abort_target(&mut self) {
        self.targeted_as = Some(self.producer);
    }

    /// Whether an abort has been aimed at the holder's present epoch, whatever came of that abort.
    pub fn was_abort_target(&self) -> bool {
        self.targeted_as == Some(self.producer)
    }

    pub fn note_survived(&mut self, now: Moment) {
        self.survived_at = now;
    }

    /// Drops a transaction that is no longer open, and that nobody was seen to end.
    pub fn forget_transaction(&mut self, now: Moment) {
        let was_open = self
            .transaction()
            .is_some_and(|open| open.is_confirmed && !open.is_over);
        if was_open && self.fenced_by.is_none() && self.knows_of_every_end() {
            self.fenced_by = self.timed_out(now).map(Box::new);
        }
        self.transaction = None;
    }

    /// Drops a transaction that is well past its timeout. The broker has aborted it, and tells
    /// nobody.
    pub(in crate::ids) fn expire_transaction(&mut self, now: Moment) {
        let lifetime = self.timeout.unwrap_or(UNKNOWN_TIMEOUT) + TIMEOUT_GRACE;
        if self
            .transaction()
            .is_some_and(|open| now.since(open.opened_at) > lifetime)
        {
            self.forget_transaction(now);
        }
    }

    /// Corrects the open transaction by the coordinator's description, which was asked for at
    /// `asked_at`.
    pub fn reconcile(&mut self, description: &Description, asked_at: Moment, now: Moment) {
        let Some(open) = self
            .transaction
            .as_mut()
            .filter(|open| open.touched_at <= asked_at)
        else {
            return;
        };
        if description.producer == Some(self.producer) && description.is_ongoing() {
            // In a group, the transaction may have ended through another replica.
            let start_time_ms = *open.start_time_ms.get_or_insert(description.start_time_ms);
            open.is_over = self.peers.is_some() && start_time_ms != description.start_time_ms;
            self.fenced_by = None;
            self.timeout = (!description.is_two_phase()).then(|| description.timeout());
            return;
        }
        // An ongoing transaction is here another producer's. One that is ending still blocks
        // consumers.
        open.is_over = !description.is_open() || description.is_ongoing();
        // The response to a commit may have been lost.
        let is_lost = open.is_confirmed && !description.shows_commit_of(self.producer);
        let has_timed_out =
            description.shows_abort_of(self.producer) && self.timed_out(now).is_some();
        if is_lost && self.knows_of_every_end() || has_timed_out && self.peers.is_some() {
            self.note_fenced(now);
        }
    }

    /// In a group, that takes the other replicas' answers.
    fn knows_of_every_end(&self) -> bool {
        self.peers().is_none_or(|peers| peers.answers().is_some())
    }

    /// The broker's clock for a transaction starts before the proxy's, by the time that a write
    /// takes.
    fn timed_out(&self, now: Moment) -> Option<FencingCause> {
        let (opened_at, timeout) = (self.transaction()?.opened_at, self.timeout?);
        let slack = Duration::from_secs(1).min(timeout / 10);
        (now.since(opened_at) + slack >= timeout)
            .then_some(FencingCause::TimedOut { opened_at, timeout })
    }
}
