//! Suggests a first policy from an audit log. It is the recommended policy, with rules for healthy
//! traffic that would otherwise be stopped, and a list of the remaining offenders.

mod frameworks;
mod offenders;
mod survey;
mod text;
mod thresholds;

use std::sync::Arc;

use fencepost_core::policy::{Diagnostic, Policy, Source};
use offenders::Offender;
use serde::Serialize;

use crate::observe::audit::AuditRecords;

#[derive(Debug, Serialize)]
pub struct Suggestion {
    /// The text of a policy file, which ends with the offenders as comments.
    pub policy: String,
    pub offenders: Vec<Offender>,
}

/// Builds the suggestion. It fails only if the policy would exceed a limit.
pub fn suggest(history: &AuditRecords) -> Result<Suggestion, Diagnostic> {
    let recommended = Arc::new(Policy::built_in());
    let tenants = survey::survey(history, &recommended);
    let mut text = text::policy(history, &recommended, &tenants);
    let policy = Policy::compile(&[Source::new("the suggested policy", &text)])?;
    let offenders = offenders::find(history, &Arc::new(policy));
    text += &text::offenders(&offenders);
    Ok(Suggestion {
        policy: text,
        offenders,
    })
}
