//! Lists the clients that a suggested policy would still refuse or delay, and those that it admits
//! with a fault.

use std::cmp::Reverse;
use std::sync::Arc;

use fencepost_core::explain;
use fencepost_core::findings::Finding;
use fencepost_core::policy::{Policy, Preset};
use serde::Serialize;

use super::rules::has_preset;
use super::survey::Survey;
use super::text::Toml;
use super::trial_run::{Fault, GroupResult};
use crate::observe::audit::AuditRecords;
use crate::observe::audit::record::Verdict;
use crate::observe::{Explanation, count};
use crate::tools::policy::who::ClientGroup;

#[derive(Debug, Serialize)]
pub struct Offender {
    #[serde(flatten)]
    pub who: ClientGroup,
    /// What enforce mode would do.
    pub verdict: Verdict,
    /// How many of the client's starts the verdict applies to.
    pub affected: u64,
    #[serde(flatten)]
    pub explanation: Explanation,
    /// The rule that the client falls under.
    pub rule: Arc<str>,
    /// The rule whose commented lines would do what the fix says that a policy can.
    pub exception: Option<String>,
    /// The group's position in the survey.
    #[serde(skip)]
    pub(super) group: usize,
    #[serde(skip)]
    pub(super) preset: Option<Preset>,
    #[serde(skip)]
    pub(super) may_lose_records: bool,
}

pub(super) fn find(
    history: &AuditRecords,
    policy: &Policy,
    survey: &Survey,
    mut results: Vec<GroupResult>,
) -> Vec<Offender> {
    let mut offenders = Vec::new();
    for (index, group) in survey.groups.sorted() {
        let (habits, result, id) = (&group.notes, &mut results[index], group.first_id.as_ref());
        let admitted = |explanation, starts| {
            let rule = Arc::clone(&policy.matched_rule(&group.client, id).rule.name);
            let fault = Fault::new(explanation, rule);
            (Verdict::Admit, Fault { starts, ..fault })
        };
        let by_history = || {
            let id = id.filter(|id| !has_preset(policy, group, Some(id)));
            let succession = id.map(|_| habits.succession(&history.starts, &survey.ids))?;
            let explanation = succession.or_else(|| habits.turnover(group.stem.as_deref()?))?;
            Some(admitted(explanation, habits.new_ids.into()))
        };
        let mut add = |who, (verdict, fault): (Verdict, Fault)| {
            offenders.push(Offender {
                who,
                verdict,
                affected: fault.starts,
                explanation: fault.explanation,
                rule: fault.rule,
                exception: None,
                group: index,
                preset: fault.preset,
                may_lose_records: fault.may_lose_records,
            });
        };
        let harshest = result.faults.pop_last();
        let harshest = harshest.map(|((verdict, _), fault)| (verdict, fault));
        if let Some(fault) = harshest.or_else(by_history) {
            add(group.who(), fault);
        }
        // All of a principal's producers with no id are one group, and the finding names the hosts.
        if let Some(found) = &habits.per_message {
            let explanation = explain::finding(&Finding::ProducerPerMessage);
            let who = group.who_from(&found.example, &found.sources);
            add(who, admitted(explanation, result.per_message_starts));
        }
    }
    offenders.sort_by_key(|offender| Reverse((offender.verdict, offender.affected)));
    offenders
}

/// Writes the comments with which the suggested policy ends.
pub(super) fn comments(offenders: &[Offender]) -> String {
    let mut toml = Toml::default();
    toml.gap();
    toml.comment(&match offenders.len() {
        0 => "No offenders: enforcing this would have refused and delayed nobody.".to_owned(),
        many => format!(
            "{}. Have each fixed, or give it an exception, before you enforce the rule that it \
            falls under. The first rule that matches applies, so keep an exception above that \
            rule, or in a file whose name sorts earlier.",
            count(many, "offender")
        ),
    });
    for offender in offenders {
        let fate = match offender.verdict {
            Verdict::Refuse => "would be refused",
            Verdict::Delay => "would be delayed",
            Verdict::Clamp => "would be clamped",
            Verdict::Admit => "would pass, with a fault",
        };
        let (starts, words) = (count(offender.who.starts, "start"), &offender.explanation);
        toml.lines("#", false);
        toml.wrap("# - ", "#   ", &offender.who.to_string());
        let (affected, reason) = (offender.affected, words.reason);
        let mut policy = format!("It falls under the rule {:?}.", offender.rule);
        if let Some(name) = &offender.exception {
            policy += &format!(" The lines to uncomment are at {name:?}.");
        }
        for paragraph in [
            format!("{affected} of {starts} {fate} ({reason}): {}.", words.why),
            format!("Fix: {}.", words.fix),
            policy,
        ] {
            toml.wrap("#   ", "#   ", &paragraph);
        }
    }
    toml.0
}
