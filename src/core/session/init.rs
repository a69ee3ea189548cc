//! Takes a session's InitProducerId through admission, holds it if need be, and reports what became
//! of it.

use super::context::SessionScope;
use super::query::CoordinatorQuery;
use crate::abort::DescribeResult;
use crate::admission::{
    AdmittedInit, InitKind, InitRequest, InitState, PendingInit, Reason, Verdict,
};
use crate::base::{Library, Moment, RequestOutcome, Reservation, TransactionalId};
use crate::event::{Event, InitReport, Subject, ViolationReport};
use crate::findings::Finding;
use crate::liveness::ClientConnection;
use crate::policy::Mode;
use crate::wire::{code, request};

#[derive(Default)]
pub(super) struct InitGate {
    held: Option<HeldInit>,
    /// The query for which the next request waits. That request is an InitProducerId or a
    /// FindCoordinator.
    query: CoordinatorQuery,
    /// The client's library shows the message of a FindCoordinator error.
    shows_reasons: bool,
}

struct HeldInit {
    init: PendingInit,
    /// When to evaluate the request again.
    until: Moment,
    /// One of `max_held_requests`.
    slot: Reservation,
}

pub(super) enum InitDecision {
    Forward(AdmittedInit),
    Hold,
    /// Answer with this error code.
    Reject(i16),
}

pub(super) enum LookupDecision {
    Forward,
    Hold,
    /// Answer with an error that has this message.
    Refuse(String),
}

impl InitGate {
    pub fn held_until(&self) -> Option<Moment> {
        self.held.as_ref().map(|held| held.until)
    }

    pub fn query(&self) -> &CoordinatorQuery {
        &self.query
    }

    pub fn query_mut(&mut self) -> &mut CoordinatorQuery {
        &mut self.query
    }

    pub fn on_api_versions(&mut self, software: &str, version: &str) {
        self.shows_reasons = Library::named(software).shows_find_coordinator_errors(version);
    }

    /// Drops the held request, because its connection has closed.
    pub fn cancel(&mut self, scope: &mut SessionScope<'_>) {
        if let Some(held) = self.held.take() {
            cancel(scope, held.init);
        }
        self.query = CoordinatorQuery::None;
    }

    pub fn on_init(
        &mut self,
        scope: &mut SessionScope<'_>,
        connection: &ClientConnection,
        request: &request::InitProducerId<'_>,
        has_client_left: bool,
    ) -> InitDecision {
        let has_waited = self.held.is_some() || !matches!(self.query, CoordinatorQuery::None);
        let (init, slot) = match self.held.take() {
            Some(held) => (held.init, Some(held.slot)),
            None => match self.begin(scope, connection, request, has_client_left) {
                Some(init) => (init, None),
                None => return InitDecision::Hold,
            },
        };
        // A held request dies with its connection. If it were granted now, it could fence a holder
        // for nothing.
        let was_reported = init.violation().is_some();
        let verdict = match has_waited && has_client_left {
            true => Verdict::Retry(init),
            false => scope.core.admission().evaluate(init, scope.now),
        };
        let (init, error_code) = match verdict {
            Verdict::Admit(admitted) => {
                report_admission(scope, &admitted);
                return InitDecision::Forward(admitted);
            }
            Verdict::Hold { init, until } => {
                if !was_reported {
                    report_last_violation(scope, &init);
                }
                let quota = scope.context.held_requests();
                match slot.or_else(|| quota.try_reserve(1)) {
                    _ if has_client_left => {}
                    Some(slot) => {
                        self.held = Some(HeldInit { init, until, slot });
                        return InitDecision::Hold;
                    }
                    None => scope.emit(Event::TooManyHeldRequests { limit: quota.limit }),
                }
                (init, code::COORDINATOR_LOAD_IN_PROGRESS)
            }
            Verdict::Retry(init) => (init, code::COORDINATOR_LOAD_IN_PROGRESS),
            Verdict::Refuse(init) => {
                report_last_violation(scope, &init);
                scope.core.admission().note_refusal(&init);
                let error_code = refusal_code(&init, request.version);
                (init, error_code)
            }
        };
        cancel(scope, init);
        InitDecision::Reject(error_code)
    }

