//! Reads audit logs back, for `fencepost policy replay` and `suggest`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::mem;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fencepost_core::abort::DryRunOutcome;
use fencepost_core::base::{Identity, Principal, TransactionalId};
use fencepost_core::policy::Trigger;
use fencepost_core::shape;
use humantime::format_rfc3339_seconds;
use serde::Deserialize;

use super::record::{DROPPED, STARTED, StartRecord, VERSION, identity};
use super::starts::Starts;
use crate::observe::printable;

/// The records are limited in number, because all of them are sorted in memory.
const MAX_RECORDS: usize = 50_000_000;
const MAX_LINE_BYTES: u64 = 1 << 20;
/// Each line of the proxy's JSON log begins so. A container's output has them among the records.
const LOG_LINE: &[u8] = br#"{"timestamp":"#;
/// Progress is reported after this many bytes.
const BUFFER_BYTES: usize = 1 << 18;

#[derive(Debug, thiserror::Error)]
pub enum AuditReadError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("{0}: this release of fencepost reads audit records of version {VERSION} only")]
    Version(String),
    #[error("{0}: the line is longer than 1 MiB, so this is no audit log")]
    LongLine(String),
    #[error(
        "{0}; nor is any other line there an audit record. If the file is compressed, pipe it in: \
        zcat -f FILE... | fencepost policy ... -"
    )]
    NoAuditLog(String),
    #[error("the audit log holds no producer's start")]
    Empty,
    #[error("the audit log holds no producer's start since {}", format_rfc3339_seconds(*.0))]
    EmptySince(SystemTime),
    #[error(
        "more than {MAX_RECORDS} records of starts, or 4 GiB of their ids, the limit: give fewer files, or --since"
    )]
    TooLong,
}

#[derive(Debug, Default)]
pub struct AuditRecords {
    /// The InitProducerId records, oldest first.
    pub starts: Starts,
    /// The times at which a proxy with no replicas started, oldest first.
    pub restarts: Vec<SystemTime>,
    /// What became of the transactions that observe mode would have aborted, by principal and
    /// trigger.
    pub dry_runs: BTreeMap<(String, Trigger), DryRuns>,
    /// The first of each kind of finding, with its time.
    findings: BTreeMap<FindingKey, (SystemTime, Identity, Option<TransactionalId>)>,
    /// How many events the proxy could not write.
    pub dropped: u64,
    /// How many lines were not records, such as a line that a crash of the machine cut short.
    pub skipped: u64,
    /// The location of the first skipped line, and what is wrong with it.
    pub first_skipped: Option<String>,
    /// Records from before this time are left out.
    since: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DryRuns {
    /// How many transactions' producers never came back.
    pub abandoned: u64,
    /// How many transactions' producers went on, and the longest that one of them met the trigger.
    pub healthy: u64,
    pub longest_healthy: Duration,
}

/// The findings that are read back. These names are the `reason` of their records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordedFinding {
    ProducerPerMessage,
    ChangingId,
    #[serde(other)]
    Other,
}

/// A finding, with its client's principal and source, and the stem of its id.
type FindingKey = (RecordedFinding, Principal, IpAddr, Option<String>);

/// The fields that are read of a `finding` record.
#[derive(Deserialize)]
pub(super) struct FindingRecord {
    transactional_id: Option<String>,
    principal: String,
    source: IpAddr,
    client_id: Arc<str>,
    reason: RecordedFinding,
}

impl FindingRecord {
    pub const EVENT: &str = "finding";
}

/// The fields that are read of a `hindsight` record.
#[derive(Deserialize)]
struct DryRunRecord {
    principal: String,
    reason: Trigger,
    outcome: String,
    longest_ms: u64,
}

#[derive(Deserialize)]
#[serde(expecting = "an audit record")]
struct Head<'a> {
    version: u64,
    #[serde(default, borrow)]
    time: Cow<'a, str>,
    #[serde(default, borrow)]
    event: Cow<'a, str>,
    #[serde(default)]
    count: u64,
    replica: Option<String>,
}

