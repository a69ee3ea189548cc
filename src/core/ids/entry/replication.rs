//! Exports an id's entry to the other replicas, and applies theirs.

use std::cmp::Ordering;
use std::mem;
use std::sync::Arc;

use super::{EpochSource, IdEntry};
use crate::base::{Moment, TransactionalId};
use crate::ids::holder::Succession;
use crate::ids::takeovers::longest_pause;
use crate::liveness::ClientTable;
use crate::peers::message::{HolderUpdate, Message, TakeoverUpdate};
use crate::peers::{Peer, Peers, ReplicaId};
use crate::policy::ActivePolicy;

impl IdEntry {
    /// Whether this replica had seen something of the holder at the last export.
    pub fn was_exported(&self) -> bool {
        self.exported != 0
    }

    /// Adds what has changed since the last export to `messages`, or with `force`, the whole entry.
    pub fn export(
        &mut self,
        id: &TransactionalId,
        force: bool,
        now: Moment,
        messages: &mut Vec<Message>,
    ) {
        let Some(holder) = self.holder.as_deref() else {
            return;
        };
        let digest = holder.digest(now);
        if mem::replace(&mut self.exported, digest) != digest || force {
            messages.push(Message::Holder(Box::new(holder.export(id, force, now))));
        }
        let is_starting = self.in_flight.open_inits().next().is_some()
            || self
                .takeovers()
                .is_some_and(|takeovers| takeovers.awaits_retry(now));
        if is_starting {
            self.takeovers.get_or_insert_default();
        }
        if let Some(takeovers) = &mut self.takeovers {
            let update = takeovers.export(id, holder.identity(), is_starting, force, now);
            messages.extend(update.map(Message::Takeovers));
        }
    }

    /// Takes a peer's report of the holder. Gives true if the report made a new holder.
    pub fn apply_holder(
        &mut self,
        policy: &ActivePolicy,
        clients: &ClientTable,
        peers: &Peers,
        peer: &Arc<Peer>,
        update: &HolderUpdate,
        now: Moment,
    ) -> bool {
        self.note_use(now);
        let succession = self.holder().map(|holder| holder.succession(update, now));
        let (order, is_new) = match succession.unwrap_or(Succession::Successor) {
            Succession::Predecessor => return false,
            Succession::SameProcess(order) => (order, false),
            Succession::Successor => {
                let client = clients.lease(update.client.clone());
                let rule = policy.matched_rule(&update.client, Some(&update.id));
                let holder = self.replace_holder(
                    &update.id,
                    update.producer,
                    update
                        .started_as
                        .map_or(EpochSource::Running, |_| EpochSource::Started),
                    client,
                    rule,
                    update.since.at(now),
                );
                holder.set_first_seen(update.first_seen.at(now));
                (Ordering::Equal, true)
            }
        };
        if let Some((ended, commit)) = update.ended {
            for dry_run in &mut self.dry_runs {
                dry_run.note_remote_end(ended.at(now), commit);
            }
        }
        if let Some(holder) = self.holder_mut() {
            holder.apply(policy, peers, peer, update, order, now);
        }
        is_new
    }

    pub fn apply_takeovers(&mut self, peer: ReplicaId, update: &TakeoverUpdate, now: Moment) {
        let Some(holder) = self.holder() else { return };
        let held_since = (*holder.identity() == update.holder).then(|| holder.since());
        let pause = longest_pause(&holder.rule().rule);
        self.takeovers_mut()
            .apply(peer, update, held_since, pause, now);
    }
}
