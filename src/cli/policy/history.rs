//! `fencepost policy replay` and `suggest`, which read an audit log.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use clap::Args;
use fencepost_core::policy::value::parse_duration;
use fencepost_core::policy::{Mode, Policy};
use serde_json::{Value, json};

use super::{Answer, Failure};
use crate::atomic_file;
use crate::cli::failure;
use crate::cli::progress::Progress;
use crate::observe::audit::AuditRecords;
use crate::observe::audit::record::Verdict;
use crate::observe::{count, printable_lines};
use crate::tools::policy as review;
use crate::tools::policy::{Replay, SUGGEST_PASSES, Shift, Treatment};

#[derive(Args)]
pub(super) struct AuditFiles {
    /// The audit log's files, in any order. `-` is standard input
    #[arg(required = true)]
    audit: Vec<PathBuf>,
    /// Leave out what came before this: an age such as 7d, a date, or a time in UTC
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<SystemTime>,
}

pub(super) fn replay(
    policy: &Arc<Policy>,
    baseline: Option<&Arc<Policy>>,
    log: &AuditFiles,
    enforce: bool,
) -> Result<Answer, Failure> {
    let history = read(log)?;
    let progress = Progress::new("replaying", Some(history.starts.requests()));
    let advance = |starts| progress.advance(starts);
    let replay = review::replay(&history, policy, baseline, enforce, &advance);
    let differences = replay.differences.iter();
    let worse = differences
        .filter(|difference| difference.shift() == Shift::Worse)
        .count();
    let mut json = with_gaps(json!(replay), &history);
    json["policy_hash"] = policy.hash.to_string().into();
    json["worse"] = worse.into();
    let lines = lines(&replay, worse).into_iter();
    Ok(Answer {
        text: printable_lines(lines),
        json,
        passed: worse == 0,
    })
}

pub(super) fn suggest(log: &AuditFiles, tests: Option<&Path>) -> Result<Answer, Failure> {
    let history = read(log)?;
    let progress = Progress::new(
        "replaying",
        Some(SUGGEST_PASSES * history.starts.requests()),
    );
    let advance = |starts| progress.advance(starts);
    let suggestion = review::suggest(&history, SystemTime::now(), &advance).map_err(|error| {
        failure(format!(
            "cannot suggest a policy for so many: {}",
            error.cause
        ))
    })?;
    if let Some(path) = tests {
        // The file may have cases that a person has added, so it is never replaced.
        atomic_file::stage(path, suggestion.tests.trim_end())
            .and_then(|staged| Ok(staged.persist_noclobber(path)?))
            .map_err(|cause| {
                let path = path.display();
                failure(format!(
                    "cannot write {path}: {cause}. Give --tests a new file's name"
                ))
            })?;
    }
    Ok(Answer {
        json: with_gaps(json!(suggestion), &history),
        text: suggestion.policy,
        passed: true,
    })
}

fn parse_since(text: &str) -> Result<SystemTime, &'static str> {
    let age = parse_duration(text);
    let ago = age.map(|age| SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH));
    let time = |text: &str| humantime::parse_rfc3339_weak(text).ok();
    let since = ago.or(time(text)).or(time(&format!("{text}T00:00:00")));
    since
        .map(|since| since.max(UNIX_EPOCH))
        .ok_or("expected such as 7d, 2027-03-31 or 2027-03-31T14:00:00Z")
}

/// Reads the audit log, and warns about any lines or events that are missing from it.
fn read(log: &AuditFiles) -> Result<AuditRecords, Failure> {
    // Standard input and a pipe have no length.
    let length = |path: &PathBuf| {
        let file = fs::metadata(path).ok().filter(|_| path != Path::new("-"))?;
        file.is_file().then_some(file.len())
    };
    let progress = Progress::new("reading", log.audit.iter().map(length).sum());
    let history = AuditRecords::read(&log.audit, log.since, &|bytes| progress.advance(bytes))?;
    drop(progress);
    if let Some(first) = &history.first_skipped {
        let lines = count(history.skipped, "line");
        eprintln!("warning: skipped {lines} that could not be read, the first at {first}");
    }
    if history.dropped > 0 {
        let events = count(history.dropped, "event");
        eprintln!("warning: the proxy dropped {events} from this log, so someone may be missing");
    }
    Ok(history)
}

fn with_gaps(mut json: Value, history: &AuditRecords) -> Value {
    json["skipped_lines"] = history.skipped.into();
    json["dropped_events"] = history.dropped.into();
    json
}

fn lines(replay: &Replay, worse: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for difference in &replay.differences {
        let shift = match difference.shift() {
            Shift::Worse => "worse",
            Shift::Same => "reported differently",
            Shift::Better => "better",
        };
        lines.push(format!("{shift}: {}", difference.who));
        for change in &difference.changes {
            lines.push(format!(
                "  {} of {}: {} -> {}, by rule {:?}",
                change.starts,
                count(difference.who.starts, "start"),
                treatment(&change.was),
                treatment(&change.now),
                change.rule
            ));
            if let Some(advice) = &change.violation {
                lines.push(format!("    why: {}", advice.explanation.why));
                lines.push(format!("    fix: {}", advice.explanation.fix));
            }
        }
        lines.push(String::new());
    }
    let starts = count(replay.starts, "start");
    lines.push(match replay.differences.len() {
        0 => format!("Replayed {starts}: nobody would be treated differently."),
        many => format!(
            "Replayed {starts}: {} would be treated differently, {worse} of them worse.",
            count(many, "client")
        ),
    });
    lines
}

fn treatment(treatment: &Treatment) -> String {
    let reason = treatment.reason.as_deref().unwrap_or_default();
    match (treatment.verdict, treatment.mode) {
        (Verdict::Admit, _) => "admitted".to_owned(),
        (verdict, Some(Mode::Observe)) => format!("admitted (would {}: {reason})", verdict.name()),
        (Verdict::Clamp, _) => format!("clamped ({reason})"),
        (Verdict::Delay, _) => format!("delayed ({reason})"),
        (Verdict::Refuse, _) => format!("refused ({reason})"),
    }
}
