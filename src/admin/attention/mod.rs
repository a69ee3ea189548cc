//! Lists whatever needs an operator's attention, the worst first. Similar cases are grouped into
//! one item.

mod recent;
mod transactions;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fencepost_core::base::{Principal, Tenant};
use fencepost_core::inspector::WouldBeRefused;
use fencepost_core::policy::{Date, Mode, PolicyHash};
use fencepost_core::{Core, shape};
use recent::recent;
use tokio::task::{JoinError, spawn_blocking};

use super::model::AttentionItem;
use super::open::Snapshot;
use super::single_flight::SingleFlight;
use super::{Caller, Guard};
use crate::jobs::IdGrowth;
use crate::kafka::{Connector, NodeState, Throttle};
use crate::observe::Severity::{Critical, Notice, Warning};
use crate::observe::{
    Concern, HistoryEntry, Observers, Time, ViolationAdvice, shell_word, truncated,
};
use crate::overrides::Override;
use crate::replication::Replicas;

const RECENT_VERDICTS: Duration = Duration::from_secs(600);
const RECENT_FINDINGS: Duration = Duration::from_secs(3_600);
const CERTIFICATE_NOTICE: Duration = Duration::from_secs(14 * 86_400);
const MAX_OF_A_KIND: usize = 10;

/// Concerns about running producers, each with the producers' principal.
type Refusals = Vec<(Principal, Concern)>;

/// Gathers the concerns that `fencepost status` lists.
pub(super) struct Attention {
    core: Arc<Core>,
    connector: Arc<Connector>,
    replicas: Option<Arc<Replicas>>,
    growth: Option<Arc<IdGrowth>>,
    observers: Arc<Observers>,
    guard: Arc<Guard>,
    /// The last result of [`Self::would_be_refused`], with the hash of the policy that it was
    /// computed for.
    would_be_refused: SingleFlight<(PolicyHash, Refusals)>,
}

impl Attention {
    pub fn new(setup: &super::Setup) -> Self {
        Self {
            core: Arc::clone(&setup.core),
            connector: Arc::clone(&setup.connector),
            replicas: (setup.proxy.as_ref()).and_then(|proxy| proxy.replicas.clone()),
            growth: setup.growth.clone(),
            observers: Arc::clone(&setup.observers),
            guard: Arc::clone(&setup.guard),
            would_be_refused: SingleFlight::default(),
        }
    }

    /// Transactions that block consumers come first.
    pub fn list(
        &self,
        caller: &Caller,
        snapshot: &Snapshot,
        overrides: &[Override],
        would_be_refused: Vec<Concern>,
    ) -> Vec<AttentionItem> {
        let (history, now) = (&self.observers.history, Time::now());
        let open = (snapshot.transactions.iter()).filter(|open| caller.may_see_transaction(open));
        let blocking = open.clone().filter(|open| open.blocking);
        let blocking: HashSet<_> = blocking
            .filter_map(|open| open.transactional_id.as_deref())
            .collect();
        let is_wanted = |entry: &Arc<HistoryEntry>| {
            let is_said = entry.reason == "near_timeout"
                && (entry.transactional_id.as_deref()).is_some_and(|id| blocking.contains(id));
            caller.may_see_client(&entry.who) && !is_said
        };
        let mut all = Vec::new();
        if caller.sees_all() {
            all = self.own_concerns();
            all.extend((self.replicas.as_ref()).map_or(Vec::new(), |group| group.concerns(&all)));
            all.extend(few(self
                .growth
                .iter()
                .flat_map(|growth| growth.concerns())
                .collect()));
        }
        all.extend(overrides.iter().map(override_in_force));
        all.extend(would_be_refused);
        all.extend(recent(
            history.verdicts().into_iter().filter(is_wanted),
            RECENT_VERDICTS,
            now,
        ));
        all.extend(recent(
            history.findings().into_iter().filter(is_wanted),
            RECENT_FINDINGS,
            now,
        ));
        all.extend(caller.gaps(snapshot.gaps.clone()).iter().map(|gap| {
            let why = format!("some open transactions may be missing: {gap}");
            Concern::new(Notice, "incomplete", why, "")
        }));
        all.extend(caller.gaps(snapshot.doubts.clone()).iter().map(|doubt| {
            let why = format!(
                "some transactions may be blocking consumers, and cannot be judged: {doubt}"
            );
            Concern::new(Notice, "incomplete", why, "")
        }));
        if caller.sees_all() {
            all.extend(self.upkeep());
        }
        let mut items = transactions::items(open, now);
        items.extend(all.into_iter().map(AttentionItem::from));
        items.sort_by_key(|item| item.concern.severity);
        items
    }

    /// Returns the concerns of this process, which other replicas cannot see for themselves.
    pub fn own_concerns(&self) -> Vec<Concern> {
        let mut all = self.observers.health.concerns();
        all.extend(self.unreachable_brokers());
        all.extend(self.throttles());
        all.extend(self.guard.concerns());
        all.extend(self.certificates(Time::now()));
        all
    }

    /// Returns concerns about running producers that the policy would refuse at their next start.
    pub async fn would_be_refused(&self, caller: &Caller) -> Result<Vec<Concern>, JoinError> {
        let policy = self.core.policy().get().hash;
        let core = Arc::clone(&self.core);
        let work = move || {
            let like = |refused: &WouldBeRefused| {
                let (reason, stem) = (
                    refused.violation.reason.name(),
                    shape::stem(refused.id.as_str()),
                );
                (
                    Arc::clone(&refused.rule.name),
                    reason,
                    Tenant::of(&refused.client),
                    stem,
                )
            };
            groups(core.inspector().would_be_refused(), like)
                .map(|same| (same[0].client.principal.clone(), would_be_refused(&same)))
                .collect()
        };
        let work = async move { Ok((policy, spawn_blocking(work).await?)) };
        let found = self
            .would_be_refused
            .get(|(under, _)| *under == policy, work)
            .await?;
        let own = (found.1.iter()).filter(|(principal, _)| caller.may_see(Some(principal.name())));
        Ok(few(own.map(|(_, concern)| concern.clone()).collect()))
    }

