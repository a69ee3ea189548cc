//! What the load's clients were told, and what they read.

use std::collections::BTreeMap;

use testbed::Record;

pub const PARTITIONS: u16 = 3;

/// How a round ended. In a round a producer writes its name and the round's number to every
/// partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Acknowledged, and committed if it was a transaction.
    Kept,
    AbortedOnPurpose,
    /// Aborted after an error.
    Failed,
}

/// Each producer's rounds, by number.
pub type Written = BTreeMap<String, Vec<Fate>>;

#[derive(Debug, Default)]
pub struct Journal {
    pub written: Written,
    /// What each consumer has read and committed the offsets of.
    pub read: BTreeMap<String, Vec<Record>>,
    /// The error behind each transaction that failed.
    pub failures: Vec<String>,
}

impl Journal {
    pub fn count(&self, fate: Fate) -> usize {
        let fates = self.written.values().flatten();
        fates.filter(|it| **it == fate).count()
    }
}

pub fn value(producer: &str, round: usize) -> String {
    format!("{producer} {round}")
}

/// The rounds that a producer's records in one partition belong to, in the order they were read.
pub fn rounds(records: &[Record], producer: &str, partition: u16) -> Vec<usize> {
    let records = records
        .iter()
        .filter(|it| it.partition == i32::from(partition));
    let numbers = records.filter_map(|it| it.value.strip_prefix(producer)?.strip_prefix(' '));
    numbers.map(|number| number.parse().unwrap()).collect()
}
