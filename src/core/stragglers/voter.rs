//! Answers another replica's proposal to abort a transaction.

use std::sync::Arc;

use super::{Pacer, Triggers};
use crate::abort::{SkipReason, Veto};
use crate::base::Moment;
use crate::ids::{IdEntry, IdTable};
use crate::peers::message::{Proposal, Release, Vote};
use crate::peers::{Peers, ReplicaId};
use crate::policy::Mode;

#[derive(Debug)]
pub struct Voter {
    ids: Arc<IdTable>,
    triggers: Arc<Triggers>,
    pacer: Arc<Pacer>,
    peers: Arc<Peers>,
}

impl Voter {
    pub fn new(
        ids: Arc<IdTable>,
        triggers: Arc<Triggers>,
        pacer: Arc<Pacer>,
        peers: Arc<Peers>,
    ) -> Self {
        Self {
            ids,
            triggers,
            pacer,
            peers,
        }
    }

    /// Sends a vote. If this replica agrees to a real abort, it delays the id's InitProducerId
    /// until the release.
    pub fn handle_proposal(&self, proposer: ReplicaId, proposal: &Proposal, now: Moment) {
        let decision = self.ids.update(&proposal.id, |entry| {
            let is_locked = entry.locked_by(now).is_some_and(|owner| owner != proposer);
            if is_locked || !self.peers.give_way(&proposal.id) {
                return Err(Veto::Second);
            }
            self.check(entry, proposal, now)?;
            if proposal.mode == Mode::Enforce {
                entry.lock_for_peer(proposer, proposal, now);
            }
            Ok(())
        });
        self.peers.send_vote(Vote {
            id: proposal.id.clone(),
            to: proposer,
            number: proposal.number,
            veto: decision.unwrap_or(Err(Veto::NotOpen)).err(),
        });
    }

    pub fn handle_release(&self, proposer: ReplicaId, release: &Release, now: Moment) {
        self.ids.update(&release.id, |entry| {
            entry.unlock_for_peer(proposer, release);
            if let Some(holder) = release
                .aborted
                .and_then(|producer| entry.holder_if(producer))
            {
                holder.note_aborted();
            }
        });
        if release.aborted.is_some() {
            self.pacer.note_remote_abort(now);
        }
    }

    /// Judges the proposal by this replica's own policy and clock.
    fn check(&self, entry: &mut IdEntry, proposal: &Proposal, now: Moment) -> Result<(), Veto> {
        let holder = entry.holder_if(proposal.producer);
        let rule = holder
            .and_then(|holder| self.triggers.rule(&proposal.id, holder))
            .ok_or(Veto::NotOpen)?;
        let is_allowed = rule.mode == Mode::Enforce || rule.mode == proposal.mode;
        let terms = rule
            .terms(proposal.trigger)
            .filter(|_| is_allowed)
            .ok_or(Veto::Policy)?;
        let clock = self
            .triggers
            .clock(&proposal.id, entry, terms, now)
            .ok_or(Veto::Life)?;
        // Replication lag may leave this replica's clock short by up to the lead. If a real sign of
        // life did so, the export that goes with the vote brings that sign to the proposer.
        if clock.since + terms.after > now + terms.lead() || self.triggers.is_stalled(now) {
            return Err(Veto::Life);
        }
        match clock.doubt {
            // This replica may have joined the group after the producer's last heartbeat.
            None | Some(SkipReason::NoHeartbeat) => Ok(()),
            Some(_) => Err(Veto::Doubt),
        }
    }
}
