//! Warns about rules that are valid, but may not do what their author meant.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::date::Date;
use super::file::Section;
use super::glob::Glob;
use super::index::Index;
use super::matcher::Matcher;
use super::{AbortScope, Diagnostic, Preset, Rule, Source, Trigger};
use crate::base::text::listed;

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
    fn new(kind: &'static str, diagnostic: Diagnostic) -> Self {
        Self {
            kind,
            expires: None,
            diagnostic,
        }
    }

    /// Whether the warning is that a rule's `expires` date has passed.
    pub fn is_expiry(&self) -> bool {
        self.expires.is_some()
    }
}

/// The rules that come before the one that is being checked.
struct Earlier<'a> {
    rules: &'a [Arc<Rule>],
    index: &'a Index,
    /// The first of them that matches every transactional id.
    catch_all: Option<&'a Rule>,
}

impl Earlier<'_> {
    fn covering(&self, matcher: &Matcher) -> Option<&Rule> {
        Some(&self.rules[self.index.first_covering(self.rules, matcher)?])
    }
}

/// The warnings for `rules`, which were resolved from `sections` in the same order.
pub(super) fn of_rules(
    sections: &[(&Source, &Section)],
    rules: &[Arc<Rule>],
    index: &Index,
) -> Vec<Warning> {
    let (mut warnings, mut catch_all) = (Vec::new(), None);
    for (position, ((source, section), rule)) in sections.iter().zip(rules).enumerate() {
        let earlier = Earlier {
            rules: &rules[..position],
            index,
            catch_all,
        };
        warnings.extend(of_rule(source, section, rule, &earlier));
        if rule.matcher.matches_every_id() {
            catch_all.get_or_insert(rule);
        }
    }
    warnings
}

fn of_rule(source: &Source, section: &Section, rule: &Rule, earlier: &Earlier) -> Vec<Warning> {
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
    let unreached = section
        .name
        .span()
        .zip(reachability(section, rule, earlier));
    if let Some((span, (kind, cause))) = &unreached {
        warn(*kind, span.clone(), cause, None);
    }
    if let Some(span) = section.name.span()
        && matcher.is_empty()
    {
        let cause = "a rule with no `match` applies to every producer, in place of `[default]`: \
            say whose it is, or set its keys there";
        warn("unsafe_match", span, cause, None);
    }
    let lossy_key = section
        .abort_or_clamp_keys(rule)
        .map(|(_, span)| span)
        .chain(section.accept_data_loss.span())
        .next()
        .filter(|_| rule.abort_scope == AbortScope::Everyone);
    if let Some(span) = lossy_key.clone()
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
            unreached.map_or(", and still applies", |_| "")
        );
        warn("expired", span, &cause, Some(date.clone()));
    }
    warnings.extend(of_thresholds(source, section, rule));
    warnings
}

/// The warnings for the abort thresholds that `section` sets. It may be `[default]`.
pub(super) fn of_thresholds(source: &Source, section: &Section, rule: &Rule) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for trigger in Trigger::ALL {
        let Some((span, after)) = section.span_of(trigger).zip(rule.threshold(trigger)) else {
            continue;
        };
        let limits = [
            (Trigger::Open.key(), rule.abort_open_after),
            ("max_transaction_timeout", rule.max_transaction_timeout),
        ];
        if after < SHORTEST_SAFE_ABORT {
            warnings.push(Warning::new(
                "hasty_abort",
                source.warning(span, HASTY_ABORT_CAUSE),
            ));
        } else if let Some((key, _)) = limits
            .iter()
            .find(|(_, limit)| limit.is_some_and(|limit| limit < after))
        {
            let cause = format!(
                "`{key}` is shorter, and ends the transaction first: lower this, or raise that"
            );
            warnings.push(Warning::new("no_effect", source.warning(span, &cause)));
        }
    }
    warnings
}

/// Says how the earlier rules keep this one from some or all of its producers.
fn reachability(
    section: &Section,
    rule: &Rule,
    earlier: &Earlier,
) -> Option<(&'static str, String)> {
    let covering = |matcher: &Matcher| earlier.covering(matcher);
    let effect = match rule.preset {
        Some(Preset::Flink) => "it only keeps aborts away",
        _ => "it never applies",
    };
    if let Some(first) = covering(&rule.matcher) {
        let name = &first.name;
        return Some((
            "shadowed",
            format!(
                "the earlier rule {name:?} matches all that this one does, so {effect}: move it before that"
            ),
        ));
    }
    let parts = rule.matcher.parts();
    if let Some(Some(firsts)) =
        (!parts.is_empty()).then(|| parts.iter().map(covering).collect::<Option<Vec<_>>>())
    {
        let names: BTreeSet<_> = firsts
            .iter()
            .map(|first| format!("{:?}", first.name))
            .collect();
        let names = listed(&Vec::from_iter(names));
        return Some((
            "shadowed",
            format!(
                "the earlier rules {names} together match all that this one does, so {effect}: move it before those"
            ),
        ));
    }
    if let Some(first) = earlier.catch_all {
        let cause = format!(
            "the earlier rule {:?} matches every transactional id, so this one applies only to producers \
            that have none: move that rule last, or set its keys in `[default]`",
            first.name
        );
        return Some(("shadowed", cause));
    }
    let own_triggers = Trigger::ALL
        .into_iter()
        .filter(|trigger| rule.has_trigger(*trigger) && section.span_of(*trigger).is_some());
    own_triggers.filter(|_| rule.matcher.matches_every_id()).find_map(|trigger| {
        let lacking = earlier.rules.iter().filter(|first| !first.has_trigger(trigger) && !first.is_flink());
        let names: Vec<_> = lacking.map(|first| format!("{:?}", first.name)).collect();
        let place = match trigger {
            Trigger::Disconnected | Trigger::Silent => "`[default]`, from which rules inherit it",
            Trigger::NoWrites | Trigger::Open => "those rules too",
        };
        let (key, names_text) = (trigger.key(), listed(&names));
        let cause = format!("only the first rule that matches applies, so this rule's `{key}` does nothing for the producers of {names_text}: set it in {place}");
        (!names.is_empty()).then_some(("no_effect", cause))
    })
}
