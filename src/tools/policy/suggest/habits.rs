//! Judges the ids of one principal and stem by their history: whether they come back, or give way
//! to new ones.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fencepost_core::admission::InitRecord;
use fencepost_core::base::{Identity, TransactionalId};
use fencepost_core::findings::{Finding, differ_in_ordinal};
use fencepost_core::{explain, shape};

use super::timeline::Timeline;
use crate::observe::Explanation;
use crate::observe::audit::Starts;
use crate::tools::policy::playback::Request;

/// Fewer new ids than this with one stem are just as likely to be a first deploy.
const MIN_CHURN: u64 = 10;
/// A fleet that grows has new ids in a second wave and a third, but seldom in this many.
const MIN_WAVES: usize = 4;

#[derive(Default)]
pub(super) struct Habits {
    /// The new producer ids that the clients asked for, whether or not they got them.
    pub demand: Timeline,
    /// How many transactional ids were new to the cluster, and were granted.
    pub new_ids: u32,
    /// How many of those looked random only for a part that older ids share.
    fixed_names: u32,
    first_new_id: Option<TransactionalId>,
    /// A new id differed from the first in more than a StatefulSet's ordinal.
    has_other_names: bool,
    /// The proxy recognised a framework, whose ids change by design.
    is_frameworks: bool,
    granted_ids: usize,
    reuses: u64,
    /// The indexes of the ids that a later producer reused.
    reused_ids: Vec<usize>,
    /// The proxy recorded a `changing_id` finding.
    pub was_found_changing: bool,
    /// The clients that have a `producer_per_message` finding.
    pub per_message: Option<FoundClients>,
}

pub(super) struct FoundClients {
    pub example: Identity,
    pub sources: BTreeSet<IpAddr>,
}

/// What [`Habits`] needs to know of each id.
#[derive(Clone, Copy, Default)]
pub(super) struct IdHistory {
    /// The group's count of new names when this id was last granted.
    new_names_then: u32,
    was_asked_for: bool,
    was_granted: bool,
    was_reused: bool,
}

/// Returns whether a new producer started with an id that the cluster already had.
pub(super) fn reused(init: &InitRecord) -> bool {
    init.is_granted()
        && init.context.known
        && !init.request.is_recovering()
        && !init.context.by_holder
}

impl Habits {
    pub fn add(&mut self, request: &Request<'_>, ids: &mut [IdHistory]) {
        let init = &request.start.init;
        let Some(index) = request.start.id_index else {
            return self.demand.add(request.time);
        };
        let id = &mut ids[index];
        // A refused producer asks again and again for its one id.
        if !init.context.known && (!id.was_asked_for || id.was_granted && init.is_granted()) {
            self.demand.add(request.time);
        }
        id.was_asked_for = true;
        if !init.is_granted() {
            return;
        }
        self.is_frameworks |= init.context.framework.is_some();
        if let Some(new) = init.request.id.as_ref().filter(|_| !init.context.known) {
            self.new_ids = self.new_ids.saturating_add(1);
            self.fixed_names = (self.fixed_names).saturating_add(init.context.fixed_name.into());
            let first = self.first_new_id.get_or_insert_with(|| new.clone());
            self.has_other_names |= first != new && !differ_in_ordinal(first, new);
        }
        self.granted_ids += usize::from(!id.was_granted);
        (id.new_names_then, id.was_granted) = (self.new_names(), true);
        if reused(init) {
            self.reuses += 1;
            self.reused_ids.extend((!id.was_reused).then_some(index));
            id.was_reused = true;
        }
    }

    /// Returns the ids that look random but were reused. Pod names are left out, because a pod
    /// keeps its name when its container restarts and loses it at the next deploy.
    pub fn stable_ids<'a>(&self, starts: &'a Starts) -> impl Iterator<Item = &'a str> {
        let ids = self.reused_ids.iter().map(|index| starts.id(*index));
        ids.filter(|id| shape::random_part(id).is_some_and(|part| part.kind != shape::POD_SUFFIX))
    }

    /// Explains ids that got an exception because each was reused, if most of them were later
    /// replaced by a new id.
    pub fn succession(&self, starts: &Starts, ids: &[IdHistory]) -> Option<Explanation> {
        let replaced = self.reused_ids.iter().filter(|index| {
            ids[**index].new_names_then < self.new_names()
                && shape::random_part(starts.id(**index)).is_some()
        });
        let replaced = replaced.count();
        (replaced * 2 >= self.granted_ids && replaced > 0).then(|| {
            Explanation::new(
                "id_succession",
                "its ids look random and have an exception, since each came back; but then each \
                gave way to a new one, as if it lasted only as long as its process",
                "unless each is a tenant's, use the same transactional.id at every start, or its \
                next deploy will be refused",
            )
        })
    }

    /// A new id with a fixed name adds to the older ids, and does not replace them.
    fn new_names(&self) -> u32 {
        self.new_ids - self.fixed_names
    }

    /// Whether the new ids differ only as a StatefulSet's do, and the proxy has not seen them go.
    pub fn may_be_a_fleet(&self) -> bool {
        !self.has_other_names && !self.was_found_changing
    }

    /// Whether no new id had a random part of its own.
    pub fn has_fixed_names(&self) -> bool {
        self.new_ids > 0 && self.fixed_names == self.new_ids
    }

    /// Explains ids of this stem that are new at each start, however they look.
    pub fn turnover(&self, stem: &str) -> Option<Explanation> {
        if self.is_frameworks {
            return None;
        }
        let new_ids = u64::from(self.new_ids);
        // The log may go on to show that the proxy's finding came too soon.
        let is_found = self.was_found_changing && self.reuses * 2 <= new_ids;
        // A container that restarts keeps its pod's address, so an id may come back now and then.
        let is_in_waves = self.reuses * MIN_CHURN <= new_ids
            && self.has_other_names
            && self.demand.waves() >= MIN_WAVES;
        if is_found || is_in_waves {
            let stem = stem.to_owned();
            return Some(explain::finding(&Finding::ChangingId { stem }));
        }
        let is_churn = new_ids >= MIN_CHURN * (1 + self.reuses);
        is_churn.then(|| {
            Explanation::new(
                "id_churn",
                "its ids are new to the cluster and do not come back, as with a process id or a \
                counter in them",
                "unless this was its first deploy, use the same transactional.id at every start; \
                until then, limit it with transactional_id_rate",
            )
        })
    }
}
