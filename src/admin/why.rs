//! `/v1/why`: one id's story, and the one thing in it that most likely explains an application's error.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use fencepost_core::base::{Moment, TransactionalId};
use fencepost_core::hygiene::{Description, Holding, Loss};
use fencepost_core::policy::Mode;
use humantime::format_duration;
use serde::Deserialize;

use super::model::{Described, Holder, Summary, Why};
use super::snapshot::millis;
use super::{Answer, Refusal, Reply, Shared};
use crate::observe::{Entry, Event, Explanation, Time};

const MAX_ENTRIES: usize = 100;
const NEWS_DELAY: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Subject {
    id: String,
}

pub(super) async fn why(
    State(admin): Shared,
    subject: Result<Query<Subject>, QueryRejection>,
) -> Reply<Why> {
    let id: TransactionalId = subject?.id.parse().map_err(Refusal::bad)?;
    let (ledger, clock) = (&admin.ledger, admin.clock);
    let asked_at = clock.now();
    let description = admin
        .cluster
        .ask(admin.cluster.inspector().describe(&id))
        .await;
    let now = clock.now();
    if let Ok(description) = &description {
        ledger.checked(&id, asked_at, description, now);
    }
    let holding = ledger.holding(&id, now);
    let mut story = admin.observers.history.story(&id);
    let unseen = holding.as_ref().and_then(|it| loss_of(it, now));
    let told = story
        .iter()
        .find(|it| explains(it) && !is_explained(it, &story));
    let is_open = holding.as_ref().is_some_and(|it| it.opened_at.is_some());
    let still_holds = |it: &&Arc<Entry>| match it.event {
        Event::Start => false,
        Event::Spared => is_open,
        _ => true,
    };
    let milder = || story.iter().find(still_holds).map(Summary::from);
    let told = told.map(|it| (it.time, Summary::from(it)));
    let latest = unseen.into_iter().chain(told).max_by_key(|(at, _)| *at);
    let mut summary = (latest.map(|(_, summary)| summary))
        .or_else(milder)
        .unwrap_or_else(|| nothing(holding.is_some() || !story.is_empty(), &description, now));
    if let ("unseen" | "not_seen", Ok(description)) = (&*summary.reason, &description) {
        summary.why += &by_the_coordinator(description).unwrap_or_default();
    }
    story.truncate(MAX_ENTRIES);
    Ok(Answer(Why {
        time: Time::now(),
        transactional_id: id.as_str().to_owned(),
        summary,
        holder: holding.map(|it| Holder::new(&it, now)),
        coordinator: description.as_ref().ok().and_then(described),
        story,
        gaps: description.err().into_iter().collect(),
    }))
}

/// Whether a client felt it. The error that follows an abort says less than the abort does.
fn explains(entry: &Entry) -> bool {
    match entry.event {
        Event::Takeover => true,
        Event::Fenced => entry.reason != "aborted",
        Event::Abort => matches!(entry.outcome.as_deref(), Some("aborted" | "overtaken")),
        Event::Refusal | Event::Delay => entry.mode == Mode::Enforce,
        Event::Start | Event::Clamp | Event::Spared | Event::Finding => false,
    }
}

/// A replica can see a producer fenced before it hears from another of the cause.
fn is_explained(entry: &Entry, story: &[Arc<Entry>]) -> bool {
    let is_cause = |it: &Arc<Entry>| {
        let is_near = entry
            .first_time
            .since(it.time)
            .max(it.time.since(entry.time))
            < NEWS_DELAY;
        matches!(it.event, Event::Takeover | Event::Abort) && it.replica != entry.replica && is_near
    };
    entry.reason == "unexplained" && story.iter().any(is_cause)
}

impl From<&Arc<Entry>> for Summary {
    fn from(entry: &Arc<Entry>) -> Self {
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

/// One that the holder may not have been told of yet, and the earliest that it can have been. The story
/// has the other kinds.
fn loss_of(holding: &Holding, now: Moment) -> Option<(Time, Summary)> {
    let loss = holding.loss.as_ref()?;
    let time = match loss {
        Loss::TimedOut { opened_at, timeout } => Some(Time::of(*opened_at + *timeout, now)),
        Loss::Unexplained => None,
        Loss::Takeover { .. } | Loss::Aborted | Loss::Unseen => return None,
    };
    let Explanation { reason, why, fix } = Explanation::of_loss(loss, holding.clamped, now);
    let summary = Summary {
        time,
        reason: reason.to_owned(),
        why,
        fix,
        ..Summary::default()
    };
    Some((time.unwrap_or(Time::of(holding.since, now)), summary))
}

fn nothing(was_seen: bool, description: &Result<Description, String>, now: Moment) -> Summary {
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

/// What that alone shows of an id that the proxy did not follow.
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

fn described(description: &Description) -> Option<Described> {
    let producer = description.producer?;
    Some(Described {
        state: description.state.clone(),
        producer_id: producer.id.0,
        epoch: producer.epoch.0,
        timeout_ms: millis(description.timeout()),
        opened_at: Time::from_millis(description.start_time_ms).filter(|_| description.is_open()),
    })
}
