//! Admission: the verdict on each InitProducerId, the one request that the proxy may refuse or
//! delay.
//!
//! [`Admission::begin`] makes a `PendingInit`, and [`Admission::evaluate`] turns that into a
//! `Verdict`. Only an admitted request can take the broker's response, and any other must be
//! cancelled.

mod budgets;
mod checks;
mod duplicates;
mod peers;
mod pending;
mod rate_bucket;
mod recogniser;
mod recovery;
mod refused_runs;
mod request;
mod response;
mod violation;

use std::sync::Arc;
use std::time::Duration;

pub use budgets::{BucketBalance, Overdraft, TokensSpent};
use budgets::{Budgets, Charge};
pub(crate) use checks::{check_id_and_timeout, random_parts};
use parking_lot::{Mutex, MutexGuard};
pub(crate) use pending::{AdmittedInit, InitState, PendingInit};
pub use rate_bucket::RateBucket;
pub(crate) use recogniser::Recogniser;
pub(crate) use recovery::Recoveries;
use refused_runs::{Attempt, RefusedRuns, Sequel};
pub use request::{InitContext, InitKind, InitRecord, InitRequest};
pub use violation::{Action, Protection, Reason, Violation};

use crate::abort::SkipReason;
use crate::base::{Identity, Library, Moment, RequestOutcome, TransactionalId};
use crate::ids::{Committer, FixedNames, IdEntry, IdFamilies, IdTable};
use crate::liveness::{ClientConnection, StallClock};
use crate::peers::Peers;
use crate::policy::{ActivePolicy, Mode, Recognition};
use crate::shape::{self, RandomPart};

/// franz-go gives up on a request at ten seconds.
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// Keeps a client with a tiny timeout, such as an admin's fencing call, out of a hot loop.
const SHORTEST_HOLD: Duration = Duration::from_millis(250);
/// How often a request that waits for a holder or for an abort is evaluated again.
const RECHECK: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) struct Admission {
    policy: Arc<ActivePolicy>,
    ids: Arc<IdTable>,
    families: Arc<IdFamilies>,
    recogniser: Arc<Recogniser>,
    fixed_names: FixedNames,
    refused_runs: RefusedRuns,
    peers: Arc<Peers>,
    stalls: Arc<StallClock>,
    budgets: Mutex<Budgets>,
}

#[derive(Debug)]
#[must_use]
pub(crate) enum Verdict {
    /// Forward the request.
    Admit(AdmittedInit),
    /// Keep the request, and evaluate it again at `until`.
    Hold {
        init: PendingInit,
        until: Moment,
    },
    /// The request has been held for as long as clients bear, so tell the client to try again.
    Retry(PendingInit),
    Refuse(PendingInit),
}

/// What the broker's response to an InitProducerId has changed.
pub(crate) struct InitEffects {
    pub takeover: Option<Takeover>,
    pub made_producer_id: bool,
    pub overdraft: Option<Overdraft>,
}

/// An InitProducerId has fenced a holder that was connected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Takeover {
    pub from: Identity,
    pub in_transaction: bool,
}

/// A violation that was just found. If it delays the request, it does so `until` then.
struct Failure {
    violation: Violation,
    until: Moment,
}

impl Admission {
    pub fn new(
        policy: Arc<ActivePolicy>,
        ids: Arc<IdTable>,
        families: Arc<IdFamilies>,
        recogniser: Arc<Recogniser>,
        peers: Arc<Peers>,
        stalls: Arc<StallClock>,
        max_budgets: usize,
    ) -> Self {
        let budgets = Mutex::new(Budgets::new(max_budgets, peers.in_group()));
        Self {
            policy,
            ids,
            families,
            recogniser,
            fixed_names: FixedNames::default(),
            refused_runs: RefusedRuns::default(),
            peers,
            stalls,
            budgets,
        }
    }

