//! Builds the parts that make the decisions, and gives each the others that it needs.

use std::sync::Arc;

use crate::admission::{Admission, Recogniser, Recoveries};
use crate::base::{Moment, TransactionalId};
use crate::findings::{Findings, Tenants};
use crate::ids::{IdFamilies, IdTable, TableLimits, TableStats};
use crate::inspector::TableInspector;
use crate::late::LateRequests;
use crate::liveness::{ClientTable, StallClock};
use crate::peers::{Peers, ReplicaId};
use crate::policy::{ActivePolicy, Policy};
use crate::replicator::Replicator;
use crate::stragglers::{ManualAborts, Pacer, StragglerDetector, Triggers};
use crate::transactions::{Fencing, TxnTracker};

/// The state that all sessions of one proxy share. It decides nothing itself.
#[derive(Debug)]
pub struct Core {
    policy: Arc<ActivePolicy>,
    ids: Arc<IdTable>,
    clients: Arc<ClientTable>,
    stalls: Arc<StallClock>,
    peers: Arc<Peers>,
    admission: Arc<Admission>,
    recogniser: Arc<Recogniser>,
    recoveries: Recoveries,
    transactions: TxnTracker,
    late_requests: Arc<LateRequests>,
    fencing: Fencing,
    findings: Findings,
    stragglers: StragglerDetector,
    manual_aborts: ManualAborts,
    replicator: Option<Arc<Replicator>>,
    inspector: TableInspector,
}

impl Core {
    /// `replica` is `None` for a proxy that runs alone.
    pub fn new(policy: Arc<Policy>, limits: TableLimits, replica: Option<ReplicaId>) -> Self {
        let policy = Arc::new(ActivePolicy::new(policy));
        let peers = Arc::new(Peers::new(replica));
        let ids = Arc::new(IdTable::new(limits, replica));
        let families = Arc::new(IdFamilies::default());
        let clients = Arc::new(ClientTable::new(limits.holders));
        let stalls = Arc::new(StallClock::default());
        let recogniser = Arc::new(Recogniser::new(policy.clone()));
        let admission = Arc::new(Admission::new(
            policy.clone(),
            ids.clone(),
            families.clone(),
            recogniser.clone(),
            peers.clone(),
            stalls.clone(),
            limits.budgets,
        ));
        let triggers = Arc::new(Triggers::new(
            policy.clone(),
            families.clone(),
            stalls.clone(),
            peers.clone(),
        ));
        let pacer = Arc::new(Pacer::new(policy.clone()));
        let late_requests = Arc::new(LateRequests::new(
            limits.holders,
            peers.clone(),
            stalls.clone(),
        ));
        Self {
            recoveries: Recoveries::new(ids.clone()),
            transactions: TxnTracker::new(policy.clone(), ids.clone(), families.clone()),
            fencing: Fencing::new(policy.clone(), ids.clone(), families.clone(), peers.clone()),
            findings: Findings::new(ids.clone()),
            stragglers: StragglerDetector::new(
                policy.clone(),
                ids.clone(),
                stalls.clone(),
                peers.clone(),
                triggers,
                pacer.clone(),
            ),
            manual_aborts: ManualAborts::new(ids.clone(), peers.clone()),
            inspector: TableInspector::new(
                policy.clone(),
                ids.clone(),
                families.clone(),
                recogniser.clone(),
                clients.clone(),
                stalls.clone(),
                peers.clone(),
            ),
            replicator: replica.map(|own| {
                Arc::new(Replicator {
                    own,
                    policy: policy.clone(),
                    ids: ids.clone(),
                    families,
                    clients: clients.clone(),
                    stalls: stalls.clone(),
                    admission: admission.clone(),
                    late_requests: late_requests.clone(),
                    pacer,
                    peers: peers.clone(),
                    has_undescribed: false.into(),
                })
            }),
            policy,
            ids,
            clients,
            stalls,
            peers,
            admission,
            recogniser,
            late_requests,
        }
    }

    /// Notes that the cluster already has this transactional id.
    pub fn learn_id(&self, id: &TransactionalId, now: Moment) {
        if self.ids.learn(id, now) {
            self.admission.fixed_names().learn(None, id);
        }
    }

    /// Keeps the tables within their limits. This visits every entry, so call it only every few
    /// seconds.
    pub fn evict(&self, now: Moment) {
        self.ids.evict(now);
        self.clients.evict();
        self.late_requests.evict(now);
        self.admission.budgets().evict(now);
    }

    pub fn table_stats(&self) -> TableStats {
        let stats = self.ids.stats();
        TableStats {
            holder_overflows: stats.holder_overflows
                + self.clients.overflows()
                + self.late_requests.overflows(),
            budget_overflows: self.admission.budgets().overflows(),
            ..stats
        }
    }

    pub fn policy(&self) -> &ActivePolicy {
        &self.policy
    }

    pub fn stalls(&self) -> &StallClock {
        &self.stalls
    }

    pub fn late_requests(&self) -> &LateRequests {
        &self.late_requests
    }

    pub fn fencing(&self) -> &Fencing {
        &self.fencing
    }

    pub fn tenants(&self) -> &Tenants {
        self.findings.tenants()
    }

    pub fn stragglers(&self) -> &StragglerDetector {
        &self.stragglers
    }

    pub fn manual_aborts(&self) -> &ManualAborts {
        &self.manual_aborts
    }

    /// Gives `None` for a proxy that runs alone.
    pub fn replicator(&self) -> Option<&Arc<Replicator>> {
        self.replicator.as_ref()
    }

    pub fn inspector(&self) -> &TableInspector {
        &self.inspector
    }

    pub(crate) fn ids(&self) -> &IdTable {
        &self.ids
    }

    pub(crate) fn clients(&self) -> &ClientTable {
        &self.clients
    }

    pub(crate) fn peers(&self) -> &Peers {
        &self.peers
    }

    pub(crate) fn admission(&self) -> &Admission {
        &self.admission
    }

    pub(crate) fn recogniser(&self) -> &Recogniser {
        &self.recogniser
    }

    pub(crate) fn recoveries(&self) -> &Recoveries {
        &self.recoveries
    }

    pub(crate) fn transactions(&self) -> &TxnTracker {
        &self.transactions
    }

    pub(crate) fn findings(&self) -> &Findings {
        &self.findings
    }
}
