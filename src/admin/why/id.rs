//! One transactional id's history, its holder, and what its coordinator says.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::abort::Description;
use fencepost_core::base::{Moment, TransactionalId};
use fencepost_core::explain;
use fencepost_core::ids::FencingCause;
use fencepost_core::inspector::HolderView;
use humantime::format_duration;

use super::{MAX_ENTRIES, explains};
use crate::admin::model::{CoordinatorState, Holder, Summary, Why};
use crate::admin::open::millis;
use crate::admin::{Admin, Caller, replicas};
use crate::observe::{Explanation, HistoryEntry, HistoryEvent, Time};

const REPLICATION_DELAY: Duration = Duration::from_secs(3);

pub(super) async fn explain(admin: &Admin, caller: &Caller, id: &TransactionalId) -> Why {
    let (core, clock) = (&admin.core, admin.clock);
    replicas::ask_about(core, clock, std::slice::from_ref(id), |_| ()).await;
    let asked_at = clock.now();
    let description = admin
        .cluster
        .ask(admin.cluster.inspector().describe(id))
        .await;
    if let Ok(description) = &description {
        core.fencing()
            .reconcile(id, description, asked_at, clock.now());
    }
    let now = clock.now();
    let holder = core.inspector().holder(id, now);
    let holder = holder.filter(|holder| {
        caller.may_see(Some(holder.client.principal.name()))
            || caller.answers_for(&holder.rule.owner)
    });
    let mut story = admin.observers.history.entries_for(id);
    story.retain(|entry| caller.may_see_client(&entry.who));
    let (description, gaps) = match description {
        _ if holder.is_none() && !caller.sees_all() => (None, Vec::new()),
        Ok(description) => (Some(description), Vec::new()),
        Err(gap) => (None, caller.gaps(vec![gap])),
    };
    // A producer may have started since the coordinator was asked.
    let has_expired = description
        .as_ref()
        .is_some_and(|found| found.producer.is_none())
        && core.inspector().is_known(id)
        && holder.as_ref().is_none_or(|holder| holder.since < asked_at)
        && (story.first())
            .is_none_or(|last| !matches!(last.event, HistoryEvent::Refusal | HistoryEvent::Delay));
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
    let mut summary = has_expired
        .then(|| Summary::of(explain::expired(), None))
        .or(latest.map(|(_, summary)| summary))
        .or_else(milder)
        .unwrap_or_else(|| {
            nothing_to_explain(
                holder.is_some() || !story.is_empty(),
                description.as_ref(),
                now,
            )
        });
    if let ("unseen" | "not_seen", Some(description)) = (&*summary.reason, &description) {
        summary.why += &by_the_coordinator(description).unwrap_or_default();
    }
    let has_gone = is_open && holder.as_ref().is_some_and(|holder| !holder.connected);
    match &*summary.reason {
        "no_trouble" if has_gone => {
            summary.why =
                "its producer has no connection, and its transaction is still open".to_owned();
        }
        "not_seen" if admin.proxy.is_none() => {
            summary.fix = "ask a proxy, since a watcher sees no requests".to_owned()
        }
        _ => {}
    }
    story.truncate(MAX_ENTRIES);
    Why {
        time: Time::now(),
        transactional_id: Some(id.as_str().to_owned()),
        producers: Vec::new(),
        producer_count: 0,
        summary,
        holder: holder.map(|holder| Holder::new(&holder, now)),
        coordinator: description.as_ref().and_then(described),
        story,
        gaps,
    }
}

impl Summary {
    fn of(Explanation { reason, why, fix }: Explanation, time: Option<Time>) -> Self {
        Self {
            time,
            reason: reason.to_owned(),
            why,
            fix,
            ..Self::default()
        }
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
    // A replica that was missing has not heard of an abort by hand in any other way.
    let earlier = story.iter().filter(|other| other.time <= entry.first_time);
    let mut ends =
        earlier.filter(|other| matches!(other.event, HistoryEvent::Start | HistoryEvent::Abort));
    let follows_by_hand = ends
        .next()
        .is_some_and(|last| last.reason == "by_hand" && explains(last));
    matches!(&*entry.reason, "unexplained" | "unseen") && follows_by_hand
        || entry.reason == "unexplained" && story.iter().any(is_cause)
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
    let words = explain::fencing_cause(cause, holder.clamped, |at| Time::of(at, now).to_string());
    let summary = Summary::of(words, time);
    Some((time.unwrap_or(Time::of(holder.since, now)), summary))
}

fn nothing_to_explain(was_seen: bool, description: Option<&Description>, now: Moment) -> Summary {
    let started = Time::of(Moment::LAUNCH, now);
    let (reason, why, fix) = match description {
        _ if was_seen => ("no_trouble", "the proxy has seen no trouble with it", ""),
        Some(Description { producer: None, .. }) => (
            "unknown_id",
            "the cluster has no such id, and the proxy remembers no start with it",
            "check its spelling, or try a pattern such as `orders*`, since a framework adds to the id that it is \
            given. An id that was idle for transactional.id.expiration.ms has expired",
        ),
        _ => (
            "not_seen",
            "the proxy remembers no start and no write with it",
            "for what came before that, see the audit log; if it has been at work since, it goes round this proxy",
        ),
    };
    let why = format!("{why} since it started, at {started}");
    Summary::of(Explanation::new(reason, why, fix), None)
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
