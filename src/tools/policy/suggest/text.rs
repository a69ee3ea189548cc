//! Writes a suggested policy as a person would. Text from a client is quoted, or is escaped in a
//! comment.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroU32;
use std::time::Duration;

use fencepost_core::base::Principal;
use fencepost_core::policy::{Origin, Policy, Preset, Rate, Rule, Trigger, literal};
use humantime::{format_duration, format_rfc3339_seconds};
use serde_json::Value;

use super::offenders::Offender;
use super::survey::Traffic;
use super::thresholds::{self, Threshold};
use crate::observe::audit::AuditRecords;
use crate::observe::audit::record::Verdict;
use crate::observe::{count, printable_json, wrapped};

const WIDTH: usize = 100;
const MAX_NAME_CHARS: usize = 60;

#[derive(Default)]
struct Draft {
    text: String,
    names: HashSet<String>,
}

pub(super) fn policy(
    history: &AuditRecords,
    recommended: &Policy,
    tenants: &BTreeMap<Principal, Traffic>,
) -> String {
    let mut draft = Draft::default();
    draft.names.insert(Rule::DEFAULT_NAME.to_owned());
    if let (Some((first, _)), Some((last, _))) = (history.starts.first(), history.starts.last()) {
        let starts: u64 = tenants.values().map(|tenant| tenant.starts).sum();
        draft.comment(&format!(
            "Suggested from {} between {} and {}. Producers that did not start in that time are \
            unknown to it.",
            count(starts, "start"),
            format_rfc3339_seconds(*first),
            format_rfc3339_seconds(*last)
        ));
    }
    draft.text += "version = 1\n\n[default]\n";
    draft.comment("Set mode = \"enforce\" in one rule at a time, and here last.");
    draft.text += "mode = \"observe\"\nabort_mode = \"observe\"\n";
    for setting in recommended.default_rule().settings() {
        if matches!(setting.origin, Origin::Default(_)) {
            if let Some(trigger) = Trigger::ALL
                .into_iter()
                .find(|trigger| trigger.key() == setting.key)
            {
                draft.comment(&thresholds::summary(history, trigger));
            }
            draft.key(setting.key, Some(setting.value));
        }
    }
    // A producer that started before the log began has transactions in it, and no start.
    let (default, no_starts) = (recommended.default_rule(), Traffic::default());
    let paused = history
        .dry_runs
        .keys()
        .map(|(name, _)| Principal::from_name(name));
    for principal in tenants
        .keys()
        .cloned()
        .chain(paused)
        .collect::<BTreeSet<_>>()
    {
        let raised = thresholds::raised_for(history, &principal, default);
        match tenants.get(&principal) {
            None if raised.is_empty() => {}
            tenant => draft.tenant(&principal, tenant.unwrap_or(&no_starts), &raised, default),
        }
    }
    draft.text
}

pub(super) fn offenders(offenders: &[Offender]) -> String {
    let mut draft = Draft::default();
    draft.text += "\n";
    draft.comment(&match offenders.len() {
        0 => "No offenders: enforcing this would have refused and delayed nobody.".to_owned(),
        many => format!(
            "{}. Have each fixed, or give it a rule with an owner and an expiry date, \
            before you enforce the rule that it falls under. The first rule that matches applies, \
            so put the new one above that, or in a file whose name sorts earlier.",
            count(many, "offender")
        ),
    });
    for offender in offenders {
        let fate = match offender.verdict {
            Verdict::Refuse => "would be refused",
            Verdict::Delay => "would be delayed",
            Verdict::Clamp => "would be clamped",
            Verdict::Admit => "would pass, with a fault",
        };
        let (starts, words) = (count(offender.who.starts, "start"), &offender.explanation);
        draft.text += "#\n";
        draft.wrap("# - ", "#   ", &offender.who.to_string());
        let (affected, reason) = (offender.affected, words.reason);
        let why = format!("{affected} of {starts} {fate} ({reason}): {}.", words.why);
        draft.wrap("#   ", "#   ", &why);
        draft.wrap("#   ", "#   ", &format!("Fix: {}.", words.fix));
    }
    draft.text
}

