//! The tables that all connections share, and what keeps them within their bounds.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use dashmap::{DashMap, Entry};

use super::budget::{Bucket, Budgets};
use super::moment::Stamp;
use super::presence::Presence;
use super::record::{Holder, Record};
use super::{Caller, Link, Moment};
use crate::domain::{Identity, Principal, TransactionalId};
use crate::policy::{Policy, Ruling};
use crate::sync::lock;

/// Many, so that tidying one never holds a connection up for long.
const SHARDS: usize = 256;
/// An id takes one more slot for each this many bytes, so that long ids cannot break the bound.
const BYTES_PER_SLOT: usize = 256;
const MAX_BUDGETS: usize = 100_000;
const DAY: Duration = Duration::from_secs(86_400);
/// Unused ids are forgotten at the first of these ages, which is the broker's default for the same.
/// While the table is nearly full, each next age is tried.
const FORGET_AFTER: [Duration; 4] = [
    DAY.saturating_mul(7),
    DAY,
    Duration::from_secs(3_600),
    Duration::from_secs(60),
];
/// The broker looks for timed-out transactions every ten seconds.
const TIMEOUT_GRACE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Ledger {
    pub(super) policy: ArcSwap<Policy>,
    ids: DashMap<TransactionalId, Record>,
    /// Each lasts as long as a connection or a holder refers to it.
    presences: DashMap<Identity, Arc<Presence>>,
    pub(super) budgets: Mutex<Budgets>,
    pub(super) aborts: Mutex<Bucket>,
    /// Ids that may have an open transaction.
    pub(super) watched: Mutex<Vec<TransactionalId>>,
    pub(super) last_sweep: Stamp,
    /// When the proxy last found that it had not been running, or not been accepting.
    pub(super) last_stall: Stamp,
    max_slots: usize,
    slots: AtomicUsize,
    open_transactions: AtomicUsize,
    id_overflows: AtomicU64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub tracked_ids: usize,
    pub open_transactions: usize,
    /// Requests that passed untracked, for want of room in each table.
    pub id_overflows: u64,
    pub budget_overflows: u64,
}

fn slots(id: &TransactionalId) -> usize {
    1 + id.as_str().len() / BYTES_PER_SLOT
}

impl Ledger {
    pub fn new(policy: Arc<Policy>, max_tracked_ids: usize) -> Self {
        Self {
            policy: ArcSwap::new(policy),
            ids: DashMap::with_shard_amount(SHARDS),
            presences: DashMap::with_shard_amount(SHARDS),
            budgets: Mutex::new(Budgets::new(MAX_BUDGETS)),
            aborts: Mutex::default(),
            watched: Mutex::default(),
            last_sweep: Stamp::default(),
            last_stall: Stamp::default(),
            max_slots: max_tracked_ids,
            slots: AtomicUsize::new(0),
            open_transactions: AtomicUsize::new(0),
            id_overflows: AtomicU64::new(0),
        }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.load_full()
    }

    /// Holders and budgets stay. Each [`Ruling`] is renewed when it is next needed.
    pub fn set_policy(&self, policy: Arc<Policy>) {
        self.policy.store(policy);
    }

    pub(super) fn ruling(&self, client: &Identity, id: Option<&TransactionalId>) -> Ruling {
        self.policy.load().ruling(client, id)
    }

    pub(super) fn is_outdated(&self, ruling: &Ruling) -> bool {
        ruling.policy != self.policy.load().hash
    }

    pub(super) fn renew_ruling(&self, id: &TransactionalId, holder: &mut Holder) {
        if self.is_outdated(&holder.ruling) {
            holder.ruling = self.ruling(holder.identity(), Some(id));
        }
    }

    /// Counts a connection under an identity, until the caller leaves or closes.
    pub fn caller(&self, link: &Arc<Link>, identity: Identity, now: Moment) -> Caller {
        Caller::join(Arc::clone(link), self.presence(identity), now)
    }

