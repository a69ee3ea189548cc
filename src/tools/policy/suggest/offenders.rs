//! Finds the clients that a suggested policy would still refuse or delay, and those whose ids churn
//! without looking random.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fencepost_core::admission::InitRecord;
use fencepost_core::base::TransactionalId;
use fencepost_core::findings::Finding;
use fencepost_core::policy::Policy;
use fencepost_core::{explain, shape};
use serde::Serialize;

use super::survey::reused;
use crate::observe::Explanation;
use crate::observe::audit::AuditRecords;
use crate::observe::audit::record::Verdict;
use crate::tools::policy::Trial;
use crate::tools::policy::playback::play;
use crate::tools::policy::who::{ClientGroup, Groups};

/// Fewer new ids than this with one stem are just as likely to be a first deploy.
const MIN_CHURN: u64 = 10;

#[derive(Debug, Serialize)]
pub struct Offender {
    #[serde(flatten)]
    pub who: ClientGroup,
    /// What enforce mode would do. Churn and a shared prefix are admitted.
    pub verdict: Verdict,
    /// How many of the client's starts the verdict applies to.
    pub affected: u64,
    #[serde(flatten)]
    pub explanation: Explanation,
}

#[derive(Default)]
struct ClientBehaviour {
    /// The count and explanation of the client's violations, by verdict and reason.
    violations: BTreeMap<(Verdict, &'static str), (u64, Option<Explanation>)>,
    new_ids: u64,
    reused: u64,
    /// For each granted id, the value of `new_ids` when it was last granted.
    last_starts: HashMap<TransactionalId, u64>,
}

pub(super) fn find(history: &AuditRecords, policy: &Arc<Policy>) -> Vec<Offender> {
    let mut groups = Groups::<ClientBehaviour>::default();
    play(history, policy, |played| {
        let (init, behaviour) = (played.init, groups.add(played.init));
        if let Some(violation) = played.violation {
            let key = (Verdict::of(Some(violation)), violation.reason.name());
            let words = || (0, played.advice().map(|advice| advice.explanation));
            behaviour.violations.entry(key).or_insert_with(words).0 += 1;
        }
        if played.violation.is_none()
            && let Some(explanation) = refusal_of_the_next(init, policy)
        {
            let key = (Verdict::Refuse, explanation.reason);
            behaviour
                .violations
                .entry(key)
                .or_insert((1, Some(explanation)));
        }
        if let Some(lost) = played.lost_id {
            let explanation = explain::finding(&Finding::SharedPrefix { lost: lost.clone() });
            let key = (Verdict::Admit, explanation.reason);
            behaviour
                .violations
                .entry(key)
                .or_insert((0, Some(explanation)))
                .0 += 1;
        }
        let granted = init.is_granted();
        if let Some(id) = init
            .request
            .id
            .clone()
            .filter(|_| granted && played.rule.preset.is_none())
        {
            behaviour.new_ids += u64::from(!init.context.known);
            behaviour.reused += u64::from(reused(init));
            behaviour.last_starts.insert(id, behaviour.new_ids);
        }
    });
    let offenders = groups.finish().filter_map(|(who, mut behaviour)| {
        let (verdict, affected, explanation) = match behaviour.violations.pop_last() {
            Some(((verdict, _), (affected, explanation))) => (verdict, affected, explanation?),
            None => (
                Verdict::Admit,
                behaviour.new_ids,
                behaviour.succession().or_else(|| behaviour.churn())?,
            ),
        };
        Some(Offender {
            who,
            verdict,
            affected,
            explanation,
        })
    });
    let mut offenders: Vec<_> = offenders.collect();
    offenders.sort_by_key(|offender| Reverse((offender.verdict, offender.affected)));
    offenders
}

/// Returns the refusal that the next id of this kind would get. This id looks random, and passes
/// only because the cluster already has it.
fn refusal_of_the_next(init: &InitRecord, policy: &Arc<Policy>) -> Option<Explanation> {
    let id = init.request.id.as_ref().filter(|_| reused(init))?;
    shape::random_part(id.as_str())?;
    let next = Trial {
        id: Some(id.as_str().to_owned()),
        principal: Some(init.client.principal.name().to_owned()),
        source: Some(init.client.source),
        client_id: Some(init.client.client_id.to_string()),
        timeout: None,
    };
    Some(next.evaluate(policy).violation?.explanation)
}

impl ClientBehaviour {
    /// Explains ids that got an exception because each was reused, if most of them were later
    /// replaced by a new id.
    fn succession(&self) -> Option<Explanation> {
        let starts = self.last_starts.iter();
        let replaced = starts.filter(|(id, seen)| {
            **seen < self.new_ids && shape::random_part(id.as_str()).is_some()
        });
        let replaced = replaced.count();
        (replaced * 2 >= self.last_starts.len() && replaced > 0).then(|| Explanation {
            reason: "id_succession",
            why: "its ids look random and have an exception, since each came back; but then each \
                gave way to a new one, as if it lasted only as long as its process"
                .into(),
            fix: "unless each is a tenant's, use the same transactional.id at every start, or \
                its next deploy will be refused"
                .into(),
        })
    }

    fn churn(&self) -> Option<Explanation> {
        (self.new_ids >= MIN_CHURN * (1 + self.reused)).then(|| Explanation {
            reason: "id_churn",
            why: "its ids are new to the cluster and do not come back, as with a process id or a \
                counter in them"
                .into(),
            fix: "unless this was its first deploy, use the same transactional.id at every start; \
                until then, limit it with transactional_id_rate"
                .into(),
        })
    }
}
