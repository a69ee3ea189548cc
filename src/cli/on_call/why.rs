//! `fencepost why`.

use std::time::Duration;

use fencepost_core::base::TransactionalId;
use humantime::format_duration;

use super::{AdminClient, Answer, Failure};
use crate::admin::model::{CoordinatorState, Holder, Why};
use crate::cli::output::Text;
use crate::observe::{HistoryEntry, Time, roughly};

pub(super) fn why(proxy: &AdminClient, id: &TransactionalId) -> Result<Answer, Failure> {
    let why: Why = proxy.get("why", &[("id", Some(id.as_str()))])?;
    let (mut text, summary) = (Text::default(), &why.summary);
    let when = summary
        .time
        .map(|at| format!("{at}, {} ago", roughly(why.time.since(at))));
    let who = why.story.first().map(|entry| &entry.who);
    let who = who.or(why.holder.as_ref().map(|holder| &holder.who));
    let rule = who.map(|who| {
        let words = [Some(&who.rule), who.owner.as_ref(), who.help.as_ref()];
        Vec::from_iter(words.into_iter().flatten().map(|word| &**word)).join(", ")
    });
    let worked = why.holder.as_ref().map(|holder| holder.last_work);
    let worked = worked.filter(|at| summary.time.is_some_and(|happened_at| *at > happened_at));
    let since = worked.map(|at| format!("its holder has been at work, last at {at}"));
    let recognised = why
        .holder
        .as_ref()
        .and_then(|holder| holder.recognised.as_ref());
    for (label, words) in [
        ("What         ", Some(summary.why.clone())),
        ("When         ", when),
        ("Since then   ", since),
        ("Fix          ", Some(summary.fix.clone())),
        ("Rule         ", rule),
        ("Recognised   ", recognised.map(ToString::to_string)),
        (
            "Holder       ",
            why.holder.as_ref().map(|running| holder(running, why.time)),
        ),
        ("Coordinator  ", why.coordinator.as_ref().map(coordinator)),
    ] {
        text.paragraph(label, &words.unwrap_or_default());
    }
    if !why.story.is_empty() {
        text.gap();
    }
    for entry in why.story.iter().rev() {
        text.paragraph(
            &format!("{}  {:<16}", entry.time, entry.title()),
            &entry_text(entry),
        );
    }
    text.gaps(&why.gaps);
    Ok(Answer::new(text, &why))
}

fn holder(holder: &Holder, now: Time) -> String {
    let software = holder
        .software
        .as_ref()
        .map(|software| format!(", {software}"));
    format!(
        "{} at {}, client id `{}`{}, since {}; {}, last sign of life {} ago",
        holder.who.principal,
        holder.who.source,
        holder.who.client_id,
        software.unwrap_or_default(),
        holder.since,
        if holder.connected {
            "connected"
        } else {
            "disconnected"
        },
        roughly(now.since(holder.last_sign_of_life))
    )
}

fn coordinator(described: &CoordinatorState) -> String {
    let opened = described.opened_at.map(|at| format!(" since {at}"));
    format!(
        "{}{}, producer id {}, epoch {}, timeout {}",
        described.state,
        opened.unwrap_or_default(),
        described.producer_id,
        described.epoch,
        format_duration(Duration::from_millis(described.timeout_ms))
    )
}

fn entry_text(entry: &HistoryEntry) -> String {
    let HistoryEntry {
        who, count, why, ..
    } = entry;
    let replica = entry
        .replica
        .as_ref()
        .map(|name| format!(", through {name}"));
    let repeats = (*count > 1).then(|| format!(", the last of {count}"));
    format!(
        "{} at {}{}{}: {why}",
        who.principal,
        who.source,
        replica.unwrap_or_default(),
        repeats.unwrap_or_default()
    )
}
