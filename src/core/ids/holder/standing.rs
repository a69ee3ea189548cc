//! What a takeover would do to a holder.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Holder;
use crate::base::{Identity, Library, Membership, Moment, TransactionalId};
use crate::ids::is_same_instance;
use crate::liveness::{ClientConnection, ObservedProducer};
use crate::shape;

/// Java's default for both its transaction timeout and `max.block.ms`. So a first transaction has
/// ended by then, and a challenger has not given up.
const LONGEST_START: Duration = Duration::from_secs(60);

/// These names are values in the audit log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    #[default]
    Ordinary,
    /// The holder may be a Spring listener that has yet to commit its first offsets.
    Starting,
    /// The holder commits offsets with its group's generation.
    Member,
    /// The holder is such a member, and may be a Spring listener that is waiting for records. It
    /// would skip the next records that it polls.
    WaitingMember,
    /// The holder's own host is replacing it between transactions, and no producer that was
    /// replaced has come back to find itself fenced.
    Replaced,
}

/// A holder that is connected, as one challenger finds it.
#[derive(Clone, Debug)]
pub struct ContestedHolder {
    pub client: Identity,
    pub idle: Duration,
    pub standing: Standing,
}

impl Holder {
    pub fn note_membership(&mut self, membership: Membership) {
        self.membership = self.membership.max(membership);
    }

    /// Gives the holder the standing that an audit record has, for a replay of that record.
    pub fn restage(&mut self, standing: Standing) {
        self.staged_standing = Some(standing);
    }

    /// Gives `None` if the holder has no connection. `is_fought_over` says that a producer has
    /// lately found itself fenced by a takeover of the id.
    pub(in crate::ids) fn contested_by(
        &self,
        id: &TransactionalId,
        observed: &ObservedProducer,
        challenger: &ClientConnection,
        ttl: Duration,
        is_fought_over: bool,
        now: Moment,
    ) -> Option<ContestedHolder> {
        let (liveness, is_open) = (&self.liveness, self.transaction.is_some());
        // Spring ends each id with a counter.
        let may_be_spring = liveness.library() == Library::Java
            && id.as_str().ends_with(|c: char| c.is_ascii_digit());
        // An operator fences a producer on purpose.
        let is_exempt =
            self.fenced_by.is_some() || shape::is_admin_client(&challenger.identity().client_id);
        let standing = match self.membership {
            _ if is_exempt => Standing::Ordinary,
            Membership::Instance
                if may_be_spring && !is_open && observed.has_pushed_within(ttl, now) =>
            {
                Standing::WaitingMember
            }
            Membership::Member | Membership::Instance => Standing::Member,
            Membership::None if !liveness.facts().end_seen => {
                let age = now.since(self.since);
                let is_slow = age < LONGEST_START && observed.has_pushed_within(ttl, now);
                match may_be_spring && (age < ttl || is_slow) {
                    true => Standing::Starting,
                    false => Standing::Ordinary,
                }
            }
            Membership::None => {
                let is_own_host = is_same_instance(self.identity(), challenger.identity());
                match is_own_host && !is_open && !is_fought_over {
                    true => Standing::Replaced,
                    false => Standing::Ordinary,
                }
            }
        };
        // An idle producer closes every connection but the one on which it pushes.
        let waited = (standing == Standing::WaitingMember).then(|| now.since(observed.last_work()));
        Some(ContestedHolder {
            client: self.identity().clone(),
            idle: observed
                .idle_for(self.identity() == challenger.identity(), is_open, now)
                .or(waited)?,
            standing: self.staged_standing.unwrap_or(standing),
        })
    }
}