impl Draft {
    fn tenant(
        &mut self,
        principal: &Principal,
        tenant: &Traffic,
        raised: &[Threshold],
        default: &Rule,
    ) {
        let is_named = *principal != Principal::Anonymous;
        let restart = tenant.restart_size().filter(|_| is_named);
        let budget = |draft: &mut Self| {
            if let Some(size) = restart {
                draft.comment(&format!(
                    "Room for its instances to start together: they took {size} ids."
                ));
                draft.key(
                    "producer_id_rate",
                    list(with_room(&default.producer_id_rate, size)),
                );
            }
        };
        for ((name, preset), patterns) in tenant.frameworks.patterns() {
            let claim = if is_named {
                ""
            } else {
                " Add match.source, or any client can claim it."
            };
            let comment =
                format!("These ids look like those of {name}: check that they are.{claim}");
            self.rule(&comment, principal, preset.name());
            self.key(
                "match.transactional_id",
                list(patterns.into_iter().map(str::to_owned)),
            );
            self.key("preset", Some(preset.name().into()));
            if preset != Preset::Flink {
                budget(self);
                self.thresholds(raised);
            }
        }
        if let Some(ids) = list(tenant.stable_ids().map(literal)) {
            let comment = "These ids look random, but each came back after a restart. Ask their owner: \
                a process that makes its producer anew looks the same.";
            self.rule(comment, principal, "stable-ids");
            self.key("match.transactional_id", Some(ids));
            self.key("random_ids", Some("allow".into()));
            self.thresholds(raised);
        }
        if is_named || !raised.is_empty() {
            let (starts, ids) = (
                count(tenant.starts, "start"),
                count(tenant.ids.len(), "transactional id"),
            );
            self.rule(&format!("Seen: {starts}, {ids}."), principal, "");
            budget(self);
            self.thresholds(raised);
        }
    }

    fn thresholds(&mut self, raised: &[Threshold]) {
        for Threshold {
            trigger,
            after,
            why,
        } in raised
        {
            self.comment(why);
            self.key(
                trigger.key(),
                Some(format_duration(*after).to_string().into()),
            );
        }
    }

    fn rule(&mut self, comment: &str, principal: &Principal, kind: &str) {
        let whose = match principal {
            Principal::Named(name) => name,
            Principal::Anonymous if kind.is_empty() => "anonymous",
            Principal::Anonymous => "",
        };
        let words = whose.split(|c: char| !c.is_alphanumeric()).chain([kind]);
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let base: String = words.join("-").chars().take(MAX_NAME_CHARS).collect();
        let numbered = (2..).map(|number: usize| format!("{base}-{number}"));
        let mut names = [base.clone()].into_iter().chain(numbered);
        let name = names.find(|name| !name.is_empty() && self.names.insert(name.clone()));
        self.text += "\n";
        self.comment(comment);
        self.text += "[[rule]]\n";
        self.key("name", name.map(Into::into));
        // Here `User:` is really part of the name, so it is escaped to keep the policy from
        // treating it as a mistake.
        let pattern = literal(principal.name()).replacen("User:", "\\User:", 1);
        self.key("match.principal", Some(pattern.into()));
    }

    /// Writes one key. `value` must be a string or a list of strings.
    fn key(&mut self, key: &str, value: Option<Value>) {
        let quote = |text: &Value| printable_json(&text.to_string());
        let written = match value {
            None => return,
            Some(Value::Array(items)) => {
                let items: Vec<_> = items.iter().map(quote).collect();
                match items.join(", ") {
                    line if key.len() + line.len() < WIDTH => format!("[{line}]"),
                    _ => format!("[\n    {},\n]", items.join(",\n    ")),
                }
            }
            Some(text) => quote(&text),
        };
        self.text += &format!("{key} = {written}\n");
    }

    fn comment(&mut self, text: &str) {
        self.wrap("# ", "# ", text);
    }

    fn wrap(&mut self, first: &str, rest: &str, text: &str) {
        self.text += &wrapped(text, WIDTH, first, rest);
    }
}

/// Returns a list, a single value if there is one entry, or `None` if there are none.
fn list(entries: impl IntoIterator<Item = String>) -> Option<Value> {
    let mut entries: Vec<_> = entries.into_iter().map(Value::from).collect();
    if entries.len() > 1 {
        return Some(entries.into());
    }
    entries.pop()
}

/// Raises the short-period budgets to twice `size`. Longer budgets stay as they are, since a leak
/// from many hosts looks like a restart every minute.
fn with_room(rates: &[Rate], size: u32) -> impl Iterator<Item = String> {
    rates.iter().copied().map(move |mut rate| {
        if rate.period < Duration::from_secs(3_600) {
            let twice = NonZeroU32::new(size.saturating_mul(2));
            rate.count = rate.count.max(twice.unwrap_or(rate.count));
        }
        rate.to_string()
    })
}
