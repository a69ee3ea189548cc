//! A model of one transactional id's coordinator and partitions. tests/kafka/facts.rs shows the
//! same behaviour on a real broker.

use std::collections::BTreeSet;
use std::time::Duration;

use fencepost_core::abort::{Description, PartitionTransaction};
use fencepost_core::base::{Moment, Partition, Producer, RequestOutcome};

use crate::time::ms;

/// A transaction as the application means it. Kafka has no such name: before protocol v2, one epoch
/// serves for many transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AppTxn {
    pub process: usize,
    /// Counts that process's transactions.
    pub serial: u32,
}

/// What the sender of an EndTxn believes that it commits.
#[derive(Clone, Copy, Debug)]
pub struct Commit {
    pub txn: AppTxn,
    pub records: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Metadata,
    /// A FindCoordinator for the transactional id.
    FindCoordinator,
    Fetch,
    /// The InitProducerId of a neighbour, which has another transactional id or none.
    InitAnotherProducer,
    /// GetTelemetrySubscriptions and PushTelemetry, which the proxy answers itself.
    Subscribe,
    Push,
    InitProducerId {
        /// The sender's epoch, if it is recovering from an error.
        epoch: Option<i16>,
        timeout_ms: i32,
    },
    /// Adds a partition to the transaction, and writes one record to it.
    Write {
        epoch: i16,
        txn: AppTxn,
        record: u32,
        /// The proxy sees AddPartitionsToTxn, with which a transaction begins before protocol v2.
        /// Otherwise it sees a Produce.
        adds_partitions: bool,
    },
    EndTxn {
        epoch: i16,
        /// It is `None` for an abort.
        commit: Option<Commit>,
        /// Version 5 bumps the epoch, and version 3 does not.
        bumps_epoch: bool,
    },
}

impl Request {
    pub fn is_transactional(self) -> bool {
        matches!(
            self,
            Self::InitProducerId { .. } | Self::Write { .. } | Self::EndTxn { .. }
        )
    }

    /// Whether any client might send this on a connection, whoever it is.
    pub fn is_lookup(self) -> bool {
        matches!(
            self,
            Self::Metadata | Self::FindCoordinator | Self::Subscribe
        )
    }
}

/// The id keeps one producer id, so the model names a producer by its epoch alone.
pub fn producer(epoch: i16) -> Producer {
    Producer::new(7, epoch).unwrap()
}

#[derive(Default)]
pub struct Broker {
    /// Until then, the broker answers that it is not the coordinator.
    pub unavailable_until: Moment,
    /// Until then, requests and responses wait.
    pub stalled_until: Moment,
    ends: usize,
    open: Option<OpenTxn>,
    last_ended: Option<EndedTxn>,
    epoch: i16,
    /// The epoch that a retried InitProducerId may still give.
    last_epoch: Option<i16>,
    timeout_ms: i32,
    /// The start time that DescribeTransactions gives.
    started_at: Moment,
    committed: BTreeSet<AppTxn>,
    /// Describes a commit that was not of one whole transaction.
    torn: Option<String>,
}

struct OpenTxn {
    /// The transaction of the first record.
    txn: AppTxn,
    opened_at: Moment,
    records: BTreeSet<(AppTxn, u32)>,
    /// How many Produce requests the leader has accepted.
    produced: i32,
}

#[derive(Clone, Copy)]
struct EndedTxn {
    is_commit: bool,
    markers_written_at: Moment,
}

impl Broker {
    /// `marker_delay` is how long the markers take, if this request ends a transaction.
    pub fn handle(
        &mut self,
        request: Request,
        marker_delay: Duration,
        now: Moment,
    ) -> RequestOutcome {
        let markers_written_at = now + marker_delay;
        match request {
            Request::Metadata
            | Request::FindCoordinator
            | Request::Fetch
            | Request::InitAnotherProducer => RequestOutcome::Accepted(None),
            Request::Subscribe | Request::Push => panic!("the broker has no telemetry plugin"),
            _ if now < self.unavailable_until => RequestOutcome::Failed,
            _ if self.is_ending(now) => RequestOutcome::Busy,
            Request::InitProducerId { epoch, timeout_ms } => {
                self.init_producer_id(epoch, timeout_ms, markers_written_at)
            }
            Request::Write { epoch, .. } if epoch != self.epoch => RequestOutcome::Refused,
            Request::Write {
                txn,
                record,
                adds_partitions,
                ..
            } => {
                let open = self.open.get_or_insert_with(|| OpenTxn {
                    txn,
                    opened_at: now,
                    records: BTreeSet::new(),
                    produced: 0,
                });
                open.produced += i32::from(!adds_partitions);
                open.records.insert((txn, record));
                self.started_at = open.opened_at;
                RequestOutcome::Accepted(None)
            }
            Request::EndTxn {
                epoch,
                commit,
                bumps_epoch,
            } => self.end_txn(epoch, commit, bumps_epoch, now, markers_written_at),
        }
    }

    /// Aborts a transaction that has passed its `transaction.timeout.ms`.
    pub fn abort_if_timed_out(&mut self, now: Moment) {
        let timeout = ms(self.timeout_ms as u64);
        if (self.open.as_ref()).is_some_and(|open| now.since(open.opened_at) > timeout) {
            self.abort_and_fence(now);
        }
    }

