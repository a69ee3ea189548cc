//! Lists whatever needs an operator's attention, the worst first. Similar cases are grouped into
//! one item.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fencepost_core::admission::Reason;
use fencepost_core::base::Tenant;
use fencepost_core::inspector::WouldBeRefused;
use fencepost_core::policy::{Date, Mode, PolicyHash};
use fencepost_core::{Core, shape};
use tokio::task::{JoinError, spawn_blocking};

use super::guard::{NO_TOKEN, NO_TOKEN_FIX};
use super::model::Transaction;
use super::single_flight::SingleFlight;
use super::snapshot::Snapshot;
use crate::config::Token;
use crate::kafka::{Connector, NodeState, Throttle};
use crate::observe::Severity::{self, Critical, Notice, Warning};
use crate::observe::{
    Concern, HistoryEntry, HistoryEvent, Observers, Time, ViolationAdvice, roughly, truncated,
};
use crate::overrides::Overrides;
use crate::replication::Replicas;

/// A transaction counts as long at the default `transaction.timeout.ms`.
const LONG: Duration = Duration::from_secs(60);
const GONE: Duration = Duration::from_secs(5);
const RECENT_VERDICTS: Duration = Duration::from_secs(600);
/// A budget that delayed a start this lately is taken to be holding its tenant back now.
const STILL_DELAYED: Duration = Duration::from_secs(30);
const RECENT_FINDINGS: Duration = Duration::from_secs(3_600);
const CERTIFICATE_NOTICE: Duration = Duration::from_secs(14 * 86_400);
const MAX_OF_A_KIND: usize = 10;

/// Gathers the concerns that `fencepost status` lists.
pub(super) struct Attention {
    core: Arc<Core>,
    connector: Arc<Connector>,
    overrides: Arc<Overrides>,
    replicas: Option<Arc<Replicas>>,
    observers: Arc<Observers>,
    token: Token,
    /// The last result of [`Self::would_be_refused`], with the hash of the policy that it was
    /// computed for.
    would_be_refused: SingleFlight<(PolicyHash, Vec<Concern>)>,
}

impl Attention {
    pub fn new(
        core: Arc<Core>,
        connector: Arc<Connector>,
        overrides: Arc<Overrides>,
        replicas: Option<Arc<Replicas>>,
        observers: Arc<Observers>,
        token: Token,
    ) -> Self {
        Self {
            core,
            connector,
            overrides,
            replicas,
            observers,
            token,
            would_be_refused: SingleFlight::default(),
        }
    }

    pub(super) fn list(&self, snapshot: &Snapshot, would_be_refused: Vec<Concern>) -> Vec<Concern> {
        let (history, now) = (&self.observers.history, Time::now());
        let mut all = self.own_concerns();
        if let Some(replicas) = &self.replicas {
            all.extend(replicas.concerns(&all));
        }
        all.extend(blocking(&snapshot.transactions, now));
        all.extend(self.overrides.list().iter().map(|active| {
            let quoted = active.target.name.as_deref().and_then(|name| shlex::try_quote(name).ok());
            let name = quoted.map(|name| format!(" {name}"));
            let (scope, name) = (active.target.scope.name(), name.unwrap_or_default());
            let fix = format!(
                "mend the cause or the policy before then; `fencepost override --{scope}{name} --lift` ends it"
            );
            Concern::new(Warning, "override", active.to_string(), fix)
        }));
        all.extend(would_be_refused);
        all.extend(recent(history.verdicts(), RECENT_VERDICTS, now));
        all.extend(recent(history.findings(), RECENT_FINDINGS, now));
        all.extend(snapshot.gaps.iter().map(|gap| {
            let why = format!("some open transactions may be missing: {gap}");
            Concern::new(Notice, "incomplete", why, "")
        }));
        all.extend(self.upkeep());
        all.sort_by_key(|concern| concern.severity);
        all
    }

    /// Returns the concerns of this process, which other replicas cannot see for themselves.
    pub fn own_concerns(&self) -> Vec<Concern> {
        let mut all = self.observers.health.concerns();
        all.extend(self.unreachable_brokers());
        all.extend(self.throttles());
        all.extend(self.token.read().err().map(|why| {
            let why = format!("{NO_TOKEN}: {why}");
            Concern::new(Warning, "no_admin_token", why, NO_TOKEN_FIX)
        }));
        all.extend(self.certificates(Time::now()));
        all
    }

