//! `changing_id`: an application whose id changes at each restart, and never comes back.
//!
//! A process id or an address in an id looks like any other number, so only this behaviour shows it.

use std::collections::VecDeque;

use super::Finding;
use crate::base::{Identity, LruTable, TransactionalId};
use crate::ids::IdTable;
use crate::shape;

/// So many of a stem's ids must have been left behind.
const ABANDONED: usize = 3;
/// The oldest ids are kept, because those are the first that a deploy of many instances replaces.
const KEPT: usize = 8;
const MAX_ID_BYTES: usize = 250;
/// Ordinals, partitions and Spring's counter stay below this, and a process id seldom does.
const ORDINALS: u32 = 100;

/// Some of the new ids of each principal and stem, the oldest first.
#[derive(Debug, Default)]
pub struct ChangingIds(LruTable<u64, VecDeque<TransactionalId>, 10_000>);

impl ChangingIds {
    pub fn note_new_id(
        &self,
        ids: &IdTable,
        client: &Identity,
        id: &TransactionalId,
    ) -> Option<Finding> {
        if id.as_str().len() > MAX_ID_BYTES {
            return None;
        }
        let stem = shape::stem(id.as_str());
        let (key, mut stems) = (self.0.digest((&client.principal, &stem)), self.0.lock());
        let earlier = stems.get_or_insert_mut(key, VecDeque::new);
        if earlier.iter().any(|earlier| differ_in_ordinal(earlier, id)) {
            return None;
        }
        let (mut abandoned, mut returned) = (0, false);
        for earlier in &*earlier {
            let state = ids.update(earlier, |entry| {
                let holder = entry.holder()?;
                let is_connected = holder.liveness().any_open_connection().is_some()
                    || holder.is_connected_elsewhere();
                Some((is_connected, holder.is_first_of_its_id()))
            });
            // The id table retires a holder that has been gone for long.
            let (is_connected, is_first) = state.flatten().unwrap_or((false, true));
            abandoned += usize::from(!is_connected);
            returned |= !is_first;
        }
        // An id that came back once, as a restarted container's does, must not hide the rest for
        // good.
        if returned {
            earlier.clear();
        }
        if earlier.len() < KEPT {
            earlier.push_back(id.clone());
        }
        (abandoned >= ABANDONED && !returned).then_some(Finding::ChangingId { stem })
    }
}

/// Whether two ids differ only in a small number at their ends, as those of a StatefulSet do.
pub fn differ_in_ordinal(one: &TransactionalId, other: &TransactionalId) -> bool {
    fn before_ordinal(id: &TransactionalId) -> Option<&str> {
        let (name, digits) = shape::split_counter(id.as_str());
        let number: u32 = digits.parse().ok()?;
        (number < ORDINALS).then_some(name)
    }
    before_ordinal(one).is_some_and(|name| before_ordinal(other) == Some(name))
}
