//! Finds the clients in an audit log that a policy would treat differently.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::sync::Arc;

use fencepost_core::admission::{InitRecord, Reason, Violation};
use fencepost_core::policy::{Mode, Policy};
use fencepost_core::replay::Replayed;
use serde::Serialize;

use super::playback::{ReplayedProxy, advice, requests};
use super::who::{ClientGroup, Groups};
use crate::observe::ViolationAdvice;
use crate::observe::audit::record::Verdict;
use crate::observe::audit::{AuditRecords, Start};

/// Two counts of a budget's delays are the same if they differ by at most one part in this many.
const TOLERANCE: u64 = 10;

#[derive(Debug, Serialize)]
pub struct Replay {
    pub starts: u64,
    /// The clients that would be treated worse come first.
    pub differences: Vec<Difference>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    #[serde(flatten)]
    pub who: ClientGroup,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub shift: Shift,
    pub starts: u64,
    pub was: Treatment,
    pub now: Treatment,
    /// The rule that would apply.
    pub rule: Arc<str>,
    #[serde(rename = "objection")]
    pub violation: Option<ViolationAdvice>,
}

/// How a change affects the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shift {
    Better,
    /// The client sees no difference, and only the report differs.
    Same,
    Worse,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Treatment {
    pub verdict: Verdict,
    /// This field and `mode` are `None` for an admission, which is the same in either mode.
    pub reason: Option<Cow<'static, str>>,
    pub mode: Option<Mode>,
}

impl Treatment {
    fn new(verdict: Verdict, reason: Option<Cow<'static, str>>, mode: Mode) -> Self {
        Self {
            verdict,
            mode: reason.is_some().then_some(mode),
            reason,
        }
    }

    fn replayed(violation: Option<&Violation>, mode: Mode) -> Self {
        let reason = violation.map(|violation| violation.reason.name().into());
        Self::new(Verdict::of(violation), reason, mode)
    }

    /// Returns the recorded treatment. A brief wait for an abort or for a concurrent InitProducerId
    /// counts as an admission, since no policy causes it.
    fn recorded(record: &Start<'_>) -> Self {
        let passing = [Reason::Aborting, Reason::RivalStarting].map(|reason| reason.name());
        match record.reason {
            Some(reason) if passing.contains(&reason) => {
                Self::new(Verdict::Admit, None, record.mode)
            }
            reason => Self::new(
                record.verdict,
                reason.map(|name| name.to_owned().into()),
                record.mode,
            ),
        }
    }

    /// Returns the verdict that the client experiences, which in observe mode is always to admit.
    fn effect(&self) -> Verdict {
        match self.mode {
            Some(Mode::Enforce) => self.verdict,
            _ => Verdict::Admit,
        }
    }

    fn is_by_budget(&self) -> bool {
        self.reason
            .as_deref()
            .is_some_and(|name| Reason::BUDGETS.contains(&name))
    }
}

#[derive(Default)]
struct Tally {
    changes: BTreeMap<(Treatment, Treatment, Arc<str>), Change>,
    /// For each mode, how many starts a budget delayed before, and how many it would delay now.
    delays: BTreeMap<Option<Mode>, [u64; 2]>,
}

impl Tally {
    fn add(&mut self, was: Treatment, now: Treatment, init: &InitRecord, replayed: &Replayed) {
        for (side, treatment) in [&was, &now].into_iter().enumerate() {
            if treatment.is_by_budget() {
                self.delays.entry(treatment.mode).or_default()[side] += 1;
            }
        }
        if was == now {
            return;
        }
        let rule = &replayed.matched.rule.name;
        let change = self
            .changes
            .entry((was.clone(), now.clone(), Arc::clone(rule)));
        let change = change.or_insert_with(|| Change {
            shift: match now.effect().cmp(&was.effect()) {
                Ordering::Less => Shift::Better,
                Ordering::Equal => Shift::Same,
                Ordering::Greater => Shift::Worse,
            },
            starts: 0,
            was,
            now,
            rule: Arc::clone(rule),
            violation: advice(init, replayed),
        });
        change.starts += 1;
    }

    /// Returns the changes, the worst first. Unless `exact` is set, small differences in a budget's
    /// delays are ignored. Which starts of a burst are delayed depends on microseconds that no log
    /// records.
    fn changes(&self, exact: bool) -> Vec<Change> {
        let same_delays = !exact
            && self.delays.values().all(|&[was, now]| {
                was.min(now) > 0 && was.abs_diff(now) <= was.div_ceil(TOLERANCE)
            });
        let is_timing =
            |treatment: &Treatment| treatment.is_by_budget() || treatment.verdict == Verdict::Admit;
        let is_noise =
            |change: &Change| same_delays && is_timing(&change.was) && is_timing(&change.now);
        let mut changes: Vec<_> = self.changes.values().cloned().collect();
        changes.retain(|change| !is_noise(change));
        changes.sort_by_key(|change| Reverse(change.shift));
        changes
    }
}

/// Compares `policy` with `baseline`, or else with the recorded verdicts. With `enforce`, every
/// rule of `policy` is treated as enforcing. `advance` is told how many more requests have been
/// replayed.
pub fn replay(
    history: &AuditRecords,
    policy: &Arc<Policy>,
    baseline: Option<&Arc<Policy>>,
    enforce: bool,
    advance: &dyn Fn(u64),
) -> Replay {
    let (mut groups, mut proxy) = (
        Groups::<Tally>::new(&history.starts),
        ReplayedProxy::new(policy),
    );
    let mut baseline = baseline.map(ReplayedProxy::new);
    for request in requests(history, advance) {
        let replayed = proxy.play(&request);
        let mode = if enforce {
            Mode::Enforce
        } else {
            replayed.matched.rule.mode
        };
        let now = Treatment::replayed(replayed.violation.as_ref(), mode);
        let was = match baseline.as_mut().map(|proxy| proxy.play(&request)) {
            Some(replayed) => {
                Treatment::replayed(replayed.violation.as_ref(), replayed.matched.rule.mode)
            }
            // No policy lifts this refusal. It follows from earlier ones, which are compared.
            None if request.start.reason == Some(Reason::SkippedRecords.name()) => now.clone(),
            None => Treatment::recorded(&request.start),
        };
        let tally = groups.add(&request.start);
        tally.add(was, now, &request.start.init, &replayed);
    }
    let differences = groups.sorted().map(|(_, group)| Difference {
        changes: group.notes.changes(baseline.is_some()),
        who: group.who(),
    });
    let mut differences: Vec<_> = differences
        .filter(|difference| !difference.changes.is_empty())
        .collect();
    differences.sort_by_key(|difference| Reverse(difference.shift()));
    Replay {
        starts: history.starts.requests(),
        differences,
    }
}

impl Difference {
    /// Returns the shift of the client's worst change.
    pub fn shift(&self) -> Shift {
        let shifts = self.changes.iter().map(|change| change.shift);
        shifts.max().unwrap_or(Shift::Same)
    }
}
