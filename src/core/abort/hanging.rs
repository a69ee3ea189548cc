//! Hanging transactions: open on a partition, with no coordinator that will ever end them there.

use super::Description;
use crate::base::{Partition, Producer, TransactionalId};

/// An open transaction as the leader of one partition gives it in DescribeProducers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionTransaction {
    pub partition: Partition,
    pub producer: Producer,
    /// `read_committed` consumers get no further than this offset.
    pub start_offset: i64,
    /// A change in this shows a write between two looks.
    pub last_sequence: i32,
    /// The timestamp of the last record, which a producer may set as it likes.
    pub last_timestamp_ms: i64,
    /// The coordinator epoch of the last marker for this producer id, or -1.
    pub coordinator_epoch: i32,
}

/// A transactional id, with its coordinator's description.
pub type DescribedId = (TransactionalId, Description);

/// A transaction that no coordinator claims, with the id that has its producer id, if any id does.
pub type HangingTransaction = (PartitionTransaction, Option<TransactionalId>);

impl PartitionTransaction {
    /// A key that stays the same for as long as the transaction is open.
    pub fn key(&self) -> (Partition, i64) {
        (self.partition.clone(), self.start_offset)
    }

    /// Finds the id that now has this transaction's producer id.
    pub fn owner<'a>(&self, ids: &'a [DescribedId]) -> Option<&'a DescribedId> {
        ids.iter().find(|(_, description)| {
            description
                .producer
                .is_some_and(|producer| producer.id == self.producer.id)
        })
    }

    /// Whether a coordinator is going to write a marker on this partition. A marker ends whatever
    /// its producer id has open, so the epoch does not matter.
    pub fn is_claimed(&self, ids: &[DescribedId]) -> bool {
        let owner = self.owner(ids);
        owner.is_some_and(|(_, description)| description.partitions.contains(&self.partition))
    }
}
