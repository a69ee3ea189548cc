//! One pass over every partition, a few at a time. It counts their producer ids, and finds hanging
//! transactions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::num::NonZeroU32;
use std::time::Duration;

use fencepost_core::abort::{DescribedId, HangingTransaction, PartitionTransaction};
use fencepost_core::base::{HostPort, Partition, ProducerId};
use tokio::time::sleep;

use super::acl::READ;
use super::inspector::RECHECK_PAUSE;
use super::partitions::{PARTITIONS_PER_REQUEST, Placement, Producers, by_leader};
use super::{Acl, Client, ClientError, Connector, InspectionError, Inspector};
use crate::observe::{Count, count, listed};

/// Open transactions are checked in batches of about this many.
const BATCH: usize = 1_000;

/// What a pass reports as it goes.
pub enum PassEvent {
    Partitions(usize),
    /// A partition was read, and its leader keeps these producer ids for it.
    Read(Partition, Vec<ProducerId>),
    Hanging(HangingTransaction),
}

#[derive(Default)]
pub struct PassReport {
    pub total: usize,
    pub hanging: BTreeSet<(Partition, i64)>,
    /// The partitions that the pass could not read, each with the reason.
    pub skipped: BTreeMap<Partition, SkipCause>,
    /// Why topics may be missing from the pass altogether.
    pub unlisted: Vec<String>,
    /// The error after which the pass stopped checking for hanging transactions.
    pub unchecked: Option<InspectionError>,
}

struct Pass<'a, F> {
    inspector: &'a Inspector,
    partitions_per_second: NonZeroU32,
    on_event: F,
    open: Vec<PartitionTransaction>,
    leaders: HashMap<Partition, HostPort>,
    report: PassReport,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipCause {
    Denied,
    Failed(String),
}

impl From<ClientError> for SkipCause {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Broker(..) if error.is_denial() => Self::Denied,
            error => Self::Failed(error.to_string()),
        }
    }
}

impl PassReport {
    pub fn partitions_skipped(&self) -> Count {
        Count::new(self.skipped.len(), self.unlisted.is_empty())
    }

    /// Returns a sentence for each reason that the pass did not read every partition of the
    /// cluster.
    pub fn gaps(&self, connector: &Connector) -> Vec<String> {
        let skipped = self.skipped.iter();
        let (denied, failed): (Vec<_>, _) =
            skipped.partition(|(_, cause)| **cause == SkipCause::Denied);
        let sentence = |skipped: Vec<(&Partition, &SkipCause)>| {
            let mut topics: Vec<_> = skipped
                .iter()
                .map(|(partition, _)| &partition.topic)
                .collect();
            topics.dedup();
            let cause = match skipped.first()?.1 {
                SkipCause::Denied => connector.lacks(&Acl::on_topics(READ, &topics)),
                SkipCause::Failed(cause) => cause.clone(),
            };
            let (partitions, topics) = (count(skipped.len(), "partition"), listed(&topics));
            Some(format!(
                "{partitions} of {topics} could not be read: {cause}"
            ))
        };
        let unread = [denied, failed].into_iter().filter_map(sentence);
        self.unlisted.iter().cloned().chain(unread).collect()
    }

    fn skip(&mut self, partitions: &[Partition], cause: impl Into<SkipCause>) {
        let cause = cause.into();
        self.skipped.extend(
            partitions
                .iter()
                .map(|partition| (partition.clone(), cause.clone())),
        );
    }
}

pub async fn scan_partitions(
    inspector: &Inspector,
    partitions_per_second: NonZeroU32,
    on_event: impl FnMut(PassEvent),
) -> Result<PassReport, ClientError> {
    let unlisted = inspector.gaps_in_topics().await?;
    let placements = inspector.connector.any().await?.placements(None).await?;
    let mut pass = Pass {
        inspector,
        partitions_per_second,
        on_event,
        open: Vec::new(),
        leaders: HashMap::new(),
        report: PassReport {
            unlisted,
            ..PassReport::default()
        },
    };
    pass.run(placements).await;
    Ok(pass.report)
}

