//! `fencepost status`.

use super::{AdminClient, Answer, Failure};
use crate::admin::model::Status;
use crate::cli::output::{Text, or_dash};
use crate::observe::{Severity, roughly};

pub(super) fn status(proxy: &AdminClient) -> Result<Answer, Failure> {
    let status: Status = proxy.get("status", &[])?;
    let (mut text, policy) = (Text::default(), &status.policy);
    let life = format!(
        "{} at {}, version {}, up for {}",
        if status.ready { "ready" } else { "NOT READY" },
        status.bootstrap,
        status.version,
        roughly(status.time.since(status.started_at))
    );
    let mut mode = policy.mode.clone();
    if (1..policy.rules).contains(&policy.enforcing_rules) {
        mode += &format!(
            " ({} of {} rules enforce)",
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
    match status.attention.is_empty() {
        true => text.heading("Nothing needs attention."),
        false => text.gap(),
    }
    text.concerns(&status.attention);
    let passed = status
        .attention
        .iter()
        .all(|concern| concern.severity != Severity::Critical);
    Ok(Answer {
        passed,
        ..Answer::new(text, &status)
    })
}
