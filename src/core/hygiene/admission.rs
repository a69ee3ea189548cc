//! InitProducerId, the one request that the proxy may refuse or delay.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::application::shows_an_old_id;
use super::holder::remove_link;
use super::record::Record;
use super::{
    Action, Application, Caller, Circumstances, Committer, Doubt, Ledger, Moment, Objection,
    Reason, Start, StartKind, Verdict, contest, shape,
};
use crate::base::{Identity, Outcome, TransactionalId};
use crate::policy::{Mode, OverTimeout, Preset, RandomIds, Rule};

/// franz-go gives up on a request at ten seconds.
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// Keeps a client with a tiny timeout, such as an admin's fencing call, out of a hot loop.
const SHORTEST_HOLD: Duration = Duration::from_millis(250);
/// How often a held challenger looks whether it may pass.
const RECHECK: Duration = Duration::from_millis(50);

/// Another replica tells of some closes only in its next round.
const NEWS_OF_A_CLOSE: Duration = Duration::from_millis(1_500);

/// An objection, and for a delay, when to look again.
type Hindrance = (Objection, Moment);

fn delay(reason: Reason, until: Moment) -> Hindrance {
    let action = Action::Delay;
    (Objection { action, reason }, until)
}

impl Ledger {
    pub fn apply(&self, caller: &Caller, start: Start, now: Moment) -> Application {
        let ruling = self.ruling(caller.identity(), start.id.as_ref());
        // librdkafka's request timeout follows its transaction timeout.
        let hold = start.timeout.map_or(LONGEST_HOLD, |timeout| timeout / 2);
        let (is_known, committer) = match &start.id {
            Some(id) => self.upsert(id, |record| {
                let committer = match record.holder.as_deref() {
                    Some(holder) if start.kind == StartKind::Recovery => self.committer(id, holder),
                    _ => self.committer_behind(caller, id),
                };
                (record.known, Some(committer))
            }),
            None => (false, None),
        };
        let over_limit = excess(&start, &ruling.rule).filter(|_| ruling.clamps());
        let unclamped = over_limit.as_ref().and_then(|_| {
            let is_retrying =
                (self.families).may_be_retry(caller.identity(), start.id.as_ref()?, now);
            (committer?.doubt(ruling.rule.reach)).or(is_retrying.then_some(Doubt::Retrying))
        });
        Application {
            mode: self.mode(&ruling.rule, caller.identity()),
            flaw: flaw(&start, is_known, caller.identity(), &ruling.rule),
            clamp: over_limit
                .filter(|_| unclamped.is_none())
                .map(|reason| Objection {
                    action: Action::Clamp,
                    reason,
                }),
            committer,
            unclamped,
            start,
            caller: caller.clone(),
            ruling,
            arrived_at: now,
            judged_at: now,
            objection: None,
            circumstances: Circumstances::default(),
            deadline: now + hold.clamp(SHORTEST_HOLD, LONGEST_HOLD),
            tokens: None,
            takeover: None,
        }
    }

    /// The start that a lookup of `id` leads to, if it would be refused for its id alone, and the
    /// cluster is not known to have that id.
    pub fn foresee_refusal(
        &self,
        caller: &Caller,
        id: &TransactionalId,
        now: Moment,
    ) -> Option<Application> {
        if self.upsert(id, |record| record.known) {
            return None;
        }
        let start = Start {
            id: Some(id.clone()),
            timeout: None,
            kind: StartKind::Fresh,
        };
        let mut application = self.apply(caller, start, now);
        let (action, reason) = (Action::Refuse, application.flaw.clone()?);
        let mode = application.mode;
        application.objection = Some((Objection { action, reason }, mode));
        (mode == Mode::Enforce).then_some(application)
    }

    /// Call it again only after [`Verdict::Hold`].
    pub fn judge(&self, application: &mut Application, now: Moment) -> Verdict {
        if self.is_outdated(&application.ruling) {
            let renewed = Application {
                arrived_at: application.arrived_at,
                deadline: application.deadline,
                ..self.apply(&application.caller, application.start.clone(), now)
            };
            self.withdraw(mem::replace(application, renewed));
        }
        self.with_record(application, |application, record| {
            self.decide(application, record, now)
        })
    }

