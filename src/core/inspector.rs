//! Copies of what the tables hold, for the admin API and for reports.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use crate::admission::{
    InitKind, InitRequest, Recogniser, Violation, check_id_and_timeout, random_parts,
};
use crate::base::{Identity, Moment, Producer, TransactionalId};
use crate::ids::{Committer, FencingCause, IdFamilies, IdTable};
use crate::liveness::{ClientTable, StallClock};
use crate::peers::Peers;
use crate::policy::{ActivePolicy, Recognition, Rule};

/// The methods that take no id walk a whole table, and so are for a thread that may block.
#[derive(Debug)]
pub struct TableInspector {
    policy: Arc<ActivePolicy>,
    ids: Arc<IdTable>,
    families: Arc<IdFamilies>,
    recogniser: Arc<Recogniser>,
    clients: Arc<ClientTable>,
    stalls: Arc<StallClock>,
    peers: Arc<Peers>,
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
    /// A rule declares the producer as Flink, or it has been recognised as Flink.
    pub is_flink: bool,
    pub since: Moment,
    pub connected: bool,
    /// Every replica has a part in this view. Otherwise the epoch may be an old one.
    pub is_complete: bool,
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
        peers: Arc<Peers>,
    ) -> Self {
        Self {
            policy,
            ids,
            families,
            recogniser,
            clients,
            stalls,
            peers,
        }
    }

    /// Asks the other replicas about an id's holder, so that [`Self::holder`] has their part too.
    /// Gives false if there is no holder, or nobody to ask.
    pub fn ask_replicas(&self, id: &TransactionalId, now: Moment) -> bool {
        let has_holder = self.ids.update(id, |entry| entry.peers().is_some());
        has_holder == Some(true) && self.peers.look(id, now)
    }

    /// Whether the answers to a question at `asked_at` have yet to come.
    pub fn awaits_replicas(&self, id: &TransactionalId, asked_at: Moment) -> bool {
        self.ids
            .update(id, |entry| !entry.has_answers_since(asked_at))
            == Some(true)
    }

    pub fn has_holder(&self, id: &TransactionalId) -> bool {
        self.ids.update(id, |entry| entry.holder().is_some()) == Some(true)
    }

    pub fn holder(&self, id: &TransactionalId, now: Moment) -> Option<HolderView> {
        self.ids.update(id, |entry| {
            entry.drop_old_answers(now);
            entry.holder_mut()?.renew_rule(id, &self.policy);
            let holder = entry.holder()?;
            let observed = entry.observe(id, &self.stalls, now)?;
            let is_complete = self.peers.is_alone(now)
                || entry.answers().is_some_and(|answers| answers.are_complete);
            let connected =
                observed.has_any_connection() || !is_complete && holder.is_connected_elsewhere();
            Some(HolderView {
                recognition: self.recogniser.recognise_holder(id, holder),
                producer: holder.producer(),
                client: holder.identity().clone(),
                software: holder.liveness().software(),
                rule: Arc::clone(&holder.rule().rule),
                committer: match holder.rule().commits_late() {
                    true => Committer::MaybeLate,
                    false => self.families.committer_of_holder(id, holder),
                },
                is_flink: holder.rule().commits_late(),
                since: holder.since(),
                connected,
                is_complete,
                gone_since: observed
                    .absent_since()
                    .filter(|_| is_complete && !connected)
                    .map(|at| at.max(holder.since())),
                last_work: observed.last_work().max(holder.since()),
                last_life: observed
                    .last_certain_sign_of_life()
                    .max(holder.since())
                    .min(now),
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
        self.ids.filter_map(|_, entry| entry.counted_since()).min()
    }

    /// Whether a connection or a holder has an identity that `is_wanted`.
    pub fn has_client(&self, is_wanted: impl Fn(&Identity) -> bool) -> bool {
        self.clients.has(is_wanted)
    }

    /// Whether the cluster has had this id, for all that the proxy remembers.
    pub fn is_known(&self, id: &TransactionalId) -> bool {
        self.ids.is_known(id)
    }

    /// The ids whose holder `is_wanted`, with the holder that worked last first.
    pub fn find_holders(
        &self,
        is_wanted: impl Fn(&TransactionalId, &Identity) -> bool,
    ) -> Vec<TransactionalId> {
        let mut found = Vec::from_iter(self.ids.filter_map(|id, entry| {
            let holder = entry.holder()?;
            let last_work = holder.liveness().last_work().max(holder.since());
            is_wanted(id, holder.identity()).then(|| (Reverse(last_work), id.clone()))
        }));
        found.sort_unstable();
        found.into_iter().map(|(_, id)| id).collect()
    }

    /// The connected holders that would be refused for their id or their timeout, in either mode.
    pub fn would_be_refused(&self) -> Vec<WouldBeRefused> {
        let running = self.ids.filter_map(|id, entry| {
            let holder = entry.holder()?;
            let is_running = holder.is_connected() && holder.fenced_by().is_none();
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
