//! Joins a policy's files into one [`Policy`], and runs the checks that involve more than one key.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest;
use toml::Spanned;

use super::file::{File, Section};
use super::index::Index;
use super::silence::SilenceRules;
use super::value::{Key, Line, Written};
use super::{Diagnostic, Mode, Policy, PolicyHash, Rate, Rule, Source, Trigger, warnings};
use crate::base::Principal;

/// The default of `max_aborts_per_minute`. Losing a host takes down a few hundred producers at
/// most, so more aborts than this suggest a fault in the proxy itself.
const DEFAULT_MAX_ABORTS: NonZeroU32 = NonZeroU32::new(500).unwrap();

/// Compiles the files of one policy. `mode` applies where the policy sets no mode.
pub(super) fn compile(
    sources: &[Source],
    mode: Mode,
    max_rules: usize,
) -> Result<Policy, Diagnostic> {
    let mut files = Vec::new();
    for source in sources {
        files.push((source, source.parse::<File>()?));
    }
    let max_aborts = only_one(&files, "`max_aborts_per_minute`", |file| {
        &file.max_aborts_per_minute
    })?;
    let cluster_rates = only_one(&files, "`cluster_producer_id_rate`", |file| {
        &file.cluster_producer_id_rate
    })?;
    let (mut default, mut warnings) = (Rule::permissive(mode), Vec::new());
    if let Some((source, section)) = only_one(&files, "`[default]`", |file| &file.default)? {
        default = section.resolve(source, &default);
        check_default(source, section, &default)?;
        warnings.extend(warnings::of_thresholds(source, section, &default));
    }

    let (mut rules, mut sections, mut names) = (Vec::new(), Vec::new(), HashMap::new());
    for (source, file) in &files {
        for section in &file.rule {
            if rules.len() == max_rules {
                let cause = format!(
                    "a policy has at most {max_rules} rules, unless the config file raises limits.max_policy_rules"
                );
                return Err(source.error(section.span(), &cause));
            }
            check_name(source, section, &mut names)?;
            let rule = section.get_ref().resolve(source, &default);
            check_rule(source, section.get_ref(), &rule)?;
            sections.push((*source, section.get_ref()));
            rules.push(Arc::new(rule));
        }
    }
    let index = Index::new(&rules);
    warnings.extend(warnings::of_rules(&sections, &rules, &index));
    let default = Arc::new(default);
    Ok(Policy {
        silence: SilenceRules::new(rules.iter().chain([&default])),
        hash: hash(sources, mode)?,
        warnings,
        index,
        rules,
        default,
        cluster_producer_id_rate: (cluster_rates.and_then(|(_, Written(rates))| rates.clone()))
            .unwrap_or_default(),
        max_aborts: Rate {
            count: max_aborts.map_or(DEFAULT_MAX_ABORTS, |(_, count)| *count),
            period: Duration::from_secs(60),
        },
    })
}

/// Finds the file that sets a key which a policy may have only once. `label` names the key in the
/// error.
fn only_one<'a, T>(
    files: &'a [(&'a Source, File)],
    label: &str,
    pick: impl Fn(&'a File) -> &'a Key<T>,
) -> Result<Option<(&'a Source, &'a T)>, Diagnostic> {
    let mut found = files
        .iter()
        .filter_map(|(source, file)| Some((*source, pick(file).as_ref()?)));
    match (found.next(), found.next()) {
        (Some((first, _)), Some((source, again))) => {
            let cause = format!("a policy has one {label}, and it is in {}", first.name());
            Err(source.error(again.span(), &cause))
        }
        (first, _) => Ok(first.map(|(source, value)| (source, value.get_ref()))),
    }
}