    /// What [`Ledger::judge`] would hold against it now, in either mode.
    pub(super) fn objection(
        &self,
        application: &mut Application,
        now: Moment,
    ) -> Option<Objection> {
        let checked = self.with_record(application, |application, record| {
            if let Some(record) = &record {
                application.note_circumstances(record, now);
            }
            self.check(application, record, now)
        });
        let objection = checked.err().map(|(objection, _)| objection);
        objection.or_else(|| application.clamp.clone())
    }

    fn with_record<T>(
        &self,
        application: &mut Application,
        work: impl FnOnce(&mut Application, Option<&mut Record>) -> T,
    ) -> T {
        match application.start.id.clone() {
            Some(id) => self.upsert(&id, |record| work(application, Some(record))),
            None => work(application, None),
        }
    }

    /// Ends an application that made no new producer id, and gives its tokens back.
    pub fn withdraw(&self, application: Application) {
        if let Some(tokens) = application.tokens {
            self.budgets.lock().give_back(tokens);
        }
    }

    /// Takes the broker's answer. True if it granted a new producer id.
    pub fn conclude(&self, application: Application, outcome: Outcome, now: Moment) -> bool {
        let was_known = application.id().is_some_and(|id| {
            self.upsert(id, |record| {
                let was_known = record.known;
                note_answer(record, &application, outcome, now);
                was_known
            })
        });
        application.id().inspect(|id| self.tell_soon(id));
        let accepted = matches!(outcome, Outcome::Accepted(Some(_)));
        if let Some(id) = application.id()
            && accepted
            && application.committer != Some(Committer::Itself)
        {
            (self.families).note_start(application.caller.identity(), id, now);
        }
        let granted = accepted && !was_known && !shows_an_old_id(outcome);
        // Without an answer no client has the id, and ACLs may have been why the broker hung up.
        match &application.tokens {
            Some(tokens) if granted => self.budgets.lock().spend(tokens),
            _ => self.withdraw(application),
        }
        granted
    }

    fn decide(
        &self,
        application: &mut Application,
        mut record: Option<&mut Record>,
        now: Moment,
    ) -> Verdict {
        application.judged_at = now;
        let mode = self.mode(application.rule(), application.caller.identity());
        application.mode = mode;
        let mut hindrance = self.check(application, record.as_deref_mut(), now).err();
        if let Some((
            Objection {
                action,
                reason: Reason::Duplicate { .. },
            },
            _,
        )) = &mut hindrance
            && mode == Mode::Enforce
            && record
                .as_deref()
                .is_some_and(|it| awaits_news(it, application, now))
        {
            *action = Action::Delay;
        }
        if let Some(record) = &record
            && (hindrance.is_some() || application.objection.is_none())
        {
            application.note_circumstances(record, now);
        }
        let despite = hindrance.as_ref().map(|(objection, _)| objection.clone());
        if let Some(hindrance) = hindrance {
            application.objection = Some((hindrance.0.clone(), mode));
            if mode == Mode::Enforce {
                return enforce(hindrance, application.deadline, now);
            }
        }
        if let Some(record) = record {
            // In any mode: the abort, already on its way, could hit this producer's transaction.
            if record.is_aborting(now) {
                let hindrance = delay(Reason::Aborting, now + RECHECK);
                application.objection = Some((hindrance.0.clone(), Mode::Enforce));
                return enforce(hindrance, application.deadline, now);
            }
            record.starting.push(Arc::clone(&application.caller.link));
        }
        if application.objection.is_none() {
            application.objection = application.clamp.clone().map(|clamp| (clamp, mode));
        }
        Verdict::Admit { despite }
    }

