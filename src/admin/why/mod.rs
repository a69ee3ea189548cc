//! `/v1/why`: what has happened to a producer, and the one event that most likely explains an application's
//! error.

mod id;
mod search;

use std::sync::Arc;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use fencepost_core::base::TransactionalId;
use fencepost_core::policy::Mode;
use search::{Field, Search};
use serde::Deserialize;

use super::model::{Summary, Why};
use super::{AdminState, ApiError, Caller, Reply, SafeJson};
use crate::observe::{HistoryEntry, HistoryEvent};

const MAX_ENTRIES: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WhyQuery {
    id: Option<String>,
    principal: Option<String>,
    client_id: Option<String>,
    host: Option<String>,
    /// Any of the four, or a pattern.
    about: Option<String>,
}

pub(super) async fn why(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
    query: Result<Query<WhyQuery>, QueryRejection>,
) -> Reply<Why> {
    let Query(query) = query?;
    let given = [
        (Field::Id, query.id),
        (Field::Principal, query.principal),
        (Field::ClientId, query.client_id),
        (Field::Host, query.host),
        (Field::Any, query.about),
    ];
    let mut given = given
        .into_iter()
        .filter_map(|(field, text)| Some((field, text?)));
    let (Some((field, text)), None) = (given.next(), given.next()) else {
        return Err(ApiError::bad(
            "give one of `id`, `principal`, `client_id`, `host` and `about`",
        ));
    };
    let mut as_id = None;
    if let Field::Id | Field::Any = field {
        let id: TransactionalId = text.parse().map_err(ApiError::bad)?;
        let why = id::explain(&admin, &caller, &id).await;
        if field == Field::Id || why.holder.is_some() || !why.story.is_empty() {
            return Ok(SafeJson(why));
        }
        as_id = Some(why);
    }
    let search = Search::new(field, text).map_err(ApiError::bad)?;
    let is_literal = search.is_literal();
    let found = search.run(admin, caller).await?;
    Ok(SafeJson(match as_id {
        Some(as_id) if is_literal && found.summary.reason == "not_seen" => as_id,
        _ => found,
    }))
}

/// Returns whether the entry could explain a client's error. A fencing error that follows an abort
/// does not count, since the abort's entry says more.
fn explains(entry: &HistoryEntry) -> bool {
    match entry.event {
        HistoryEvent::Takeover => true,
        HistoryEvent::Fenced => entry.reason != "aborted",
        HistoryEvent::Abort => matches!(entry.outcome.as_deref(), Some("aborted" | "overtaken")),
        HistoryEvent::Refusal | HistoryEvent::Delay => entry.mode == Mode::Enforce,
        HistoryEvent::LateRequest => {
            entry.reason == "needs_new_epoch" && entry.mode == Mode::Enforce
        }
        HistoryEvent::Start
        | HistoryEvent::Clamp
        | HistoryEvent::Spared
        | HistoryEvent::Finding => false,
    }
}

impl From<&Arc<HistoryEntry>> for Summary {
    fn from(entry: &Arc<HistoryEntry>) -> Self {
        Self {
            time: Some(entry.time),
            event: Some(entry.event),
            outcome: entry.outcome.clone(),
            mode: Some(entry.mode),
            reason: entry.reason.clone(),
            why: format!("{}: {}", entry.title(), entry.why),
            fix: entry.fix.clone(),
        }
    }
}
