//! Proposes abort thresholds from what became of the transactions that observe mode would have
//! aborted.

use std::time::Duration;

use fencepost_core::base::Principal;
use fencepost_core::policy::{Rule, Trigger};
use humantime::format_duration;

use super::text::Key;
use crate::observe::audit::AuditRecords;
use crate::observe::{count, roughly};

/// The triggers for which the threshold in `default` would have aborted a healthy transaction of
/// this principal. Each gets twice the longest pause that was seen.
pub(super) fn raised_for(
    history: &AuditRecords,
    principal: &Principal,
    default: &Rule,
) -> Vec<Key> {
    let raise = |trigger: Trigger| {
        let runs = history
            .dry_runs
            .get(&(principal.name().to_owned(), trigger))?;
        let after = Duration::from_secs(
            (runs.longest_healthy.as_millis() as u64)
                .saturating_mul(2)
                .div_ceil(1_000),
        );
        let why = format!(
            "{} met this trigger and then went on, after up to {}.",
            count(runs.healthy, "transaction"),
            roughly(runs.longest_healthy)
        );
        let key = Key::new(trigger.key(), format_duration(after).to_string());
        (after > default.threshold(trigger)?).then(|| key.because(why))
    };
    Trigger::ALL.into_iter().filter_map(raise).collect()
}

/// Says what observe mode saw of one trigger, in the whole cluster.
pub(super) fn summary(history: &AuditRecords, trigger: Trigger) -> String {
    let runs = history
        .dry_runs
        .iter()
        .filter(|((_, own), _)| *own == trigger);
    match runs.fold((0, 0), |(abandoned, healthy), (_, runs)| {
        (abandoned + runs.abandoned, healthy + runs.healthy)
    }) {
        (0, 0) => {
            "The log has no transaction that observe mode would have aborted by this trigger."
                .to_owned()
        }
        (abandoned, healthy) => format!(
            "Observe mode would have aborted {} by this trigger, of which {healthy} went on.",
            count(abandoned + healthy, "transaction")
        ),
    }
}
