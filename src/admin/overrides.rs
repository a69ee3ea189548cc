//! `/v1/overrides`: the one route that changes anything.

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

use super::model::{NewOverride, Overridden};
use super::{Admin, Answer, Peer, Refusal, Reply, Shared};
use crate::observe::{Time, shown};
use crate::overrides::{Kind, LONGEST, MAX_OVERRIDES, Override, Overrides, Saved, Target};

const MAX_TEXT_BYTES: usize = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Lifted {
    scope: Kind,
    name: Option<String>,
    by: Option<String>,
}

pub(super) async fn list(State(admin): Shared) -> Answer<Overridden> {
    admin.overridden(Vec::new())
}

pub(super) async fn set(
    State(admin): Shared,
    ConnectInfo(Peer(peer)): ConnectInfo<Peer>,
    body: Result<Json<NewOverride>, JsonRejection>,
) -> Reply<Overridden> {
    let NewOverride {
        scope,
        name,
        duration,
        note,
        by,
    } = body?.0;
    let duration = parse_duration(&duration).filter(|it| !it.is_zero() && *it <= LONGEST);
    let cause = "`for` is a duration with its unit, such as 30m or 2h, and at most 7d";
    let duration = duration.ok_or(Refusal::bad(cause))?;
    let target = normalised(Target { scope, name })?;
    let doubt = admin.look_for(&target)?;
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
    let mut warnings = changed.ok_or(Refusal(StatusCode::CONFLICT, full))?;
    warnings.extend(doubt);
    Ok(admin.overridden(warnings))
}

pub(super) async fn lift(
    State(admin): Shared,
    ConnectInfo(Peer(peer)): ConnectInfo<Peer>,
    query: Result<Query<Lifted>, QueryRejection>,
) -> Reply<Overridden> {
    let Lifted { scope, name, by } = query?.0;
    let (target, by) = (normalised(Target { scope, name })?, author(by, peer)?);
    let changed = admin
        .change(move |overrides| overrides.lift(&target, &by))
        .await?;
    let absent = || Refusal(StatusCode::NOT_FOUND, "no such override is in force".into());
    Ok(admin.overridden(changed.ok_or_else(absent)?))
}

impl Admin {
    /// Gives the warnings, if it made a change.
    async fn change(
        &self,
        edit: impl FnOnce(&Overrides) -> Option<Saved> + Send + 'static,
    ) -> Result<Option<Vec<String>>, Refusal> {
        // Once the ports are closed a successor may have read the file, and would not hear of a change.
        if self.data_path.connections().is_draining() {
            let cause = "this proxy is stopping: give the override to its successor";
            return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, cause.into()));
        }
        let (overrides, replicas) = (Arc::clone(&self.overrides), self.replicas.as_ref());
        let position = replicas.map(|it| it.position());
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

    fn overridden(&self, warnings: Vec<String>) -> Answer<Overridden> {
        let overrides = self.overrides.list();
        Answer(Overridden {
            overrides,
            warnings,
        })
    }

    /// An override for a misspelt name would seem to work, and do nothing. A principal may yet connect,
    /// so that gets only a warning.
    fn look_for(&self, target: &Target) -> Result<Option<String>, Refusal> {
        let (ledger, name) = (&self.ledger, target.name.as_deref().unwrap_or_default());
        let policy = ledger.policy();
        let rules: Vec<_> = policy.all_rules().map(|rule| &*rule.name).collect();
        let verdicts = || self.observers.history.verdicts().into_iter();
        match target.scope {
            Kind::Rule if !rules.contains(&name) => {
                Err(Refusal::bad(unknown("rule", name, &rules)))
            }
            Kind::Principal
                if !ledger.has_principal(name)
                    && !verdicts().any(|it| it.who.principal == name) =>
            {
                let name = shown(name);
                Ok(Some(format!(
                    "the proxy knows of no client with the principal `{name}`"
                )))
            }
            _ => Ok(None),
        }
    }
}

fn normalised(Target { scope, name }: Target) -> Result<Target, Refusal> {
    let bare = |name: String| match scope {
        Kind::Principal => Principal::without_prefix(&name).to_owned(),
        _ => name,
    };
    let name = match (scope, short("name", name.map(bare))?) {
        (Kind::All | Kind::Aborts, None) => None,
        (Kind::Principal | Kind::Rule, name @ Some(_)) => name,
        _ => {
            return Err(Refusal::bad(
                "the scopes `principal` and `rule` take a `name`, and no other does",
            ));
        }
    };
    Ok(Target { scope, name })
}

/// The name is only what the caller says, and the address is what the proxy sees.
fn author(name: Option<String>, peer: IpAddr) -> Result<String, Refusal> {
    Ok(short("by", name)?.map_or(peer.to_string(), |name| format!("{name} at {peer}")))
}

fn short(field: &str, text: Option<String>) -> Result<Option<String>, Refusal> {
    match text {
        Some(text) if text.len() > MAX_TEXT_BYTES => Err(Refusal::bad(format!(
            "`{field}` has at most {MAX_TEXT_BYTES} bytes"
        ))),
        text => Ok(text.filter(|text| !text.is_empty())),
    }
}
