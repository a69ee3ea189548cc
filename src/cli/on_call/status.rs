//! `fencepost status`.

use super::{AdminClient, Answer, Failure, transactions};
use crate::admin::model::{AttentionItem, Status};
use crate::cli::output::{Text, or_dash};
use crate::observe::{Severity, count, roughly};

/// These are shown beside what is critical, because they may be why it has not been aborted.
const PAUSES: [&str; 6] = [
    "override",
    "locked_out",
    "no_fencing",
    "state_topic_unavailable",
    "replica_missing",
    "replica_unreadable",
];

/// `flags` are added to each command, so that it reaches the same proxy.
pub(super) fn status(proxy: &AdminClient, shows_all: bool, flags: &str) -> Result<Answer, Failure> {
    let status: Status = proxy.get("status", &[])?;
    let is_critical = |item: &&AttentionItem| item.concern.severity == Severity::Critical;
    let (critical, others): (Vec<_>, Vec<_>) = status.attention.iter().partition(is_critical);
    let mut text = Text::default();
    let show = |text: &mut Text, item: &AttentionItem| {
        text.concern(&item.concern, |text| {
            if !item.transactions.is_empty() {
                transactions::summary_table(text, "          ", &item.transactions, status.time);
            }
        });
        if let Some(command) = &item.command {
            text.line("     run  ", &format!("{command}{flags}"));
        }
    };
    for item in &critical {
        show(&mut text, item);
        text.gap();
    }
    facts(&mut text, &status);
    if status.attention.is_empty() {
        text.heading("Nothing needs attention.");
    }
    let (shown, counted): (Vec<_>, Vec<_>) = others.into_iter().partition(|item| {
        shows_all || critical.is_empty() || PAUSES.contains(&item.concern.reason.as_str())
    });
    if !shown.is_empty() {
        text.gap();
        shown.iter().for_each(|item| show(&mut text, item));
    }
    if !counted.is_empty() {
        let rest = count(counted.len(), "milder item");
        text.heading(&format!("--all shows {rest} besides."));
    }
    Ok(Answer {
        passed: critical.is_empty(),
        ..Answer::new(text, &status)
    })
}

fn facts(text: &mut Text, status: &Status) {
    let policy = &status.policy;
    let place =
        (status.bootstrap.as_ref()).map_or("and only watching".into(), |at| format!("at {at}"));
    let life = format!(
        "{} {place}, version {}, up for {}",
        if status.ready { "ready" } else { "NOT READY" },
        status.version,
        roughly(status.time.since(status.started_at))
    );
    let mut mode = policy.mode.clone();
    if (1..policy.rules).contains(&policy.enforcing_rules) {
        mode += &format!(
            " ({} of {} rules enforce, counting [default])",
            policy.enforcing_rules, policy.rules
        );
    }
    if !status.overrides.is_empty() {
        mode += ", with overrides";
    }
    text.paragraph("Proxy              ", &life);
    text.paragraph("Policy             ", &format!("{}, {mode}", policy.hash));
    text.paragraph("Connections        ", &status.connections.to_string());
    text.paragraph("Open transactions  ", &status.open().to_string());
    text.paragraph("Hanging            ", &status.hanging().to_string());
    if let Some(topic) = &status.state_topic {
        let aborts = if status.aborts_paused {
            "; ABORTS ARE PAUSED"
        } else {
            ""
        };
        let words = format!("{}, through {topic}{aborts}", status.replicas.len());
        text.paragraph("Replicas           ", &words);
        text.gap();
        let replicas = status.replicas.iter().enumerate().map(|(n, replica)| {
            [
                replica.name.clone() + if n == 0 { " (this one)" } else { "" },
                replica.state.clone() + if replica.eldest { ", eldest" } else { "" },
                or_dash(replica.version.as_ref()),
                or_dash(replica.policy_hash.as_ref()),
                or_dash(replica.connections.as_ref()),
            ]
        });
        text.table(
            ["REPLICA", "STATE", "VERSION", "POLICY", "CLIENTS"],
            replicas,
        );
    }
    text.gap();
    let brokers = status.brokers.iter().map(|broker| {
        let advertised = or_dash(broker.advertised.as_ref());
        [
            broker.node.to_string(),
            broker.address.clone(),
            advertised,
            broker.state.clone(),
        ]
    });
    text.table(["NODE", "BROKER", "SERVED AT", "STATE"], brokers);
}
