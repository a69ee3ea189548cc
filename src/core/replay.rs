//! Puts recorded or imagined InitProducerIds through a real [`Session`], with no broker and no
//! client.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use crate::admission::{InitKind, InitRecord, Reason, Violation};
use crate::base::{
    CloseCause, Epoch, Identity, Moment, NodeId, Producer, ProducerId, RequestOutcome,
    TransactionalId,
};
use crate::event::Event;
use crate::findings::Finding;
use crate::ids::{Committer, ContestedHolder, EpochSource, TableLimits};
use crate::liveness::{ClientConnection, ConnectionState};
use crate::parts::Core;
use crate::policy::{Framework, MatchedRule, Policy, Recognition, Scope};
use crate::session::{Session, SessionContext};
use crate::wire::Api;
use crate::wire::request::{self, Body, InitProducerId};
use crate::wire::response::{self, Content};

/// A replay begins this late, so that what has never happened lies further back than any duration
/// of a policy.
const LEAD: Duration = Duration::from_secs(31 * 86_400);
/// The tables can be smaller than a proxy's, because each record says whether its id was known and
/// who held it. They keep the takeovers of the 10,000 contested ids that started last.
const LIMITS: TableLimits = TableLimits {
    ids: 100_000,
    holders: 100_000,
    budgets: usize::MAX,
};
/// An eviction leaves a tenth of the ids' table free, and each request adds at most one id.
const PLAYS_PER_EVICTION: usize = LIMITS.ids / 10;
/// A quiet log needs evictions too, since brokers forget an id after a week.
const EVICTION_INTERVAL: Duration = Duration::from_secs(86_400);
/// This is longer than `shared_prefix` looks back for a lost id.
const CONTEST_MEMORY: Duration = Duration::from_secs(600);
/// A recovery gives this producer. No holder has it, so the session takes the recovery on trust.
const RECOVERING: Producer = Producer {
    id: ProducerId(i64::MAX),
    epoch: Epoch(0),
};

/// A proxy with one policy, in observe mode: a violation does not change what happened next.
pub struct Replay {
    context: Arc<SessionContext>,
    producers: i64,
    evicted_at: Moment,
    plays_since_eviction: usize,
    /// When a holder on each source was last contested. Only such a source can have lost an id.
    contested_at: HashMap<IpAddr, Moment>,
}

/// What a policy makes of one request.
pub struct Replayed {
    pub matched: MatchedRule,
    /// What enforce mode would have done.
    pub violation: Option<Violation>,
    /// The id of a `shared_prefix` finding.
    pub lost_id: Option<TransactionalId>,
}

impl Replay {
    pub fn new(policy: Arc<Policy>) -> Self {
        let core = Core::new(policy, LIMITS, None);
        core.policy().set_overrides(vec![Scope::Everything]);
        Self {
            context: SessionContext::without_limits(Arc::new(core)),
            producers: 0,
            evicted_at: Moment::START + LEAD,
            plays_since_eviction: 0,
            contested_at: HashMap::new(),
        }
    }

    /// `time` counts from the first request of the replay.
    pub fn play(&mut self, record: &InitRecord, time: Duration) -> Replayed {
        let InitRecord {
            client,
            request,
            context,
            ..
        } = record;
        let now = Moment::START + LEAD + time;
        self.evict_if_due(now);
        if let Some(id) = request.id.as_ref().filter(|_| context.known) {
            self.context.core().learn_id(id, now);
        }
        self.stage_history(record);
        self.skip_needless_work(record, now);
        let peer = SocketAddr::new(client.source, 0);
        let mut session = Session::new(
            Arc::clone(&self.context),
            peer,
            client.principal.clone(),
            Some(NodeId(0)),
        );
        let software = software(record).as_bytes();
        send(
            &mut session,
            client,
            Api::ApiVersions,
            Body::ApiVersions {
                software,
                version: b"",
            },
            now,
        );
        respond(&mut session, RequestOutcome::Accepted(None), now);

        let mut violation = self.send_init(&mut session, record, now);
        // A challenger's time can run out while it is held, so it is asked about again at the end
        // of its hold.
        if violation.is_some() && context.holder.is_some() && !record.held.is_zero() {
            respond(&mut session, RequestOutcome::Refused, now);
            violation = self
                .send_init(&mut session, record, now + record.held)
                .or(violation);
        }
        // The tables of a replay cannot tell a zombie, so the record's word is taken.
        if request.kind == InitKind::Zombie && request.id.is_some() {
            violation = Some(Violation::refuse(Reason::Zombie));
        }
        let granted = RequestOutcome::Accepted(Some(self.new_producer()));
        let outcome = match record.outcome {
            // A new epoch for the same producer changes nothing that a later request depends on.
            _ if context.by_holder => RequestOutcome::Refused,
            Some(RequestOutcome::Accepted(_)) => granted,
            Some(outcome) => outcome,
            None if violation.is_none() => granted,
            None => RequestOutcome::Refused,
        };
        respond(&mut session, outcome, now);
        session.handle_close(CloseCause::ByClient, now);
        let (mut matched, mut lost_id) = (None, None);
        while let Some(event) = session.poll_event() {
            match event {
                Event::InitEnded(report) => matched = Some(report.matched),
                Event::Finding(_, finding) => {
                    if let Finding::SharedPrefix { lost } = *finding {
                        lost_id = Some(lost);
                    }
                }
                _ => {}
            }
        }
        // A later record that contests the id names its holder.
        let core = self.context.core();
        if let Some(id) = &request.id {
            core.ids().retire_if_uncontested(id, now);
        }
        let policy = core.policy();
        Replayed {
            matched: matched.unwrap_or_else(|| policy.matched_rule(client, request.id.as_ref())),
            violation,
            lost_id,
        }
    }

