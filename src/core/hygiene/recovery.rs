//! Tells a producer that recovers from an error from one that only gives a producer id as it starts.
//!
//! A recovery skips every check. While a transaction is open, the broker compares only the producer id, so
//! a zombie's recovery would abort its successor's transaction.

use super::holder::Holder;
use super::{Description, Ledger, StartKind};
use crate::base::{Epoch, LruTable, Producer, ProducerId, TransactionalId};

/// What @platformatic/kafka and kafka-go send when they have no producer id.
const NOBODY: Producer = Producer {
    id: ProducerId(0),
    epoch: Epoch(0),
};
/// At this epoch a coordinator gives the id a new producer id.
const LAST_EPOCH: Epoch = Epoch(i16::MAX - 1);

/// Digests of the ids and producer ids for which a broker has lately answered INVALID_PRODUCER_ID_MAPPING.
pub(super) type Expired = LruTable<u64, (), 10_000>;

/// What the coordinator says of an id, for a decision that the ledger cannot make alone.
#[derive(Clone, Debug)]
pub enum Word {
    NotAsked,
    Said(Box<Description>),
    /// It cannot be asked, or did not answer in time.
    Unavailable,
}

impl Holder {
    /// Whether another producer has had the id since `claimed`, which has the holder's producer id. One that
    /// lost the answer with its new epoch is behind too, but nobody has then written with that epoch.
    fn has_succeeded(&self, claimed: Producer) -> bool {
        let open = self.transaction.as_ref().map(|_| self.producer);
        let mut later = [self.started_as, self.wrote_as, open].into_iter().flatten();
        later.any(|own| own.id == claimed.id && own.epoch > claimed.epoch)
    }
}

impl Ledger {
    /// What a start is that gives `claimed` as its producer. `None` if the coordinator must first be asked.
    pub fn start_kind(
        &self,
        id: Option<&TransactionalId>,
        claimed: Option<Producer>,
        word: &Word,
    ) -> Option<StartKind> {
        let Some(claimed) = claimed else {
            return Some(StartKind::Fresh);
        };
        let on_trust = match claimed {
            NOBODY => StartKind::Fresh,
            _ => StartKind::Recovery,
        };
        let Some(id) = id else { return Some(on_trust) };
        let is_zombie = self.update(id, |record| {
            let holder = record.holder.as_deref();
            let holder = holder.filter(|holder| holder.producer.id == claimed.id)?;
            Some(holder.has_succeeded(claimed))
        });
        let description = match (is_zombie.flatten(), word) {
            (Some(true), _) => return Some(StartKind::Zombie),
            (Some(false), _) => return Some(StartKind::Recovery),
            (None, Word::NotAsked) => return None,
            (None, Word::Unavailable) => return Some(on_trust),
            (None, Word::Said(description)) => description,
        };
        let Some(current) = description.producer else {
            let key = self.expired.digest((id, claimed.id));
            let has_expired = self.expired.lock().contains(&key);
            return Some(if has_expired {
                StartKind::Recovery
            } else {
                StartKind::Fresh
            });
        };
        let is_later = current.id != claimed.id || current.epoch > claimed.epoch;
        Some(if current.id != claimed.id && claimed.epoch < LAST_EPOCH {
            // The broker will refuse it.
            StartKind::Fresh
        } else if is_later && description.is_ongoing() {
            StartKind::Zombie
        } else {
            StartKind::Recovery
        })
    }

    /// A broker has told `producer` that the id no longer has its producer id, as when the id has expired.
    /// Its recovery is then a real one, though nobody remembers it.
    pub fn note_expiry(&self, id: &TransactionalId, producer: Producer) {
        self.expired
            .lock()
            .put(self.expired.digest((id, producer.id)), ());
    }
}
