//! One InitProducerId on its way through admission.

use std::ops::Deref;
use std::time::Duration;

use super::budgets::Tokens;
use super::refused_runs::Attempt;
use super::request::shows_an_old_id;
use super::{InitContext, InitRecord, InitRequest, Reason, Violation};
use crate::abort::SkipReason;
use crate::base::{Identity, Moment, RequestOutcome};
use crate::ids::{Committer, IdEntry};
use crate::liveness::{ClientConnection, StallClock};
use crate::policy::{Framework, MatchedRule, Mode};
use crate::shape::RandomPart;

/// A request that has not been admitted. It may have tokens reserved, so it is evaluated or
/// cancelled.
#[derive(Debug)]
#[must_use]
pub struct PendingInit(pub(super) Box<InitState>);

/// A request that is with the broker. The id's entry counts it until it is given the response.
#[derive(Debug)]
#[must_use]
pub struct AdmittedInit {
    pub(super) init: Box<InitState>,
    pub(super) is_only_observed: bool,
}

/// The state of a request, whether pending or admitted.
#[derive(Debug)]
pub struct InitState {
    pub(super) request: InitRequest,
    pub(super) connection: ClientConnection,
    pub(super) matched: MatchedRule,
    /// The rule's mode, unless an override covered the client at the last evaluation.
    pub(super) mode: Mode,
    pub(super) committer: Option<Committer>,
    /// The framework that was recognised, even if the rule insists on declarations.
    pub(super) framework: Option<Framework>,
    /// The parts that look random, if the id is new to the cluster.
    pub(super) random_parts: Vec<RandomPart>,
    /// Older ids share all of those parts, of which there is at least one.
    pub(super) has_fixed_name: bool,
    /// The start's place in its client's count, if the client may be Spring.
    pub(super) attempt: Option<Attempt>,
    /// Why the id or the timeout alone refuses the request.
    pub(super) refusal: Option<Reason>,
    /// The violation of a timeout that is to be lowered, under `over_timeout = "clamp"`.
    pub(super) clamp: Option<Violation>,
    /// Why the timeout is not lowered, though it is over the rule's limit.
    pub(super) unclamped: Option<SkipReason>,
    pub(super) arrived_at: Moment,
    pub(super) evaluated_at: Moment,
    /// How long the request waited for the other replicas, which is no verdict.
    pub(super) awaited_answers: Duration,
    /// The request is not held past this.
    pub(super) deadline: Moment,
    /// The last violation that was found, and the mode at that time.
    pub(super) violation: Option<(Violation, Mode)>,
    /// The context of that violation, or else of the first evaluation.
    pub(super) context: InitContext,
    pub(super) tokens: Option<Tokens>,
    /// The live holder that is fenced if the broker grants the request.
    pub(super) takes_over_from: Option<Identity>,
}

impl Deref for PendingInit {
    type Target = InitState;

    fn deref(&self) -> &InitState {
        &self.0
    }
}

impl Deref for AdmittedInit {
    type Target = InitState;

    fn deref(&self) -> &InitState {
        &self.init
    }
}

impl AdmittedInit {
    /// Whether enforce mode would have refused or delayed the request.
    pub fn is_only_observed(&self) -> bool {
        self.is_only_observed
    }
}

impl InitState {
    pub fn request(&self) -> &InitRequest {
        &self.request
    }

    pub fn client(&self) -> &Identity {
        self.connection.identity()
    }

    pub fn matched_rule(&self) -> &MatchedRule {
        &self.matched
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn arrived_at(&self) -> Moment {
        self.arrived_at
    }

    /// The last violation that was found, and the mode at that time.
    pub fn violation(&self) -> Option<&(Violation, Mode)> {
        self.violation.as_ref()
    }

    /// The violation of a timeout that is over the limit, in either mode and besides any other
    /// violation.
    pub fn clamp(&self) -> Option<&Violation> {
        self.clamp.as_ref()
    }

    pub fn unclamped(&self) -> Option<&SkipReason> {
        self.unclamped.as_ref()
    }

    /// The timeout to ask the broker for, in place of the client's.
    pub fn lowered_timeout(&self) -> Option<Duration> {
        let is_lowered = self.clamp.is_some() && self.mode == Mode::Enforce;
        self.matched
            .rule
            .max_transaction_timeout
            .filter(|_| is_lowered)
    }

    /// Whether the request would be refused for an id that looks random. It passes if the cluster
    /// has the id.
    pub fn has_random_id(&self) -> bool {
        matches!(self.refusal, Some(Reason::RandomId(_)))
    }

    /// Whether the id is one that a person or a program chose, with no part that is drawn anew at
    /// each start.
    pub fn has_chosen_id(&self) -> bool {
        !self.is_frameworks() && (self.random_parts.is_empty() || self.has_fixed_name)
    }

    /// Whether the producer is recognised or declared as a framework's.
    pub fn is_frameworks(&self) -> bool {
        self.framework.is_some() || self.matched.has_preset()
    }

    /// Whether this is a new producer, with an id that no connected producer holds.
    pub fn is_uncontested(&self) -> bool {
        !self.request.is_recovering() && !self.context.by_holder && self.context.holder.is_none()
    }

    /// `outcome` is the broker's response, if the request was forwarded.
    pub fn record(&self, outcome: Option<RequestOutcome>) -> InitRecord {
        let mut context = self.context.clone();
        context.known |= self.request.id.is_some() && outcome.is_some_and(shows_an_old_id);
        (context.framework, context.fixed_name) = (self.framework, self.has_fixed_name);
        InitRecord {
            client: self.client().clone(),
            request: self.request.clone(),
            context,
            held: self
                .evaluated_at
                .since(self.arrived_at)
                .saturating_sub(self.awaited_answers),
            outcome,
        }
    }

    pub(super) fn note_context(&mut self, entry: &IdEntry, stalls: &StallClock, now: Moment) {
        let by_holder = entry
            .holder()
            .is_some_and(|holder| holder.liveness().has_connection(&self.connection));
        let contested = self.request.id.as_ref().filter(|_| !by_holder);
        let ttl = self.matched.rule.holder_ttl;
        self.context = InitContext {
            known: entry.is_known(),
            by_holder,
            committer: self.committer,
            holder: contested
                .and_then(|id| entry.contested_holder(id, &self.connection, ttl, stalls, now)),
            ..InitContext::default()
        };
    }
}
