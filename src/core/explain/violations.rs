//! The words for each refusal, delay and clamp of an InitProducerId.

use std::sync::Arc;

use humantime::format_duration;
use serde::Serialize;

use super::Explanation;
use super::findings::FLINK_BUDGET_FIX;
use crate::admission::{Action, Protection, Reason, Violation};
use crate::base::text::{described, printable, truncated};
use crate::base::{Identity, Principal, TransactionalId};
use crate::ids::is_same_instance;
use crate::policy::{Preset, Rule};
use crate::shape;

/// These field names are keys in the JSON of `policy explain`.
#[derive(Clone, Debug, Serialize)]
pub struct ViolationAdvice {
    #[serde(flatten)]
    pub explanation: Explanation,
    /// The part of the id that stays the same, where the violation is that ids keep changing.
    pub stem: Option<String>,
    pub suggested_id: Option<String>,
    /// The preset of the framework whose ids look like this one, unless the rule has that preset.
    pub preset: Option<Preset>,
    pub owner: Option<Arc<str>>,
    pub help: Option<Arc<str>>,
}

impl ViolationAdvice {
    pub fn of(
        violation: &Violation,
        rule: &Rule,
        client: &Identity,
        id: Option<&TransactionalId>,
    ) -> Self {
        let (id, reason) = (id.map(TransactionalId::as_str), &violation.reason);
        let is_random = matches!(reason, Reason::RandomId(_));
        let name = match &client.principal {
            Principal::Named(name) => name,
            Principal::Anonymous => "my-service",
        };
        let framework = id.and_then(|id| shape::framework(id, &client.client_id));
        let framework = framework.filter(|(_, preset)| {
            rule.preset != Some(*preset)
                && !matches!(
                    reason,
                    Reason::Aborting | Reason::Zombie | Reason::SkippedRecords
                )
        });
        let stem = id.filter(|_| is_random || reason.is_budget());
        let suggested_id = id.filter(|_| is_random);
        let mut advice = Self {
            explanation: Explanation::new(reason.name(), "", ""),
            stem: stem.map(|id| truncated(&shape::stem(id)).into_owned()),
            suggested_id: suggested_id
                .map(|id| truncated(&shape::suggest_stable_id(id, name)).into_owned()),
            preset: framework.map(|(_, preset)| preset),
            owner: rule.owner.clone(),
            help: rule.help.clone(),
        };
        let (why, fix) = advice.words(violation, rule, client, id.unwrap_or_default());
        advice.explanation.why = why;
        advice.explanation.fix = match framework {
            Some((name, preset)) => {
                let declare = format!(
                    "if this is {name}, give it a rule with preset = \"{}\"",
                    preset.name()
                );
                if reason.is_lifted_by(preset, id.unwrap_or_default()) {
                    format!("{declare}; if not, {fix}")
                } else {
                    format!("{fix}; besides, {declare}")
                }
            }
            None => fix,
        };
        advice
    }

    /// The message for the application's own error. librdkafka keeps about 400 bytes of it.
    pub fn for_client(&self, rule: &Rule) -> String {
        let Explanation { why, fix, .. } = &self.explanation;
        let owner = self.owner.as_ref().map(|owner| format!(", owner {owner}"));
        let help = self.help.as_ref().map(|help| format!(" Help: {help}"));
        printable(&format!(
            "Refused by fencepost (rule {}{}), not by an ACL: {why}. Fix: {fix}.{}",
            rule.name,
            owner.unwrap_or_default(),
            help.unwrap_or_default()
        ))
    }

    fn random_id_fix(&self, rule: &Rule, id: &str) -> String {
        let is_streams =
            rule.preset == Some(Preset::KafkaStreams) && shape::streams_application(id).is_some();
        let stable = match is_streams {
            true => "use the same application.id at every start".to_owned(),
            false => format!(
                "give each instance an id of its own that it keeps, such as `{}` for a \
                StatefulSet's first pod",
                self.suggested_id.as_deref().unwrap_or_default()
            ),
        };
        format!(
            "{stable}; or allow these ids by a rule with random_ids = \"allow\" and a \
            transactional_id_rate"
        )
    }

