//! Who may be aborted. An engine that commits late, as Flink does, loses data in an abort, and
//! nobody declares every such job. So a producer is judged by what its requests have shown.

use serde::{Deserialize, Serialize};

use crate::abort::SkipReason;
use crate::base::TransactionalId;
use crate::policy::AbortScope;
use crate::shape;

/// Who commits a producer's transactions. These names are values in the audit log and the admin
/// API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Committer {
    /// The producer has proved that it commits for itself.
    Itself,
    Unknown,
    /// The producer has no proof, and looks or behaves like an engine that commits late.
    MaybeLate,
}

impl Committer {
    /// Judges a producer that has no proof, by the form of its id alone.
    pub fn by_id(id: &TransactionalId) -> Self {
        match shape::late_committing_framework(id.as_str()) {
            Some(_) => Self::MaybeLate,
            None => Self::Unknown,
        }
    }

    /// Judges a producer that the proxy has not seen, by its id and by whether its transaction has
    /// consumer offsets.
    pub fn by_transaction(id: &TransactionalId, has_offsets: bool) -> Self {
        match has_offsets && !shape::always_commits_late(id.as_str()) {
            true => Self::Itself,
            false => Self::by_id(id),
        }
    }

    /// Says why a rule with this scope must neither abort nor clamp the producer.
    pub fn skip_reason(self, abort_scope: AbortScope) -> Option<SkipReason> {
        match (self, abort_scope) {
            (Self::Itself, _) | (Self::Unknown, AbortScope::Named) | (_, AbortScope::Everyone) => {
                None
            }
            (Self::Unknown, AbortScope::Proven) => Some(SkipReason::NoProof),
            (Self::MaybeLate, _) => Some(SkipReason::MayCommitLate),
        }
    }
}
