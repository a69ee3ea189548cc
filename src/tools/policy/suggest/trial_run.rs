//! Replays a log under a suggested policy, to find what the policy would still do to each group.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::admission::{InitContext, InitRecord, Protection, Reason};
use fencepost_core::base::RequestOutcome;
use fencepost_core::explain;
use fencepost_core::findings::Finding;
use fencepost_core::policy::{Policy, Preset, RandomIds};
use fencepost_core::replay::{Replay, Replayed};

use super::habits::{Habits, reused};
use crate::observe::Explanation;
use crate::observe::audit::AuditRecords;
use crate::observe::audit::record::Verdict;
use crate::tools::policy::playback::{ReplayedProxy, advice, requests};
use crate::tools::policy::who::Groups;

#[derive(Default)]
pub(super) struct GroupResult {
    /// The harshest verdict comes last. The second part of a key is the reason's name.
    pub faults: BTreeMap<(Verdict, &'static str), Fault>,
    /// The group's first request that the broker granted.
    pub first_granted: Option<Box<InitRecord>>,
    /// How many starts came from the sources that have a `producer_per_message` finding.
    pub per_message_starts: u64,
}

#[derive(Debug)]
pub(super) struct Fault {
    pub starts: u64,
    pub explanation: Explanation,
    /// The rule that the first of those starts fell under.
    pub rule: Arc<str>,
    /// The preset that the explanation's fix names, for ids that look like a framework's.
    pub preset: Option<Preset>,
    /// One of those starts would have fenced a holder that may then skip records.
    pub may_lose_records: bool,
}

/// Returns a result for each group, in the order of [`Groups::iter`].
pub(super) fn run(
    history: &AuditRecords,
    policy: &Arc<Policy>,
    groups: &mut Groups<Habits>,
    advance: &dyn Fn(u64),
) -> Vec<GroupResult> {
    let mut results: Vec<_> = groups.iter().map(|_| GroupResult::default()).collect();
    let (mut proxy, mut fresh) = (ReplayedProxy::new(policy), Replay::new(Arc::clone(policy)));
    let mut is_tried_as_new = vec![false; history.starts.id_count()];
    for request in requests(history, advance) {
        let (init, replayed) = (&request.start.init, proxy.play(&request));
        let index = groups.index_of(&request.start);
        let result = &mut results[index];
        result.add(init, &replayed);
        if let Some(found) = &groups.get(index).notes.per_message {
            result.per_message_starts += u64::from(found.sources.contains(&init.client.source));
        }
        if let Some(id_index) = request.start.id_index
            && replayed.violation.is_none()
            && replayed.matched.rule.random_ids == RandomIds::Reject
            && reused(init)
            && !mem::replace(&mut is_tried_as_new[id_index], true)
        {
            result.try_as_new(init, &mut fresh);
        }
    }
    results
}

impl GroupResult {
    fn add(&mut self, init: &InitRecord, replayed: &Replayed) {
        if self.first_granted.is_none() && init.is_granted() {
            self.first_granted = Some(Box::new(init.clone()));
        }
        if let Some(fault) = self.fault(init, replayed) {
            fault.starts += 1;
            fault.may_lose_records |= matches!(
                replayed.violation.as_ref().map(|found| &found.reason),
                Some(Reason::Duplicate {
                    protection: Protection::GroupMember | Protection::Starting,
                    ..
                })
            );
        }
        if let Some(lost) = &replayed.lost_id {
            let finding = Finding::SharedPrefix { lost: lost.clone() };
            let fault = self.faults.entry((Verdict::Admit, finding.name()));
            let new = || {
                Fault::new(
                    explain::finding(&finding),
                    Arc::clone(&replayed.matched.rule.name),
                )
            };
            fault.or_insert_with(new).starts += 1;
        }
    }

    /// Notes the refusal that the next id of this kind would get, if this id passes only because
    /// the cluster already has it.
    fn try_as_new(&mut self, init: &InitRecord, fresh: &mut Replay) {
        let new = InitRecord {
            context: InitContext::default(),
            // A request that the broker refuses leaves nothing in the tables.
            outcome: Some(RequestOutcome::Refused),
            ..init.clone()
        };
        let replayed = fresh.play(&new, Duration::ZERO);
        let reason = replayed.violation.as_ref().map(|found| &found.reason);
        if matches!(reason, Some(Reason::RandomId(_)))
            && let Some(fault) = self.fault(&new, &replayed)
        {
            fault.starts = fault.starts.max(1);
        }
    }

    /// Gives the entry for a request's violation, if it has one.
    fn fault(&mut self, init: &InitRecord, replayed: &Replayed) -> Option<&mut Fault> {
        let violation = replayed.violation.as_ref()?;
        let key = (Verdict::of(Some(violation)), violation.reason.name());
        let place = match self.faults.entry(key) {
            Entry::Occupied(known) => return Some(known.into_mut()),
            Entry::Vacant(place) => place,
        };
        let advice = advice(init, replayed)?;
        Some(place.insert(Fault {
            preset: advice.preset,
            ..Fault::new(advice.explanation, Arc::clone(&replayed.matched.rule.name))
        }))
    }
}

impl Fault {
    pub fn new(explanation: Explanation, rule: Arc<str>) -> Self {
        Self {
            starts: 0,
            explanation,
            rule,
            preset: None,
            may_lose_records: false,
        }
    }
}
