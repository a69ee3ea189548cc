//! The tables that all connections share.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwap;
use dashmap::{DashMap, Entry};
use parking_lot::Mutex;

use super::budget::Budgets;
use super::dormant::Dormant;
use super::family::Families;
use super::holder::Holder;
use super::pacer::Pacer;
use super::presence::Presence;
use super::record::Record;
use super::recovery::Expired;
use super::room::Slots;
use super::sharing::Sharing;
use super::watch::Watch;
use super::{Caller, Link, Moment, Room, Scope};
use crate::base::{Identity, Principal, Stamp, TransactionalId};
use crate::policy::{MatchedRule, Policy, PolicyHash};

/// Many, so that tidying one never holds a connection up for long.
pub(super) const SHARDS: usize = 256;
/// A record takes one more slot for each this many bytes, so that long ids cannot break the bound.
const BYTES_PER_SLOT: usize = 256;

#[derive(Debug)]
pub struct Ledger {
    pub(super) policy: ArcSwap<Policy>,
    pub(super) overrides: ArcSwap<Vec<Scope>>,
    /// An id is in one of these two. It moves between them under the lock of its record's shard.
    pub(super) records: DashMap<TransactionalId, Box<Record>>,
    pub(super) dormant: Dormant,
    /// Each lasts as long as a connection or a holder refers to it.
    pub(super) presences: DashMap<Identity, Arc<Presence>>,
    pub(super) budgets: Mutex<Budgets>,
    pub(super) aborts: Mutex<Pacer>,
    pub(super) families: Families,
    pub(super) expired: Expired,
    /// Ids that may have an open transaction, under the policy of the last sweep.
    pub(super) watched: Mutex<(Vec<Watch>, PolicyHash)>,
    /// Those that the next sweep adds to them.
    pub(super) newly_watched: Mutex<Vec<Watch>>,
    pub(super) last_sweep: Stamp,
    pub(super) last_relayed: Mutex<Option<Moment>>,
    /// When the proxy last found that it had not been running, or not been accepting.
    pub(super) last_stall: Stamp,
    /// The same for single sources, which were at their limit of connections.
    pub(super) turned_away: Mutex<HashMap<IpAddr, Moment>>,
    pub(super) ids: Slots,
    pub(super) holders: Slots,
    pub(super) identities: Slots,
    open_transactions: AtomicUsize,
    /// `None` for a proxy that is alone.
    pub(super) sharing: Option<Sharing>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub tracked_ids: usize,
    pub holders: usize,
    pub open_transactions: usize,
    /// Requests that passed untracked, for want of room in each table.
    pub id_overflows: u64,
    pub holder_overflows: u64,
    pub budget_overflows: u64,
}

pub(super) fn slots(id: &TransactionalId) -> usize {
    1 + id.as_str().len() / BYTES_PER_SLOT
}

impl Ledger {
    pub fn new(policy: Arc<Policy>, room: Room) -> Self {
        Self {
            policy: ArcSwap::new(policy),
            overrides: ArcSwap::default(),
            records: DashMap::with_shard_amount(SHARDS),
            dormant: Dormant::new(),
            presences: DashMap::with_shard_amount(SHARDS),
            budgets: Mutex::new(Budgets::new(room.budgets)),
            aborts: Mutex::default(),
            families: Families::default(),
            expired: Expired::default(),
            watched: Mutex::default(),
            newly_watched: Mutex::default(),
            last_sweep: Stamp::default(),
            last_relayed: Mutex::default(),
            last_stall: Stamp::default(),
            turned_away: Mutex::default(),
            ids: Slots::new(room.ids),
            holders: Slots::new(room.holders),
            identities: Slots::new(room.holders),
            open_transactions: AtomicUsize::new(0),
            sharing: None,
        }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.load_full()
    }

    /// Holders and budgets stay. Each [`MatchedRule`] is renewed when it is next needed.
    pub fn set_policy(&self, policy: Arc<Policy>) {
        self.policy.store(policy);
    }

