//! The routes that list what the proxy remembers: verdicts, findings, and new producer ids.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use fencepost_core::base::{Principal, Tenant};
use fencepost_core::shape;
use serde::Deserialize;

use super::model::{Page, TenantIds};
use super::paging::Paging;
use super::{AdminState, Caller, Reply, SafeJson};
use crate::observe::{HistoryEntry, truncated};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ListQuery {
    #[serde(default)]
    search: String,
    limit: Option<usize>,
    after: Option<String>,
}

impl ListQuery {
    /// Returns the paging, and a test of whether a text has the words that are searched for, in any case.
    fn split(self) -> (Paging, impl Fn(&str) -> bool) {
        let (Self { limit, after, .. }, wanted) = (&self, self.search.trim().to_lowercase());
        let (limit, after) = (*limit, after.clone());
        let has_words = move |text: &str| text.to_lowercase().contains(&wanted);
        (Paging { limit, after }, has_words)
    }
}

type List = Result<Query<ListQuery>, QueryRejection>;
type Entries = Reply<Page<Arc<HistoryEntry>>>;

pub(super) async fn verdicts(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
    query: List,
) -> Entries {
    page_of(admin.observers.history.verdicts(), &caller, query?.0)
}

pub(super) async fn findings(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
    query: List,
) -> Entries {
    page_of(admin.observers.history.findings(), &caller, query?.0)
}

fn page_of(mut entries: Vec<Arc<HistoryEntry>>, caller: &Caller, query: ListQuery) -> Entries {
    // The ids that share a stem may share one entry, which names only the last of them.
    let stem = Some(shape::stem(query.search.trim()));
    let (paging, has_words) = query.split();
    entries.retain(|entry| {
        let (who, name) = (&entry.who, entry.who.name());
        let texts = [
            entry.transactional_id.as_deref(),
            entry.stem.as_deref(),
            who.client_id.as_deref(),
            who.owner.as_deref(),
            Some(&name),
            Some(&who.rule),
            Some(&entry.reason),
        ];
        caller.may_see_client(who)
            && (entry.stem == stem || texts.into_iter().flatten().any(&has_words))
    });
    let newest_first =
        |entry: &Arc<HistoryEntry>| (u64::MAX - entry.time.millis(), u64::MAX - entry.sequence);
    paging.page(entries, newest_first).map(SafeJson)
}

pub(super) async fn producer_ids(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
    query: List,
) -> Reply<Page<TenantIds>> {
    let ((paging, has_words), now) = (query?.0.split(), admin.clock.now());
    let may_see = |tenant: &Tenant| match tenant {
        Tenant::Principal(name) => caller.may_see(Some(name)),
        Tenant::Source(_) => caller.may_see(Some(Principal::Anonymous.name())),
    };
    let seen = admin.core.tenants().history(now).into_iter();
    let seen = seen.filter(|(tenant, _)| may_see(tenant));
    let growth = admin.growth.iter().filter(|_| caller.sees_all());
    let history = (seen.map(|(tenant, counts)| (tenant.to_string(), counts)))
        .chain(growth.flat_map(|growth| growth.history(now)));
    let tenants = history.filter(|(tenant, _)| has_words(tenant));
    let tenants = tenants.map(|(tenant, counts)| TenantIds {
        tenant: truncated(&tenant).into_owned(),
        total: counts.iter().copied().map(u64::from).sum(),
        by_minute: counts.into(),
    });
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let most_first =
        |tenant: &TenantIds| (u64::MAX - tenant.total, hasher.hash_one(&tenant.tenant));
    let mut tenants: Vec<_> = tenants.collect();
    tenants.sort_by_cached_key(most_first);
    paging.page(tenants, most_first).map(SafeJson)
}
