//! Passes entries between replicas, so that any of them has an id's whole story.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fencepost_core::base::LruTable;
use serde::{Deserialize, Serialize};

use super::{Entry, Event, History};
use crate::observe::Time;

/// Of each table, to other replicas: in a second, and to one that joins.
const MAX_TOLD: usize = 100;
const MAX_RETOLD: usize = 1_000;

/// Another replica's entry. These field names are keys in the state topic.
#[derive(Serialize, Deserialize)]
pub struct Retold {
    /// Its times are by another clock, and serve only to give its span.
    age_ms: u32,
    entry: Arc<Entry>,
}

impl Entry {
    /// A replica that has restarted may count from one again. Each retelling moves the time a little.
    pub(super) fn is_later_than(&self, known: &Self) -> bool {
        self.count > known.count || self.time.since(known.time) > Duration::from_secs(1)
    }
}

impl History {
    /// The newest of its own that are new. For a replica that joins, the newest of anyone's.
    pub fn tell(&self, all: bool) -> Vec<Retold> {
        let upto = self.sequence.load(Relaxed);
        let from = self.told.swap(upto, Relaxed);
        let (from, most) = if all {
            (0, MAX_RETOLD)
        } else {
            (from, MAX_TOLD)
        };
        let news = (from..upto, most);
        let keep = |it: &Entry| all || !it.is_heard;
        let mut entries = newest(&self.starts, &news, keep);
        entries.extend(newest(&self.verdicts, &news, keep));
        for is_abort in [true, false] {
            let keep = |it: &Entry| keep(it) && (it.event == Event::Abort) == is_abort;
            entries.extend(newest(&self.troubles, &news, keep));
        }
        entries.extend(newest(&self.findings, &news, keep));
        let retell = |entry: Arc<Entry>| Retold {
            age_ms: (Time::now().since(entry.time).as_millis().try_into()).unwrap_or(u32::MAX),
            entry,
        };
        entries.into_iter().rev().map(retell).collect()
    }

    pub fn hear(&self, Retold { age_ms, entry }: Retold) {
        let mut entry = Arc::unwrap_or_clone(entry);
        let (age, span) = (
            Duration::from_millis(age_ms.into()),
            entry.time.since(entry.first_time),
        );
        entry.time = Time::now().before(age);
        (entry.first_time, entry.is_heard) = (entry.time.before(span), true);
        entry.digest = self.starts.digest(entry.transactional_id.as_deref());
        self.add(entry);
    }
}

/// Of those with these sequence numbers, at most so many.
fn newest<const N: usize>(
    table: &LruTable<u64, Arc<Entry>, N>,
    (sequences, most): &(Range<u64>, usize),
    keep: impl Fn(&Entry) -> bool,
) -> Vec<Arc<Entry>> {
    let entries = table.lock();
    let recent = entries.iter().map(|(_, entry)| entry);
    let recent = recent.take_while(|it| it.sequence >= sequences.start);
    let kept = recent.filter(|it| it.sequence < sequences.end && keep(it));
    kept.take(*most).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::{Explanation, Who};
    use fencepost_core::base::{Identity, Principal};
    use fencepost_core::policy::{Mode, Policy};

    fn add(history: &History, event: Event, id: &str) {
        let client = Identity {
            principal: Principal::Anonymous,
            source: [10, 0, 0, 1].into(),
            client_id: "app".into(),
        };
        let who = Who::new(&client, Policy::built_in().default_rule());
        let (kind, words) = ((event, Mode::Enforce), Explanation::new("reason", "", ""));
        history.add(history.entry(kind, Some(&id.into()), who, &words));
    }

    #[test]
    fn an_entry_counts_once_however_often_it_is_told_and_a_restarted_replicas_is_news() {
        let [first, restarted, other] = ["a", "a", "b"].map(|it| History::new(Some(it.into())));
        let counts = || Vec::from_iter(other.verdicts().iter().map(|it| it.count));
        (0..3).for_each(|_| add(&first, Event::Refusal, "id"));

        for mut told in first.tell(false).into_iter().chain(first.tell(true)) {
            told.age_ms += 60_000;
            other.hear(told);
        }

        assert_eq!(counts(), [3]);
        assert!(first.tell(false).is_empty() && other.tell(false).is_empty());
        add(&restarted, Event::Refusal, "id");
        (restarted.tell(false).into_iter()).for_each(|it| other.hear(it));
        assert_eq!(counts(), [1]);
    }

    #[test]
    fn a_storm_keeps_no_abort_from_being_told_even_of_a_long_id() {
        let ([own, other], id) = (
            ["a", "b"].map(|it| History::new(Some(it.into()))),
            "x".repeat(999),
        );
        add(&own, Event::Abort, &id);
        (0..1_000).for_each(|n| add(&own, Event::Fenced, &format!("id-{n}")));

        let told = own.tell(false);

        assert_eq!(told.len(), MAX_TOLD + 1);
        told.into_iter().for_each(|it| other.hear(it));
        assert_eq!(other.story(&id.as_str().into())[0].event, Event::Abort);
    }
}
