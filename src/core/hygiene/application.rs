//! One producer's start, and what is noted of it on its way through admission.

use std::time::Duration;

use super::budget::Tokens;
use super::record::Record;
use super::{Caller, Committer, Doubt, Moment, Objection, Reason, Scene};
use crate::base::{Epoch, Identity, Outcome, TransactionalId};
use crate::policy::{MatchedRule, Mode, Rule};

/// What an InitProducerId asks for.
#[derive(Clone, Debug)]
pub struct Start {
    pub id: Option<TransactionalId>,
    /// `None` where the broker applies none.
    pub timeout: Option<Duration>,
    pub kind: StartKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StartKind {
    Fresh,
    /// It gives a producer id that its transactional id has had, and asks for the next epoch.
    Recovery,
    /// It does so too, but a successor has taken the id since.
    Zombie,
}

impl Start {
    pub fn is_recovering(&self) -> bool {
        self.kind != StartKind::Fresh
    }
}

/// What a verdict took from an id's record, but for its earlier takeovers.
#[derive(Clone, Debug, Default)]
pub struct Circumstances {
    /// The cluster has the id.
    pub known: bool,
    /// It came on a connection of the id's holder.
    pub by_holder: bool,
    /// Its holder, if that is connected and not the caller, and how long it has been idle.
    pub holder: Option<(Identity, Duration)>,
    /// Who commits its transactions, as far as it has shown. `None` without an id.
    pub committer: Option<Committer>,
}

/// One InitProducerId, from its arrival to its answer. Each must end in [`super::Ledger::withdraw`] or,
/// once admitted, in [`super::Ledger::conclude`].
#[derive(Debug)]
pub struct Application {
    pub(super) start: Start,
    pub(super) caller: Caller,
    pub(super) ruling: MatchedRule,
    /// Its rule's, unless an override covered it when it was last judged.
    pub(super) mode: Mode,
    pub(super) committer: Option<Committer>,
    /// What the id and the timeout alone say against it.
    pub(super) flaw: Option<Reason>,
    /// Why its timeout is not lowered, though it is over its rule's limit.
    pub(super) unclamped: Option<Doubt>,
    /// What its timeout says, under `over_timeout = "clamp"`.
    pub(super) clamp: Option<Objection>,
    pub(super) arrived_at: Moment,
    /// When it was last judged: for one that was let through, when that was.
    pub(super) judged_at: Moment,
    /// The last, and the mode in which it was made.
    pub(super) objection: Option<(Objection, Mode)>,
    /// At that objection, or else at its arrival.
    pub(super) circumstances: Circumstances,
    pub(super) deadline: Moment,
    pub(super) tokens: Option<Tokens>,
    /// The live holder that is fenced if the broker grants it.
    pub(super) takeover: Option<Identity>,
}

impl Application {
    pub fn id(&self) -> Option<&TransactionalId> {
        self.start.id.as_ref()
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn rule(&self) -> &Rule {
        &self.ruling.rule
    }

    pub fn ruling(&self) -> &MatchedRule {
        &self.ruling
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn is_recovering(&self) -> bool {
        self.start.is_recovering()
    }

    pub fn unclamped(&self) -> Option<Doubt> {
        self.unclamped
    }

    /// Whether it would be refused for an id that looks random, which it is not if the cluster has it.
    pub fn hinges_on_a_new_id(&self) -> bool {
        matches!(self.flaw, Some(Reason::RandomId(_)))
    }

    pub fn arrived_at(&self) -> Moment {
        self.arrived_at
    }

    pub fn objection(&self) -> Option<&(Objection, Mode)> {
        self.objection.as_ref()
    }

    /// In either mode, and besides any other objection.
    pub fn clamp(&self) -> Option<&Objection> {
        self.clamp.as_ref()
    }

    /// The timeout that the broker is to be asked for instead.
    pub fn lowered_timeout(&self) -> Option<Duration> {
        let lowered = self.clamp.is_some() && self.mode == Mode::Enforce;
        self.rule().max_transaction_timeout.filter(|_| lowered)
    }

    /// Whether it is a new producer, with an id that no connected one holds.
    pub(super) fn is_uncontested(&self) -> bool {
        !self.is_recovering()
            && !self.circumstances.by_holder
            && self.circumstances.holder.is_none()
    }

    /// All that it takes to judge it again. `outcome` is the broker's answer, if it was forwarded.
    pub fn scene(&self, outcome: Option<Outcome>) -> Scene {
        let mut circumstances = self.circumstances.clone();
        circumstances.known |= self.id().is_some() && outcome.is_some_and(shows_an_old_id);
        Scene {
            client: self.caller.identity().clone(),
            start: self.start.clone(),
            circumstances,
            held: self.judged_at.since(self.arrived_at),
            outcome,
        }
    }

    pub(super) fn note_circumstances(&mut self, record: &Record, now: Moment) {
        let holder = record.holder.as_deref();
        let by_holder = holder.is_some_and(|holder| holder.has_link(&self.caller.link));
        self.circumstances = Circumstances {
            known: record.known,
            by_holder,
            committer: self.committer,
            holder: holder.filter(|_| !by_holder).and_then(|holder| {
                let idle = holder.idle_for(&self.caller, now)?;
                Some((holder.identity().clone(), idle))
            }),
        };
    }
}

/// A later epoch shows that the cluster had the id, though the proxy may not have known.
pub(super) fn shows_an_old_id(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Accepted(Some(producer)) if producer.epoch != Epoch(0))
}
