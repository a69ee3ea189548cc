//! Counts the votes on this replica's proposals. Before an abort, every other replica must say that
//! it has seen no sign of life, and that it is delaying the id's InitProducerId.

use std::collections::HashMap;
use std::time::Duration;

use super::ReplicaId;
use super::message::{Proposal, Release, Vote};
use crate::abort::{AbortCandidate, SkipReason, Veto};
use crate::base::{Moment, TransactionalId};

/// The longest time from a proposal to its abort. The votes must come within it too.
const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long an id is delayed for a replica that never sends its release. It covers the proposal's
/// timeout, a request's timeout, and the wait for an abort that got no response.
const LOCK_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub(super) struct Proposals {
    open: HashMap<TransactionalId, Tally>,
    /// How many proposals this replica has made.
    count: u64,
}

#[derive(Debug)]
struct Tally {
    proposal: Proposal,
    made_at: Moment,
    /// The proposal has been read back, so any other that is read from now on is later in the
    /// topic.
    is_logged: bool,
    agreed: Vec<ReplicaId>,
    failure: Option<SkipReason>,
}

impl Proposals {
    pub fn open(&mut self, candidate: &AbortCandidate, now: Moment) -> Proposal {
        self.count += 1;
        let proposal = Proposal {
            id: candidate.id.clone(),
            number: self.count,
            producer: candidate.producer,
            trigger: candidate.terms.trigger,
            mode: candidate.terms.mode,
        };
        let tally = Tally {
            proposal: proposal.clone(),
            made_at: now,
            is_logged: false,
            agreed: Vec::new(),
            failure: None,
        };
        self.open.insert(candidate.id.clone(), tally);
        proposal
    }

    pub fn close(&mut self, id: &TransactionalId) -> Option<Proposal> {
        self.open.remove(id).map(|tally| tally.proposal)
    }

    pub fn all(&self) -> Vec<Proposal> {
        self.open
            .values()
            .map(|tally| tally.proposal.clone())
            .collect()
    }

    pub fn note_logged(&mut self, proposal: &Proposal) {
        if let Some(tally) = self.open.get_mut(&proposal.id) {
            tally.is_logged |= tally.proposal.number == proposal.number;
        }
    }

    pub fn give_way(&mut self, id: &TransactionalId) -> bool {
        let Some(tally) = self.open.get_mut(id) else {
            return true;
        };
        if !tally.is_logged {
            tally.failure = Some(SkipReason::EvidenceGone);
        }
        !tally.is_logged
    }

    pub fn count_vote(&mut self, voter: ReplicaId, vote: &Vote) {
        let tally = self.open.get_mut(&vote.id);
        let Some(tally) = tally.filter(|tally| tally.proposal.number == vote.number) else {
            return;
        };
        match vote.veto {
            None => tally.agreed.push(voter),
            Some(veto) => _ = tally.failure.get_or_insert(SkipReason::NoAgreement(veto)),
        }
    }

    pub fn has_passed(
        &self,
        id: &TransactionalId,
        peers: &[ReplicaId],
        now: Moment,
    ) -> Result<bool, SkipReason> {
        let tally = self.open.get(id).ok_or(SkipReason::EvidenceGone)?;
        if let Some(reason) = &tally.failure {
            return Err(reason.clone());
        }
        if now.since(tally.made_at) > PROPOSAL_TIMEOUT {
            return Err(SkipReason::NoAgreement(Veto::NoAnswer));
        }
        Ok(tally.is_logged && peers.iter().all(|peer| tally.agreed.contains(peer)))
    }
}

/// Another replica's proposal that this replica has agreed to. It delays the id's InitProducerId.
#[derive(Debug)]
pub struct AbortLock {
    owner: ReplicaId,
    proposal: u64,
    until: Moment,
}

impl AbortLock {
    pub fn new(owner: ReplicaId, proposal: &Proposal, now: Moment) -> Self {
        Self {
            owner,
            proposal: proposal.number,
            until: now + LOCK_TIMEOUT,
        }
    }

    /// The replica that holds the lock, unless the lock has timed out.
    pub fn owner(&self, now: Moment) -> Option<ReplicaId> {
        (now < self.until).then_some(self.owner)
    }

    pub fn is_released_by(&self, sender: ReplicaId, release: &Release) -> bool {
        (self.owner, self.proposal) == (sender, release.number)
    }
}
