//! `/v1/overrides`, which is the only route that changes anything.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{ConnectInfo, Query, State};
use axum::http::StatusCode;
use fencepost_core::base::Principal;
use fencepost_core::policy::unknown;
use fencepost_core::policy::value::parse_duration;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::model::{NewOverride, OverrideList};
use super::{Admin, AdminState, ApiError, Peer, Reply, SafeJson};
use crate::observe::{Time, truncated};
use crate::overrides::{
    MAX_DURATION, MAX_OVERRIDES, Override, Overrides, Saved, ScopeKind, Target,
};

const MAX_TEXT_BYTES: usize = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LiftQuery {
    scope: ScopeKind,
    name: Option<String>,
    by: Option<String>,
}

pub(super) async fn list(State(admin): AdminState) -> SafeJson<OverrideList> {
    admin.override_list(Vec::new())
}

pub(super) async fn set(
    State(admin): AdminState,
    ConnectInfo(Peer(peer)): ConnectInfo<Peer>,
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
        by: author(by, peer)?,
    };
    let changed = admin.change(move |overrides| overrides.set(new)).await?;
    let full = format!("there are {MAX_OVERRIDES} overrides, the limit: lift some, or cover all");
    let mut warnings = changed.ok_or(ApiError(StatusCode::CONFLICT, full))?;
    warnings.extend(warning);
    Ok(admin.override_list(warnings))
}

pub(super) async fn lift(
    State(admin): AdminState,
    ConnectInfo(Peer(peer)): ConnectInfo<Peer>,
    query: Result<Query<LiftQuery>, QueryRejection>,
) -> Reply<OverrideList> {
    let LiftQuery { scope, name, by } = query?.0;
    let (target, by) = (normalised(Target { scope, name })?, author(by, peer)?);
    let changed = admin
        .change(move |overrides| overrides.lift(&target, &by))
        .await?;
    let absent = || ApiError(StatusCode::NOT_FOUND, "no such override is in force".into());
    Ok(admin.override_list(changed.ok_or_else(absent)?))
}

impl Admin {
    /// Makes a change, and waits briefly for the other replicas to have it. Returns any warnings,
    /// or `None` if nothing changed.
    async fn change(
        &self,
        edit: impl FnOnce(&Overrides) -> Option<Saved> + Send + 'static,
    ) -> Result<Option<Vec<String>>, ApiError> {
        // Once the ports are closed, the proxy's successor may already have read the file, and
        // would miss a change.
        if self.data_path.connections().is_draining() {
            let cause = "this proxy is stopping: give the override to its successor";
            return Err(ApiError(StatusCode::SERVICE_UNAVAILABLE, cause.into()));
        }
        let (overrides, replicas) = (Arc::clone(&self.overrides), self.replicas.as_ref());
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

    fn override_list(&self, warnings: Vec<String>) -> SafeJson<OverrideList> {
        let overrides = self.overrides.list();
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
                if !core.inspector().has_principal(name)
                    && !verdicts().any(|entry| entry.who.principal == name) =>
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

/// Names who made a change. The caller can claim any name, so the address that the proxy sees is
/// added.
fn author(name: Option<String>, peer: IpAddr) -> Result<String, ApiError> {
    Ok(short("by", name)?.map_or(peer.to_string(), |name| format!("{name} at {peer}")))
}

fn short(field: &str, text: Option<String>) -> Result<Option<String>, ApiError> {
    match text {
        Some(text) if text.len() > MAX_TEXT_BYTES => Err(ApiError::bad(format!(
            "`{field}` has at most {MAX_TEXT_BYTES} bytes"
        ))),
        text => Ok(text.filter(|text| !text.is_empty())),
    }
}
