//! The audit records that wait to be written. Identical InitProducerId requests are folded into
//! one.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;
use std::time::SystemTime;

use fencepost_core::admission::{InitRecord, Violation};
use fencepost_core::event::InitReport;
use fencepost_core::policy::{Mode, PolicyHash, Rule};
use serde_json::Value;

use super::record::{Line, Repeats, StartRecord, Verdict, millis};
use crate::observe::{ViolationAdvice, printable_json};

const MAX_BYTES: usize = 16 << 20;
/// The assumed size of an entry, not counting its transactional id.
const ENTRY_BYTES: usize = 1024;
const MAX_TIMES: u32 = 100;

#[derive(Default)]
pub(super) struct Batch {
    entries: Vec<Entry>,
    /// Maps the hash of a request's fields to the entry that such requests are folded into.
    kinds: HashMap<u64, usize>,
    bytes: usize,
}

pub(super) enum Entry {
    FoldedStarts(Box<FoldedStarts>),
    Event(Line<Value>, PolicyHash),
}

/// A run of identical InitProducerId requests. The first one supplies the fields for all of them.
pub(super) struct FoldedStarts {
    init: InitRecord,
    rule: Arc<Rule>,
    policy: PolicyHash,
    mode: Mode,
    violation: Option<Violation>,
    count: u32,
    first: SystemTime,
    last: SystemTime,
    /// The arrival time of each request. It is emptied once there are more than [`MAX_TIMES`].
    times: Vec<SystemTime>,
}

impl Batch {
    /// Adds or folds an entry. Returns false if the batch is full.
    pub fn add(&mut self, entry: Entry) -> bool {
        let (kind, id_bytes) = match &entry {
            Entry::FoldedStarts(starts) => {
                let id = starts.init.request.id.as_ref();
                let kind = starts.kind(self.kinds.hasher());
                (Some(kind), id.map_or(0, |id| id.as_str().len()))
            }
            Entry::Event(..) => (None, 0),
        };
        let alike = kind.and_then(|kind| self.kinds.get(&kind));
        if let (Some(Entry::FoldedStarts(alike)), Entry::FoldedStarts(new)) =
            (alike.map(|at| &mut self.entries[*at]), &entry)
            && alike.count < StartRecord::MAX_COUNT
        {
            alike.count += 1;
            (alike.first, alike.last) = (alike.first.min(new.first), alike.last.max(new.last));
            if alike.count <= MAX_TIMES {
                alike.times.push(new.first);
            } else {
                alike.times.clear();
            }
            return true;
        }
        // InitProducerId records may fill only 7/8 of the batch, which leaves room for aborts and
        // policy changes.
        let room = if kind.is_some() { 7 } else { 8 } * MAX_BYTES / 8;
        if self.bytes >= room {
            return false;
        }
        self.bytes += ENTRY_BYTES + id_bytes;
        self.kinds
            .extend(kind.map(|kind| (kind, self.entries.len())));
        self.entries.push(entry);
        true
    }

    pub fn into_entries(self) -> Vec<Entry> {
        self.entries
    }
}

impl Entry {
    pub fn event(event: &'static str, policy: PolicyHash, fields: Value) -> Self {
        Self::Event(Line::new(event, SystemTime::now(), policy, fields), policy)
    }

    pub fn policy(&self) -> PolicyHash {
        match self {
            Self::FoldedStarts(starts) => starts.policy,
            Self::Event(_, policy) => *policy,
        }
    }

    /// Returns how many events the entry stands for.
    pub fn count(&self) -> u64 {
        match self {
            Self::FoldedStarts(starts) => starts.count.into(),
            Self::Event(..) => 1,
        }
    }

    pub fn line(&self) -> String {
        let line = match self {
            Self::FoldedStarts(starts) => serde_json::to_string(&starts.line()),
            Self::Event(line, _) => serde_json::to_string(line),
        };
        printable_json(&line.expect("every key is a string"))
    }
}

impl FoldedStarts {
    pub fn new(report: &InitReport, at: SystemTime) -> Box<Self> {
        Box::new(Self {
            init: report.record.clone(),
            rule: Arc::clone(&report.matched.rule),
            policy: report.matched.policy,
            mode: report.mode,
            violation: report.violation.clone(),
            count: 1,
            first: at,
            last: at,
            times: vec![at],
        })
    }

    fn kind(&self, hasher: &impl BuildHasher) -> u64 {
        let InitRecord {
            client,
            request,
            context,
            held,
            outcome,
        } = &self.init;
        // The Java client ends its default client id with a counter, which would make each producer
        // look different.
        let client_id = match request.id {
            None => client.client_id.trim_end_matches(char::is_numeric),
            Some(_) => &client.client_id,
        };
        let holder = context.holder.as_ref();
        let violation = self.violation.as_ref();
        hasher.hash_one((
            (&client.principal, client.source, client_id),
            (&request.id, request.timeout, request.kind),
            (context.known, context.by_holder, context.committer),
            (context.framework, context.fixed_name),
            holder.map(|holder| (&holder.client, holder.standing, held)),
            (self.policy, &self.rule.name, self.mode),
            violation.map(|violation| (Verdict::of(Some(violation)), violation.reason.name())),
            outcome.as_ref().map(mem::discriminant),
        ))
    }

    fn line(&self) -> Line<StartRecord> {
        let Self { init, rule, .. } = self;
        let violation = self.violation.as_ref();
        let advice = violation.map(|violation| {
            ViolationAdvice::of(violation, rule, &init.client, init.request.id.as_ref())
        });
        let offset =
            |time: &SystemTime| millis(time.duration_since(self.first).unwrap_or_default());
        let mut repeats = Repeats {
            count: self.count,
            span_ms: offset(&self.last),
            offsets_ms: self
                .times
                .iter()
                .filter(|_| self.count > 1)
                .map(offset)
                .collect(),
        };
        repeats.offsets_ms.sort_unstable();
        let verdict = Verdict::of(violation);
        let record = StartRecord::new(init, rule, verdict, self.mode, advice, repeats);
        Line::new(StartRecord::EVENT, self.first, self.policy, record)
    }
}