    fn evict_if_due(&mut self, now: Moment) {
        if self.plays_since_eviction == PLAYS_PER_EVICTION
            || now.since(self.evicted_at) > EVICTION_INTERVAL
        {
            self.context.core().evict(now);
            (self.contested_at).retain(|_, at| now.since(*at) < CONTEST_MEMORY);
            (self.evicted_at, self.plays_since_eviction) = (now, 0);
        }
        self.plays_since_eviction += 1;
    }

    /// Most requests have no part in a contest for an id. The proxy then need not know the client's
    /// other connections, nor look for an id that the client has lost.
    fn skip_needless_work(&mut self, record: &InitRecord, now: Moment) {
        let (core, holder) = (self.context.core(), record.context.holder.as_ref());
        if let Some(holder) = holder {
            self.contested_at.insert(holder.client.source, now);
        }
        let may_have_lost_id = self.contested_at.contains_key(&record.client.source);
        core.findings().set_compares_ids(may_have_lost_id);
        // Only a contested id keeps its entry from one request to the next.
        let has_entry = |id| core.ids().update(id, |_| ()).is_some();
        let is_contested = holder.is_some() || record.request.id.as_ref().is_some_and(has_entry);
        core.clients().set_bypassed(!is_contested);
    }

    /// Tells the proxy what the recorded proxy had learned from requests that are not in the log.
    fn stage_history(&self, record: &InitRecord) {
        let (core, client) = (self.context.core(), &record.client);
        let Some(id) = &record.request.id else { return };
        if record.context.framework == Some(Framework::Flink) {
            (core.recogniser()).note_flink_job(client, id, Recognition::FlinkReuse);
        }
        if record.context.fixed_name {
            (core.admission().fixed_names()).learn(Some(&client.principal), id);
        }
    }

    /// Sends the request while the recorded holder is connected, and gives its first violation.
    fn send_init(
        &mut self,
        session: &mut Session,
        record: &InitRecord,
        now: Moment,
    ) -> Option<Violation> {
        let (request, holder) = (&record.request, self.stage_holder(record, now));
        let id = request.id.as_ref().map(|id| id.as_str().as_bytes());
        let current = request.is_recovering().then_some(RECOVERING);
        send(
            session,
            &record.client,
            Api::InitProducerId,
            Body::InitProducerId(InitProducerId::new(id, request.timeout, current)),
            now,
        );
        if let Some(holder) = holder {
            holder.close(CloseCause::ByClient, now);
        }
        std::iter::from_fn(|| session.poll_event()).find_map(|event| match event {
            Event::Violation(report) => Some(report.violation),
            _ => None,
        })
    }

    /// Gives the id the holder that the record names, and gives that holder's open connection. The
    /// audit log does not have the requests that kept the holder alive, so this writes to the
    /// id table.
    fn stage_holder(&mut self, record: &InitRecord, now: Moment) -> Option<ClientConnection> {
        let id = record.request.id.as_ref()?;
        let ContestedHolder {
            client: identity,
            idle,
            standing,
        } = record.context.holder.as_ref()?;
        let (new, core) = (self.new_producer(), self.context.core());
        let connection = ClientConnection::new(
            ConnectionState::new(false),
            core.clients().lease(identity.clone()),
            now,
        );
        // A recovery is judged by its holder's proof.
        connection.note_api_versions(software(record), "");
        core.ids().upsert(id, |entry| {
            let same = entry
                .holder()
                .filter(|holder| holder.identity() == identity);
            let producer = same.map_or(new, |holder| holder.producer());
            let rule = || core.policy().matched_rule(identity, Some(id));
            // A holder that the log has not shown starting is older than its challenger.
            let seen = now - (*idle).max(Duration::from_nanos(1));
            if let Some(holder) =
                entry.install(id, producer, EpochSource::Started, &connection, rule, seen)
            {
                holder.liveness_mut().restage(&connection, now - *idle);
                holder.restage(*standing);
            }
        });
        Some(connection)
    }

    fn new_producer(&mut self) -> Producer {
        self.producers += 1;
        Producer {
            id: ProducerId(self.producers),
            epoch: Epoch(0),
        }
    }
}

/// Names a library that gives the producer the proof that it had. Where that was not recorded, a
/// producer is taken to have proof unless its id says otherwise.
fn software(record: &InitRecord) -> &'static str {
    let has_proof = match (record.context.committer, &record.request.id) {
        (Some(committer), _) => committer == Committer::Itself,
        (None, id) => id
            .as_ref()
            .is_none_or(|id| Committer::by_id(id) == Committer::Unknown),
    };
    if has_proof { "librdkafka" } else { "" }
}

/// Observe mode forwards every request at once, so the action says nothing.
fn send(session: &mut Session, client: &Identity, api: Api, body: Body<'_>, now: Moment) {
    let head = request::Head::new(api, &client.client_id, body);
    let _ = session.handle_request(&head, &[], now);
}

fn respond(session: &mut Session, outcome: RequestOutcome, now: Moment) {
    let head = response::Head::default();
    let _ = session.handle_response(&head, &mut Content::with_outcome(outcome), &[], now);
}
