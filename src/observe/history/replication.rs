//! Copies history entries between replicas, so that any replica can give an id's whole history.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fencepost_core::base::LruTable;
use serde::{Deserialize, Serialize};

use super::{History, HistoryEntry, HistoryEvent};
use crate::observe::Time;

/// The most entries that are exported from each table: first in one second, then to a replica that
/// joins.
const MAX_EXPORTED: usize = 100;
const MAX_EXPORTED_ON_JOIN: usize = 1_000;

/// An entry as it is sent between replicas. These field names are keys in the state topic.
#[derive(Serialize, Deserialize)]
pub struct ReplicatedEntry {
    /// The entry's age. The entry's own times come from the sender's clock, so only their
    /// difference is used.
    age_ms: u32,
    entry: Arc<HistoryEntry>,
}

impl HistoryEntry {
    /// Returns whether this copy is newer than `known`. The count alone cannot say, because a
    /// restarted replica counts from one again. The time alone cannot, because each export shifts
    /// it a little.
    pub(super) fn is_later_than(&self, known: &Self) -> bool {
        self.count > known.count || self.time.since(known.time) > Duration::from_secs(1)
    }
}

impl History {
    /// Returns this replica's newest entries since the last export. With `all`, which is for a
    /// replica that joins, it returns the newest entries from every replica.
    pub fn export(&self, all: bool) -> Vec<ReplicatedEntry> {
        let upto = self.sequence.load(Relaxed);
        let from = self.exported_until.swap(upto, Relaxed);
        let (from, most) = if all {
            (0, MAX_EXPORTED_ON_JOIN)
        } else {
            (from, MAX_EXPORTED)
        };
        let window = from..upto;
        let keep = |entry: &HistoryEntry| all || !entry.is_from_peer;
        let mut entries = newest(&self.starts, &window, most, keep);
        entries.extend(newest(&self.verdicts, &window, most, keep));
        for is_abort in [true, false] {
            let keep = |entry: &HistoryEntry| {
                keep(entry) && (entry.event == HistoryEvent::Abort) == is_abort
            };
            entries.extend(newest(&self.incidents, &window, most, keep));
        }
        entries.extend(newest(&self.findings, &window, most, keep));
        let wrap = |entry: Arc<HistoryEntry>| ReplicatedEntry {
            age_ms: Time::now()
                .since(entry.time)
                .as_millis()
                .try_into()
                .unwrap_or(u32::MAX),
            entry,
        };
        entries.into_iter().rev().map(wrap).collect()
    }

    pub fn apply(&self, ReplicatedEntry { age_ms, entry }: ReplicatedEntry) {
        let mut entry = Arc::unwrap_or_clone(entry);
        let (age, span) = (
            Duration::from_millis(age_ms.into()),
            entry.time.since(entry.first_time),
        );
        entry.time = Time::now().before(age);
        (entry.first_time, entry.is_from_peer) = (entry.time.before(span), true);
        entry.digest = self.starts.digest(entry.transactional_id.as_deref());
        self.add(entry);
    }
}

/// Returns the newest entries that `keep` accepts, within the given sequence numbers and up to the
/// given count.
fn newest<const N: usize>(
    table: &LruTable<u64, Arc<HistoryEntry>, N>,
    sequences: &Range<u64>,
    most: usize,
    keep: impl Fn(&HistoryEntry) -> bool,
) -> Vec<Arc<HistoryEntry>> {
    let entries = table.lock();
    let recent = entries.iter().map(|(_, entry)| entry);
    let recent = recent.take_while(|entry| entry.sequence >= sequences.start);
    let kept = recent.filter(|entry| entry.sequence < sequences.end && keep(entry));
    kept.take(most).cloned().collect()
}

#[cfg(test)]
mod tests {
    use fencepost_core::base::{Identity, Principal};
    use fencepost_core::policy::{Mode, Policy};

    use super::*;
    use crate::observe::{ClientInfo, Explanation};

    fn add(history: &History, event: HistoryEvent, id: &str) {
        let client = Identity {
            principal: Principal::Anonymous,
            source: [10, 0, 0, 1].into(),
            client_id: "app".into(),
        };
        let who = ClientInfo::new(Some(&client), Policy::built_in().default_rule());
        let explanation = Explanation::new("reason", "", "");
        history.add(history.entry(event, Mode::Enforce, Some(&id.into()), who, &explanation));
    }

    #[test]
    fn an_entry_counts_once_however_often_it_is_told_and_a_restarted_replicas_is_news() {
        let [first, restarted, other] = ["a", "a", "b"].map(|name| History::new(Some(name.into())));
        let counts = || Vec::from_iter(other.verdicts().iter().map(|entry| entry.count));
        (0..3).for_each(|_| add(&first, HistoryEvent::Refusal, "id"));

        for mut exported in first.export(false).into_iter().chain(first.export(true)) {
            exported.age_ms += 60_000;
            other.apply(exported);
        }

        assert_eq!(counts(), [3]);
        assert!(first.export(false).is_empty() && other.export(false).is_empty());
        add(&restarted, HistoryEvent::Refusal, "id");
        restarted
            .export(false)
            .into_iter()
            .for_each(|entry| other.apply(entry));
        assert_eq!(counts(), [1]);
    }

    #[test]
    fn a_storm_keeps_no_abort_from_being_told_even_of_a_long_id() {
        let ([own, other], id) = (
            ["a", "b"].map(|name| History::new(Some(name.into()))),
            "x".repeat(999),
        );
        add(&own, HistoryEvent::Abort, &id);
        (0..1_000).for_each(|n| add(&own, HistoryEvent::Fenced, &format!("id-{n}")));

        let exported = own.export(false);

        assert_eq!(exported.len(), MAX_EXPORTED + 1);
        exported.into_iter().for_each(|entry| other.apply(entry));
        assert_eq!(
            other.entries_for(&id.as_str().into())[0].event,
            HistoryEvent::Abort
        );
    }
}