impl<'a> Head<'a> {
    /// Nearly every line is a start as the proxy writes it. Its head is then read from its first
    /// bytes, so that the line is parsed only once.
    fn of(line: &'a str) -> Result<Self, String> {
        let usual = (line.strip_prefix(r#"{"version":1,"time":""#))
            .and_then(|rest| rest.split_once('"'))
            .filter(|(time, rest)| {
                rest.starts_with(r#","event":"start","#) && !time.contains('\\')
            });
        let Some((time, _)) = usual else {
            return parse(line);
        };
        Ok(Self {
            version: 1,
            time: time.into(),
            event: StartRecord::EVENT.into(),
            count: 0,
            replica: None,
        })
    }
}

impl AuditRecords {
    /// Reads the files, which may come in any order. The path `-` means standard input.
    /// `advance` is told how many more bytes have been read.
    pub fn read(
        paths: &[PathBuf],
        since: Option<SystemTime>,
        advance: &dyn Fn(u64),
    ) -> Result<Self, AuditReadError> {
        let mut history = Self {
            since,
            ..Self::default()
        };
        for path in paths {
            if path == Path::new("-") {
                history.add(Path::new("standard input"), io::stdin().lock(), advance)?;
            } else {
                let file = File::open(path);
                let file = file.map_err(|cause| AuditReadError::Unreadable(path.clone(), cause))?;
                history.add(path, file, advance)?;
            }
        }
        if history.starts.is_empty() {
            return Err(since.map_or(AuditReadError::Empty, AuditReadError::EmptySince));
        }
        history.starts.seal();
        history.restarts.sort();
        Ok(history)
    }

    /// Gives one finding of each kind for each source and stem.
    pub fn findings(
        &self,
    ) -> impl Iterator<Item = (RecordedFinding, &Identity, Option<&TransactionalId>)> {
        let findings = self.findings.iter();
        findings.map(|((finding, ..), (_, client, id))| (*finding, client, id.as_ref()))
    }

    fn add(
        &mut self,
        path: &Path,
        input: impl Read,
        advance: &dyn Fn(u64),
    ) -> Result<(), AuditReadError> {
        let (mut input, mut unreported) = (BufReader::with_capacity(BUFFER_BYTES, input), 0);
        let (mut line, mut has_records, mut first_fault) = (Vec::new(), false, None);
        for number in 1_u64.. {
            line.clear();
            let read = input
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line);
            let at = || format!("{}:{number}", path.display());
            match read.map_err(|cause| AuditReadError::Unreadable(path.to_owned(), cause))? as u64 {
                0 => break,
                MAX_LINE_BYTES => return Err(AuditReadError::LongLine(at())),
                _ => {}
            }
            unreported += line.len();
            if unreported >= BUFFER_BYTES {
                advance(mem::take(&mut unreported) as u64);
            }
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if text.trim_ascii().is_empty() || text.starts_with(LOG_LINE) {
                continue;
            }
            // Checking a whole line for UTF-8 is faster than checking each of its strings.
            let text = str::from_utf8(text).map_err(|_| "it is not JSON".to_owned());
            let head = text.clone().and_then(Head::of);
            if head.as_ref().is_ok_and(|head| head.version != VERSION) {
                return Err(AuditReadError::Version(at()));
            }
            match head.and_then(|head| self.add_record(&head, text?)) {
                Ok(()) => has_records = true,
                Err(cause) => {
                    self.skipped += 1;
                    first_fault.get_or_insert_with(|| printable(&format!("{}: {cause}", at())));
                }
            }
            let others = self.restarts.len() + self.dry_runs.len() + self.findings.len();
            if self.starts.len() + others > MAX_RECORDS || self.starts.is_full() {
                return Err(AuditReadError::TooLong);
            }
        }
        advance(unreported as u64);
        match first_fault {
            Some(fault) if !has_records => return Err(AuditReadError::NoAuditLog(fault)),
            fault => self.first_skipped = self.first_skipped.take().or(fault),
        }
        Ok(())
    }

    fn add_record(&mut self, head: &Head<'_>, text: &str) -> Result<(), String> {
        let time =
            humantime::parse_rfc3339(&head.time).map_err(|error| format!("`time`: {error}"))?;
        if self.since.is_some_and(|since| time < since) {
            return Ok(());
        }
        if head.event == STARTED {
            self.restarts.extend(head.replica.is_none().then_some(time));
        } else if head.event == DROPPED {
            self.dropped = self.dropped.saturating_add(head.count);
        } else if head.event == "hindsight" {
            let record: DryRunRecord = parse(text)?;
            let runs = self
                .dry_runs
                .entry((record.principal, record.reason))
                .or_default();
            let went_on = [DryRunOutcome::Committed, DryRunOutcome::RolledBack];
            if went_on
                .iter()
                .any(|outcome| outcome.name() == record.outcome)
            {
                runs.healthy += 1;
                runs.longest_healthy = runs
                    .longest_healthy
                    .max(Duration::from_millis(record.longest_ms));
            } else {
                runs.abandoned += 1;
            }
        } else if head.event == StartRecord::EVENT {
            let record: StartRecord = parse(text)?;
            if !(1..=StartRecord::MAX_COUNT).contains(&record.count) {
                return Err(format!("`count` is from 1 to {}", StartRecord::MAX_COUNT));
            }
            self.starts.push(time, record);
        } else if head.event == FindingRecord::EVENT {
            self.add_finding(time, parse(text)?);
        }
        Ok(())
    }

    fn add_finding(&mut self, time: SystemTime, record: FindingRecord) {
        if record.reason == RecordedFinding::Other {
            return;
        }
        let client = identity(&record.principal, record.source, &record.client_id);
        let id = record.transactional_id.as_deref();
        let key = (
            record.reason,
            client.principal.clone(),
            client.source,
            id.map(shape::stem),
        );
        if self
            .findings
            .get(&key)
            .is_none_or(|(first, ..)| time < *first)
        {
            self.findings
                .insert(key, (time, client, id.map(Into::into)));
        }
    }
}

/// Parses one line of the log. An error gives the column, and leaves the line number to the caller.
fn parse<'a, T: Deserialize<'a>>(line: &'a str) -> Result<T, String> {
    serde_json::from_str(line).map_err(|error| {
        // The error's own text says "line 1". An error from a parsed value has no position in it.
        let cause = match serde_json::from_str::<serde_json::Value>(line).map(T::deserialize) {
            Ok(Err(cause)) => cause.to_string(),
            Ok(Ok(_)) => "a field is repeated".to_owned(),
            Err(cause) if cause.is_eof() => return "the line is cut short".to_owned(),
            Err(_) => "it is not JSON".to_owned(),
        };
        format!("{cause} at column {}", error.column())
    })
}
