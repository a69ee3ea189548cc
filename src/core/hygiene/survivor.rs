//! What a Java producer is told when it turns out to be alive after fencepost has aborted its transaction.
//!
//! It must roll back and retry, or stop. The broker's own error does not always lead to that: Spring skips
//! the rest of its poll when it hears that it is fenced, and Kafka Streams stops when it hears anything else.

use super::{Caller, Committer, Ledger, Library, Loss, Moment, Word};
use crate::base::{Producer, Remedy, TransactionalId};
use crate::policy::Mode;

impl Ledger {
    /// Decides what to tell `producer`, whose request a broker has just turned away because of `loss`.
    /// Gives `None` if the coordinator must first be asked.
    pub fn remedy(
        &self,
        (caller, id, producer): (&Caller, &TransactionalId, Producer),
        loss: &Loss,
        word: &Word,
        now: Moment,
    ) -> Option<Remedy> {
        let (client, ruling) = (caller.identity(), self.ruling(caller.identity(), Some(id)));
        if caller.library() != Library::Java || ruling.commits_late() {
            return Some(Remedy::None);
        }
        let (mut committer, mut opened_at) = (self.committer_behind(caller, id), None);
        let enforces = self.mode(&ruling.rule, client) == Mode::Enforce;
        let (mut was_targeted, mut was_clamped) = (false, enforces && ruling.clamps());
        self.update(id, |record| {
            let holder = record.holder_if(producer)?;
            committer = self.committer(id, holder);
            was_targeted = holder.targeted_as == Some(producer);
            if holder.init_seen {
                was_clamped = holder.clamped_from.is_some();
            }
            opened_at = holder.transaction.as_ref().map(|open| open.opened_at);
            Some(())
        });
        let is_own_doing = match (loss, word) {
            (Loss::Takeover { .. }, _) => false,
            (Loss::Aborted, _) => true,
            _ if was_targeted => true,
            (Loss::TimedOut { .. }, _) => was_clamped,
            // The abort may have been by hand, or from before a restart of the proxy.
            (Loss::Unexplained | Loss::Unseen, Word::NotAsked) => return None,
            (_, Word::Said(description)) => description.shows_abort_of(producer),
            (_, Word::Unavailable) => was_clamped || enforces && !ruling.thresholds().is_empty(),
        };
        if !is_own_doing {
            return Some(Remedy::None);
        }
        // A clamped producer keeps its timeout, so only a new one can get past a record that is always slow.
        let has_timed_out_again = matches!(loss, Loss::TimedOut { .. })
            && opened_at.is_some_and(|at| self.families.may_be_retry(client, id, at));
        self.families.note_survivor(client, id, now);
        // Its next try may start through another replica.
        self.update(id, |record| {
            if let Some(holder) = record.holder_if(producer) {
                holder.survived_at = now;
            }
        });
        self.tell_soon(id);
        Some(if is_streams(&client.client_id) {
            Remedy::Fence
        } else if has_timed_out_again || committer == Committer::MaybeLate {
            // A restored Flink job passes over this error, and would fail again and again on an abortable one.
            Remedy::Restart
        } else {
            Remedy::Abort
        })
    }
}

/// Kafka Streams adds this to whatever `client.id` it is given.
fn is_streams(client_id: &str) -> bool {
    client_id.contains("-StreamThread-") && client_id.ends_with("-producer")
}
