//! The routes that list what the proxy remembers: verdicts, findings, and new producer ids.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};

use super::model::{Page, TenantIds};
use super::paging::{Key, Paging};
use super::{AdminState, Reply, SafeJson};
use crate::observe::{HistoryEntry, truncated};

type PagingQuery = Result<Query<Paging>, QueryRejection>;

fn newest_first(entry: &Arc<HistoryEntry>) -> Key {
    (u64::MAX - entry.time.millis(), u64::MAX - entry.sequence)
}

pub(super) async fn verdicts(
    State(admin): AdminState,
    paging: PagingQuery,
) -> Reply<Page<Arc<HistoryEntry>>> {
    let verdicts = admin.observers.history.verdicts();
    paging?.page(verdicts, newest_first).map(SafeJson)
}

pub(super) async fn findings(
    State(admin): AdminState,
    paging: PagingQuery,
) -> Reply<Page<Arc<HistoryEntry>>> {
    let findings = admin.observers.history.findings();
    paging?.page(findings, newest_first).map(SafeJson)
}

pub(super) async fn producer_ids(
    State(admin): AdminState,
    paging: PagingQuery,
) -> Reply<Page<TenantIds>> {
    let history = admin.core.tenants().history(admin.clock.now());
    let tenants = history.into_iter().map(|(tenant, counts)| TenantIds {
        tenant: truncated(&tenant.to_string()).into_owned(),
        total: counts.iter().copied().map(u64::from).sum(),
        by_minute: counts.into(),
    });
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let most_first =
        |tenant: &TenantIds| (u64::MAX - tenant.total, hasher.hash_one(&tenant.tenant));
    let mut tenants: Vec<_> = tenants.collect();
    tenants.sort_by_cached_key(most_first);
    paging?.page(tenants, most_first).map(SafeJson)
}