    /// Answers DescribeTransactions. Gives `None` while the coordinator is unavailable.
    pub fn describe(&self, now: Moment) -> Option<Description> {
        let is_commit = self.last_ended.map(|ended| ended.is_commit);
        let state = match (is_commit, self.is_ending(now)) {
            _ if self.open.is_some() => "Ongoing",
            (None, _) => "Empty",
            (Some(true), true) => "PrepareCommit",
            (Some(true), false) => "CompleteCommit",
            (Some(false), true) => "PrepareAbort",
            (Some(false), false) => "CompleteAbort",
        };
        (now >= self.unavailable_until).then(|| Description {
            state: state.into(),
            producer: Some(producer(self.epoch)),
            start_time_ms: self.started_at.since(Moment::START).as_millis() as i64,
            timeout_ms: self.timeout_ms,
            partitions: Vec::new(),
        })
    }

    /// Answers DescribeProducers.
    pub fn describe_producer(&self) -> Option<PartitionTransaction> {
        let open = self.open.as_ref().filter(|open| open.produced > 0)?;
        Some(PartitionTransaction {
            partition: Partition {
                topic: "events".into(),
                index: 0,
            },
            producer: producer(self.epoch),
            start_offset: open.opened_at.since(Moment::START).as_millis() as i64,
            last_sequence: open.produced,
            last_timestamp_ms: 0,
            coordinator_epoch: 0,
        })
    }

    /// How many transactions an EndTxn has ended. A timeout or a successor does not count.
    pub fn ends(&self) -> usize {
        self.ends
    }

    pub fn commits(&self) -> usize {
        self.committed.len()
    }

    /// The epoch of the id's holder.
    pub fn epoch(&self) -> i16 {
        self.epoch
    }

    /// The open transaction, and when it opened.
    pub fn open_txn(&self) -> Option<(AppTxn, Moment)> {
        self.open.as_ref().map(|open| (open.txn, open.opened_at))
    }

    /// Describes a torn commit, if there has been one since the last call.
    pub fn take_torn_commit(&mut self) -> Option<String> {
        self.torn.take()
    }

    fn is_ending(&self, now: Moment) -> bool {
        self.last_ended
            .is_some_and(|ended| now < ended.markers_written_at)
    }

    fn init_producer_id(
        &mut self,
        epoch: Option<i16>,
        timeout_ms: i32,
        markers_written_at: Moment,
    ) -> RequestOutcome {
        // While a transaction is open, the coordinator does not check the epoch.
        if self.open.is_some() {
            self.abort_and_fence(markers_written_at);
            return RequestOutcome::Busy;
        }
        if epoch.is_none_or(|epoch| epoch == self.epoch) {
            (self.epoch, self.last_epoch) = (self.epoch + 1, epoch);
        } else if epoch != self.last_epoch {
            return RequestOutcome::Refused;
        }
        (self.last_ended, self.timeout_ms) = (None, timeout_ms);
        RequestOutcome::Accepted(Some(producer(self.epoch)))
    }

    fn abort_and_fence(&mut self, markers_written_at: Moment) {
        self.open = None;
        self.last_ended = Some(EndedTxn {
            is_commit: false,
            markers_written_at,
        });
        (self.epoch, self.last_epoch) = (self.epoch + 1, None);
    }

    fn end_txn(
        &mut self,
        epoch: i16,
        commit: Option<Commit>,
        bumps_epoch: bool,
        now: Moment,
        markers_written_at: Moment,
    ) -> RequestOutcome {
        let is_commit = commit.is_some();
        let is_retry = self.open.is_none()
            && (self.last_ended).is_some_and(|ended| ended.is_commit == is_commit)
            && epoch + i16::from(bumps_epoch) == self.epoch;
        if !is_retry {
            // Under protocol v2, an abort needs no open transaction.
            let may_be_empty = bumps_epoch && !is_commit;
            if epoch != self.epoch || self.open.is_none() && !may_be_empty {
                return RequestOutcome::Refused;
            }
            match (self.open.take(), commit) {
                (Some(open), Some(commit)) => self.commit(&open, commit),
                (Some(_), None) => {}
                (None, _) => self.started_at = now,
            }
            self.ends += 1;
            self.last_ended = Some(EndedTxn {
                is_commit,
                markers_written_at,
            });
            if bumps_epoch {
                (self.epoch, self.last_epoch) = (epoch + 1, Some(epoch));
            }
        }
        if let Some(Commit { txn, .. }) = commit
            && !self.committed.contains(&txn)
        {
            self.torn = Some(format!("{txn:?} is said to be committed, and is absent"));
        }
        RequestOutcome::Accepted(bumps_epoch.then(|| producer(self.epoch)))
    }

    fn commit(&mut self, open: &OpenTxn, Commit { txn, records }: Commit) {
        let whole = (0..records).map(|record| (txn, record));
        if !open.records.iter().copied().eq(whole) {
            let written = &open.records;
            self.torn = Some(format!("of {records} records, {written:?} were committed"));
        }
        self.committed.insert(txn);
    }
}
