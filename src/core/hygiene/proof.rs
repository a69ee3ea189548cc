//! Who may be aborted. An engine that commits late, as Flink does, loses data in an abort, and nobody
//! declares them all. So a producer is judged by what it has shown.

use serde::{Deserialize, Serialize};

use super::holder::Holder;
use super::{Caller, Doubt, Ledger, shape};
use crate::base::{Identity, TransactionalId, TxnOperation};
use crate::policy::Reach;

/// Who commits a producer's transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Committer {
    /// It has proved that it commits for itself.
    Itself,
    Unknown,
    /// It has no proof, and looks or behaves like an engine that commits late.
    MaybeLate,
}

impl Committer {
    /// Judges by the id's form alone, for a producer that has no proof.
    pub fn by_id(id: &TransactionalId) -> Self {
        match shape::late_committer(id.as_str()) {
            Some(_) => Self::MaybeLate,
            None => Self::Unknown,
        }
    }

    /// Why a rule of this reach must neither abort nor clamp it.
    pub fn doubt(self, reach: Reach) -> Option<Doubt> {
        match (self, reach) {
            (Self::Itself, _) | (Self::Unknown, Reach::Named) | (_, Reach::Everyone) => None,
            (Self::Unknown, Reach::Proven) => Some(Doubt::NoProof),
            (Self::MaybeLate, _) => Some(Doubt::MayCommitLate),
        }
    }
}

impl Holder {
    fn has_proof(&self) -> bool {
        // Its EndTxn and its next write may have passed different replicas.
        let has_gone_on = self.transaction.is_some() && self.after_end == Some(self.producer);
        self.proven || has_gone_on || !self.library().may_resume()
    }
}

impl Ledger {
    pub(super) fn committer(&self, id: &TransactionalId, holder: &Holder) -> Committer {
        self.judge_committer(holder.identity(), id, holder.has_proof())
    }

    /// Judges a producer that is not the id's holder, and so has only its library to show.
    pub(super) fn committer_behind(&self, caller: &Caller, id: &TransactionalId) -> Committer {
        self.judge_committer(caller.identity(), id, !caller.library().may_resume())
    }

    fn judge_committer(
        &self,
        client: &Identity,
        id: &TransactionalId,
        has_proof: bool,
    ) -> Committer {
        if has_proof && !shape::always_commits_late(id.as_str()) {
            Committer::Itself
        } else if self.families.commits_late(client, id) {
            Committer::MaybeLate
        } else {
            Committer::by_id(id)
        }
    }

    /// Notes a request that the broker has accepted, before the holder does.
    pub(super) fn note_proof(&self, id: &TransactionalId, holder: &mut Holder, step: TxnOperation) {
        if holder.proven {
            return;
        }
        let has_gone_on = holder.after_end == Some(holder.producer);
        holder.proven = match step {
            TxnOperation::Offsets => true,
            TxnOperation::Write => has_gone_on,
            // Flink may send a second EndTxn, with no transaction open.
            TxnOperation::End { .. } => has_gone_on && holder.transaction.is_some(),
        };
        if holder.proven {
            self.families.note_proof(holder.identity(), id);
        } else if step == (TxnOperation::End { commit: true }) && holder.transaction.is_some() {
            let last_write = holder.vitals.last_work.get();
            self.families.note_commit(holder.identity(), id, last_write);
        }
    }
}
