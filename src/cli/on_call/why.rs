//! `fencepost why`.

use std::net::ToSocketAddrs;
use std::time::Duration;

use fencepost_core::policy::value::Value;
use humantime::format_duration;
use ipnet::IpNet;

use super::{AdminClient, Answer, Failure};
use crate::admin::model::{CoordinatorState, FoundProducer, Holder, Why};
use crate::cli::failure;
use crate::cli::output::{Text, or_dash};
use crate::observe::{HistoryEntry, Time, plainly, roughly};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(in crate::cli) struct Subject {
    /// A transactional.id, a principal, a client id, an IP address, or a pattern such as 'orders-*'
    #[arg(value_name = "WHAT")]
    about: Option<String>,
    /// Only this principal, or those that match this pattern
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only this client.id, or those that match this pattern
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Only the clients on this host, given by its name, its address or its network
    #[arg(long)]
    host: Option<String>,
}

impl Subject {
    pub(super) fn explain(&self, proxy: &AdminClient) -> Result<Answer, Failure> {
        let host = self.host.as_deref().map(addresses_of).transpose()?;
        let query = [
            ("about", self.about.as_deref()),
            ("principal", self.principal.as_deref()),
            ("client_id", self.client_id.as_deref()),
            ("host", host.as_deref()),
        ];
        let why: Why = proxy.get("why", &query)?;
        Ok(Answer::new(show(&why), &why))
    }
}

/// Returns a host's addresses, with commas between them.
fn addresses_of(host: &str) -> Result<String, Failure> {
    if IpNet::from_text(host).is_ok() {
        return Ok(host.to_owned());
    }
    let found = (host, 0).to_socket_addrs();
    let found = found.map_err(|cause| {
        failure(format!(
            "cannot look up the host {host}: {}",
            plainly(&cause)
        ))
    })?;
    Ok(Vec::from_iter(found.map(|address| address.ip().to_string())).join(","))
}

fn show(why: &Why) -> Text {
    let (mut text, summary) = (Text::default(), &why.summary);
    let when = summary
        .time
        .map(|at| format!("{at}, {} ago", roughly(why.time.since(at))));
    let basis = why
        .story
        .iter()
        .find(|entry| Some(entry.time) == summary.time);
    let who = basis.or(why.story.first()).map(|entry| &entry.who);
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
    if !why.producers.is_empty() {
        text.gap();
        let header = [
            "TRANSACTIONAL ID",
            "HOLDER",
            "CLIENT ID",
            "LAST SIGN OF LIFE",
        ];
        text.table(
            header,
            why.producers.iter().map(|found| producer(found, why.time)),
        );
    }
    if let more @ 1.. = why.producer_count.saturating_sub(why.producers.len()) {
        text.paragraph("", &format!("A narrower pattern shows the other {more}."));
    }
    if !why.story.is_empty() {
        text.gap();
    }
    for entry in why.story.iter().rev() {
        text.paragraph(
            &format!("{}  {:<16}", entry.time, entry.title()),
            &entry_text(entry, why.transactional_id.is_none()),
        );
    }
    text.gaps(&why.gaps);
    text
}

fn producer(
    FoundProducer {
        transactional_id,
        holder,
    }: &FoundProducer,
    now: Time,
) -> [String; 4] {
    let gone = if holder.connected {
        ""
    } else {
        ", disconnected"
    };
    [
        transactional_id.clone(),
        holder.who.name(),
        or_dash(holder.who.client_id.as_ref()),
        format!("{} ago{gone}", roughly(now.since(holder.last_sign_of_life))),
    ]
}

fn holder(holder: &Holder, now: Time) -> String {
    let software = holder
        .software
        .as_ref()
        .map(|software| format!(", {software}"));
    format!(
        "{}, client id `{}`{}, since {}; {}, last sign of life {} ago",
        holder.who.name(),
        or_dash(holder.who.client_id.as_ref()),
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

/// The entries of a search are of many producers, so each `is_named`.
fn entry_text(entry: &HistoryEntry, is_named: bool) -> String {
    let HistoryEntry {
        who, count, why, ..
    } = entry;
    let replica = entry
        .replica
        .as_ref()
        .map(|name| format!(", through {name}"));
    let repeats = (*count > 1).then(|| format!(", the last of {count}"));
    let name = match (&entry.transactional_id, &who.client_id) {
        (Some(id), _) if is_named => format!("`{id}` of "),
        (None, Some(client_id)) => format!("the client id `{client_id}` of "),
        _ => String::new(),
    };
    format!(
        "{name}{}{}{}: {why}",
        who.name(),
        replica.unwrap_or_default(),
        repeats.unwrap_or_default()
    )
}
