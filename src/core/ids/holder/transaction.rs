//! A holder's open transaction, as the proxy has seen it.

use std::sync::LazyLock;

use crate::abort::AbortState;
use crate::base::Moment;
use crate::policy::{MatchedRule, Trigger};

/// How this replica knows of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// It has relayed a request of the transaction.
    Own,
    /// Another replica has told it. It is not told when the transaction ends.
    Borrowed,
    /// The coordinator has told it, after a replica fell silent.
    Described {
        /// No replica has seen the holder with that epoch.
        is_guess: bool,
        /// The holder's own commits through that replica explain the epoch.
        is_plausible: bool,
    },
}

#[derive(Debug)]
pub struct Transaction {
    pub(super) origin: Origin,
    /// The rule that applied when the transaction opened.
    pub(super) rule: MatchedRule,
    pub(super) opened_at: Moment,
    /// The broker has accepted a write in this transaction. Until then the transaction may not
    /// exist.
    pub(super) is_confirmed: bool,
    /// No trigger's clock starts before this.
    pub(super) restarted_at: Moment,
    /// When the last request that may have changed the transaction was answered.
    pub(super) touched_at: Moment,
    /// The coordinator says that the transaction is over. It is then neither shown nor reported as
    /// open.
    pub(super) is_over: bool,
    /// When the transaction opened by the coordinator's clock, once that has been described.
    pub(super) start_time_ms: Option<i64>,
    /// When the coordinator last had a transaction of this epoch open, after a replica fell silent.
    pub(super) described_at: Moment,
    /// The `near_timeout` finding has been considered.
    was_near_timeout: bool,
    serial: u32,
    /// This is `None` until something is noted, as it stays for a healthy transaction.
    abort: Option<Box<AbortState>>,
}

impl Transaction {
    pub(super) fn new(rule: MatchedRule, serial: u32, now: Moment) -> Self {
        Self {
            origin: Origin::Own,
            rule,
            opened_at: now,
            is_confirmed: false,
            restarted_at: now,
            touched_at: now,
            is_over: false,
            start_time_ms: None,
            described_at: Moment::START,
            was_near_timeout: false,
            serial,
            abort: None,
        }
    }

    /// Given that this transaction had ended by `ended_at`, gives the one that has shown itself since.
    /// If only the coordinator has shown it, it gets the holder's present `rule`.
    pub(super) fn into_next(
        self,
        ended_at: Moment,
        rule: &MatchedRule,
        serial: u32,
    ) -> Option<Self> {
        if self.origin == Origin::Own && self.touched_at > ended_at {
            return Some(Self {
                is_confirmed: self.is_confirmed,
                ..Self::new(self.rule, serial, self.touched_at)
            });
        }
        (self.described_at > ended_at).then(|| Self {
            origin: Origin::Described {
                is_guess: false,
                is_plausible: false,
            },
            described_at: self.described_at,
            restarted_at: Moment::START,
            ..Self::new(rule.clone(), serial, self.described_at)
        })
    }

    /// Whether the transaction may be that of a successor that no replica knows of. Only a holder that
    /// `may_have_committed` through a lost replica can have been given its epoch there.
    pub fn may_be_anothers(&self, may_have_committed: bool) -> bool {
        matches!(self.origin, Origin::Described { is_guess: true, is_plausible } if !(is_plausible && may_have_committed))
    }

    /// Whether other replicas may take this replica's word for the transaction.
    pub fn is_certain(&self) -> bool {
        (self.is_confirmed || self.origin != Origin::Own) && !self.may_be_anothers(false)
    }

    /// Notes that some replica has seen the holder with the transaction's epoch.
    pub(super) fn confirm_epoch(&mut self) {
        if let Origin::Described { is_guess, .. } = &mut self.origin {
            *is_guess = false;
        }
    }

    pub fn rule(&self) -> &MatchedRule {
        &self.rule
    }

    pub fn opened_at(&self) -> Moment {
        self.opened_at
    }

    pub fn touched_at(&self) -> Moment {
        self.touched_at
    }

    pub fn is_borrowed(&self) -> bool {
        self.origin == Origin::Borrowed
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// Counts the holder's transactions.
    pub fn serial(&self) -> u32 {
        self.serial
    }

    pub fn abort(&self) -> &AbortState {
        static UNTRIED: LazyLock<AbortState> = LazyLock::new(AbortState::default);
        self.abort.as_deref().unwrap_or_else(|| &UNTRIED)
    }

    pub fn abort_mut(&mut self) -> &mut AbortState {
        self.abort.get_or_insert_default()
    }

    /// The earliest that this trigger's clock can have started, whatever the producer's connections
    /// say.
    pub fn earliest_clock(&self, trigger: Trigger) -> Moment {
        let own = match trigger {
            Trigger::Open => self.opened_at,
            Trigger::Disconnected | Trigger::Silent | Trigger::NoWrites => self.touched_at,
        };
        own.max(self.abort().unchanged_since(trigger).unwrap_or_default())
    }

    /// When trouble with the coordinator last restarted every trigger's clock.
    pub fn restarted_at(&self) -> Moment {
        self.restarted_at
    }

    /// Restarts every trigger's clock on this replica.
    pub fn restart_clocks(&mut self, now: Moment) {
        self.restarted_at = now;
    }

    pub fn was_near_timeout(&self) -> bool {
        self.was_near_timeout
    }

    pub fn note_near_timeout(&mut self) {
        self.was_near_timeout = true;
    }
}
