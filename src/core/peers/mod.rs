//! The other replicas, as the decisions see them: who they are, the messages, and the vote on an
//! abort.
//!
//! [`Peers`] is all that the decisions know of replication. A proxy that runs alone has a `Peers`
//! too, whose methods do nothing and whose votes pass at once. The `replicator` module fills and
//! applies the messages.

pub mod message;
mod proposals;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use message::{Message, Proposal, Release, Vote};
use parking_lot::Mutex;
pub(crate) use proposals::AbortLock;
use proposals::Proposals;
use serde::{Deserialize, Serialize};

use crate::abort::{AbortCandidate, SkipReason};
use crate::base::{AtomicMoment, Moment, ReplicatedMoment, TransactionalId};

/// How long it can take to hear of a request that passed another replica.
pub(crate) const REPLICATION_DELAY: Duration = Duration::from_secs(2);
/// When more ids than this wait to be exported at once, the rest wait for the next regular export.
const MAX_URGENT_IDS: usize = 10_000;

/// Names one run of one replica. It is random, and fits a JSON number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReplicaId(pub u64);

impl ReplicaId {
    /// Stands for every replica that has left the group.
    pub(crate) const GONE: Self = Self(u64::MAX);
}

/// Another replica.
#[derive(Debug)]
pub struct Peer {
    pub id: ReplicaId,
    trusted_until: AtomicMoment,
    /// The latest new connection or EndTxn that this peer has reported, of any producer.
    latest_reported: AtomicMoment,
}

impl Peer {
    pub fn new(id: ReplicaId) -> Arc<Self> {
        Arc::new(Self {
            id,
            trusted_until: AtomicMoment::default(),
            latest_reported: AtomicMoment::default(),
        })
    }

    /// After `until`, a holder's connections through this peer no longer keep a challenger out.
    pub fn trust_until(&self, until: Moment) {
        self.trusted_until.advance(until);
    }

    pub(crate) fn is_trusted(&self, now: Moment) -> bool {
        now < self.trusted_until.get()
    }

    pub(crate) fn note_reported(&self, at: Moment) {
        self.latest_reported.advance(at);
    }

    pub(crate) fn latest_reported(&self) -> Moment {
        self.latest_reported.get()
    }
}

/// The group as this replica knows it.
#[derive(Debug, Default)]
pub struct Membership {
    pub peers: Vec<ReplicaId>,
    /// The peers whose own records this replica has read. It knows of the rest from other peers.
    pub heard: Vec<ReplicaId>,
    /// Until then, every member is known to be serving and to be heard. Aborts need that.
    pub whole_until: Moment,
    /// Only the eldest replica looks for stragglers, so that each is reported once.
    pub is_eldest: bool,
}

#[derive(Debug)]
pub(crate) struct Peers {
    /// `None` for a proxy that runs alone.
    group: Option<Group>,
}

#[derive(Debug)]
struct Group {
    own: ReplicaId,
    membership: Mutex<Membership>,
    /// When the membership last changed or was not whole, or another replica had trouble.
    last_disruption: ReplicatedMoment,
    urgent_ids: Mutex<Vec<TransactionalId>>,
    /// Proposals, votes and releases that wait to be exported.
    outbox: Mutex<Vec<Message>>,
    proposals: Mutex<Proposals>,
}

/// A proposal that this replica has made. The other replicas delay the id until [`Peers::release`]
/// takes it.
#[derive(Debug)]
#[must_use]
pub(crate) struct OpenProposal(TransactionalId);

impl Peers {
    /// A replica aborts nothing until it is given its [`Membership`].
    pub fn new(own: Option<ReplicaId>) -> Self {
        let group = own.map(|own| Group {
            own,
            membership: Mutex::default(),
            last_disruption: ReplicatedMoment::default(),
            urgent_ids: Mutex::default(),
            outbox: Mutex::default(),
            proposals: Mutex::default(),
        });
        Self { group }
    }

    pub fn in_group(&self) -> bool {
        self.group.is_some()
    }

    /// Has this id exported without waiting for the next regular export.
    pub fn export_soon(&self, id: &TransactionalId) {
        let Some(group) = &self.group else { return };
        let mut urgent = group.urgent_ids.lock();
        if urgent.len() < MAX_URGENT_IDS {
            urgent.push(id.clone());
        }
    }

    /// When the group last gave a reason to restart every trigger's clock.
    pub fn last_disruption(&self, now: Moment) -> Moment {
        let Some(group) = &self.group else {
            return Moment::START;
        };
        if now >= group.membership.lock().whole_until {
            group.last_disruption.advance(now);
        }
        group.last_disruption.get()
    }