    /// Gives `None` while the id's coordinator is asked about it. Observe mode holds nothing up for
    /// that.
    fn begin(
        &mut self,
        scope: &SessionScope<'_>,
        connection: &ClientConnection,
        request: &request::InitProducerId<'_>,
        has_client_left: bool,
    ) -> Option<PendingInit> {
        let (core, described) = (scope.core, self.query.take());
        let id = request.transactional_id.map(TransactionalId::from_bytes);
        if let (Some(id), DescribeResult::Described(description)) = (&id, &described)
            && description.producer.is_some()
        {
            core.learn_id(id, scope.now);
        }
        let classify = |described| {
            core.recoveries()
                .classify(id.as_ref(), request.current, described)
        };
        let certain_kind = classify(&described);
        let kind = certain_kind
            .or_else(|| classify(&DescribeResult::Unavailable))
            .unwrap_or(InitKind::Fresh);
        let request = InitRequest {
            id: id.clone(),
            timeout: request.timeout,
            kind,
        };
        let init = core.admission().begin(connection, request, scope.now);
        if let (Some(id), DescribeResult::NotAsked, Mode::Enforce) = (id, described, init.mode())
            && (certain_kind.is_none() || init.has_random_id())
            && !has_client_left
        {
            core.admission().cancel(init);
            self.query = CoordinatorQuery::Asking(id);
            return None;
        }
        Some(init)
    }

    /// Refuses an id at its FindCoordinator, the one response that has room for a reason.
    ///
    /// Clients repeat that lookup in mid-transaction, and Flink's recovery needs it. So it is
    /// refused only for an id that the cluster has never seen. In any doubt, the decision is
    /// left to InitProducerId.
    pub fn on_find_coordinator(
        &mut self,
        scope: &mut SessionScope<'_>,
        connection: &ClientConnection,
        id: &[u8],
        has_client_left: bool,
    ) -> LookupDecision {
        let (core, described) = (scope.core, self.query.take());
        if !self.shows_reasons || has_client_left {
            return LookupDecision::Forward;
        }
        let id = TransactionalId::from_bytes(id);
        let Some(init) = core.admission().foresee_refusal(connection, &id, scope.now) else {
            return LookupDecision::Forward;
        };
        let decision = match described {
            DescribeResult::Described(description) if description.producer.is_none() => {
                let message = last_violation(&init).map(|report| {
                    let message = report.advice().for_client(&init.matched_rule().rule);
                    scope.emit(Event::Violation(report));
                    message
                });
                core.admission().note_refusal(&init);
                cancel(scope, init);
                return LookupDecision::Refuse(message.unwrap_or_default());
            }
            DescribeResult::Described(_) => {
                core.learn_id(&id, scope.now);
                LookupDecision::Forward
            }
            DescribeResult::Unavailable => LookupDecision::Forward,
            DescribeResult::NotAsked => {
                self.query = CoordinatorQuery::Asking(id);
                LookupDecision::Hold
            }
        };
        core.admission().cancel(init);
        decision
    }
}

