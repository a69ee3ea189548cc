//! Writes the keys that an offender's fix names, in the place where they would apply. They are
//! behind `#`, because it is for a person to decide that a client need not be fixed.

use std::time::{Duration, SystemTime};

use fencepost_core::admission::Reason;
use fencepost_core::base::Principal;
use fencepost_core::policy::{Date, Policy, Preset, Rule};

use super::draft::{Breadth, Draft, DraftRule, as_name, match_ids, match_networks};
use super::habits::Habits;
use super::offenders::Offender;
use super::rules::{CLUSTER_RATE, stem_budget};
use super::survey::Survey;
use super::text::Key;
use super::timeline::Timeline;
use crate::tools::policy::who::Group;

const LIFETIME: Duration = Duration::from_secs(90 * 86_400);

pub(super) fn offer(
    draft: &mut Draft,
    policy: &Policy,
    survey: &Survey,
    offender: &mut Offender,
    now: SystemTime,
) {
    let group = survey.groups.get(offender.group);
    let mut rules = policy.all_rules();
    let Some(rule) = rules.find(|rule| rule.name == offender.rule) else {
        return;
    };
    if offender.may_lose_records {
        return;
    }
    let reason = offender.explanation.reason;
    if let Some(preset) = offender.preset {
        let comment =
            "Uncomment this rule if these ids are the framework's that the preset is for.";
        let keys = vec![Key::new("preset", preset.name())];
        offender.exception = add_rule(draft, group, comment, preset.name(), keys);
    }
    if reason == CLUSTER_RATE {
        if !draft.top_level.iter().any(|key| key.is_offer) {
            let demand = Timeline::sum(survey.tenants.values().map(|tenant| &tenant.demand));
            let rates = policy.cluster_producer_id_rate.iter();
            let ceiling = Key::list(CLUSTER_RATE, rates.map(|rate| demand.with_room(*rate)));
            add_keys(&mut draft.top_level, vec![ceiling], reason);
        }
        return;
    }
    let mut keys = keys_for(reason, rule, group, survey);
    if keys.is_empty() {
        return;
    }
    let is_budget = Reason::BUDGETS.contains(&reason);
    let stem = group.stem.as_deref().map(Breadth::of_stem);
    let drafted = draft.rule_mut(&rule.name);
    // A rule of its own would take the client from its preset, or would come after the client's
    // rule.
    let comes_first = |breadth| matches!(breadth, Breadth::Stem(_)) && Some(breadth) <= stem;
    match drafted {
        Some(drafted) if is_budget || rule.preset.is_some() || comes_first(drafted.breadth) => {
            add_keys(&mut drafted.keys, keys, reason);
            offender.exception = Some(rule.name.to_string());
        }
        _ => {
            let owner = match as_name(group.client.principal.name()) {
                name if name.is_empty() || group.client.principal == Principal::Anonymous => {
                    "unknown".to_owned()
                }
                name => name,
            };
            let expires = Date::from(now + LIFETIME).to_string();
            keys.extend([Key::new("owner", owner), Key::new("expires", expires)]);
            let comment = match reason {
                "duplicate_id" => "Uncomment this rule only if the id is meant to move between \
                    instances. Instances that share it will fence each other."
                    .to_owned(),
                _ => {
                    format!("Uncomment this rule if an offender with {reason} cannot be fixed yet.")
                }
            };
            offender.exception = add_rule(draft, group, &comment, "exception", keys);
        }
    }
}

/// The keys that the fix for this reason names. `rule` is the rule that the group falls under.
fn keys_for(reason: &str, rule: &Rule, group: &Group<Habits>, survey: &Survey) -> Vec<Key> {
    let (principal, own_demand) = (&group.client.principal, &group.notes.demand);
    match reason {
        "random_id" | "id_succession" => {
            let mut keys = vec![Key::new("random_ids", "allow"), stem_budget(own_demand)];
            // A start that is refused meets no budget, so the trial has not shown this one.
            let rates = &rule.producer_id_rate;
            if rates
                .iter()
                .any(|rate| own_demand.peak(rate.period) > rate.count.get())
            {
                let raised = rates.iter().map(|rate| own_demand.with_room(*rate));
                keys.push(Key::list("producer_id_rate", raised));
            }
            keys
        }
        "changing_id" | "id_churn" if rule.transactional_id_rate.is_empty() => {
            vec![stem_budget(own_demand)]
        }
        "duplicate_id" if rule.preset.is_none() => {
            vec![Key::new("preset", Preset::Rebalancing.name())]
        }
        "duplicate_id" => vec![Key::new("duplicate_ids", "allow")],
        "shared_prefix" => vec![Key::new("duplicate_ids", "reject")],
        "producer_id_rate" => {
            // All of a principal's clients share its budget.
            let tenant = survey.tenants.get(principal);
            let tenant = tenant.filter(|_| *principal != Principal::Anonymous);
            let demand = tenant.map_or(own_demand, |tenant| &tenant.demand);
            let rates = rule.producer_id_rate.iter();
            vec![Key::list(
                "producer_id_rate",
                rates.map(|rate| demand.with_room(*rate)),
            )]
        }
        _ => Vec::new(),
    }
}

/// Offers each of `keys` in a table, unless another offender has led to that.
fn add_keys(table: &mut Vec<Key>, keys: Vec<Key>, reason: &str) {
    for key in keys {
        let place = match table.iter().rfind(|old| old.name == key.name) {
            Some(old) if old.is_offer => continue,
            Some(_) => ", in place of the key above,",
            None => "",
        };
        let mut key = key.because(format!(
            "Uncomment this{place} for the offenders with {reason}."
        ));
        key.is_offer = true;
        table.push(key);
    }
}

/// Offers a rule for the group's clients, and returns its name.
fn add_rule(
    draft: &mut Draft,
    group: &Group<Habits>,
    comment: &str,
    kind: &'static str,
    settings: Vec<Key>,
) -> Option<String> {
    let principal = &group.client.principal;
    let (breadth, mut keys) = match group.stem.as_deref() {
        // No pattern matches only the empty id.
        Some("") => return None,
        Some(stem) => {
            let networks = match_networks(principal, &group.sources).into_iter();
            let keys = networks.chain([match_ids([stem])]);
            (Breadth::of_stem(stem), keys.collect())
        }
        None => (
            Breadth::Sources,
            vec![Key::list("match.source", &group.sources)],
        ),
    };
    keys.extend(settings);
    let rule = DraftRule {
        breadth,
        comment: comment.to_owned(),
        kind,
        keys,
        is_offer: true,
    };
    Some(draft.add(principal, rule))
}