    fn unreachable_brokers(&self) -> impl Iterator<Item = Concern> {
        let nodes = self.connector.topology.nodes().into_iter();
        let cut_off = nodes.filter(|(.., state)| *state == NodeState::Unreachable);
        cut_off.map(|(node, address, _)| {
            let why = format!("clients cannot be relayed to node {node}, at {address}");
            let fix = "check that broker, and the network between it and the proxy";
            Concern::new(Critical, "broker_unreachable", why, fix)
        })
    }

    fn throttles(&self) -> impl Iterator<Item = Concern> {
        let mut recent = self.connector.throttles.recent();
        // The order must be stable, because replicas send each other any change to this list.
        recent.sort_by_key(Throttle::quota);
        recent.into_iter().map(|throttle| {
            let why = format!("{throttle}, which delays aborts");
            Concern::new(Warning, "throttled", why, throttle.fix())
        })
    }

    fn certificates(&self, now: Time) -> Vec<Concern> {
        let expiries = self.connector.tls.expiries().into_iter();
        let expiries = expiries.filter_map(|(purpose, seconds)| {
            Some((purpose, Time::from_millis(seconds?.saturating_mul(1_000))?))
        });
        let near = expiries.filter(|(_, at)| at.since(now) < CERTIFICATE_NOTICE);
        let concern = |(purpose, at): (&str, Time)| {
            let (severity, verb) = match at <= now {
                true => (Critical, "expired"),
                false => (Warning, "expires"),
            };
            let why = format!("the `{purpose}` certificate {verb} at {at}");
            let fix = "replace its files, which takes no restart";
            Concern::new(severity, "certificate_expiry", why, fix)
        };
        near.map(concern).collect()
    }

    fn upkeep(&self) -> Vec<Concern> {
        let policy = self.core.policy().get();
        let warnings = policy.warnings(Date::from(SystemTime::now()));
        let expired = warnings
            .filter(|warning| warning.is_expiry())
            .map(|warning| {
                let why = format!(
                    "{}: {}",
                    warning.diagnostic.location(),
                    warning.diagnostic.cause
                );
                Concern::new(
                    Notice,
                    "expired_rule",
                    why,
                    "remove the rule, or give it a later date",
                )
            });
        let mut all = few(expired.collect());
        let tables = self.core.table_stats();
        let overflows = tables.id_overflows + tables.holder_overflows + tables.budget_overflows;
        if overflows > 0 {
            let why = format!("a full table has let {overflows} requests pass unchecked");
            let fix = "raise the limit that the log's `limit_reached` names";
            all.push(Concern::new(Notice, "table_overflow", why, fix));
        }
        if let dropped @ 1.. = self.observers.audit.dropped() {
            let why = format!("{dropped} events are missing from the audit log");
            let fix = "look for `audit_failed` in the log, and at the disk";
            all.push(Concern::new(Notice, "audit_dropped", why, fix));
        }
        all
    }
}

fn override_in_force(active: &Override) -> Concern {
    let name = (active.target.name.as_deref()).map(|name| format!(" {}", shell_word(name)));
    let (scope, name) = (active.target.scope.name(), name.unwrap_or_default());
    let fix = format!(
        "mend the cause or the policy before then; `fencepost override --{scope}{name} --lift` ends it"
    );
    Concern::new(Warning, "override", active.to_string(), fix)
}

fn would_be_refused(same: &[WouldBeRefused]) -> Concern {
    let first = &same[0];
    let words = ViolationAdvice::of(
        &first.violation,
        &first.rule,
        &first.client,
        Some(&first.id),
    );
    let (severity, unless) = match first.rule.mode {
        Mode::Enforce => (Warning, ""),
        Mode::Observe => (Notice, ", were it enforcing,"),
    };
    let why = format!(
        "the rule `{}`{unless} would refuse the next start of `{}`{}, of {}: {}",
        first.rule.name,
        truncated(first.id.as_str()),
        and_others(same.len()),
        truncated(&Tenant::of(&first.client).to_string()),
        words.explanation.why
    );
    Concern::new(
        severity,
        "refused_at_next_start",
        why,
        words.explanation.fix,
    )
}

/// Groups items by `key`, the largest group first. Each group keeps its items' order, and none is
/// empty.
fn groups<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups.into_iter()
}

/// Keeps the worst [`MAX_OF_A_KIND`] concerns, and adds one that says how many were left out.
fn few(mut concerns: Vec<Concern>) -> Vec<Concern> {
    concerns.sort_by_key(|concern| concern.severity);
    let rest = concerns.split_off(concerns.len().min(MAX_OF_A_KIND));
    concerns.extend(rest.first().map(|next| {
        let why = format!(
            "{} more items are left out, such as `{}`",
            rest.len(),
            next.reason
        );
        Concern::new(
            next.severity,
            "more",
            why,
            "they show as those above are mended",
        )
    }));
    concerns
}

fn and_others(count: usize) -> String {
    match count {
        1 => String::new(),
        _ => format!(" (and {} more like it)", count - 1),
    }
}
