//! Tells a producer that recovers from an error from one that only gives a producer id as it
//! starts.
//!
//! A recovery skips every check. While a transaction is open, the broker compares only the producer
//! id, so a zombie's recovery would abort its successor's transaction.

use std::sync::Arc;

use super::InitKind;
use crate::abort::{DescribeResult, Description};
use crate::base::{Epoch, LruTable, Producer, ProducerId, TransactionalId};
use crate::ids::IdTable;

/// What @platformatic/kafka and kafka-go send when they have no producer id.
const NO_PRODUCER: Producer = Producer {
    id: ProducerId(0),
    epoch: Epoch(0),
};
/// At this epoch a coordinator gives the id a new producer id.
const LAST_EPOCH: Epoch = Epoch(i16::MAX - 1);

#[derive(Debug)]
pub struct Recoveries {
    ids: Arc<IdTable>,
    /// Digests of the ids and producer ids for which a broker has lately answered
    /// INVALID_PRODUCER_ID_MAPPING.
    expired: LruTable<u64, (), 10_000>,
}

impl Recoveries {
    pub fn new(ids: Arc<IdTable>) -> Self {
        let expired = LruTable::default();
        Self { ids, expired }
    }

    /// Classifies an InitProducerId that gives `claimed` as its producer. Gives `None` if the
    /// coordinator must first be asked.
    pub fn classify(
        &self,
        id: Option<&TransactionalId>,
        claimed: Option<Producer>,
        described: &DescribeResult,
    ) -> Option<InitKind> {
        let Some(claimed) = claimed else {
            return Some(InitKind::Fresh);
        };
        let on_trust = match claimed {
            NO_PRODUCER => InitKind::Fresh,
            _ => InitKind::Recovery,
        };
        let Some(id) = id else { return Some(on_trust) };
        let is_zombie = self.ids.update(id, |entry| {
            let holder = entry
                .holder()
                .filter(|holder| holder.producer().id == claimed.id)?;
            Some(holder.has_succeeded(claimed))
        });
        match (is_zombie.flatten(), described) {
            (Some(true), _) => Some(InitKind::Zombie),
            (Some(false), _) => Some(InitKind::Recovery),
            (None, DescribeResult::NotAsked) => None,
            (None, DescribeResult::Unavailable) => Some(on_trust),
            (None, DescribeResult::Described(description)) => {
                Some(self.classify_by(description, id, claimed))
            }
        }
    }

    fn classify_by(
        &self,
        description: &Description,
        id: &TransactionalId,
        claimed: Producer,
    ) -> InitKind {
        let Some(current) = description.producer else {
            let key = self.expired.digest((id, claimed.id));
            return match self.expired.lock().contains(&key) {
                true => InitKind::Recovery,
                false => InitKind::Fresh,
            };
        };
        let is_later = current.id != claimed.id || current.epoch > claimed.epoch;
        if current.id != claimed.id && claimed.epoch < LAST_EPOCH {
            // The broker will refuse the request.
            InitKind::Fresh
        } else if is_later && description.is_ongoing() {
            InitKind::Zombie
        } else {
            InitKind::Recovery
        }
    }

    /// Notes that a broker has told `producer` that the id no longer has its producer id, as when
    /// the id has expired. The producer's recovery is then a real one, though the coordinator
    /// does not remember it.
    pub fn note_expiry(&self, id: &TransactionalId, producer: Producer) {
        let key = self.expired.digest((id, producer.id));
        self.expired.lock().put(key, ());
    }
}
