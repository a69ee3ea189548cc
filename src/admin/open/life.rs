//! Decides which open transactions are blocking: they hold records or offsets back, and their producer
//! shows no life.
//!
//! This only tells people, who then decide. So it asks for less than the proof that a rule needs for an abort.

use std::time::Duration;

use fencepost_core::base::LruTable;

use crate::admin::model::Transaction;
use crate::observe::Time;

/// A producer that has shown no life for this long counts as dead or frozen.
pub const SILENT: Duration = Duration::from_secs(15);
/// One whose connections have closed does so sooner.
const GONE: Duration = Duration::from_secs(5);
/// The writes of a producer that the proxy has not seen are looked at this often.
const SAMPLE_AFTER: Duration = Duration::from_secs(5);
/// A record's timestamp is believed if it is this near the transaction's lifetime.
const CLOCK_ERROR: Duration = Duration::from_secs(1);

/// What earlier snapshots have learnt of each transaction, by its key.
#[derive(Default)]
pub(super) struct LifeSigns(LruTable<(u64, u64), Seen, 10_000>);

#[derive(Clone, Copy)]
struct Seen {
    life: Option<Time>,
    /// A digest of the last record on each partition, and when the leaders gave those.
    writes: Option<(u64, Time)>,
}

impl LifeSigns {
    /// Adds what is remembered of the transaction, and says whether its producer may be dead for all that.
    pub fn is_in_doubt(&self, open: &mut Transaction, now: Time) -> bool {
        let remembered = self.0.lock().get(&open.key()).and_then(|seen| seen.life);
        open.last_sign_of_life = open.last_sign_of_life.max(remembered);
        let silence = now.since(open.last_sign_of_life.unwrap_or(open.opened_at));
        match &open.holder {
            _ if open.state == Transaction::HANGING => false,
            Some(holder) if !holder.connected => true,
            _ if open.awaits_checkpoint(now) => false,
            Some(_) => silence >= SILENT,
            None => silence >= SAMPLE_AFTER,
        }
    }

    /// Decides, now that the other replicas and the partitions' leaders have been asked.
    pub fn decide(&self, open: &mut Transaction, now: Time) {
        // What only a missing replica has seen of a holder is as unknown as a direct client's life.
        let is_seen = open
            .holder
            .as_ref()
            .is_some_and(|holder| holder.is_complete);
        let can_judge = is_seen
            || open.held_back.is_some()
                && open.holder.as_ref().is_none_or(|holder| holder.was_asked);
        let before = self.0.lock().get(&open.key()).and_then(|seen| seen.writes);
        let last_writes = Vec::from_iter(open.partitions.iter().map(|blocked| blocked.last_write));
        let writes = open.held_back.map(|_| (self.0.digest(last_writes), now));
        let wrote_at = match (before, writes) {
            (Some((earlier, at)), Some((digest, _))) if earlier != digest => {
                Some(last_timestamp(open, at, now).unwrap_or(now))
            }
            // Without a holder or a timestamp, the silence counts from this first look.
            (None, Some(_)) => {
                last_timestamp(open, open.opened_at, now).or((!is_seen).then_some(now))
            }
            _ => None,
        };
        let life = (open.last_sign_of_life.max(wrote_at)).map(|at| at.max(open.opened_at.min(now)));
        let writes = writes.or(before);
        self.0.lock().put(open.key(), Seen { life, writes });

        let has_gone = open
            .gone_since()
            .is_some_and(|at| now.since(at) >= GONE && life <= Some(Time(at.0 + CLOCK_ERROR)));
        let is_silent = life.is_some_and(|at| now.since(at) >= SILENT);
        open.last_sign_of_life = life;
        open.blocking = can_judge
            && (has_gone && is_seen || is_silent)
            && open.held_back != Some(0)
            && !open.awaits_checkpoint(now);
    }
}

/// The timestamp of the transaction's last record, if that can be when it was written. Kafka Streams, for one,
/// gives a record the time of its input.
fn last_timestamp(open: &Transaction, written_after: Time, now: Time) -> Option<Time> {
    let stamps =
        (open.partitions.iter()).filter_map(|blocked| Time::from_millis(blocked.last_write?.1));
    let is_plausible =
        |at: &Time| written_after.since(*at) <= CLOCK_ERROR && at.since(now) <= CLOCK_ERROR;
    stamps.max().filter(is_plausible).map(|at| at.min(now))
}

#[cfg(test)]
mod tests {
    use fencepost_core::base::{Partition, Producer};

    use super::*;
    use crate::admin::model::{BlockedPartition, Flink};

    fn at(seconds: i64) -> Time {
        Time::from_millis(1_800_000_000_000 + seconds * 1_000).unwrap()
    }

    /// Looks at a direct client's transaction, which opened at 0 and times out at 100. `last_record` is its
    /// sequence number and its time, if the leader answers.
    fn is_blocking(
        signs: &LifeSigns,
        flink: Option<Flink>,
        last_record: Option<(i32, i64)>,
        now: i64,
    ) -> bool {
        let mut partition = BlockedPartition::new(&Partition {
            topic: "orders".into(),
            index: 0,
        });
        partition.last_write =
            last_record.map(|(number, time)| (number, at(time).millis().cast_signed()));
        let mut open = Transaction {
            timeout_ms: Some(100_000),
            partitions: vec![partition],
            held_back: last_record.map(|_| 1),
            flink,
            ..Transaction::new(None, "Ongoing", Producer::new(7, 0).unwrap(), at(0))
        };
        if signs.is_in_doubt(&mut open, at(now)) {
            signs.decide(&mut open, at(now));
        }
        open.blocking
    }

    #[test]
    fn a_record_with_the_time_of_its_input_counts_from_when_it_is_first_seen() {
        let signs = LifeSigns::default();
        let looks = [(1, 20), (2, 30), (2, 44), (2, 45)];
        let found =
            looks.map(|(number, now)| is_blocking(&signs, None, Some((number, -3_600)), now));
        assert_eq!(found, [false, false, false, true]);
    }

    #[test]
    fn a_leader_that_stops_answering_makes_no_producer_silent() {
        let signs = LifeSigns::default();
        assert!(!is_blocking(&signs, None, Some((1, 9)), 10));
        assert!(!is_blocking(&signs, None, None, 40));
        assert!(is_blocking(&signs, None, Some((1, 9)), 41));
    }

    #[test]
    fn a_silent_flink_job_is_named_before_its_timeout_loses_data() {
        let signs = LifeSigns::default();
        let found = [79, 81].map(|now| is_blocking(&signs, Some(Flink::Known), Some((1, 0)), now));
        assert_eq!(found, [false, true]);
    }
}
