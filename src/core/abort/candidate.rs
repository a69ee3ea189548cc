//! A transaction that meets an abort trigger, or is about to.

use std::sync::Arc;
use std::time::Duration;

use crate::base::{Identity, Moment, Producer, TransactionalId};
use crate::policy::{Mode, PolicyHash, Rule, Trigger};

/// Three of the triggers' clocks run in every healthy transaction, so a transaction becomes a
/// candidate at most this long before its threshold.
pub const MAX_LEAD: Duration = Duration::from_secs(1);

/// Which trigger aborts a transaction, after how long, and in which mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TriggerTerms {
    pub trigger: Trigger,
    pub after: Duration,
    pub mode: Mode,
}

impl TriggerTerms {
    /// How long before the threshold the abort's checks begin.
    pub(crate) fn lead(self) -> Duration {
        MAX_LEAD.min(self.after / 4)
    }

    /// When a transaction becomes a candidate, if the trigger's clock started at `since`.
    pub(crate) fn candidate_from(self, since: Moment) -> Moment {
        match self.trigger {
            Trigger::Disconnected => since,
            _ => since + self.after - self.lead(),
        }
    }
}

/// Tells one transaction of an id from every other. Older clients keep one epoch, so the epoch
/// cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionKey {
    /// Counts the id's holders.
    pub generation: u32,
    /// Counts that holder's transactions.
    pub serial: u32,
}

#[derive(Clone, Debug)]
pub struct AbortCandidate {
    pub id: TransactionalId,
    pub producer: Producer,
    pub client: Identity,
    pub rule: Arc<Rule>,
    pub policy: PolicyHash,
    pub terms: TriggerTerms,
    /// When the trigger's clock started.
    pub since: Moment,
    /// The evidence for `silent` is that the host answers no keepalive probes.
    pub is_host_lost: bool,
    pub(crate) key: TransactionKey,
    pub(crate) opened_at: Moment,
    /// When the sweep found the transaction.
    pub(crate) raised_at: Moment,
}

impl AbortCandidate {
    /// When the trigger's threshold passes.
    pub(crate) fn deadline(&self) -> Moment {
        self.since + self.terms.after
    }

    /// When the abort may be sent. This is never so soon that the two descriptions would be as good
    /// as one.
    pub fn due(&self) -> Moment {
        self.deadline().max(self.raised_at + self.terms.lead() / 4)
    }

    /// Whether the sweep raised the candidate ahead of its time, only to sample its writes at the
    /// leaders.
    pub(crate) fn is_early(&self) -> bool {
        self.raised_at < self.terms.candidate_from(self.since)
    }
}