impl<F: FnMut(PassEvent)> Pass<'_, F> {
    async fn run(&mut self, placements: Vec<Placement>) {
        self.report.total = placements.len();
        (self.on_event)(PassEvent::Partitions(placements.len()));
        let mut led = Vec::new();
        for placement in placements {
            match placement.leader {
                Some(leader) => led.push((leader, placement.partition)),
                None => self.report.skip(
                    &[placement.partition],
                    SkipCause::Failed("a partition has no leader".into()),
                ),
            }
        }
        for (leader, partitions) in by_leader(led) {
            let mut client = None;
            for (n, some) in partitions.chunks(PARTITIONS_PER_REQUEST).enumerate() {
                match self.read(&mut client, &leader, some).await {
                    Ok(found) => self.note(found, &leader),
                    Err(error) => {
                        self.report
                            .skip(&partitions[n * PARTITIONS_PER_REQUEST..], error);
                        break;
                    }
                }
                if self.open.len() >= BATCH {
                    self.check_batch().await;
                }
            }
        }
        self.check_batch().await;
    }

    /// Sends one DescribeProducers, and then pauses to keep to `partitions_per_second`.
    async fn read(
        &mut self,
        client: &mut Option<Client>,
        leader: &HostPort,
        partitions: &[Partition],
    ) -> Result<Vec<(Partition, Producers)>, ClientError> {
        let client = match client.take().filter(Client::is_fresh) {
            Some(fresh) => client.insert(fresh),
            None => client.insert(self.inspector.connector.connect(leader.clone()).await?),
        };
        let mut found = Vec::new();
        for (partition, answer) in client.producers(partitions).await? {
            match answer {
                Ok(producers) => found.push((partition, producers)),
                Err(error @ ClientError::Broker(..)) => self.report.skip(&[partition], error),
                Err(error) => return Err(error),
            }
        }
        let share = partitions.len() as f64 / f64::from(self.partitions_per_second.get());
        sleep(Duration::from_secs_f64(share)).await;
        Ok(found)
    }

    fn note(&mut self, found: Vec<(Partition, Producers)>, leader: &HostPort) {
        for (partition, Producers { ids, open }) in found {
            if !open.is_empty() {
                self.leaders.insert(partition.clone(), leader.clone());
            }
            self.open.extend(open);
            (self.on_event)(PassEvent::Read(partition, ids));
        }
    }

    async fn check_batch(&mut self) {
        let open = mem::take(&mut self.open);
        if self.report.unchecked.is_none() {
            self.report.unchecked = self.check(open).await.err();
        }
    }

    /// Reports those of `open` that hang. A coordinator forgets a partition only after its marker
    /// is written. So a transaction hangs if no coordinator claims it, and it is still open after
    /// they were asked.
    async fn check(&mut self, mut open: Vec<PartitionTransaction>) -> Result<(), InspectionError> {
        let mut descriptions = Vec::<DescribedId>::new();
        for pause in [Duration::ZERO, RECHECK_PAUSE] {
            if open.is_empty() {
                return Ok(());
            }
            sleep(pause).await;
            descriptions = self.inspector.describe_producer_ids(&open).await?;
            open.retain(|transaction| !transaction.is_claimed(&descriptions));
            let still_open = self.read_again(&open).await?;
            open.retain(|transaction| still_open.contains(&transaction.key()));
        }
        if !open.is_empty() {
            self.inspector.check_id_visibility(false).await?;
        }
        for transaction in open {
            self.report.hanging.insert(transaction.key());
            let id = transaction.owner(&descriptions).map(|(id, _)| id.clone());
            (self.on_event)(PassEvent::Hanging((transaction, id)));
        }
        Ok(())
    }

    async fn read_again(
        &mut self,
        open: &[PartitionTransaction],
    ) -> Result<BTreeSet<(Partition, i64)>, ClientError> {
        let partitions: BTreeSet<_> = open
            .iter()
            .map(|transaction| transaction.partition.clone())
            .collect();
        let led = partitions.into_iter();
        let led = by_leader(
            led.filter_map(|partition| Some((self.leaders.get(&partition)?.clone(), partition))),
        );
        let mut keys = BTreeSet::new();
        for (leader, partitions) in led {
            let mut client = None;
            for some in partitions.chunks(PARTITIONS_PER_REQUEST) {
                let found = self.read(&mut client, &leader, some).await?;
                keys.extend(
                    found
                        .iter()
                        .flat_map(|(_, producers)| &producers.open)
                        .map(PartitionTransaction::key),
                );
            }
        }
        Ok(keys)
    }
}
