//! Suggests a first policy from an audit log. It is the recommended policy, with rules for healthy
//! traffic that would otherwise be stopped, and a list of the remaining offenders.
//!
//! `survey` reads the log, and `rules` drafts a policy from what it found. `trial_run` replays the
//! log under that draft. Its results give the `offenders`, the `exceptions` that are offered for
//! them as comments, and the test `cases`.

mod cases;
mod draft;
mod exceptions;
mod frameworks;
mod habits;
mod offenders;
mod rules;
mod survey;
#[cfg(test)]
mod tests;
mod text;
mod thresholds;
mod timeline;
mod trial_run;

use std::sync::Arc;
use std::time::SystemTime;

use cases::Cases;
use fencepost_core::policy::{Diagnostic, Policy};
use offenders::Offender;
use serde::Serialize;
use survey::Survey;

use crate::observe::audit::AuditRecords;

/// How many times [`suggest`] goes through the log's requests.
pub const SUGGEST_PASSES: u64 = 2;

#[derive(Debug, Serialize)]
pub struct Suggestion {
    /// The text of a policy file, which ends with the offenders as comments.
    pub policy: String,
    /// The text of a file of cases, which the policy passes.
    pub tests: String,
    pub offenders: Vec<Offender>,
}

/// Builds the suggestion. It fails only if the policy would exceed a limit. `advance` is told how
/// many more requests have been gone through.
pub fn suggest(
    history: &AuditRecords,
    now: SystemTime,
    advance: &dyn Fn(u64),
) -> Result<Suggestion, Diagnostic> {
    let recommended = Policy::built_in();
    let mut survey = Survey::of(history, recommended.default_rule(), advance);
    let mut draft = rules::draft(history, &recommended, &survey)?;
    let policy = Arc::new(draft.compile()?);
    let results = trial_run::run(history, &policy, &mut survey.groups, advance);
    let cases = Cases::choose(&policy, &survey.groups, &results);
    let mut offenders = offenders::find(history, &policy, &survey, results);
    for offender in &mut offenders {
        exceptions::offer(&mut draft, &policy, &survey, offender, now);
    }
    Ok(Suggestion {
        policy: draft.text() + &offenders::comments(&offenders),
        tests: cases.write(
            &policy,
            draft.compile_with_offers().ok().map(Arc::new).as_ref(),
        ),
        offenders,
    })
}
