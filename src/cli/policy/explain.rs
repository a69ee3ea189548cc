//! `fencepost policy explain`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::policy::value::Value;
use fencepost_core::policy::{Mode, Policy, Setting};
use serde_json::json;

use super::Answer;
use crate::observe::audit::record::Verdict;
use crate::observe::printable_lines;
use crate::tools::policy::{Evaluation, Trial};

/// Values are padded to at most this width. A longer value misaligns only its own line.
const MAX_VALUE_WIDTH: usize = 32;

#[derive(clap::Args)]
pub(super) struct Producer {
    /// Its transactional.id [default: none, as for an idempotent producer]
    #[arg(long, visible_alias = "transactional-id", allow_hyphen_values = true)]
    id: Option<String>,
    /// Who it logs in as [default: ANONYMOUS]
    #[arg(long)]
    principal: Option<String>,
    /// Its IP address [default: one that no network holds]
    #[arg(long, value_name = "IP")]
    source: Option<IpAddr>,
    /// Its client.id, by which frameworks are recognised [default: empty]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Its transaction.timeout.ms, with a unit, such as 60s [default: not checked]
    #[arg(long, value_name = "DURATION", value_parser = Duration::from_text)]
    transaction_timeout: Option<Duration>,
}

pub(super) fn explain(policy: &Arc<Policy>, producer: Producer) -> Answer {
    let trial = Trial {
        id: producer.id,
        principal: producer.principal,
        source: producer.source,
        client_id: producer.client_id,
        timeout: producer.transaction_timeout,
    };
    let evaluation = trial.evaluate(policy);
    let mut json = json!(evaluation);
    json["policy_hash"] = policy.hash.to_string().into();
    let mut lines = lines(&evaluation);
    let advice = evaluation.violation.as_ref();
    if trial.client_id.is_none() && advice.is_some_and(|advice| advice.preset.is_some()) {
        let note = "A framework is recognised by its client id too: give --client-id.";
        lines.extend([String::new(), note.to_owned()]);
    }
    Answer {
        text: printable_lines(lines.into_iter()),
        json,
        passed: evaluation.verdict != Verdict::Refuse,
    }
}

fn lines(evaluation: &Evaluation) -> Vec<String> {
    let mut lines = vec![format!("rule:    {}", evaluation.rule)];
    let recognised = evaluation.recognised.as_ref();
    lines.extend(recognised.map(|recognised| format!("recognised: {recognised}")));
    match &evaluation.violation {
        None => lines.push("verdict: admit".to_owned()),
        Some(advice) => {
            let (verdict, words) = (evaluation.verdict.name(), &advice.explanation);
            let note = match evaluation.mode {
                Mode::Observe => ", but only reported: the rule is in observe mode",
                Mode::Enforce => "",
            };
            lines.push(format!("verdict: {verdict} ({}){note}", words.reason));
            lines.push(format!("why:     {}", words.why));
            lines.push(format!("fix:     {}", words.fix));
        }
    }
    lines.push(String::new());
    let settings = evaluation
        .settings
        .iter()
        .filter(|setting| !setting.value.is_null());
    let value = |setting: &Setting| setting.value.to_string();
    let keys = settings
        .clone()
        .map(|setting| setting.key.len())
        .max()
        .unwrap_or(0);
    let values = settings
        .clone()
        .map(|setting| value(setting).chars().count());
    let values = values
        .filter(|width| *width <= MAX_VALUE_WIDTH)
        .max()
        .unwrap_or(0);
    let row = |setting: &Setting| {
        format!(
            "{:keys$} = {:values$}  # {}",
            setting.key,
            value(setting),
            setting.origin
        )
    };
    lines.extend(settings.map(row));
    lines
}