    fn presence(&self, identity: Identity) -> Arc<Presence> {
        if let Some(known) = self.presences.get(&identity) {
            return Arc::clone(&known);
        }
        let before_login = (identity.principal != Principal::Anonymous).then(|| {
            self.presence(Identity {
                principal: Principal::Anonymous,
                ..identity.clone()
            })
        });
        if self.presences.len() >= self.max_slots {
            self.id_overflows.fetch_add(1, Relaxed);
            return Arc::new(Presence::new(identity, false, before_login));
        }
        let entry = self.presences.entry(identity.clone());
        Arc::clone(&entry.or_insert_with(|| Arc::new(Presence::new(identity, true, before_login))))
    }

    /// Notes an id that the cluster already has.
    pub fn learn_id(&self, id: &TransactionalId, now: Moment) {
        self.upsert(id, |record| {
            record.known = true;
            record.last_used = now;
        });
    }

    pub fn census(&self) -> Census {
        Census {
            tracked_ids: self.ids.len(),
            open_transactions: self.open_transactions.load(Relaxed),
            id_overflows: self.id_overflows.load(Relaxed),
            budget_overflows: lock(&self.budgets).overflows,
        }
    }

    /// Forgets what is no longer of use. It visits every id, so it is for every few seconds.
    pub fn tidy(&self, now: Moment) {
        for max_age in FORGET_AFTER {
            self.ids.retain(|id, record| {
                self.change(id, record, |record| expire_transaction(record, now));
                let keep = record.is_in_use() || now.since(record.last_used) < max_age;
                if !keep {
                    self.release(id);
                }
                keep
            });
            if self.slots.load(Relaxed) < self.max_slots - self.max_slots / 10 {
                break;
            }
        }
        self.presences
            .retain(|_, presence| Arc::strong_count(presence) > 1);
        lock(&self.budgets).forget_full(now);
    }

    /// Changes an id's record, if it has one.
    pub(super) fn update<T>(
        &self,
        id: &TransactionalId,
        edit: impl FnOnce(&mut Record) -> T,
    ) -> Option<T> {
        let mut record = self.ids.get_mut(id)?;
        Some(self.change(id, &mut record, edit))
    }

    /// Changes an id's record, or a blank one. A record is kept only if it then says something,
    /// so an id that the proxy or the broker refuses takes no room.
    pub(super) fn upsert<T>(&self, id: &TransactionalId, edit: impl FnOnce(&mut Record) -> T) -> T {
        let says_something = |record: &Record| record.known || record.is_in_use();
        match self.ids.entry(id.clone()) {
            Entry::Occupied(mut entry) => {
                let result = self.change(id, entry.get_mut(), edit);
                if !says_something(entry.get()) {
                    entry.remove();
                    self.release(id);
                }
                result
            }
            Entry::Vacant(entry) => {
                let mut record = Record::default();
                let result = edit(&mut record);
                if says_something(&record) && self.claim(id) {
                    self.account(id, false, &mut record);
                    entry.insert(record);
                }
                result
            }
        }
    }

    fn change<T>(
        &self,
        id: &TransactionalId,
        record: &mut Record,
        edit: impl FnOnce(&mut Record) -> T,
    ) -> T {
        let was_open = record.transaction().is_some();
        let result = edit(record);
        self.account(id, was_open, record);
        result
    }

    fn account(&self, id: &TransactionalId, was_open: bool, record: &mut Record) {
        match (was_open, record.transaction().is_some()) {
            (false, true) => self.open_transactions.fetch_add(1, Relaxed),
            (true, false) => self.open_transactions.fetch_sub(1, Relaxed),
            _ => 0,
        };
        if !record.watched && record.wants_watching() {
            record.watched = true;
            lock(&self.watched).push(id.clone());
        }
    }

    fn claim(&self, id: &TransactionalId) -> bool {
        if self.slots.fetch_add(slots(id), Relaxed) + slots(id) > self.max_slots {
            self.slots.fetch_sub(slots(id), Relaxed);
            self.id_overflows.fetch_add(1, Relaxed);
            return false;
        }
        true
    }

    fn release(&self, id: &TransactionalId) {
        self.slots.fetch_sub(slots(id), Relaxed);
    }
}

/// The broker aborts a transaction at its timeout, and tells nobody.
fn expire_transaction(record: &mut Record, now: Moment) {
    if let Some(holder) = &mut record.holder {
        let lifetime = holder.timeout.unwrap_or(DAY) + TIMEOUT_GRACE;
        holder
            .transaction
            .take_if(|transaction| now.since(transaction.opened_at) > lifetime);
    }
}
