//! `/v1/why`: one id's history, and the one entry in it that most likely explains an application's
//! error.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use fencepost_core::abort::Description;
use fencepost_core::base::{Moment, TransactionalId};
use fencepost_core::explain;
use fencepost_core::ids::FencingCause;
use fencepost_core::inspector::HolderView;
use fencepost_core::policy::Mode;
use humantime::format_duration;
use serde::Deserialize;

use super::model::{CoordinatorState, Holder, Summary, Why};
use super::snapshot::millis;
use super::{AdminState, ApiError, Reply, SafeJson, replicas};
use crate::observe::{Explanation, HistoryEntry, HistoryEvent, Time};

const MAX_ENTRIES: usize = 100;
const REPLICATION_DELAY: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WhyQuery {
    id: String,
}

pub(super) async fn why(
    State(admin): AdminState,
    subject: Result<Query<WhyQuery>, QueryRejection>,
) -> Reply<Why> {
    let id: TransactionalId = subject?.id.parse().map_err(ApiError::bad)?;
    let (core, clock) = (&admin.core, admin.clock);
    replicas::ask_about(core, clock, std::slice::from_ref(&id), |_| ()).await;
    let asked_at = clock.now();
    let description = admin
        .cluster
        .ask(admin.cluster.inspector().describe(&id))
        .await;
    if let Ok(description) = &description {
        core.fencing()
            .reconcile(&id, description, asked_at, clock.now());
    }
    let now = clock.now();
    let holder = core.inspector().holder(&id, now);
    let mut story = admin.observers.history.entries_for(&id);
    let unseen = holder
        .as_ref()
        .and_then(|holder| fencing_summary(holder, now));
    let from_history = story
        .iter()
        .find(|entry| explains(entry) && !is_explained(entry, &story));
    let is_open = holder
        .as_ref()
        .is_some_and(|holder| holder.opened_at.is_some());
    let still_holds = |entry: &&Arc<HistoryEntry>| match entry.event {
        HistoryEvent::Start => false,
        HistoryEvent::Spared => is_open,
        _ => true,
    };
    let milder = || story.iter().find(still_holds).map(Summary::from);
    let from_history = from_history.map(|entry| (entry.time, Summary::from(entry)));
    let latest = unseen
        .into_iter()
        .chain(from_history)
        .max_by_key(|(at, _)| *at);
    let mut summary = latest
        .map(|(_, summary)| summary)
        .or_else(milder)
        .unwrap_or_else(|| {
            nothing_to_explain(holder.is_some() || !story.is_empty(), &description, now)
        });
    if let ("unseen" | "not_seen", Ok(description)) = (&*summary.reason, &description) {
        summary.why += &by_the_coordinator(description).unwrap_or_default();
    }
    story.truncate(MAX_ENTRIES);
    Ok(SafeJson(Why {
        time: Time::now(),
        transactional_id: id.as_str().to_owned(),
        summary,
        holder: holder.map(|holder| Holder::new(&holder, now)),
        coordinator: description.as_ref().ok().and_then(described),
        story,
        gaps: description.err().into_iter().collect(),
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

/// Returns whether another replica's entry gives the cause of an "unexplained" fencing. A replica
/// can see the fencing before it learns the cause.
fn is_explained(entry: &HistoryEntry, story: &[Arc<HistoryEntry>]) -> bool {
    let is_cause = |other: &Arc<HistoryEntry>| {
        let is_near = entry
            .first_time
            .since(other.time)
            .max(other.time.since(entry.time))
            < REPLICATION_DELAY;
        matches!(other.event, HistoryEvent::Takeover | HistoryEvent::Abort)
            && other.replica != entry.replica
            && is_near
    };
    entry.reason == "unexplained" && story.iter().any(is_cause)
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

/// Summarises a fencing that the holder may not have noticed yet, with the earliest time that it
/// can have happened. The other causes already have history entries.
fn fencing_summary(holder: &HolderView, now: Moment) -> Option<(Time, Summary)> {
    let cause = holder.fenced_by.as_ref()?;
    let time = match cause {
        FencingCause::TimedOut { opened_at, timeout } => Some(Time::of(*opened_at + *timeout, now)),
        FencingCause::Unexplained => None,
        FencingCause::Takeover { .. } | FencingCause::Aborted | FencingCause::Unseen => {
            return None;
        }
    };
    let Explanation { reason, why, fix } =
        explain::fencing_cause(cause, holder.clamped, |at| Time::of(at, now).to_string());
    let summary = Summary {
        time,
        reason: reason.to_owned(),
        why,
        fix,
        ..Summary::default()
    };
    Some((time.unwrap_or(Time::of(holder.since, now)), summary))
}

fn nothing_to_explain(
    was_seen: bool,
    description: &Result<Description, String>,
    now: Moment,
) -> Summary {
    let started = Time::of(Moment::LAUNCH, now);
    let (reason, why, fix) = match description {
        _ if was_seen => ("no_trouble", "the proxy has seen no trouble with it", ""),
        Ok(Description { producer: None, .. }) => (
            "unknown_id",
            "the cluster has no such id, and the proxy remembers no start with it",
            "check its spelling: a framework adds to the id or the prefix that it is given",
        ),
        _ => (
            "not_seen",
            "the proxy remembers no start and no write with it",
            "for what came before that, see the audit log; if it has been at work since, it goes round this proxy",
        ),
    };
    Summary {
        reason: reason.to_owned(),
        why: format!("{why} since it started, at {started}"),
        fix: fix.to_owned(),
        ..Summary::default()
    }
}

/// Returns what the coordinator's description alone shows about an id that the proxy did not
/// follow.
fn by_the_coordinator(description: &Description) -> Option<String> {
    let opened_at = Time::from_millis(description.start_time_ms)?;
    let timeout = format_duration(description.timeout());
    match &*description.state {
        _ if description.is_open() => Some(format!(
            ". Its transaction has blocked consumers since {opened_at}"
        )),
        "CompleteAbort" if Time::now().since(opened_at) >= description.timeout() => Some(format!(
            ". Its last transaction opened at {opened_at} and was aborted: unless the application or \
            a person did that, it timed out after {timeout}"
        )),
        _ => None,
    }
}

fn described(description: &Description) -> Option<CoordinatorState> {
    let producer = description.producer?;
    Some(CoordinatorState {
        state: description.state.clone(),
        producer_id: producer.id.0,
        epoch: producer.epoch.0,
        timeout_ms: millis(description.timeout()),
        opened_at: Time::from_millis(description.start_time_ms).filter(|_| description.is_open()),
    })
}