/// Checks `[default]` like any rule, and refuses the keys that only a `[[rule]]` may have.
fn check_default(source: &Source, section: &Section, rule: &Rule) -> Result<(), Diagnostic> {
    let rule_only = [
        ("name", section.name.span()),
        ("match", section.r#match.span()),
        ("expires", section.expires.span()),
    ];
    if let Some((key, Some(span))) = rule_only.into_iter().find(|(_, span)| span.is_some()) {
        let cause = format!("`{key}` belongs in a `[[rule]]`, not in `[default]`");
        return Err(source.error(span, &cause));
    }
    check_rule(source, section, rule)
}

/// Checks that a rule has a name that no other rule has, and adds the name to `names`.
fn check_name<'a>(
    source: &'a Source,
    section: &'a Spanned<Section>,
    names: &mut HashMap<&'a str, &'a Source>,
) -> Result<(), Diagnostic> {
    let Some(name) = &*section.get_ref().name else {
        let cause = "a rule needs a `name`, which logs and metrics will show";
        return Err(source.error(section.span(), cause));
    };
    let Written(Line(text)) = name.get_ref();
    let cause = if &**text == Rule::DEFAULT_NAME {
        format!("{text:?} is how logs and metrics name `[default]`: pick another name")
    } else if let Some(first) = names.insert(text, source) {
        format!("{} already has a rule named {text:?}", first.name())
    } else {
        return Ok(());
    };
    Err(source.error(name.span(), &cause))
}

/// Refuses a rule whose keys contradict each other, or that could lose data without saying so.
fn check_rule(source: &Source, section: &Section, rule: &Rule) -> Result<(), Diagnostic> {
    let abort_or_clamp = section.abort_or_clamp_keys(rule).next();
    let accept_data_loss = section.accept_data_loss.as_ref();
    let accept_data_loss = accept_data_loss
        .filter(|key| *key.get_ref())
        .map(Spanned::span);
    let match_keys = section.r#match.get();

    if let Some(principal) = match_keys.and_then(|keys| keys.principal.as_ref())
        && (principal.get_ref().0.iter()).any(|glob| glob.as_str().starts_with(Principal::PREFIX))
    {
        return Err(source.error(principal.span(), "write the principal without `User:`"));
    }
    if rule.matcher.is_empty() {
        // These two abort no producer that is known to be healthy, so they can be for everyone.
        let is_for_everyone =
            |key| [Trigger::Disconnected.key(), Trigger::Silent.key()].contains(&key);
        let own_keys = section
            .abort_or_clamp_keys(rule)
            .filter(|(key, _)| !is_for_everyone(*key));
        if let Some((key, span)) = own_keys
            .chain(
                accept_data_loss
                    .clone()
                    .map(|span| ("accept_data_loss", span)),
            )
            .next()
        {
            let cause =
                format!("`{key}` needs a rule with a `match`, to say whose producers it is for");
            return Err(source.error(span, &cause));
        }
        if let Some(span) = section.preset.span() {
            let cause = "`preset` needs a rule with a `match`, to say whose producers it is for";
            return Err(source.error(span, cause));
        }
    }
    match (abort_or_clamp, accept_data_loss) {
        (Some((_, span)), None) if rule.is_flink() => {
            let cause = "Flink commits after a crash what it wrote before, so an abort loses its \
                data: remove this key, or add `accept_data_loss = true`";
            Err(source.error(span, cause))
        }
        (None, Some(span)) if !rule.may_abort() => {
            let cause =
                "`accept_data_loss` does nothing here: it is for a rule with an abort or a clamp";
            Err(source.error(span, cause))
        }
        _ => Ok(()),
    }
}

/// Hashes only the keys and values. Spacing and paths are left out, because editors change the
/// spacing and git-sync changes the folder.
fn hash(sources: &[Source], mode: Mode) -> Result<PolicyHash, Diagnostic> {
    let mut context = digest::Context::new(&digest::SHA256);
    context.update(mode.name().as_bytes());
    for source in sources {
        let mut contents = serde_json::json!(source.parse::<toml::Table>()?);
        contents.sort_all_objects();
        context.update(contents.to_string().as_bytes());
    }
    let first = context.finish().as_ref().first_chunk().copied();
    Ok(PolicyHash(u64::from_be_bytes(first.unwrap_or_default())))
}
