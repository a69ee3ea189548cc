//! What the ledger holds, copied out for a person to look at.

use std::sync::Arc;
use std::time::Duration;

use super::record::Record;
use super::{
    Action, Committer, Ledger, Loss, Moment, Objection, Start, StartKind, admission, evidence,
};
use crate::base::{Identity, Producer, TransactionalId};
use crate::policy::Rule;

/// An id's holder.
#[derive(Clone, Debug)]
pub struct Holding {
    pub producer: Producer,
    pub client: Identity,
    /// Its library's name and version.
    pub software: Option<Arc<str>>,
    pub rule: Arc<Rule>,
    /// A `flink` rule makes it [`Committer::MaybeLate`], whatever it has shown.
    pub committer: Committer,
    pub since: Moment,
    pub connected: bool,
    /// `None` also if it has no connection and may well be alive.
    pub gone_since: Option<Moment>,
    pub last_life: Moment,
    /// When it sent the last request that a broker accepted.
    pub last_work: Moment,
    pub timeout: Option<Duration>,
    pub clamped: bool,
    /// Of a transaction that it has open, for all that the proxy knows.
    pub opened_at: Option<Moment>,
    pub loss: Option<Loss>,
}

/// A running producer whose next start the policy objects to.
#[derive(Debug)]
pub struct Doomed {
    pub id: TransactionalId,
    pub client: Identity,
    pub rule: Arc<Rule>,
    pub objection: Objection,
}

fn holding(record: &Record, committer: Committer, now: Moment) -> Option<Holding> {
    let holder = record.holder.as_deref()?;
    Some(Holding {
        producer: holder.producer,
        client: holder.identity().clone(),
        software: holder.presence.software(),
        rule: Arc::clone(&holder.ruling.rule),
        committer,
        since: holder.since,
        connected: holder.is_connected(),
        gone_since: evidence::absent_since(holder),
        last_work: holder.vitals.last_work.get(),
        last_life: evidence::last_life(record, holder, now).min(now),
        timeout: holder.timeout,
        clamped: holder.clamped_from.is_some(),
        opened_at: record.opened_at(),
        loss: holder.loss.as_deref().cloned(),
    })
}

/// All but `holding` walk a whole table, so they are for a thread that may block.
impl Ledger {
    pub fn holding(&self, id: &TransactionalId, now: Moment) -> Option<Holding> {
        self.update(id, |record| {
            let holder = record.holder.as_deref_mut()?;
            self.renew_ruling(id, holder);
            let committer = match holder.ruling.commits_late() {
                true => Committer::MaybeLate,
                false => self.committer(id, holder),
            };
            holding(record, committer, now)
        })?
    }

    /// When each open transaction opened, the oldest first.
    pub fn openings(&self) -> Vec<(Moment, TransactionalId)> {
        let records = self.records.iter();
        let open = records.filter_map(|entry| Some((entry.opened_at()?, entry.key().clone())));
        let mut open: Vec<_> = open.collect();
        open.sort_unstable();
        open
    }

    pub fn has_principal(&self, name: &str) -> bool {
        (self.presences.iter()).any(|it| it.key().principal.name() == name)
    }

    pub fn oldest_opening(&self) -> Option<Moment> {
        self.records.iter().filter_map(|it| it.opened_at()).min()
    }

    /// The connected holders that would be refused for their id or their timeout, in either mode.
    pub fn doomed(&self) -> Vec<Doomed> {
        let running = self.records.iter().filter_map(|entry| {
            let holder = entry.holder.as_deref()?;
            let runs = holder.is_connected() && holder.loss.is_none();
            runs.then(|| {
                (
                    entry.key().clone(),
                    holder.identity().clone(),
                    holder.clamped_from.or(holder.timeout),
                )
            })
        });
        // Judged with no shard locked.
        let running: Vec<_> = running.collect();
        let judge = |(id, client, timeout): (TransactionalId, Identity, Option<Duration>)| {
            let rule = self.ruling(&client, Some(&id)).rule;
            let start = Start {
                id: Some(id.clone()),
                timeout,
                kind: StartKind::Fresh,
            };
            let (action, reason) = (
                Action::Refuse,
                admission::flaw(&start, false, &client, &rule)?,
            );
            let objection = Objection { action, reason };
            Some(Doomed {
                id,
                client,
                rule,
                objection,
            })
        };
        running.into_iter().filter_map(judge).collect()
    }
}