    /// Says why, and what to change.
    fn words(
        &self,
        violation: &Violation,
        rule: &Rule,
        client: &Identity,
        id: &str,
    ) -> (String, String) {
        let like = self
            .stem
            .as_ref()
            .map(|stem| format!(", by ids like `{stem}`"));
        let like = like.unwrap_or_default();
        match &violation.reason {
            Reason::RandomId(part) => (
                format!(
                    "the transactional.id holds {}, `{}`, which may change at a restart",
                    part.kind,
                    truncated(&id[part.range.clone()])
                ),
                self.random_id_fix(rule, id),
            ),
            Reason::IdNotAllowed { patterns } => (
                format!(
                    "the transactional.id matches none of `{}`",
                    truncated(&patterns.join("`, `"))
                ),
                "rename it, or add its pattern to the rule's allowed_ids".into(),
            ),
            Reason::Timeout { asked, limit } => (
                format!(
                    "it asks for a transaction timeout of {}, and {} {}",
                    format_duration(*asked),
                    match violation.action {
                        Action::Clamp => "the broker is to abort its transactions after",
                        _ => "the limit is",
                    },
                    format_duration(*limit)
                ),
                format!(
                    "set transaction.timeout.ms to {} or less, or raise the rule's \
                    max_transaction_timeout",
                    limit.as_millis()
                ),
            ),
            Reason::Duplicate { holder, protection } => (
                duplicate(holder, *protection, violation.action, rule),
                duplicate_fix(*protection, is_same_instance(holder, client)),
            ),
            Reason::RivalStarting => (
                "another producer is starting with the same id at this moment".into(),
                "give each running instance a transactional.id of its own".into(),
            ),
            Reason::SkippedRecords => (
                "it was refused ten ids in a row, counting up, as a Spring listener is before it \
                skips a record. If it committed now, the records that it has skipped would be lost"
                    .into(),
                "mend the cause of its earlier refusals, and restart it".into(),
            ),
            Reason::Zombie => (
                "it asks for a new epoch, but another producer has taken the id since its last. \
                The broker would abort that one's transaction"
                    .into(),
                "stop this instance: it has been replaced".into(),
            ),
            Reason::ProducerIdRate(rate) | Reason::TransactionalIdRate(rate)
                if rule.preset == Some(Preset::Flink) && !id.is_empty() =>
            {
                (
                    format!("its Flink jobs have run a week ahead of their budget of {rate}{like}"),
                    FLINK_BUDGET_FIX.into(),
                )
            }
            Reason::ClusterProducerIdRate(rate) => (
                format!(
                    "the whole cluster's budget of {rate} new producer ids is spent, and it has \
                    had its share{like}"
                ),
                "keep producers open, first in the tenants that take the most ids, or raise \
                cluster_producer_id_rate"
                    .into(),
            ),
            Reason::ProducerIdRate(rate) => (
                format!("its budget of {rate} new producer ids is spent{like}"),
                "keep one producer open instead of making one for each message, or raise the \
                rule's producer_id_rate"
                    .into(),
            ),
            Reason::TransactionalIdRate(rate) => (
                format!("its budget of {rate} new transactional ids is spent{like}"),
                "use the same transactional.id at every start, or raise the rule's \
                transactional_id_rate"
                    .into(),
            ),
            Reason::Aborting => (
                "the id's abandoned transaction is being aborted".into(),
                "nothing: it starts as soon as that is done".into(),
            ),
        }
    }
}

fn duplicate(holder: &Identity, protection: Protection, action: Action, rule: &Rule) -> String {
    let (ttl, holder) = (format_duration(rule.holder_ttl), described(holder));
    let who = match protection {
        Protection::Always => "a live producer",
        Protection::Flapping => "the id keeps changing hands, and a live producer",
        Protection::GroupMember => "a live member of a consumer group",
        Protection::Starting => "a producer that has yet to end its first transaction",
    };
    match action {
        Action::Delay => {
            format!("{who} holds the id ({holder}); this one waits up to {ttl} for it to stop")
        }
        _ => format!("{who} holds the id ({holder}), and did not stop within {ttl}"),
    }
}

fn duplicate_fix(protection: Protection, is_on_same_host: bool) -> String {
    let unclosed = match is_on_same_host {
        true => {
            "if this process made the holder too, close each producer before making the next; \
            otherwise "
        }
        false => "",
    };
    let spring = match protection {
        Protection::GroupMember | Protection::Starting => " (in Spring, a fixed prefix of its own)",
        Protection::Always | Protection::Flapping => "",
    };
    format!(
        "{unclosed}give each running instance a transactional.id of its own{spring}, or stop the \
        holder first; if takeovers are intended, give it a rule with preset = \"rebalancing\""
    )
}
