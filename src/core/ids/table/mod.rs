//! The table of transactional ids, which all sessions share.

mod eviction;

use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::{DashMap, Entry};
use parking_lot::Mutex;

use super::IdEntry;
use super::known::KnownIds;
use crate::base::{Moment, Slots, TransactionalId, shards_for};
use crate::peers::ReplicaId;

#[derive(Clone, Copy, Debug)]
pub struct TableLimits {
    /// How many transactional ids are known, with an entry or without.
    pub ids: usize,
    /// How many ids have an entry. The table of clients has the same limit.
    pub holders: usize,
    pub budgets: usize,
}

impl TableLimits {
    /// Limits every table to `count` entries.
    pub fn of(count: usize) -> Self {
        Self {
            ids: count,
            holders: count,
            budgets: count,
        }
    }
}

/// An overflow is a request that passed untracked because a table was full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableStats {
    pub tracked_ids: usize,
    pub holders: usize,
    pub open_transactions: usize,
    pub id_overflows: u64,
    pub holder_overflows: u64,
    pub budget_overflows: u64,
}

/// An id that the sweep must look at, until it is put on the list under a later `number`.
#[derive(Debug)]
pub struct WatchedId {
    pub id: TransactionalId,
    pub number: u32,
}

/// An id is either in `entries` or in `known`. It moves between them under the lock of its entry's
/// shard.
///
/// The closures that the methods take run under that lock, so they must not use the table
/// themselves.
#[derive(Debug)]
pub struct IdTable {
    entries: DashMap<TransactionalId, Box<IdEntry>>,
    known: KnownIds,
    replica: Option<ReplicaId>,
    id_slots: Slots,
    entry_slots: Slots,
    open_transactions: AtomicUsize,
    newly_watched: Mutex<Vec<WatchedId>>,
}

impl IdTable {
    /// `replica` is `None` for a proxy that runs alone.
    pub fn new(limits: TableLimits, replica: Option<ReplicaId>) -> Self {
        Self {
            replica,
            entries: DashMap::with_shard_amount(shards_for(limits.holders)),
            known: KnownIds::new(limits.ids),
            id_slots: Slots::new(limits.ids),
            entry_slots: Slots::new(limits.holders),
            open_transactions: AtomicUsize::new(0),
            newly_watched: Mutex::default(),
        }
    }

    /// Notes that the cluster already has this id. Gives false if that was known.
    pub fn learn(&self, id: &TransactionalId, now: Moment) -> bool {
        self.upsert(id, |entry| {
            let is_news = !entry.is_known();
            entry.note_use(now);
            is_news
        })
    }

    pub fn is_known(&self, id: &TransactionalId) -> bool {
        self.upsert(id, |entry| entry.is_known())
    }

    /// Changes an id's entry, if it has one.
    pub fn update<T>(
        &self,
        id: &TransactionalId,
        edit: impl FnOnce(&mut IdEntry) -> T,
    ) -> Option<T> {
        let mut entry = self.entries.get_mut(id)?;
        Some(self.change(id, &mut entry, edit))
    }

    /// Changes an id's entry, or a blank one. An entry is kept only if it then says something, so
    /// an id that the proxy or the broker refuses takes no room.
    pub fn upsert<T>(&self, id: &TransactionalId, edit: impl FnOnce(&mut IdEntry) -> T) -> T {
        self.try_upsert(id, edit).0
    }

    /// Does what [`IdTable::upsert`] does, and also says whether the table now has the entry.
    pub fn try_upsert<T>(
        &self,
        id: &TransactionalId,
        edit: impl FnOnce(&mut IdEntry) -> T,
    ) -> (T, bool) {
        match self.entries.entry(id.clone()) {
            Entry::Occupied(mut place) => {
                let result = self.change(id, place.get_mut(), edit);
                let is_kept = place.get().is_worth_keeping();
                if !is_kept {
                    self.retire(id, place.get());
                    place.remove();
                }
                (result, is_kept)
            }
            Entry::Vacant(place) => {
                let last_used = self.known.take(id);
                let mut entry = IdEntry::new(last_used, self.replica);
                let result = edit(&mut entry);
                let is_wanted = entry.is_worth_keeping();
                let has_id_slot = last_used.is_some()
                    || (is_wanted || entry.is_known()) && self.id_slots.claim(1);
                let is_kept = has_id_slot && is_wanted && self.entry_slots.claim(id.slots());
                if is_kept {
                    self.account(id, false, &mut entry);
                    place.insert(Box::new(entry));
                } else if has_id_slot {
                    self.keep_as_known(id, &entry);
                }
                (result, is_kept)
            }
        }
    }

    /// Changes every entry. This is for a thread that may block.
    pub fn update_all(&self, mut edit: impl FnMut(&TransactionalId, &mut IdEntry)) {
        for mut place in self.entries.iter_mut() {
            let (id, entry) = place.pair_mut();
            self.change(id, entry, |entry| edit(id, entry));
        }
    }

    /// Reads every entry. This is for a thread that may block.
    pub fn filter_map<T>(
        &self,
        mut read: impl FnMut(&TransactionalId, &IdEntry) -> Option<T>,
    ) -> impl Iterator<Item = T> {
        self.entries
            .iter()
            .filter_map(move |place| read(place.key(), place.value()))
    }

    /// Gives the ids that have opened a transaction since the last call, and were not being
    /// watched.
    pub fn take_newly_watched(&self) -> Vec<WatchedId> {
        mem::take(&mut *self.newly_watched.lock())
    }

    /// Leaves out the overflows of the tables of clients and budgets.
    pub fn stats(&self) -> TableStats {
        TableStats {
            tracked_ids: self.id_slots.used(),
            holders: self.entry_slots.used(),
            open_transactions: self.open_transactions.load(Relaxed),
            id_overflows: self.id_slots.overflows(),
            holder_overflows: self.entry_slots.overflows(),
            budget_overflows: 0,
        }
    }

    /// Frees the slots of an entry that is about to be removed.
    fn retire(&self, id: &TransactionalId, entry: &IdEntry) {
        self.entry_slots.release(id.slots());
        self.keep_as_known(id, entry);
    }

    fn keep_as_known(&self, id: &TransactionalId, entry: &IdEntry) {
        if !(entry.is_known() && self.known.insert(id, entry.last_used())) {
            self.id_slots.release(1);
        }
    }

    fn change<T>(
        &self,
        id: &TransactionalId,
        entry: &mut IdEntry,
        edit: impl FnOnce(&mut IdEntry) -> T,
    ) -> T {
        let was_open = entry.counted_since().is_some();
        let result = edit(entry);
        self.account(id, was_open, entry);
        result
    }

    /// Keeps the count of open transactions and the sweep's list in step with a changed entry.
    fn account(&self, id: &TransactionalId, was_open: bool, entry: &mut IdEntry) {
        match (was_open, entry.counted_since().is_some()) {
            (false, true) => self.open_transactions.fetch_add(1, Relaxed),
            (true, false) => self.open_transactions.fetch_sub(1, Relaxed),
            _ => 0,
        };
        if let Some(number) = entry.start_watch() {
            let id = id.clone();
            self.newly_watched.lock().push(WatchedId { id, number });
        }
    }
}