/// Takes the broker's response to an InitProducerId.
pub(super) fn on_response(
    scope: &mut SessionScope<'_>,
    init: AdmittedInit,
    outcome: RequestOutcome,
) {
    report_end(scope, &init, Some(outcome));
    let (subject, findings, now) = (
        subject(&init, init.mode()),
        scope.core.findings(),
        scope.now,
    );
    let Subject {
        client,
        id,
        matched,
        ..
    } = &*subject;
    // A framework takes ids from its own producers, and then goes on with later numbers.
    let may_share_prefix = init.is_uncontested() && !init.is_frameworks();
    let may_churn_unseen = init.has_chosen_id() && matched.rule.transactional_id_rate.is_empty();
    let is_recovering = init.request().is_recovering();
    let effects = scope.core.admission().on_response(init, outcome, now);
    if let Some(takeover) = effects.takeover {
        scope.emit(Event::Takeover(subject.clone(), Box::new(takeover)));
    }
    let mut found = Vec::from_iter(effects.overdraft.map(Finding::FlinkOverBudget));
    if let (Some(id), RequestOutcome::Accepted(_), true) = (id, outcome, may_share_prefix) {
        found.extend(findings.shared_prefix(client, id, now));
    }
    if let RequestOutcome::Accepted(Some(producer)) = outcome {
        if id.is_some() {
            scope.emit(Event::ProducerStarted(subject.clone(), producer));
        }
        // Flink has a producer for each checkpoint, however little that checkpoint holds.
        if !is_recovering && !matched.commits_late() {
            found.extend(findings.churn().note_init(client, id.as_ref(), now));
        }
    }
    if effects.made_producer_id {
        scope.emit(Event::NewProducerId {
            rule: matched.rule.clone(),
            transactional: id.is_some(),
        });
        let id_to_watch = id.as_ref().filter(|_| may_churn_unseen);
        found.extend(id_to_watch.and_then(|id| findings.changing_id(client, id)));
        found.extend(findings.tenants().note_new_id(
            client,
            id.as_ref(),
            matched.commits_late(),
            now,
        ));
    }
    for finding in found {
        scope.emit(Event::Finding(
            Subject::new(client, id.as_ref(), matched.clone()),
            Box::new(finding),
        ));
    }
}

fn refusal_code(init: &InitState, version: i16) -> i16 {
    match init.violation().map(|(violation, _)| &violation.reason) {
        Some(Reason::Timeout { .. }) => code::INVALID_TRANSACTION_TIMEOUT,
        // These are the broker's own answers to a zombie when no transaction is open.
        Some(Reason::Zombie) if version >= 4 => code::PRODUCER_FENCED,
        Some(Reason::Zombie) => code::INVALID_PRODUCER_EPOCH,
        _ => code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    }
}

/// Ends a request that is not forwarded.
fn cancel(scope: &mut SessionScope<'_>, init: PendingInit) {
    report_end(scope, &init, None);
    scope.core.admission().cancel(init);
}

fn subject(init: &InitState, mode: Mode) -> Box<Subject> {
    Box::new(Subject {
        client: init.client().clone(),
        id: init.request().id.clone(),
        matched: init.matched_rule().clone(),
        mode,
    })
}

fn report_admission(scope: &mut SessionScope<'_>, init: &AdmittedInit) {
    if init.is_only_observed() {
        report_last_violation(scope, init);
    }
    if let Some(clamp) = init.clamp() {
        let report = ViolationReport::new(*subject(init, init.mode()), clamp.clone());
        scope.emit(Event::Violation(report));
    }
    if let Some(reason) = init.unclamped() {
        scope.emit(Event::TimeoutNotLowered(
            subject(init, init.mode()),
            Box::new(reason.clone()),
        ));
    }
}

fn report_last_violation(scope: &mut SessionScope<'_>, init: &InitState) {
    if let Some(report) = last_violation(init) {
        scope.emit(Event::Violation(report));
    }
}

fn last_violation(init: &InitState) -> Option<Box<ViolationReport>> {
    let (violation, mode) = init.violation()?;
    Some(ViolationReport::new(
        *subject(init, *mode),
        violation.clone(),
    ))
}

/// `outcome` is the broker's response, if the request was forwarded.
fn report_end(scope: &mut SessionScope<'_>, init: &InitState, outcome: Option<RequestOutcome>) {
    let (violation, mode) = init.violation().cloned().unzip();
    if violation
        .as_ref()
        .is_some_and(|violation| violation.reason.is_budget())
    {
        scope
            .core
            .tenants()
            .note_over_budget(init.client(), scope.now);
    }
    scope.emit(Event::InitEnded(Box::new(InitReport {
        record: init.record(outcome),
        matched: init.matched_rule().clone(),
        mode: mode.unwrap_or(init.mode()),
        violation,
        arrived_at: init.arrived_at(),
    })));
}