    /// Returns concerns about running producers that the policy would refuse at their next start.
    pub(super) async fn would_be_refused(&self) -> Result<Vec<Concern>, JoinError> {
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
            few(groups(core.inspector().would_be_refused(), like)
                .map(|same| would_be_refused(&same))
                .collect())
        };
        let work = async move { Ok((policy, spawn_blocking(work).await?)) };
        let found = self
            .would_be_refused
            .get(|(under, _)| *under == policy, work)
            .await?;
        Ok(found.1.clone())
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

/// Why an open transaction needs attention.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Blocking {
    severity: Severity,
    reason: &'static str,
    /// A clause that describes the transaction, such as "whose producer has gone".
    clause: &'static str,
    fix: &'static str,
}

impl Blocking {
    fn of(transaction: &Transaction, now: Time) -> Option<Self> {
        let gone_since = transaction
            .holder
            .as_ref()
            .and_then(|holder| holder.gone_since);
        if transaction.state == Transaction::HANGING {
            Some(Self {
                severity: Critical,
                reason: "hanging",
                clause: "which no coordinator knows and no timeout will end",
                fix: "`fencepost transactions` names its partitions: give each to `fencepost abort`",
            })
        } else if gone_since.is_some_and(|since| now.since(since) >= GONE) {
            Some(Self {
                severity: Critical,
                reason: "abandoned",
                clause: "whose producer has gone",
                fix: "restart the producer with the same id, or unless it is Flink, run \
                      `fencepost abort --id ID` with --upstream or --config",
            })
        } else if now.since(transaction.opened_at) >= LONG {
            Some(Self {
                severity: Warning,
                reason: "long_transaction",
                clause: "which is still open",
                fix: "`fencepost transactions` shows its owner, and what it holds back",
            })
        } else {
            None
        }
    }
}

/// Returns one concern for each kind of transaction that blocks consumers. It names the oldest of
/// that kind.
fn blocking(transactions: &[Transaction], now: Time) -> Vec<Concern> {
    let kinds = groups(transactions, |transaction| Blocking::of(transaction, now));
    let concerns = kinds.filter_map(|same| {
        let oldest = same[0];
        let Blocking {
            severity,
            reason,
            clause,
            fix,
        } = Blocking::of(oldest, now)?;
        let name = match &oldest.transactional_id {
            Some(id) => format!("`{id}`"),
            None => format!("producer id {}", oldest.producer_id),
        };
        let why = format!(
            "for {}, read_committed consumers have been blocked by the transaction of {name}, \
             {clause}{}",
            roughly(now.since(oldest.opened_at)),
            and_others(same.len())
        );
        Some(Concern::new(severity, reason, why, fix))
    });
    concerns.collect()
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

/// Groups the entries that are newer than `within` into concerns. `entries` must be sorted newest
/// first.
fn recent(mut entries: Vec<Arc<HistoryEntry>>, within: Duration, now: Time) -> Vec<Concern> {
    entries.retain(|entry| now.since(entry.time) < within);
    let like = |entry: &Arc<HistoryEntry>| {
        let (who, what) = (
            &entry.who,
            (
                entry.event.name(),
                entry.reason.clone(),
                entry.outcome.clone(),
            ),
        );
        (
            what,
            entry.mode,
            Arc::clone(&who.rule),
            who.principal.clone(),
        )
    };
    let concern = |same: Vec<Arc<HistoryEntry>>| {
        let (last, count) = (&same[0], same.iter().map(|entry| entry.count).sum::<u64>());
        let is_held_back =
            Reason::BUDGETS.contains(&&*last.reason) && now.since(last.time) < STILL_DELAYED;
        let severity = match (last.event, last.mode) {
            (HistoryEvent::Delay, Mode::Enforce) if is_held_back => Critical,
            (HistoryEvent::Finding, _)
            | (HistoryEvent::Refusal | HistoryEvent::Delay | HistoryEvent::Abort, Mode::Enforce) => {
                Warning
            }
            (HistoryEvent::LateRequest, Mode::Enforce) if last.reason == "needs_new_epoch" => {
                Warning
            }
            (HistoryEvent::Spared, _) if last.reason == "max_aborts_per_minute" => Warning,
            _ => Notice,
        };
        let (what, count) = match last.event {
            // A finding's own count rises at each sample, so the entries are counted instead.
            HistoryEvent::Finding => (String::new(), same.len()),
            _ => (format!("{} ", last.title()), count as usize),
        };
        let id = last.transactional_id.as_ref();
        let why = format!(
            "{what}`{}` of {} at {}, {} ago{}: {}",
            id.unwrap_or(&last.who.client_id),
            last.who.principal,
            last.who.source,
            roughly(now.since(last.time)),
            and_others(count),
            last.why
        );
        Concern::new(severity, &last.reason, why, &last.fix)
    };
    few(groups(entries, like).map(concern).collect())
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
