//! `/v1/overrides`: lists, sets and lifts overrides.

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use fencepost_core::base::Principal;
use fencepost_core::policy::unknown;
use fencepost_core::policy::value::parse_duration;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::caller::short;
use super::model::{NewOverride, OverrideList};
use super::{Admin, AdminState, ApiError, Caller, Reply, SafeJson};
use crate::observe::{Time, truncated};
use crate::overrides::{
    Author, MAX_DURATION, MAX_OVERRIDES, Override, Overrides, Saved, ScopeKind, Target,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LiftQuery {
    scope: ScopeKind,
    name: Option<String>,
    by: Option<String>,
}

pub(super) async fn list(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
) -> SafeJson<OverrideList> {
    admin.override_list(&caller, Vec::new())
}

pub(super) async fn set(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
    body: Result<Json<NewOverride>, JsonRejection>,
) -> Reply<OverrideList> {
    let NewOverride {
        scope,
        name,
        duration,
        note,
        by,
    } = body?.0;
    let duration =
        parse_duration(&duration).filter(|span| !span.is_zero() && *span <= MAX_DURATION);
    let cause = "`for` is a duration with its unit, such as 30m or 2h, and at most 7d";
    let duration = duration.ok_or(ApiError::bad(cause))?;
    let target = normalised(Target { scope, name })?;
    let warning = admin.check_target(&target)?;
    let since = Time::now();
    let new = Override {
        target,
        since,
        until: Time(since.0 + duration),
        note: short("note", note)?,
        author: author(by, &caller)?,
    };
    let changed = admin.change(move |overrides| overrides.set(new)).await?;
    let full = format!("there are {MAX_OVERRIDES} overrides, the limit: lift some, or cover all");
    let mut warnings = changed.ok_or(ApiError(StatusCode::CONFLICT, full))?;
    warnings.extend(warning);
    Ok(admin.override_list(&caller, warnings))
}

pub(super) async fn lift(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
    query: Result<Query<LiftQuery>, QueryRejection>,
) -> Reply<OverrideList> {
    let LiftQuery { scope, name, by } = query?.0;
    let (target, by) = (normalised(Target { scope, name })?, author(by, &caller)?);
    let changed = admin
        .change(move |overrides| overrides.lift(&target, &by))
        .await?;
    let absent = || ApiError(StatusCode::NOT_FOUND, "no such override is in force".into());
    Ok(admin.override_list(&caller, changed.ok_or_else(absent)?))
}

impl Admin {
    /// Makes a change, and waits briefly for the other replicas to have it. Returns any warnings,
    /// or `None` if nothing changed.
    async fn change(
        &self,
        edit: impl FnOnce(&Overrides) -> Option<Saved> + Send + 'static,
    ) -> Result<Option<Vec<String>>, ApiError> {
        let Some(proxy) = &self.proxy else {
            let cause = "`fencepost watch` enforces nothing, so there is nothing to override";
            return Err(ApiError(StatusCode::CONFLICT, cause.into()));
        };
        // Once the ports are closed, the proxy's successor may already have read the file, and
        // would miss a change.
        if proxy.data_path.connections().is_draining() {
            let cause = "this proxy is stopping: give the override to its successor";
            return Err(ApiError(StatusCode::SERVICE_UNAVAILABLE, cause.into()));
        }
        let (overrides, replicas) = (Arc::clone(&proxy.overrides), self.replicas());
        let position = replicas.map(|group| group.position());
        let Some(saved) = spawn_blocking(move || edit(&overrides)).await? else {
            return Ok(None);
        };
        let unsaved = saved.map_err(|why| {
            format!("the change will not survive a restart until the proxy can save it: {why}")
        });
        let mut warnings = Vec::from_iter(unsaved.err());
        if let Some((replicas, position)) = replicas.zip(position) {
            warnings.extend(replicas.await_override(position).await.err());
        }
        Ok(Some(warnings))
    }

    /// A caller who may read only some principals' entries gets the overrides that may cover those.
    pub(super) fn overrides(&self, caller: &Caller) -> Vec<Override> {
        let all = self.proxy.iter().flat_map(|proxy| proxy.overrides.list());
        all.filter(|Override { target, .. }| match target.scope {
            ScopeKind::All | ScopeKind::Aborts => true,
            ScopeKind::Principal => caller.may_see(target.name.as_deref()),
            ScopeKind::Rule => caller.sees_all(),
        })
        .collect()
    }

    fn override_list(&self, caller: &Caller, warnings: Vec<String>) -> SafeJson<OverrideList> {
        let overrides = self.overrides(caller);
        SafeJson(OverrideList {
            overrides,
            warnings,
        })
    }

    /// Checks that the target exists, since an override for a misspelt name would seem to work and
    /// do nothing. An unknown principal may yet connect, so it gets only a warning.
    fn check_target(&self, target: &Target) -> Result<Option<String>, ApiError> {
        let (core, name) = (&self.core, target.name.as_deref().unwrap_or_default());
        let policy = core.policy().get();
        let rules: Vec<_> = policy.all_rules().map(|rule| &*rule.name).collect();
        let verdicts = || self.observers.history.verdicts().into_iter();
        match target.scope {
            ScopeKind::Rule if !rules.contains(&name) => {
                Err(ApiError::bad(unknown("rule", name, &rules)))
            }
            ScopeKind::Principal
                if !core
                    .inspector()
                    .has_client(|client| client.principal.name() == name)
                    && !verdicts().any(|entry| entry.who.principal.as_deref() == Some(name)) =>
            {
                let name = truncated(name);
                Ok(Some(format!(
                    "the proxy knows of no client with the principal `{name}`"
                )))
            }
            _ => Ok(None),
        }
    }
}

fn normalised(Target { scope, name }: Target) -> Result<Target, ApiError> {
    let bare = |name: String| match scope {
        ScopeKind::Principal => Principal::without_prefix(&name).to_owned(),
        _ => name,
    };
    let name = match (scope, short("name", name.map(bare))?) {
        (ScopeKind::All | ScopeKind::Aborts, None) => None,
        (ScopeKind::Principal | ScopeKind::Rule, name @ Some(_)) => name,
        _ => {
            return Err(ApiError::bad(
                "the scopes `principal` and `rule` take a `name`, and no other does",
            ));
        }
    };
    Ok(Target { scope, name })
}

fn author(claimed: Option<String>, caller: &Caller) -> Result<Author, ApiError> {
    Ok(Author {
        by: caller.by(claimed)?,
        token: caller.token.clone(),
    })
}
