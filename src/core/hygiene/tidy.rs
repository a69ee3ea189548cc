//! Keeps the tables from filling. An open transaction is never forgotten, nor a producer at work.

use std::hash::Hash;
use std::iter::repeat_n;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;

use super::ledger::slots;
use super::record::Record;
use super::{Ledger, Moment};

const DAY: Duration = Duration::from_secs(86_400);
/// The broker's default for the same.
const FORGET_AFTER: Duration = DAY.saturating_mul(7);
/// The broker looks for timed-out transactions every ten seconds.
const TIMEOUT_GRACE: Duration = Duration::from_secs(30);

impl Ledger {
    /// It visits every id, so it is for every few seconds.
    pub fn tidy(&self, now: Moment) {
        self.retire_idle_holders(now);
        self.forget_unused_ids(now);
        self.presences.retain(|_, presence| {
            let is_unused = Arc::strong_count(presence) == 1;
            if is_unused {
                self.identities.release(1);
            }
            !is_unused
        });
        self.budgets.lock().forget_full(now);
        shrink(&self.records);
        shrink(&self.dormant.last_used);
        shrink(&self.presences);
    }

    /// They may have a tenth of the table. One that returns after its record has gone is like one
    /// that started before the proxy did.
    fn retire_idle_holders(&self, now: Moment) {
        let mut idle = Vec::new();
        for mut entry in self.records.iter_mut() {
            let (id, record) = entry.pair_mut();
            self.change(id, record, |record| expire_transaction(record, now));
            if record.is_idle(now) {
                idle.extend(repeat_n(record.last_used, slots(id)));
            }
        }
        let excess = idle.len().saturating_sub(self.holders.limit / 10);
        if let Some(mut cull) = Cull::new(idle, excess, now) {
            self.records.retain(|id, record| {
                let retires = record.is_idle(now) && cull.takes(record.last_used, slots(id));
                if retires {
                    self.retire(id, record);
                }
                !retires
            });
        }
    }

    /// Also leaves a tenth of the table free, if it can.
    fn forget_unused_ids(&self, now: Moment) {
        let (limit, dormant) = (self.ids.limit, &self.dormant.last_used);
        let excess = self.ids.used().saturating_sub(limit - limit.div_ceil(10));
        let ages = dormant.iter().map(|entry| *entry.value());
        let ages = ages.filter(|at| excess > 0 || now.since(*at) >= FORGET_AFTER);
        if let Some(mut cull) = Cull::new(ages.collect(), excess, now) {
            dormant.retain(|_, last_used| {
                let forgets = cull.takes(*last_used, 1);
                if forgets {
                    self.ids.release(1);
                }
                !forgets
            });
        }
    }
}

/// Picks those that were used longest ago.
struct Cull {
    last: Moment,
    /// How many slots may still be freed of those that were used at `last` itself.
    ties: usize,
}

impl Cull {
    /// Of `excess` among `ages`, which has one for each slot, or of all that are a week old if those are more.
    fn new(mut ages: Vec<Moment>, excess: usize, now: Moment) -> Option<Self> {
        let expired = ages.iter().filter(|at| now.since(**at) >= FORGET_AFTER);
        let count = expired.count().max(excess).min(ages.len());
        let (older, last, _) = ages.select_nth_unstable(count.checked_sub(1)?);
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

/// The broker aborts a transaction at its timeout, and tells nobody.
fn expire_transaction(record: &mut Record, now: Moment) {
    if let Some(holder) = &mut record.holder {
        let lifetime = holder.timeout.unwrap_or(DAY) + TIMEOUT_GRACE;
        if (holder.transaction.as_ref()).is_some_and(|it| now.since(it.opened_at) > lifetime) {
            holder.forget_transaction(now);
        }
    }
}

/// Gives back the room that a flood took.
fn shrink<K: Eq + Hash, V>(table: &DashMap<K, V>) {
    if table.capacity() > 4_096 + 3 * table.len() {
        table.shrink_to_fit();
    }
}