    pub fn ruling(&self, client: &Identity, id: Option<&TransactionalId>) -> MatchedRule {
        self.policy.load().matched_rule(client, id)
    }

    pub(super) fn is_outdated(&self, ruling: &MatchedRule) -> bool {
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

    pub(super) fn presence(&self, identity: Identity) -> Arc<Presence> {
        if let Some(known) = self.presences.get(&identity) {
            return Arc::clone(&known);
        }
        let before_login = (identity.principal != Principal::Anonymous).then(|| {
            self.presence(Identity {
                principal: Principal::Anonymous,
                ..identity.clone()
            })
        });
        match self.presences.entry(identity.clone()) {
            Entry::Occupied(entry) => Arc::clone(entry.get()),
            Entry::Vacant(entry) => {
                let shared = self.identities.claim(1);
                let reach = (shared, self.sharing.is_some());
                let presence = Arc::new(Presence::new(identity, reach, before_login));
                if shared {
                    entry.insert(Arc::clone(&presence));
                }
                presence
            }
        }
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
            tracked_ids: self.ids.used(),
            holders: self.holders.used(),
            open_transactions: self.open_transactions.load(Relaxed),
            id_overflows: self.ids.overflows(),
            holder_overflows: self.holders.overflows() + self.identities.overflows(),
            budget_overflows: self.budgets.lock().overflows,
        }
    }

    /// Changes an id's record, if it has one.
    pub(super) fn update<T>(
        &self,
        id: &TransactionalId,
        edit: impl FnOnce(&mut Record) -> T,
    ) -> Option<T> {
        let mut record = self.records.get_mut(id)?;
        Some(self.change(id, &mut record, edit))
    }

    /// Changes an id's record, or a blank one. A record is kept only if it then says something,
    /// so an id that the proxy or the broker refuses takes no room.
    pub(super) fn upsert<T>(&self, id: &TransactionalId, edit: impl FnOnce(&mut Record) -> T) -> T {
        match self.records.entry(id.clone()) {
            Entry::Occupied(mut entry) => {
                let result = self.change(id, entry.get_mut(), edit);
                if !entry.get().is_worth_keeping() {
                    self.retire(id, entry.get());
                    entry.remove();
                }
                result
            }
            Entry::Vacant(entry) => {
                let last_used = self.dormant.take(id);
                let mut record = Record {
                    known: last_used.is_some(),
                    last_used: last_used.unwrap_or_default(),
                    ..Record::default()
                };
                let result = edit(&mut record);
                let keeps = record.is_worth_keeping();
                if last_used.is_some() || (keeps || record.known) && self.ids.claim(1) {
                    if keeps && self.holders.claim(slots(id)) {
                        self.account(id, false, &mut record);
                        entry.insert(Box::new(record));
                    } else {
                        self.put_to_sleep(id, &record);
                    }
                }
                result
            }
        }
    }

    /// For a record that is about to be removed.
    pub(super) fn retire(&self, id: &TransactionalId, record: &Record) {
        self.holders.release(slots(id));
        self.put_to_sleep(id, record);
    }

    fn put_to_sleep(&self, id: &TransactionalId, record: &Record) {
        if !(record.known && self.dormant.insert(id, record.last_used)) {
            self.ids.release(1);
        }
    }

    pub(super) fn change<T>(
        &self,
        id: &TransactionalId,
        record: &mut Record,
        edit: impl FnOnce(&mut Record) -> T,
    ) -> T {
        let was_open = record.opened_at().is_some();
        let result = edit(record);
        self.account(id, was_open, record);
        result
    }

    fn account(&self, id: &TransactionalId, was_open: bool, record: &mut Record) {
        match (was_open, record.opened_at().is_some()) {
            (false, true) => self.open_transactions.fetch_add(1, Relaxed),
            (true, false) => self.open_transactions.fetch_sub(1, Relaxed),
            _ => 0,
        };
        if !record.watched && record.wants_watching() {
            record.watched = true;
            self.newly_watched.lock().push(Watch::new(id, record));
        }
    }
}
