//! Looks through every partition for hanging transactions, a few at a time. It only reports.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::partitions::Placement;
use super::{Client, ClientError, InspectionError, Inspector};
use crate::config::Scan;
use crate::domain::{HostPort, Partition};
use crate::hygiene::{Account, Blockage};
use crate::report::Reporter;

const PARTITIONS_PER_REQUEST: usize = 50;
/// Open transactions are checked in batches of about this many.
const BATCH: usize = 1_000;
const MAX_HANGING: usize = 10_000;
/// Between two looks, for a coordinator that is only now taking over.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Scanner {
    inspector: Inspector,
    reporter: Arc<Reporter>,
    pace: Scan,
    hanging: BTreeMap<(Partition, i64), Blockage>,
}

/// One pass.
#[derive(Default)]
struct Round {
    open: Vec<Blockage>,
    leaders: HashMap<Partition, HostPort>,
    still_hanging: BTreeSet<(Partition, i64)>,
    skipped: BTreeSet<Partition>,
    /// Why the first was skipped.
    cause: Option<String>,
}

impl Round {
    fn skip(&mut self, partitions: &[Partition], cause: impl ToString) {
        self.skipped.extend(partitions.iter().cloned());
        self.cause.get_or_insert_with(|| cause.to_string());
    }
}

impl Scanner {
    pub fn new(inspector: Inspector, reporter: Arc<Reporter>, pace: Scan) -> Self {
        Self {
            inspector,
            reporter,
            pace,
            hanging: BTreeMap::new(),
        }
    }

    /// Each pass is reported only if it went otherwise than the last.
    pub async fn run(mut self) {
        let mut last = None;
        while let Some(interval) = self.pace.interval {
            self.reporter.await_login().await;
            let result = self.scan().await.map_err(|error| error.to_string());
            let gist = Some(result.clone().map(|(_, _, cause)| cause));
            let is_news = gist != last;
            match result {
                Ok((read, skipped, cause)) => self.reporter.scanned(read, skipped, cause, is_news),
                Err(why) => self.reporter.scan_failed(&why, is_news),
            }
            last = gist;
            sleep(interval).await;
        }
    }

    /// Gives how many partitions were read, how many were skipped, and why.
    async fn scan(&mut self) -> Result<(usize, usize, Option<String>), InspectionError> {
        let placements = self
            .inspector
            .connector
            .any()
            .await?
            .placements(None)
            .await?;
        let (total, mut round) = (placements.len(), Round::default());
        let mut led = Vec::new();
        for Placement {
            partition, leader, ..
        } in placements
        {
            match leader {
                Some(leader) => led.push((leader, partition)),
                None => round.skip(&[partition], "a partition has no leader"),
            }
        }
        for (leader, partitions) in by_leader(led) {
            let mut client = None;
            for some in partitions.chunks(PARTITIONS_PER_REQUEST) {
                match self.read(&mut client, &leader, some, &mut round).await {
                    Ok(open) => round.open.extend(open),
                    Err(error) => {
                        round.skip(&partitions, error);
                        break;
                    }
                }
                if round.open.len() >= BATCH {
                    self.check(&mut round).await?;
                }
            }
        }
        self.check(&mut round).await?;
        self.hanging.retain(|key, blockage| {
            let stays = round.still_hanging.contains(key) || round.skipped.contains(&key.0);
            if !stays {
                self.reporter.hanging_ended(blockage);
            }
            stays
        });
        self.reporter.set_hanging(self.hanging.len());
        Ok((
            total - round.skipped.len(),
            round.skipped.len(),
            round.cause,
        ))
    }

    /// One request, and the pause that it has earned.
    async fn read(
        &self,
        client: &mut Option<Client>,
        leader: &HostPort,
        partitions: &[Partition],
        round: &mut Round,
    ) -> Result<Vec<Blockage>, ClientError> {
        let client = match client.take().filter(Client::is_fresh) {
            Some(fresh) => client.insert(fresh),
            None => client.insert(self.inspector.connector.connect(leader.clone()).await?),
        };
        let mut found = Vec::new();
        for (partition, answer) in client.blockages(partitions).await? {
            match answer {
                Ok(open) if open.is_empty() => {}
                Ok(open) => {
                    round.leaders.insert(partition, leader.clone());
                    found.extend(open);
                }
                Err(ClientError::Broker(_, error)) => round.skip(&[partition], error),
                Err(error) => return Err(error),
            }
        }
        let share = partitions.len() as f64 / f64::from(self.pace.partitions_per_second.get());
        sleep(Duration::from_secs_f64(share)).await;
        Ok(found)
    }

    /// A coordinator forgets a partition only after its marker is written. So one that no
    /// coordinator claims, and that is still open after that, hangs.
    async fn check(&mut self, round: &mut Round) -> Result<(), InspectionError> {
        let (mut open, mut accounts) = (std::mem::take(&mut round.open), Vec::<Account>::new());
        for pause in [Duration::ZERO, PAUSE] {
            if open.is_empty() {
                return Ok(());
            }
            sleep(pause).await;
            accounts = self.inspector.accounts(&open).await?;
            open.retain(|it| !it.is_claimed(&accounts));
            let still_open = self.read_again(&open, round).await?;
            open.retain(|it| still_open.contains(&it.key()));
        }
        if !open.is_empty() {
            self.inspector.check_sight(false).await?;
        }
        for blockage in open {
            let key = blockage.key();
            if !self.hanging.contains_key(&key) && self.hanging.len() < MAX_HANGING {
                let id = blockage.owner(&accounts).map(|(id, _)| id);
                self.reporter.set_hanging(self.hanging.len() + 1);
                self.reporter.hanging(&blockage, id);
                self.hanging.insert(key.clone(), blockage);
            }
            round.still_hanging.insert(key);
        }
        Ok(())
    }

    async fn read_again(
        &self,
        open: &[Blockage],
        round: &mut Round,
    ) -> Result<BTreeSet<(Partition, i64)>, ClientError> {
        let partitions: BTreeSet<_> = open.iter().map(|it| it.partition.clone()).collect();
        let led = partitions
            .into_iter()
            .filter_map(|it| Some((round.leaders.get(&it)?.clone(), it)));
        let mut keys = BTreeSet::new();
        for (leader, partitions) in by_leader(led) {
            let mut client = None;
            for some in partitions.chunks(PARTITIONS_PER_REQUEST) {
                let found = self.read(&mut client, &leader, some, round).await?;
                keys.extend(found.iter().map(Blockage::key));
            }
        }
        Ok(keys)
    }
}

fn by_leader(
    led: impl IntoIterator<Item = (HostPort, Partition)>,
) -> BTreeMap<HostPort, Vec<Partition>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (leader, partition) in led {
        groups.entry(leader).or_default().push(partition);
    }
    groups
}
