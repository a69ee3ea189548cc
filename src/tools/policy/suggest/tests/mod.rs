//! What the tests of `suggest` share.

mod exceptions;
mod frameworks;
mod history;
mod rules;

use std::sync::Arc;
use std::time::SystemTime;

use fencepost_core::policy::{Mode, Policy, Source, Trigger};
use serde_json::{Value, json};

use super::Suggestion;
use crate::observe::audit::AuditRecords;
use crate::tools::policy::tests::{UUIDS, history, id, policy, read};
use crate::tools::policy::{Shift, Trial, replay, run_cases, suggest};

const HOUR_MS: u64 = 3_600_000;

fn suggestion(log: &AuditRecords) -> Suggestion {
    suggest(log, SystemTime::UNIX_EPOCH, &drop).unwrap()
}

/// Compiles a policy, which must have no warning and must pass these cases.
fn checked(text: &str, cases: &str) -> Arc<Policy> {
    let policy = policy(text);
    let warnings: Vec<_> = policy.warnings(SystemTime::UNIX_EPOCH.into()).collect();
    assert!(warnings.is_empty(), "{warnings:?}\n{text}");
    let results = run_cases(&policy, &Source::new("cases.toml", cases)).unwrap();
    assert!(results.iter().all(|case| case.passed), "{results:?}");
    policy
}

/// Returns the suggested policy, and each offender as `[reason, stem]`.
fn suggested(log: &AuditRecords) -> (Arc<Policy>, Value) {
    let suggestion = suggestion(log);
    let offenders = suggestion.offenders.iter();
    let offenders =
        offenders.map(|offender| json!([offender.explanation.reason, offender.who.stem]));
    let policy = checked(&suggestion.policy, &suggestion.tests);
    (policy, offenders.collect())
}

/// Returns the suggested policy after every offer in it has been uncommented.
fn with_exceptions(log: &AuditRecords) -> Arc<Policy> {
    let (suggestion, mut lines) = (suggestion(log), Vec::new());
    for line in suggestion.policy.lines() {
        let offer = line.strip_prefix('#');
        let offer = offer.filter(|rest| rest.starts_with(|c: char| c != ' '));
        if let Some((key, _)) = offer.and_then(|offer| offer.split_once('=')) {
            let mut table = lines
                .iter()
                .rev()
                .take_while(|old: &&&str| !old.starts_with('['));
            if let Some(back) = table.position(|old| old.starts_with(key)) {
                lines.remove(lines.len() - 1 - back);
            }
        }
        lines.push(offer.unwrap_or(line));
    }
    checked(&lines.join("\n"), &suggestion.tests)
}

/// Counts the clients that would fare worse if the whole policy were enforced.
fn worse(log: &AuditRecords, policy: &Arc<Policy>) -> usize {
    let differences = replay(log, policy, None, true, &drop).differences;
    let shifts = differences.iter().map(|difference| difference.shift());
    shifts.filter(|shift| *shift == Shift::Worse).count()
}

/// Gives a UUID that no other id has. One that an older id shares would be a fixed name.
fn uuid(number: usize) -> String {
    format!("{number:08x}{}", &UUIDS[0][8..])
}

fn hourly(ids: impl IntoIterator<Item = String>) -> Vec<Value> {
    let start = |(hour, id)| json!({"transactional_id": id, "at_ms": hour * HOUR_MS});
    (0_u64..).zip(ids).map(start).collect()
}

fn finding(reason: &str, id: Option<&str>, source: &str) -> Value {
    json!({"event": "finding", "reason": reason, "transactional_id": id, "source": source,
        "client_id": "lambda"})
}
