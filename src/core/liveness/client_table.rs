//! Finds the activity of a client by its identity, so that all of the client's connections share
//! it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use dashmap::{DashMap, Entry};

use super::client::ClientActivity;
use crate::base::{Identity, Principal, Slots, shards_for, shrink};

#[derive(Debug)]
pub struct ClientTable {
    clients: DashMap<Identity, Arc<Leased>>,
    slots: Slots,
    is_bypassed: AtomicBool,
}

#[derive(Debug)]
struct Leased {
    activity: ClientActivity,
    leases: AtomicU32,
}

/// Keeps one identity in the table. Each connection has a lease, and so does each holder.
#[derive(Debug)]
pub struct ClientLease(Arc<Leased>);

impl ClientTable {
    pub fn new(limit: usize) -> Self {
        Self {
            clients: DashMap::with_shard_amount(shards_for(limit)),
            slots: Slots::new(limit),
            is_bypassed: AtomicBool::new(false),
        }
    }

    /// Has each lease given as by a full table, at no cost. This is for a replay, which knows when a
    /// client's other connections cannot matter.
    pub fn set_bypassed(&self, is_bypassed: bool) {
        self.is_bypassed.store(is_bypassed, Ordering::Relaxed);
    }

    /// A full table gives a lease on an activity that no other connection can find.
    pub fn lease(&self, identity: Identity) -> ClientLease {
        if self.is_bypassed.load(Ordering::Relaxed) {
            let activity = ClientActivity::new(identity, false, None);
            return ClientLease::new(&Leased::new(activity));
        }
        if let Some(known) = self.clients.get(&identity) {
            return ClientLease::new(&known);
        }
        let before_login = (identity.principal != Principal::Anonymous).then(|| {
            self.lease(Identity {
                principal: Principal::Anonymous,
                ..identity.clone()
            })
        });
        match self.clients.entry(identity.clone()) {
            Entry::Occupied(entry) => ClientLease::new(entry.get()),
            Entry::Vacant(entry) => {
                let has_room = self.slots.claim(1);
                let activity = ClientActivity::new(identity, has_room, before_login);
                let leased = Leased::new(activity);
                let lease = ClientLease::new(&leased);
                if has_room {
                    entry.insert(leased);
                }
                lease
            }
        }
    }

    pub fn has(&self, is_wanted: impl Fn(&Identity) -> bool) -> bool {
        self.clients.iter().any(|client| is_wanted(client.key()))
    }

    pub fn overflows(&self) -> u64 {
        self.slots.overflows()
    }

    /// Removes the identities that have no lease.
    pub fn evict(&self) {
        self.clients.retain(|_, client| {
            let is_leased = client.leases.load(Ordering::Acquire) > 0;
            if !is_leased {
                self.slots.release(1);
            }
            is_leased
        });
        shrink(&self.clients);
    }
}

impl Leased {
    fn new(activity: ClientActivity) -> Arc<Self> {
        let leases = AtomicU32::new(0);
        Arc::new(Self { activity, leases })
    }
}

impl ClientLease {
    fn new(leased: &Arc<Leased>) -> Self {
        leased.leases.fetch_add(1, Ordering::AcqRel);
        Self(Arc::clone(leased))
    }

    pub(super) fn is_same_client(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Clone for ClientLease {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for ClientLease {
    fn drop(&mut self) {
        self.0.leases.fetch_sub(1, Ordering::AcqRel);
    }
}

impl Deref for ClientLease {
    type Target = ClientActivity;

    fn deref(&self) -> &ClientActivity {
        &self.0.activity
    }
}
