//! The words for each abort, and for what became of one that observe mode only reported.

use std::time::Duration;

use humantime::format_duration;

use super::Explanation;
use super::skips::{NO_FENCING, NO_FENCING_FIX, skip};
use crate::abort::{
    AbortCandidate, AbortMethod, AbortOutcome, CoordinatorErrorKind, DryRunOutcome, DryRunResult,
    SkipReason, TriggerTerms,
};
use crate::policy::{Mode, Trigger};

const TRIED_AGAIN: &str = "the abort is tried again until the transaction ends";
pub const UNFENCED_FIX: &str = "stop that producer, and look for a transaction of which only a part was \
    committed; run `fencepost override --aborts` until the brokers are known to fence";

pub fn abort(candidate: &AbortCandidate, outcome: &AbortOutcome) -> Explanation {
    let terms = candidate.terms;
    let mut words = trigger(terms, candidate.is_host_lost);
    match outcome {
        AbortOutcome::Skipped(reason) => return skip(reason, terms.trigger.key(), terms.after),
        AbortOutcome::Aborted { method, state } => {
            words.why += &format!(
                ". The proxy sent {}, and the coordinator confirmed the abort ({state})",
                method.name()
            );
        }
        AbortOutcome::WouldAbort if candidate.rule.abort_mode() == Mode::Enforce => {
            words.why += ". It is left open, because an override is in force, or because it opened in observe mode";
        }
        AbortOutcome::WouldAbort | AbortOutcome::MarkerWritten => {}
        AbortOutcome::Overtaken { state, hit_next } => {
            words.why += &format!(", and {}", overtaken(state, *hit_next))
        }
        AbortOutcome::Unfenced { method, state } => {
            words.why += &format!(". {}", unfenced(*method, state));
            words.fix = UNFENCED_FIX.to_owned();
        }
        AbortOutcome::Failed(error) => {
            words.why += &format!(". The abort failed: {}", error.cause);
            let fix = match error.kind {
                CoordinatorErrorKind::LockedOut => {
                    "give the proxy a [login] that the brokers accept"
                }
                CoordinatorErrorKind::Denied => "grant that right",
                _ => "nothing, unless it stays open",
            };
            words.fix = format!("{fix}; {TRIED_AGAIN}");
        }
    }
    words
}

pub fn manual_abort(
    by: &str,
    token: &str,
    note: Option<&str>,
    outcome: &AbortOutcome,
) -> Explanation {
    let note = note.map_or(String::new(), |note| format!(": {note}"));
    let mut why = format!("{by} ran `fencepost abort`, with the token `{token}`{note}");
    if let Some(failure) = manual_outcome(outcome) {
        why += &format!(". It did not go as planned: {failure}");
    }
    let fix = "if the producer is alive and has stopped, start it again";
    Explanation::new("by_hand", why, fix)
}

/// Says what came of an abort by hand, unless the transaction was aborted.
pub fn manual_outcome(outcome: &AbortOutcome) -> Option<String> {
    Some(match outcome {
        AbortOutcome::Aborted { .. } | AbortOutcome::MarkerWritten | AbortOutcome::WouldAbort => return None,
        AbortOutcome::Failed(error) => error.cause.clone(),
        AbortOutcome::Overtaken { state, hit_next } => overtaken(state, *hit_next),
        AbortOutcome::Unfenced { method, state } => format!(
            "unless its producer aborted it at that very moment, {}",
            unfenced(*method, state)
        ),
        AbortOutcome::Skipped(SkipReason::TwoPhase) => {
            "it is two-phase, so only the system that began it knows how it must end: recover it there"
                .to_owned()
        }
        AbortOutcome::Skipped(SkipReason::NoFencing) => {
            format!("nothing was changed: {NO_FENCING}; {NO_FENCING_FIX}")
        }
        AbortOutcome::Skipped(_) => {
            "that transaction has ended since it was shown, so nothing was changed".to_owned()
        }
    })
}

pub fn dry_run(result: &DryRunResult) -> Explanation {
    let trigger = result.candidate.terms.trigger;
    let why = match result.outcome {
        DryRunOutcome::Committed => "its producer went on to commit it",
        DryRunOutcome::RolledBack => "its producer went on, and aborted it itself",
        DryRunOutcome::Replaced => "its id was started again, which aborted it",
        DryRunOutcome::Expired => {
            "it timed out, or was ended by a request that did not pass the proxy"
        }
    };
    let fix = match result.outcome {
        DryRunOutcome::Committed | DryRunOutcome::RolledBack => format!(
            "enforcing would have fenced a healthy producer: raise {} well above {}",
            trigger.key(),
            format_duration(Duration::from_millis(result.longest.as_millis() as u64))
        ),
        DryRunOutcome::Replaced | DryRunOutcome::Expired => {
            "nothing: enforcing would have freed its consumers sooner".to_owned()
        }
    };
    Explanation::new(trigger.name(), why, fix)
}

pub fn overtaken(state: &str, hit_next: bool) -> String {
    let next = match hit_next {
        true => "; the abort may have fenced its producer, and ended its next transaction, whole",
        false => "",
    };
    format!("it ended by other means as the abort was sent{next}. The coordinator says {state}")
}

pub fn unfenced(method: AbortMethod, state: &str) -> String {
    format!(
        "{} ended the transaction and left the epoch as it was (the coordinator says {state}), so \
        a producer that is alive can commit the rest of it",
        method.name()
    )
}

/// Says what the producer did to meet the trigger.
fn trigger(TriggerTerms { trigger, after, .. }: TriggerTerms, is_host_lost: bool) -> Explanation {
    let (why, look) = match trigger {
        Trigger::Disconnected => (
            "its producer closed every connection in mid-transaction, and gave no sign of life for",
            "died",
        ),
        Trigger::Silent if is_host_lost => (
            "its producer's host answered no TCP keepalive probe for",
            "lost its host or network",
        ),
        Trigger::Silent => (
            "its producer had a heartbeat, and then gave no sign of life for",
            "froze or lost its network",
        ),
        Trigger::NoWrites => ("its producer wrote nothing in it for", "stopped writing"),
        Trigger::Open => ("it was open for", "takes so long to commit"),
    };
    let fix = format!(
        "find out why the producer {look}; if it was healthy, raise the rule's {}",
        trigger.key()
    );
    Explanation::new(
        trigger.name(),
        format!("{why} {}", format_duration(after)),
        fix,
    )
}