    pub fn budgets(&self) -> MutexGuard<'_, Budgets> {
        self.budgets.lock()
    }

    pub fn fixed_names(&self) -> &FixedNames {
        &self.fixed_names
    }

    /// Learns what a start through another replica shows of its application.
    pub fn note_remote_start(&self, client: &Identity, id: &TransactionalId) {
        let rule = self.recogniser.matched_rule(client, id).rule;
        let parts = random_parts(id.as_str(), &rule);
        let attempt = self.refused_runs.attempt(client, id, &parts);
        self.note_grant(client, id, &parts, attempt);
    }

    /// Matches a request to its rule, and checks what cannot change while the request is held.
    pub fn begin(
        &self,
        connection: &ClientConnection,
        request: InitRequest,
        now: Moment,
    ) -> PendingInit {
        let client = connection.identity();
        let (is_known, committer, recognition) = match &request.id {
            Some(id) => self.ids.upsert(id, |entry| {
                let committer = match entry.holder() {
                    Some(holder) if request.kind == InitKind::Recovery => {
                        self.families.committer_of_holder(id, holder)
                    }
                    _ => self.families.committer_of_client(id, connection),
                };
                let recognition =
                    (self.recogniser).recognise_start(connection, id, &request, entry.holder());
                (entry.is_known(), Some(committer), recognition)
            }),
            None => (false, None, None),
        };
        let matched = self.policy.matched_rule(client, request.id.as_ref());
        let matched = matched.recognising(recognition);
        let excess = checks::excess_timeout(&request, &matched.rule).filter(|_| matched.clamps());
        let unclamped = match (&excess, &request.id, committer) {
            (Some(_), Some(id), Some(committer)) => {
                committer.skip_reason(matched.rule.abort_scope).or_else(|| {
                    self.families
                        .may_be_retry(client, id, now)
                        .then_some(SkipReason::Retrying)
                })
            }
            _ => None,
        };
        // An id that the cluster has did not change at this start, however random it looks.
        let new_id = request.id.as_ref().filter(|_| !is_known);
        let parts = new_id.map_or(Vec::new(), |id| random_parts(id.as_str(), &matched.rule));
        let changing = new_id.and_then(|id| {
            let mut parts = parts.iter();
            parts.find(|part| !self.fixed_names.has(&client.principal, id, part))
        });
        let may_be_spring = connection.library() == Library::Java
            && request.kind == InitKind::Fresh
            && recognition.is_none();
        let attempt = (request.id.as_ref().filter(|_| may_be_spring))
            .and_then(|id| self.refused_runs.attempt(client, id, &parts));
        // librdkafka's request timeout follows its transaction timeout.
        let hold = request.timeout.map_or(LONGEST_HOLD, |timeout| timeout / 2);
        PendingInit(Box::new(InitState {
            mode: self.policy.admission_mode(&matched.rule, client),
            refusal: check_id_and_timeout(&request, changing, client, &matched.rule),
            has_fixed_name: changing.is_none() && !parts.is_empty(),
            random_parts: parts,
            attempt,
            framework: recognition.map(Recognition::framework),
            clamp: excess.filter(|_| unclamped.is_none()).map(Violation::clamp),
            committer,
            unclamped,
            request,
            connection: connection.clone(),
            matched,
            arrived_at: now,
            evaluated_at: now,
            awaited_answers: Duration::ZERO,
            deadline: now + hold.clamp(SHORTEST_HOLD, LONGEST_HOLD),
            violation: None,
            context: InitContext::default(),
            tokens: None,
            takes_over_from: None,
        }))
    }

    /// Gives the request that a FindCoordinator for `id` will lead to, if that would be refused for
    /// its id alone and the cluster is not known to have the id.
    pub fn foresee_refusal(
        &self,
        connection: &ClientConnection,
        id: &TransactionalId,
        now: Moment,
    ) -> Option<PendingInit> {
        if self.ids.is_known(id) {
            return None;
        }
        let request = InitRequest {
            id: Some(id.clone()),
            timeout: None,
            kind: InitKind::Fresh,
        };
        let PendingInit(mut init) = self.begin(connection, request, now);
        // Only the InitProducerId has the timeout, by which a new Flink job is recognised.
        let may_be_flink = init.matched.rule.detect_frameworks
            && connection.library().may_resume_transactions()
            && shape::flink_parts(id.as_str()).is_some();
        if may_be_flink && init.has_random_id() {
            return None;
        }
        init.violation = Some((Violation::refuse(init.refusal.clone()?), init.mode));
        (init.mode == Mode::Enforce).then_some(PendingInit(init))
    }

    pub fn evaluate(&self, PendingInit(mut init): PendingInit, now: Moment) -> Verdict {
        if self.policy.is_outdated(&init.matched) {
            let PendingInit(mut renewed) = self.begin(&init.connection, init.request.clone(), now);
            (renewed.arrived_at, renewed.deadline) = (init.arrived_at, init.deadline);
            self.cancel(PendingInit(init));
            init = renewed;
        }
        match init.request.id.clone() {
            Some(id) => self
                .ids
                .upsert(&id, |entry| self.decide(init, Some(entry), now)),
            None => self.decide(init, None, now),
        }
    }

    /// Notes that the client is being told that its request is refused.
    pub fn note_refusal(&self, init: &PendingInit) {
        if let Some(attempt) = init.attempt {
            self.refused_runs.note_refusal(attempt);
        }
    }

    /// Ends a request that is not forwarded, and gives its tokens back.
    pub fn cancel(&self, PendingInit(init): PendingInit) {
        if let Some(tokens) = init.tokens {
            self.budgets().give_back(tokens, init.evaluated_at);
        }
    }

    /// Takes the broker's response to a request that was forwarded.
    pub fn on_response(
        &self,
        admitted: AdmittedInit,
        outcome: RequestOutcome,
        now: Moment,
    ) -> InitEffects {
        let init = admitted.init;
        let is_granted = matches!(outcome, RequestOutcome::Accepted(Some(_)));
        let (mut takeover, mut was_known) = (None, false);
        if let Some(id) = &init.request.id {
            self.ids.upsert(id, |entry| {
                was_known = entry.is_known();
                takeover = response::fence_holder(entry, &init, outcome, now);
                response::note_response(id, entry, &init, outcome, now);
            });
            self.peers.publish_soon(id);
            if is_granted && init.committer != Some(Committer::Itself) {
                self.families.note_init(init.connection.identity(), id, now);
            }
            if is_granted {
                self.note_grant(init.client(), id, &init.random_parts, init.attempt);
            }
        }
        let made_producer_id = is_granted && !was_known && !request::shows_an_old_id(outcome);
        let mut overdraft = None;
        match init.tokens {
            Some(tokens) if made_producer_id => overdraft = self.budgets().spend(tokens, now),
            // Without a response no client has the id, and ACLs may have been why the broker hung
            // up.
            Some(tokens) => self.budgets().give_back(tokens, now),
            None => {}
        }
        InitEffects {
            takeover,
            made_producer_id,
            overdraft,
        }
    }

    /// A start that a broker has granted makes its id's random parts fixed names, and ends its
    /// client's run of refusals.
    fn note_grant(
        &self,
        client: &Identity,
        id: &TransactionalId,
        random_parts: &[RandomPart],
        attempt: Option<Attempt>,
    ) {
        for part in random_parts {
            self.fixed_names.note(Some(&client.principal), id, part);
        }
        if let Some(attempt) = attempt {
            self.refused_runs.note_grant(attempt);
        }
    }

    fn decide(
        &self,
        mut init: Box<InitState>,
        mut entry: Option<&mut IdEntry>,
        now: Moment,
    ) -> Verdict {
        let mode = self
            .policy
            .admission_mode(&init.matched.rule, init.connection.identity());
        (init.evaluated_at, init.mode) = (now, mode);
        if let Some(holder) = entry.as_deref_mut().and_then(IdEntry::holder_mut)
            && !init.request.is_recovering()
        {
            holder.liveness_mut().note_challenger(&init.connection);
        }
        if let Some(entry) = entry.as_deref_mut()
            && let Some(until) = peers::await_answers(&self.peers, entry, &init, now)
        {
            init.awaited_answers = until.since(init.arrived_at);
            let (is_late, init) = (now >= init.deadline, PendingInit(init));
            return match is_late {
                true => Verdict::Retry(init),
                false => Verdict::Hold { init, until },
            };
        }
        let failure = self.check(&mut init, entry.as_deref_mut(), now).err();
        if let Some(entry) = &entry
            && (failure.is_some() || init.violation.is_none())
        {
            init.note_context(entry, &self.stalls, now);
        }
        let is_only_observed = failure.is_some();
        match failure {
            Some(failure) if mode == Mode::Enforce => return enforce(init, failure, now),
            Some(failure) => init.violation = Some((failure.violation, mode)),
            None => {}
        }
        if self.sequel(&init) == Sequel::MayHaveSkipped {
            // This holds in either mode: the producer's first commit would make the skips final.
            let (violation, until) = (Violation::refuse(Reason::SkippedRecords), now);
            return enforce(init, Failure { violation, until }, now);
        }
        if let Some(entry) = entry {
            // This holds in either mode: the abort, already on its way, could hit this producer's
            // transaction.
            if entry.is_being_aborted(now) {
                let (violation, until) = (Violation::delay(Reason::Aborting), now + RECHECK);
                return enforce(init, Failure { violation, until }, now);
            }
            entry.in_flight_mut().begin_init(init.connection.state());
        }
        if init.violation.is_none() {
            init.violation = init.clamp.clone().map(|clamp| (clamp, mode));
        }
        Verdict::Admit(AdmittedInit {
            init,
            is_only_observed,
        })
    }

    /// Runs the policy's checks in order: the id and the timeout, then duplicates, then budgets.
    fn check(
        &self,
        init: &mut InitState,
        entry: Option<&mut IdEntry>,
        now: Moment,
    ) -> Result<(), Failure> {
        if let Some(reason) = init.refusal.clone() {
            return Err(Failure {
                violation: Violation::refuse(reason),
                until: now,
            });
        }
        if let Some((id, entry)) = init.request.id.as_ref().zip(entry) {
            if init.request.is_recovering() {
                return Ok(());
            }
            let (rule, is_back) = (&init.matched.rule, self.sequel(init) == Sequel::SameId);
            let checked = duplicates::check(
                id,
                entry,
                &init.connection,
                is_back,
                rule,
                &self.stalls,
                now,
            );
            init.takes_over_from = checked.map_err(|violation| Failure {
                violation,
                until: now + RECHECK,
            })?;
            if entry.is_known() {
                return Ok(());
            }
        }
        self.check_budgets(init, now)
    }

    fn sequel(&self, init: &InitState) -> Sequel {
        (init.attempt).map_or(Sequel::Unrelated, |attempt| {
            self.refused_runs.sequel(attempt)
        })
    }

    fn check_budgets(&self, init: &mut InitState, now: Moment) -> Result<(), Failure> {
        let delay = |reason, until| Failure {
            violation: Violation::delay(reason),
            until,
        };
        let mut budgets = self.budgets();
        if init.tokens.is_none() {
            let (policy, rule) = (self.policy.get(), &init.matched.rule);
            let charge = Charge::new(&init.matched, init.client(), init.request.id.as_ref());
            let reserved = budgets.reserve(&policy, rule, charge, now, init.deadline);
            init.tokens = Some(reserved.map_err(|reason| delay(reason, init.deadline))?);
        }
        match init
            .tokens
            .as_ref()
            .and_then(|tokens| budgets.wait(tokens, now))
        {
            Some((ready_at, reason)) => Err(delay(reason, ready_at)),
            None => Ok(()),
        }
    }
}

fn enforce(
    mut init: Box<InitState>,
    Failure { violation, until }: Failure,
    now: Moment,
) -> Verdict {
    let (action, deadline) = (violation.action, init.deadline);
    init.violation = Some((violation, Mode::Enforce));
    let init = PendingInit(init);
    match action {
        Action::Refuse => Verdict::Refuse(init),
        _ if now >= deadline => Verdict::Retry(init),
        _ => Verdict::Hold {
            init,
            until: until.min(deadline),
        },
    }
}