    /// Whether this replica looks for stragglers. While the group is not whole, no replica sees
    /// enough to.
    pub fn is_detector(&self, now: Moment) -> bool {
        self.group.as_ref().is_none_or(|group| {
            let membership = group.membership.lock();
            membership.is_eldest && now < membership.whole_until
        })
    }

    /// Asks every other replica to agree to an abort.
    pub fn propose(&self, candidate: &AbortCandidate, now: Moment) -> OpenProposal {
        if let Some(group) = &self.group {
            self.export_soon(&candidate.id);
            let mut proposals = group.proposals.lock();
            let proposal = proposals.open(candidate, now);
            group.outbox.lock().push(Message::Proposal(proposal));
        }
        OpenProposal(candidate.id.clone())
    }

    /// Gives true once every other replica has agreed, and false while votes are awaited.
    pub fn has_passed(
        &self,
        OpenProposal(id): &OpenProposal,
        now: Moment,
    ) -> Result<bool, SkipReason> {
        let Some(group) = &self.group else {
            return Ok(true);
        };
        let peers = group.membership.lock().peers.clone();
        group.proposals.lock().has_passed(id, &peers, now)
    }

    /// Tells the other replicas that a proposal is over, and whether the transaction was aborted.
    pub fn release(&self, OpenProposal(id): OpenProposal, was_aborted: bool) {
        let Some(group) = &self.group else { return };
        if let Some(proposal) = group.proposals.lock().close(&id) {
            group.outbox.lock().push(Message::Release(Release {
                id,
                number: proposal.number,
                aborted: was_aborted.then_some(proposal.producer),
            }));
        }
    }

    /// Whether another replica's proposal for this id comes before any of this replica's own, which
    /// then fails.
    pub fn give_way(&self, id: &TransactionalId) -> bool {
        self.group
            .as_ref()
            .is_none_or(|group| group.proposals.lock().give_way(id))
    }

    pub fn send_vote(&self, vote: Vote) {
        self.export_soon(&vote.id);
        if let Some(group) = &self.group {
            group.outbox.lock().push(Message::Vote(vote));
        }
    }
}

/// The methods that only the `replication` module calls.
impl Peers {
    pub fn set_membership(&self, membership: Membership, now: Moment) {
        let Some(group) = &self.group else { return };
        let before = &mut *group.membership.lock();
        if now >= before.whole_until || before.peers != membership.peers {
            group.last_disruption.advance(now);
        }
        *before = membership;
    }

    pub fn is_eldest(&self) -> bool {
        self.group
            .as_ref()
            .is_some_and(|group| group.membership.lock().is_eldest)
    }

    /// Whether `replica` is this one, or a peer whose records are being read.
    pub fn is_heard(&self, replica: ReplicaId) -> bool {
        self.group.as_ref().is_some_and(|group| {
            replica == group.own || group.membership.lock().heard.contains(&replica)
        })
    }

    /// The last disruption that this replica has seen itself.
    pub fn last_local_disruption(&self) -> Moment {
        self.group
            .as_ref()
            .map_or(Moment::START, |group| group.last_disruption.local())
    }

    pub fn note_remote_disruption(&self, at: Moment) {
        if let Some(group) = &self.group {
            group.last_disruption.advance_remote(at);
        }
    }

    pub fn take_urgent_ids(&self) -> Vec<TransactionalId> {
        self.group
            .as_ref()
            .map_or_else(Vec::new, |group| mem::take(&mut *group.urgent_ids.lock()))
    }

    pub fn take_outbox(&self) -> Vec<Message> {
        self.group
            .as_ref()
            .map_or_else(Vec::new, |group| mem::take(&mut *group.outbox.lock()))
    }

    /// Drops the proposals and votes that could not be sent in time. A release is still of use.
    pub fn drop_stale_messages(&self) {
        if let Some(group) = &self.group {
            group
                .outbox
                .lock()
                .retain(|message| matches!(message, Message::Release(_)));
        }
    }

    pub fn open_proposals(&self) -> Vec<Proposal> {
        self.group
            .as_ref()
            .map_or_else(Vec::new, |group| group.proposals.lock().all())
    }

    /// Notes that one of this replica's own proposals has been read back from the state topic.
    pub fn note_logged(&self, proposal: &Proposal) {
        if let Some(group) = &self.group {
            group.proposals.lock().note_logged(proposal);
        }
    }

    pub fn count_vote(&self, voter: ReplicaId, vote: &Vote) {
        if let Some(group) = self.group.as_ref().filter(|group| group.own == vote.to) {
            group.proposals.lock().count_vote(voter, vote);
        }
    }
}
