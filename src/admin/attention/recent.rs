//! Turns the history's recent verdicts and findings into concerns.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::admission::Reason;
use fencepost_core::policy::Mode;

use super::{and_others, few, groups};
use crate::observe::Severity::{Critical, Notice, Warning};
use crate::observe::{Concern, HistoryEntry, HistoryEvent, Time, roughly};

/// A budget that delayed a start this lately is taken to be holding its tenant back now.
const STILL_DELAYED: Duration = Duration::from_secs(30);

/// Groups the entries that are newer than `within` into concerns. `entries` must be sorted newest
/// first.
pub(super) fn recent(
    entries: impl Iterator<Item = Arc<HistoryEntry>>,
    within: Duration,
    now: Time,
) -> Vec<Concern> {
    let entries = entries.filter(|entry| now.since(entry.time) < within);
    let like = |entry: &Arc<HistoryEntry>| {
        let (who, what) = (
            &entry.who,
            (
                entry.event.name(),
                entry.reason.clone(),
                entry.outcome.clone(),
            ),
        );
        (
            what,
            entry.mode,
            Arc::clone(&who.rule),
            who.principal.clone(),
        )
    };
    let concern = |same: Vec<Arc<HistoryEntry>>| {
        let (last, count) = (&same[0], same.iter().map(|entry| entry.count).sum::<u64>());
        let is_held_back =
            Reason::BUDGETS.contains(&&*last.reason) && now.since(last.time) < STILL_DELAYED;
        let severity = match (last.event, last.mode) {
            (HistoryEvent::Delay, Mode::Enforce) if is_held_back => Critical,
            (HistoryEvent::Abort, _) if last.reason == "by_hand" => Notice,
            (HistoryEvent::Finding, _)
            | (HistoryEvent::Refusal | HistoryEvent::Delay | HistoryEvent::Abort, Mode::Enforce) => {
                Warning
            }
            (HistoryEvent::LateRequest, Mode::Enforce) if last.reason == "needs_new_epoch" => {
                Warning
            }
            (HistoryEvent::Spared, _) if last.reason == "max_aborts_per_minute" => Warning,
            _ => Notice,
        };
        let (what, count) = match last.event {
            // A finding's own count rises at each sample, so the entries are counted instead.
            HistoryEvent::Finding => (String::new(), same.len()),
            _ => (format!("{} ", last.title()), count as usize),
        };
        let id = last.transactional_id.as_ref();
        let why = format!(
            "{what}`{}` of {}, {} ago{}: {}",
            id.or(last.who.client_id.as_ref())
                .map_or("-", String::as_str),
            last.who.name(),
            roughly(now.since(last.time)),
            and_others(count),
            last.why
        );
        Concern::new(severity, &last.reason, why, &last.fix)
    };
    few(groups(entries, like).map(concern).collect())
}
