//! Keeps the id table from filling. It never forgets an open transaction, or a producer that is at
//! work.

use std::iter::repeat_n;
use std::time::Duration;

use super::IdTable;
use crate::base::{Moment, TransactionalId, shrink};

/// The broker's default for `transactional.id.expiration.ms`.
const FORGET_AFTER: Duration = Duration::from_secs(7 * 86_400);

impl IdTable {
    /// Visits every id, so call it only every few seconds.
    pub fn evict(&self, now: Moment) {
        self.retire_idle_holders(now);
        self.forget_unused_ids(now);
        shrink(&self.entries);
        self.known.shrink();
    }

    /// Keeps only that the cluster has the id, unless the id is in use or has changed hands.
    pub fn retire_if_uncontested(&self, id: &TransactionalId, now: Moment) {
        self.entries.remove_if(id, |id, entry| {
            let retires = entry.takeovers().is_none() && entry.is_idle(now);
            if retires {
                self.retire(id, entry);
            }
            retires
        });
    }

    /// Idle holders may have a tenth of the table. A producer that returns after its entry has gone
    /// is treated like one that started before the proxy did.
    fn retire_idle_holders(&self, now: Moment) {
        let mut idle = Vec::new();
        self.update_all(|id, entry| {
            if let Some(holder) = entry.holder_mut() {
                holder.expire_transaction(now);
            }
            entry.drop_old_answers(now);
            if entry.is_idle(now) {
                idle.extend(repeat_n(entry.last_used(), id.slots()));
            }
        });
        let excess = idle.len().saturating_sub(self.entry_slots.limit() / 10);
        let Some(mut cutoff) = Cutoff::new(idle, excess, now) else {
            return;
        };
        self.entries.retain(|id, entry| {
            let retires = entry.is_idle(now) && cutoff.takes(entry.last_used(), id.slots());
            if retires {
                self.retire(id, entry);
            }
            !retires
        });
    }

    /// Forgets the ids that the broker has forgotten, and enough others to leave a tenth of the
    /// table free.
    fn forget_unused_ids(&self, now: Moment) {
        let limit = self.id_slots.limit();
        let excess = self
            .id_slots
            .used()
            .saturating_sub(limit - limit.div_ceil(10));
        let last_uses = self
            .known
            .last_uses()
            .filter(|at| excess > 0 || now.since(*at) >= FORGET_AFTER);
        let Some(mut cutoff) = Cutoff::new(last_uses.collect(), excess, now) else {
            return;
        };
        self.known.retain(|last_used| {
            let forgets = cutoff.takes(last_used, 1);
            if forgets {
                self.id_slots.release(1);
            }
            !forgets
        });
    }
}

/// Picks the ids that were used longest ago.
struct Cutoff {
    last: Moment,
    /// How many slots may still be freed of the ids that were used at `last` itself.
    ties: usize,
}

impl Cutoff {
    /// `last_uses` has one moment for each slot. The cutoff takes the oldest `excess` of them, or
    /// all that are a week old if those are more. Gives `None` if it would take nothing.
    fn new(mut last_uses: Vec<Moment>, excess: usize, now: Moment) -> Option<Self> {
        let expired = last_uses
            .iter()
            .filter(|at| now.since(**at) >= FORGET_AFTER);
        let count = expired.count().max(excess).min(last_uses.len());
        let (older, last, _) = last_uses.select_nth_unstable(count.checked_sub(1)?);
        Some(Self {
            ties: 1 + older.iter().filter(|at| *at == last).count(),
            last: *last,
        })
    }

    fn takes(&mut self, last_used: Moment, slots: usize) -> bool {
        let is_tie = last_used == self.last && self.ties > 0;
        if is_tie {
            self.ties = self.ties.saturating_sub(slots);
        }
        is_tie || last_used < self.last
    }
}
