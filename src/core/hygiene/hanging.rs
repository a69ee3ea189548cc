//! Hanging transactions: open on a partition, with no coordinator that will ever end them there.

use super::Description;
use crate::base::{Partition, Producer, TransactionalId};

/// A transaction as the leader of one partition sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blockage {
    pub partition: Partition,
    pub producer: Producer,
    /// `read_committed` consumers get no further.
    pub start_offset: i64,
    /// Only compared: it shows a write between two looks.
    pub last_sequence: i32,
    /// Of its last record, which a producer may set as it likes.
    pub last_timestamp_ms: i64,
    /// Of the last marker for this producer id, or -1.
    pub coordinator_epoch: i32,
}

/// A coordinator's account of an id whose producer id is on some partition.
pub type Account = (TransactionalId, Description);

/// One that no coordinator claims, with the id that has its producer id, if any does.
pub type Hanging = (Blockage, Option<TransactionalId>);

impl Blockage {
    /// The same for as long as the transaction is open.
    pub fn key(&self) -> (Partition, i64) {
        (self.partition.clone(), self.start_offset)
    }

    /// That of the id which now has its producer id.
    pub fn owner<'a>(&self, accounts: &'a [Account]) -> Option<&'a Account> {
        let is_owner = |it: &Description| it.producer.is_some_and(|it| it.id == self.producer.id);
        accounts
            .iter()
            .find(|(_, description)| is_owner(description))
    }

    /// Whether a coordinator is going to write a marker here. A marker ends whatever its producer
    /// id has open, so the epoch does not matter.
    pub fn is_claimed(&self, accounts: &[Account]) -> bool {
        let owner = self.owner(accounts);
        owner.is_some_and(|(_, description)| description.partitions.contains(&self.partition))
    }
}
