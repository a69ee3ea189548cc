//! Warns about rules that are valid, but may not do what their author meant.

use std::sync::Arc;
use std::time::Duration;

use super::date::Date;
use super::file::Section;
use super::glob::Glob;
use super::{AbortScope, Diagnostic, Preset, Rule, Source, Trigger};

/// Clients wait up to a second between attempts to reconnect, so a shorter threshold can abort the
/// transaction of a live producer.
const SHORTEST_SAFE_ABORT: Duration = Duration::from_secs(1);
const HASTY_ABORT_CAUSE: &str =
    "a living producer may need a second to reconnect, and would be aborted first";

/// A warning about one rule.
#[derive(Debug)]
pub struct Warning {
    /// The warning's stable name, for scripts to match on.
    pub kind: &'static str,
    /// For a warning that a rule has expired, the rule's last day. The warning applies only after
    /// that day.
    pub(super) expires: Option<Date>,
    pub diagnostic: Diagnostic,
}

impl Warning {
    /// Whether the warning is that a rule's `expires` date has passed.
    pub fn is_expiry(&self) -> bool {
        self.expires.is_some()
    }
}

/// The warnings for `rule`, which was resolved from `section`. `earlier` are the rules before it.
pub(super) fn of_rule(
    source: &Source,
    section: &Section,
    rule: &Rule,
    earlier: &[Arc<Rule>],
) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn = |kind, span, cause: &str, expires| {
        let diagnostic = source.warning(span, cause);
        warnings.push(Warning {
            kind,
            expires,
            diagnostic,
        });
    };
    let matcher = &rule.matcher;
    let shadowed_by = earlier.iter().find(|first| first.matcher.covers(matcher));
    if let (Some(span), Some(first)) = (section.name.span(), shadowed_by) {
        let effect = match rule.preset {
            Some(Preset::Flink) => "it only keeps aborts away",
            _ => "it never applies",
        };
        let cause = format!(
            "the earlier rule {:?} matches all that this one does, so {effect}: move it before that",
            first.name
        );
        warn("shadowed", span, &cause, None);
    }
    if let Some(span) = section.name.span()
        && matcher.is_empty()
    {
        let cause = "a rule with no `match` applies to every producer, in place of `[default]`: \
            say whose it is, or set its keys there";
        warn("unsafe_match", span, cause, None);
    }
    let lossy_key =
        (section.abort_or_clamp_key(rule)).filter(|_| rule.abort_scope == AbortScope::Everyone);
    if let Some((_, span)) = lossy_key.clone()
        && matcher.matches_everyone()
    {
        let cause = "this `match` holds for every producer, so with `accept_data_loss` the rule also \
            aborts a Flink job that no `flink` rule declares, and that loses its data";
        warn("unsafe_match", span, cause, None);
    }
    if let Some(span) = (section.r#match.get()).and_then(|keys| keys.transactional_id.span())
        && matcher.transactional_id.iter().any(Glob::matches_all)
    {
        let cause = if lossy_key.is_some() {
            "`\"*\"` matches every transactional id, so with `accept_data_loss` this rule also aborts \
            a Flink job that no `flink` rule declares, and that loses its data"
        } else {
            "`\"*\"` matches every transactional id, those of frameworks that nobody declared too"
        };
        warn("unsafe_match", span, cause, None);
    }
    if let Some(span) = section.preset.span()
        && !matcher.requires_login_or_source()
    {
        let cause = "any client can claim this preset, since it picks its own transactional id and \
            client id: name its `match.source`, or a `match.principal` other than ANONYMOUS";
        warn("unsafe_match", span, cause, None);
    }
    let patterns = [
        &matcher.principal,
        &matcher.transactional_id,
        &matcher.client_id,
    ];
    let is_regex = |glob: &&Glob| glob.as_str().starts_with('^');
    if let Some(span) = section.name.span()
        && let Some(pattern) = patterns.into_iter().flatten().find(is_regex)
    {
        let cause = format!(
            "{:?} matches only what begins with a `^`: patterns are globs, such as \"orders-*\", \
            and not regular expressions",
            pattern.as_str()
        );
        warn("no_effect", span, &cause, None);
    }
    for trigger in Trigger::ALL {
        let Some((span, after)) = section.span_of(trigger).zip(rule.threshold(trigger)) else {
            continue;
        };
        let limits = [
            (Trigger::Open.key(), rule.abort_open_after),
            ("max_transaction_timeout", rule.max_transaction_timeout),
        ];
        if after < SHORTEST_SAFE_ABORT {
            warn("hasty_abort", span, HASTY_ABORT_CAUSE, None);
        } else if let Some((key, _)) = limits
            .iter()
            .find(|(_, limit)| limit.is_some_and(|limit| limit < after))
        {
            let cause = format!(
                "`{key}` is shorter, and ends the transaction first: lower this, or raise that"
            );
            warn("no_effect", span, &cause, None);
        }
    }
    if let Some(span) = section.over_timeout.span().filter(|_| rule.may_clamp()) {
        match rule.max_transaction_timeout {
            None => {
                let cause = "there is nothing to clamp to: set `max_transaction_timeout`";
                warn("no_effect", span, cause, None);
            }
            Some(limit) if limit < SHORTEST_SAFE_ABORT => {
                warn("hasty_abort", span, HASTY_ABORT_CAUSE, None)
            }
            Some(_) => {}
        }
    }
    if let (Some(span), Some(date)) = (section.expires.span(), &rule.expires) {
        let whose = rule.owner.as_ref().map(|owner| format!(" of {owner}"));
        let cause = format!(
            "the exception {:?}{} expired on {date}{}: remove it, or move the date",
            rule.name,
            whose.unwrap_or_default(),
            shadowed_by.map_or(", and still applies", |_| "")
        );
        warn("expired", span, &cause, Some(date.clone()));
    }
    warnings
}
