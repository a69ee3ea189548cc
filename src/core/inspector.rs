//! Copies of what the tables hold, for the admin API and for reports.

use std::sync::Arc;
use std::time::Duration;

use crate::admission::{
    InitKind, InitRequest, Recogniser, Violation, check_id_and_timeout, random_parts,
};
use crate::base::{Identity, Moment, Producer, TransactionalId};
use crate::ids::{Committer, FencingCause, IdFamilies, IdTable};
use crate::liveness::{ClientTable, StallClock};
use crate::policy::{ActivePolicy, Recognition, Rule};

/// Every method but `holder` walks a whole table, and so is for a thread that may block.
#[derive(Debug)]
pub struct TableInspector {
    policy: Arc<ActivePolicy>,
    ids: Arc<IdTable>,
    families: Arc<IdFamilies>,
    recogniser: Arc<Recogniser>,
    clients: Arc<ClientTable>,
    stalls: Arc<StallClock>,
}

#[derive(Clone, Debug)]
pub struct HolderView {
    pub producer: Producer,
    pub client: Identity,
    /// The name and version of the client's library.
    pub software: Option<Arc<str>>,
    pub rule: Arc<Rule>,
    pub recognition: Option<Recognition>,
    /// A `flink` rule makes this [`Committer::MaybeLate`], whatever the producer has shown.
    pub committer: Committer,
    pub since: Moment,
    pub connected: bool,
    /// This is also `None` for a producer that has no connection and may well be alive.
    pub gone_since: Option<Moment>,
    pub last_life: Moment,
    /// When the producer sent the last request that a broker accepted.
    pub last_work: Moment,
    pub timeout: Option<Duration>,
    pub clamped: bool,
    /// When the producer's transaction opened, if one is open for all that the proxy knows.
    pub opened_at: Option<Moment>,
    pub fenced_by: Option<FencingCause>,
}

/// A running producer that the policy would refuse at its next start.
#[derive(Debug)]
pub struct WouldBeRefused {
    pub id: TransactionalId,
    pub client: Identity,
    pub rule: Arc<Rule>,
    pub violation: Violation,
}

impl TableInspector {
    pub(crate) fn new(
        policy: Arc<ActivePolicy>,
        ids: Arc<IdTable>,
        families: Arc<IdFamilies>,
        recogniser: Arc<Recogniser>,
        clients: Arc<ClientTable>,
        stalls: Arc<StallClock>,
    ) -> Self {
        Self {
            policy,
            ids,
            families,
            recogniser,
            clients,
            stalls,
        }
    }

    pub fn holder(&self, id: &TransactionalId, now: Moment) -> Option<HolderView> {
        self.ids.update(id, |entry| {
            entry.holder_mut()?.renew_rule(id, &self.policy);
            let holder = entry.holder()?;
            let liveness = holder.liveness();
            Some(HolderView {
                recognition: self.recogniser.recognise_holder(id, holder),
                producer: holder.producer(),
                client: holder.identity().clone(),
                software: liveness.software(),
                rule: Arc::clone(&holder.rule().rule),
                committer: match holder.rule().commits_late() {
                    true => Committer::MaybeLate,
                    false => self.families.committer_of_holder(id, holder),
                },
                since: holder.since(),
                connected: liveness.any_open_connection().is_some(),
                gone_since: liveness.absent_since(id, self.stalls.balancer()),
                last_work: liveness.last_work(),
                last_life: liveness.last_sign_of_life(entry.in_flight(), now).min(now),
                timeout: holder.timeout(),
                clamped: holder.clamped_from().is_some(),
                opened_at: entry.opened_at(),
                fenced_by: holder.fenced_by().cloned(),
            })
        })?
    }

    /// When each open transaction opened, the oldest first.
    pub fn open_transactions(&self) -> Vec<(Moment, TransactionalId)> {
        let mut open: Vec<_> = self
            .ids
            .filter_map(|id, entry| Some((entry.opened_at()?, id.clone())))
            .collect();
        open.sort_unstable();
        open
    }

    pub fn oldest_open_since(&self) -> Option<Moment> {
        self.ids.filter_map(|_, entry| entry.opened_at()).min()
    }

    pub fn has_principal(&self, name: &str) -> bool {
        self.clients.has_principal(name)
    }

    /// The connected holders that would be refused for their id or their timeout, in either mode.
    pub fn would_be_refused(&self) -> Vec<WouldBeRefused> {
        let running = self.ids.filter_map(|id, entry| {
            let holder = entry.holder()?;
            let is_running = holder.liveness().is_connected() && holder.fenced_by().is_none();
            let timeout = holder.clamped_from().or(holder.timeout());
            let (client, has_fixed_name) = (holder.identity(), holder.has_fixed_name());
            is_running.then(|| (id.clone(), client.clone(), timeout, has_fixed_name))
        });
        // They are collected first, so that no shard is locked while the rules are matched.
        let running: Vec<_> = running.collect();
        let refusals = running
            .into_iter()
            .filter_map(|(id, client, timeout, has_fixed_name)| {
                let rule = self.recogniser.matched_rule(&client, &id).rule;
                let parts = random_parts(id.as_str(), &rule);
                let changing = parts.first().filter(|_| !has_fixed_name);
                let request = InitRequest {
                    id: Some(id.clone()),
                    timeout,
                    kind: InitKind::Fresh,
                };
                let violation =
                    Violation::refuse(check_id_and_timeout(&request, changing, &client, &rule)?);
                Some(WouldBeRefused {
                    id,
                    client,
                    rule,
                    violation,
                })
            });
        refusals.collect()
    }
}
