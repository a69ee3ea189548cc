//! The one interface between the decisions and the state topic.
//!
//! Each replica sees only some of a producer's connections. It exports what it has seen itself, and
//! applies the others' exports to its own tables, so that every replica decides on the whole
//! picture. That picture is up to a second old, which is why an abort is first put to a vote.

use std::sync::Arc;
use std::time::Duration;

use crate::admission::Admission;
use crate::base::Moment;
use crate::ids::{IdFamilies, IdTable};
use crate::liveness::{ClientTable, StallClock};
use crate::peers::message::{HolderUpdate, Message};
use crate::peers::{Membership, Peer, Peers};
use crate::policy::ActivePolicy;
use crate::stragglers::Voter;

/// How much an export has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// InitProducerIds, closes, tokens and votes. This walks no table.
    Urgent,
    /// Also each entry whose digest has changed, so that the data path need not mark its changes.
    Changes,
    /// Everything, for a replica that joins or has missed something.
    Everything,
}

#[derive(Debug)]
pub struct Replicator {
    policy: Arc<ActivePolicy>,
    ids: Arc<IdTable>,
    families: Arc<IdFamilies>,
    clients: Arc<ClientTable>,
    stalls: Arc<StallClock>,
    admission: Arc<Admission>,
    peers: Arc<Peers>,
    voter: Voter,
}

impl Replicator {
    #[expect(
        clippy::too_many_arguments,
        reason = "replication copies a part of every table"
    )]
    pub(crate) fn new(
        policy: Arc<ActivePolicy>,
        ids: Arc<IdTable>,
        families: Arc<IdFamilies>,
        clients: Arc<ClientTable>,
        stalls: Arc<StallClock>,
        admission: Arc<Admission>,
        peers: Arc<Peers>,
        voter: Voter,
    ) -> Self {
        Self {
            policy,
            ids,
            families,
            clients,
            stalls,
            admission,
            peers,
            voter,
        }
    }

    /// Gives what the other replicas have yet to be told. A proxy that runs alone has nothing to
    /// export.
    pub fn export(&self, extent: Extent, now: Moment) -> Vec<Message> {
        if !self.peers.in_group() {
            return Vec::new();
        }
        // These are taken first and exported last, so that a proposal or a vote follows the state
        // of its id.
        let votes = self.peers.take_outbox();
        let mut urgent = self.peers.take_urgent_ids();
        urgent.sort_unstable();
        urgent.dedup();
        let (mut messages, all) = (Vec::new(), extent == Extent::Everything);
        for id in &urgent {
            self.ids.update(id, |entry| {
                entry.export(id, true, now, &mut messages);
                if let Some(holder) = entry.holder() {
                    messages.extend(holder.liveness().export_client(now));
                }
            });
        }
        if extent > Extent::Urgent {
            // The eldest also exports the holders that only a departed replica had seen.
            let is_eldest = self.peers.is_eldest();
            self.ids.update_all(|id, entry| {
                let force = all && (entry.was_exported() || is_eldest);
                entry.export(id, force, now, &mut messages);
            });
            messages.extend(self.clients.export(all, now));
        }
        messages.extend(self.admission.budgets().export(all, now));
        messages.extend(votes);
        if all {
            messages.extend(
                self.peers
                    .open_proposals()
                    .into_iter()
                    .map(Message::Proposal),
            );
        }
        messages
    }

    /// Takes another replica's message, whose ages count from `sent_at`.
    pub fn apply(&self, peer: &Arc<Peer>, message: &Message, sent_at: Moment, now: Moment) {
        match message {
            Message::Holder(update) => self.apply_holder(peer, update, sent_at),
            Message::Takeovers(update) => {
                self.ids.update(&update.id, |entry| {
                    entry.apply_takeovers(peer.id, update, sent_at)
                });
            }
            Message::Client(update) => self.clients.apply(peer.id, update, sent_at),
            Message::Spent(spent) => {
                self.admission
                    .budgets()
                    .apply_spent(&self.policy.get(), spent, sent_at)
            }
            Message::Balance(balance) => {
                self.admission
                    .budgets()
                    .apply_balance(&self.policy.get(), balance, sent_at)
            }
            Message::Proposal(proposal) => self.voter.handle_proposal(peer.id, proposal, now),
            Message::Vote(vote) => self.peers.count_vote(peer.id, vote),
            Message::Release(release) => self.voter.handle_release(peer.id, release, now),
        }
    }

    /// Takes one of this replica's own messages, as it is read back from the state topic.
    pub fn note_logged(&self, message: &Message) {
        if let Message::Proposal(proposal) = message {
            self.peers.note_logged(proposal);
        }
    }

    /// Gives up on a peer that has left, or has been silent since `last_heard` for too long. That
    /// peer may yet be relaying for the producers that had a connection there.
    pub fn forget_peer(&self, peer: &Peer, last_heard: Moment) {
        // Two records can date the same moment differently. Nothing that the peer reported itself
        // may pass for a sign that a producer has moved on from it.
        let last_heard = last_heard.max(peer.latest_reported() + Duration::from_nanos(1));
        self.ids.update_all(|_, entry| {
            if let Some(holder) = entry.holder_mut() {
                holder.liveness_mut().forget_peer(peer.id, last_heard);
            }
        });
        self.clients.forget_peer(peer.id, last_heard);
    }

    /// Drops what has gone stale while this replica could not be heard. The next export must be of
    /// everything.
    pub fn rejoin(&self) {
        self.admission.budgets().drop_unexported();
        self.peers.drop_stale_messages();
    }

    pub fn set_membership(&self, membership: Membership, now: Moment) {
        self.peers.set_membership(membership, now);
    }

    /// When this replica last had trouble for which no producer may be blamed.
    pub fn last_local_disruption(&self) -> Moment {
        self.stalls
            .last_stall()
            .max(self.peers.last_local_disruption())
    }

    /// Takes another replica's [`Replicator::last_local_disruption`].
    pub fn note_remote_disruption(&self, at: Moment) {
        self.peers.note_remote_disruption(at);
    }

    fn apply_holder(&self, peer: &Arc<Peer>, update: &HolderUpdate, now: Moment) {
        let is_new = self.ids.upsert(&update.id, |entry| {
            if let Some(survived) = update.survived {
                self.families
                    .note_survivor(&update.client, &update.id, survived.at(now));
            }
            entry.apply_holder(&self.policy, &self.clients, &self.peers, peer, update, now)
        });
        if is_new {
            let (client, id) = (&update.client, &update.id);
            self.families.note_init(client, id, update.since.at(now));
            self.admission.note_remote_start(client, id);
        }
    }
}
