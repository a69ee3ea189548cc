//! Compares what producers were told with what the log holds and with what each reader was given.

use std::collections::{HashMap, HashSet};

use super::evidence::Index;
use super::{Anomaly, Kind};
use crate::cast::{CAST, Role, names};
use crate::history::{COPY_OF, End, Outcome, Seen};

pub fn check(index: &Index) -> Vec<Anomaly> {
    let committed = index.stored.iter().filter(|it| it.ended_in(End::Commit));
    let committed = committed.map(|it| Seen {
        partition: it.entry.partition,
        offset: it.entry.offset,
        value: it.value.into(),
    });
    let committed: Vec<_> = committed.collect();
    let mut checker = Checker {
        index,
        anomalies: Vec::new(),
        reported: HashSet::new(),
    };
    checker.view("the log", &committed);
    for reader in names(|role| role == Role::Reader) {
        let records = index.evidence.reads.get(reader);
        checker.view(reader, records.map_or(&[], Vec::as_slice));
    }
    for member in CAST.iter() {
        if let Role::Copier(partition) = member.role {
            checker.copies(member.name, partition, &committed);
        }
    }
    checker.anomalies
}

struct Checker<'a> {
    index: &'a Index<'a>,
    anomalies: Vec<Anomaly>,
    /// A fault in the log shows in every reader too, and counts once.
    reported: HashSet<(Kind, String)>,
}

impl Checker<'_> {
    fn view(&mut self, viewer: &str, records: &[Seen]) {
        let seen = self.each_record(viewer, records);
        for transaction in &self.index.evidence.transactions {
            let values = &transaction.values;
            let found = values
                .iter()
                .filter(|it| seen.contains(it.as_str()))
                .count();
            let is_in_log = || {
                self.index
                    .records(transaction)
                    .any(|it| it.ended_in(End::Commit))
            };
            let kind = match (transaction.outcome, found) {
                (Outcome::Aborted, 0) => continue,
                (Outcome::Aborted, _) => Kind::AbortedRead,
                (Outcome::Committed, 0) => Kind::Lost,
                (Outcome::Unknown, 0) if is_in_log() => Kind::Lost,
                (Outcome::Unknown, 0) => continue,
                _ if found < values.len() => Kind::Torn,
                (Outcome::Unknown, _) if !is_in_log() => Kind::AbortedRead,
                _ => continue,
            };
            let (outcome, all) = (transaction.outcome, values.len());
            let what = format!(
                "its producer has it as {outcome:?}, and {viewer} has {found} of its {all} values"
            );
            self.report(kind, &transaction.name(), &what);
        }
    }

    /// Gives the values that were seen.
    fn each_record<'s>(&mut self, viewer: &str, records: &'s [Seen]) -> HashSet<&'s str> {
        let (mut seen, mut offsets, mut ranks) = (HashSet::new(), HashMap::new(), HashMap::new());
        for Seen {
            partition,
            offset,
            value,
        } in records
        {
            let Some(&(transaction, place)) = self.index.origins.get(value.as_str()) else {
                self.report(
                    Kind::AbortedRead,
                    value,
                    &format!("{viewer} has it, and nobody wrote it"),
                );
                continue;
            };
            let rank = (transaction.number, place);
            let stored = self
                .index
                .find(value)
                .map(|it| (it.entry.partition, it.entry.offset));
            let (kind, what) = if !seen.insert(value.as_str()) {
                (Kind::Duplicated, "for the second time")
            } else if offsets.insert(partition, offset) >= Some(offset) {
                (Kind::Reordered, "after a later offset")
            } else if ranks.insert((partition, &transaction.producer), rank) > Some(rank) {
                (Kind::Reordered, "after a later write of its producer")
            } else if stored.is_some_and(|it| it != (*partition, *offset)) {
                (Kind::Reordered, "and the log has it elsewhere")
            } else {
                continue;
            };
            let what =
                format!("{viewer} has it at offset {offset} of partition {partition}, {what}");
            self.report(kind, value, &what);
        }
        seen
    }

    /// Each committed input must have one committed copy, made in the order of the inputs.
    fn copies(&mut self, copier: &str, partition: i32, committed: &[Seen]) {
        let inputs = committed.iter().filter(|it| it.partition == partition);
        let mut copies: HashMap<_, Vec<_>> = HashMap::new();
        let mut attempted = HashSet::new();
        let transactions = self.index.evidence.transactions.iter();
        for transaction in transactions.filter(|it| it.producer == copier) {
            for (place, value) in transaction.values.iter().enumerate() {
                let (_, input) = value.split_once(COPY_OF).expect(value);
                attempted.insert(input);
                if self
                    .index
                    .find(value)
                    .is_some_and(|it| it.ended_in(End::Commit))
                {
                    copies
                        .entry(input)
                        .or_default()
                        .push((transaction.number, place));
                }
            }
        }
        let mut last = None;
        for Seen { value, .. } in inputs {
            attempted.remove(value.as_str());
            let (kind, what) = match copies.remove(value.as_str()).as_deref() {
                None => (Kind::Lost, "committed no copy of it"),
                Some(&[rank]) if last.replace(rank) < Some(rank) => continue,
                Some([_]) => (Kind::Reordered, "copied it ahead of an earlier input"),
                Some(_) => (Kind::Duplicated, "committed more than one copy of it"),
            };
            self.report(kind, value, &format!("{copier} {what}"));
        }
        for input in attempted {
            let what = format!("{copier} was given it, and it is not committed");
            self.report(Kind::AbortedRead, input, &what);
        }
    }

    fn report(&mut self, kind: Kind, subject: &str, what: &str) {
        if self.reported.insert((kind, subject.into())) {
            let what = format!("{subject}: {what}");
            self.anomalies.push(Anomaly { kind, what });
        }
    }
}
