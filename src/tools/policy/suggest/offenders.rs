//! Who a suggested policy would still refuse or delay, and whose ids churn without looking random.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fencepost_core::base::TransactionalId;
use fencepost_core::hygiene::{Finding, Scene, shape};
use fencepost_core::policy::Policy;
use serde::Serialize;

use super::survey::came_back;
use crate::observe::Explanation;
use crate::observe::audit::AuditRecords;
use crate::observe::audit::record::Verdict;
use crate::tools::policy::Trial;
use crate::tools::policy::playback::play;
use crate::tools::policy::who::{Groups, Who};

/// Fewer new ids with one stem are as likely a first deploy.
const MIN_CHURN: u64 = 10;

#[derive(Debug, Serialize)]
pub struct Offender {
    #[serde(flatten)]
    pub who: Who,
    /// What enforcing does. Churn and a shared prefix are admitted.
    pub verdict: Verdict,
    /// How many of its starts that is.
    pub affected: u64,
    #[serde(flatten)]
    pub explanation: Explanation,
}

#[derive(Default)]
struct Conduct {
    /// By verdict and reason.
    objections: BTreeMap<(Verdict, &'static str), (u64, Option<Explanation>)>,
    new_ids: u64,
    came_back: u64,
    /// For each id that was granted, how many new ones there had been when it last was.
    last_starts: HashMap<TransactionalId, u64>,
}

pub(super) fn find(history: &AuditRecords, policy: &Arc<Policy>) -> Vec<Offender> {
    let mut groups = Groups::<Conduct>::default();
    play(history, policy, |played| {
        let (scene, conduct) = (played.scene, groups.add(played.scene));
        if let Some(objection) = played.objection {
            let key = (Verdict::of(Some(objection)), objection.reason.name());
            let words = || (0, played.grounds().map(|grounds| grounds.explanation));
            conduct.objections.entry(key).or_insert_with(words).0 += 1;
        }
        if played.objection.is_none()
            && let Some(explanation) = refusal_of_the_next(scene, policy)
        {
            let key = (Verdict::Refuse, explanation.reason);
            conduct
                .objections
                .entry(key)
                .or_insert((1, Some(explanation)));
        }
        if let Some(lost) = played.lost_id {
            let explanation =
                Explanation::of_finding(&Finding::SharedPrefix { lost: lost.clone() });
            let key = (Verdict::Admit, explanation.reason);
            conduct
                .objections
                .entry(key)
                .or_insert((0, Some(explanation)))
                .0 += 1;
        }
        let granted = scene.is_granted();
        if let Some(id) = scene
            .start
            .id
            .clone()
            .filter(|_| granted && played.rule.preset.is_none())
        {
            conduct.new_ids += u64::from(!scene.circumstances.known);
            conduct.came_back += u64::from(came_back(scene));
            conduct.last_starts.insert(id, conduct.new_ids);
        }
    });
    let offenders = groups.finish().filter_map(|(who, mut conduct)| {
        let (verdict, affected, explanation) = match conduct.objections.pop_last() {
            Some(((verdict, _), (affected, explanation))) => (verdict, affected, explanation?),
            None => (
                Verdict::Admit,
                conduct.new_ids,
                conduct.succession().or_else(|| conduct.churn())?,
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
    offenders.sort_by_key(|it| Reverse((it.verdict, it.affected)));
    offenders
}

/// An id that looks random passes because the cluster has it. This is what its successor would be told.
fn refusal_of_the_next(scene: &Scene, policy: &Arc<Policy>) -> Option<Explanation> {
    let id = scene.start.id.as_ref().filter(|_| came_back(scene))?;
    shape::random_part(id.as_str())?;
    let next = Trial {
        id: Some(id.as_str().to_owned()),
        principal: Some(scene.client.principal.name().to_owned()),
        source: Some(scene.client.source),
        client_id: Some(scene.client.client_id.to_string()),
        timeout: None,
    };
    Some(next.judge(policy).objection?.explanation)
}

impl Conduct {
    /// For ids that got an exception for coming back, of which most then gave way to a new one.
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
        (self.new_ids >= MIN_CHURN * (1 + self.came_back)).then(|| Explanation {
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