    fn check(
        &self,
        application: &mut Application,
        record: Option<&mut Record>,
        now: Moment,
    ) -> Result<(), Hindrance> {
        let Application { caller, ruling, .. } = application;
        if let Some(reason) = application.flaw.clone() {
            let action = Action::Refuse;
            return Err((Objection { action, reason }, now));
        }
        let transactional = record.is_some();
        if let Some(record) = record {
            if application.start.is_recovering() {
                return Ok(());
            }
            let judged = contest::judge(record, caller, &ruling.rule, now);
            let takes_over = judged.map_err(|objection| (objection, now + RECHECK))?;
            let holder = record.holder.as_ref().filter(|_| takes_over);
            application.takeover = holder.map(|holder| holder.identity().clone());
            if record.known {
                return Ok(());
            }
        }
        if application.tokens.is_none() {
            let (client, deadline) = (caller.identity(), application.deadline);
            application.tokens = self
                .budgets
                .lock()
                .reserve(&ruling.rule, client, transactional, now, deadline)
                .map_err(|reason| delay(reason, deadline))?;
        }
        let tokens = application.tokens.as_ref();
        let wait = tokens.and_then(|tokens| self.budgets.lock().wait(tokens, now));
        wait.map_or(Ok(()), |(ready_at, reason)| Err(delay(reason, ready_at)))
    }
}

/// A holder that is connected only to other replicas may have crashed just before its challenger came.
fn awaits_news(record: &Record, application: &Application, now: Moment) -> bool {
    let mut links = record.holder.iter().flat_map(|it| &it.links);
    now < application
        .deadline
        .min(application.arrived_at + NEWS_OF_A_CLOSE)
        && !links.any(|it| it.is_own() && it.closed().is_none())
}

fn enforce(
    (Objection { action, reason }, until): Hindrance,
    deadline: Moment,
    now: Moment,
) -> Verdict {
    match action {
        Action::Refuse => Verdict::Refuse(reason),
        _ if now >= deadline => Verdict::Retry,
        _ => Verdict::Hold {
            until: until.min(deadline),
            reason,
        },
    }
}

/// An id that `is_known` to the cluster has not changed at this start, however random it looks.
pub(super) fn flaw(
    start: &Start,
    is_known: bool,
    client: &Identity,
    rule: &Rule,
) -> Option<Reason> {
    let id = match start.kind {
        StartKind::Fresh => start.id.as_ref()?.as_str(),
        StartKind::Recovery => return None,
        StartKind::Zombie => return Some(Reason::Zombie),
    };
    let principal = &client.principal;
    let allowed = &rule.allowed_ids;
    if !allowed.is_empty() && !allowed.iter().any(|entry| entry.matches(id, principal)) {
        let patterns = allowed.iter().map(|entry| entry.shown_to(principal));
        let patterns = patterns.collect();
        return Some(Reason::IdNotAllowed { patterns });
    }
    // The part of the id that its application chose, where the framework adds a UUID.
    let streams = rule.preset == Some(Preset::KafkaStreams);
    let chosen = streams.then(|| shape::streams_application(id)).flatten();
    if rule.random_ids == RandomIds::Reject
        && !is_known
        && let Some(part) = shape::random_part(chosen.unwrap_or(id))
    {
        return Some(Reason::RandomId(part));
    }
    excess(start, rule).filter(|_| rule.over_timeout == OverTimeout::Reject)
}

fn excess(start: &Start, rule: &Rule) -> Option<Reason> {
    let (asked, limit) = (start.timeout?, rule.max_transaction_timeout?);
    (asked > limit).then_some(Reason::Timeout { asked, limit })
}

fn note_answer(record: &mut Record, application: &Application, outcome: Outcome, now: Moment) {
    let Application { caller, start, .. } = application;
    remove_link(&mut record.starting, &caller.link);
    if outcome == Outcome::Refused {
        return;
    }
    if let Some(holder) = &mut record.holder {
        holder.restart_clocks(now);
    }
    if let Some(holder) = &application.takeover
        && matches!(outcome, Outcome::Accepted(_) | Outcome::Busy)
    {
        let contest = record.contest.get_or_insert_default();
        contest.count_takeover(caller, holder, now);
    }
    if let (Some(id), Outcome::Accepted(Some(producer))) = (&start.id, outcome)
        && let Some(holder) = record.install(
            id,
            (producer, !start.is_recovering()),
            caller,
            || application.ruling.clone(),
            now,
        )
    {
        holder.init_seen = true;
        holder.has_written &= start.is_recovering();
        holder.clamped_from = application.lowered_timeout().and(start.timeout);
        holder.timeout = application.lowered_timeout().or(start.timeout);
        holder.vitals.last_work.advance(application.judged_at);
        holder.bind(&caller.link);
    }
}
