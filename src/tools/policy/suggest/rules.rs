//! Drafts the rules that a survey calls for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use fencepost_core::base::{Principal, TransactionalId};
use fencepost_core::policy::{Diagnostic, Origin, Policy, Preset, Rule, Trigger, literal};
use fencepost_core::shape;
use humantime::format_rfc3339_seconds;

use super::draft::{Breadth, Draft, DraftRule, match_ids, match_networks};
use super::habits::Habits;
use super::survey::Survey;
use super::text::Key;
use super::thresholds;
use super::timeline::Timeline;
use crate::observe::audit::AuditRecords;
use crate::observe::count;
use crate::tools::policy::who::Group;

pub(super) const CLUSTER_RATE: &str = "cluster_producer_id_rate";
/// A stem with more reused ids than this is allowed as a whole, since nobody would review the list.
const MAX_LISTED_IDS: usize = 1_000;
/// Only the stems with the most new ids get a budget, so that the policy stays within its limits.
const MAX_STEM_RULES: usize = 1_000;

struct Drafter<'a> {
    history: &'a AuditRecords,
    survey: &'a Survey,
    draft: Draft,
}

pub(super) fn draft(
    history: &AuditRecords,
    recommended: &Policy,
    survey: &Survey,
) -> Result<Draft, Diagnostic> {
    let mut drafter = Drafter {
        history,
        survey,
        draft: without_rules(history, recommended, survey),
    };
    drafter.add_principals();
    drafter.add_frameworks();
    let declared = drafter.draft.compile()?;
    let mut stems = drafter.add_stable_ids(&declared);
    stems.extend(drafter.add_changing_ids(&declared));
    drafter.add_stem_budgets(&stems)?;
    Ok(drafter.draft)
}

/// Returns whether a preset applies to the group's clients with this id.
pub(super) fn has_preset(
    policy: &Policy,
    group: &Group<Habits>,
    id: Option<&TransactionalId>,
) -> bool {
    policy.matched_rule(&group.client, id).rule.preset.is_some()
}

pub(super) fn stem_budget(demand: &Timeline) -> Key {
    let peak = count(demand.peak(Duration::from_secs(86_400)), "new id");
    Key::list("transactional_id_rate", [demand.daily_budget()]).because(format!(
        "This leaves room for their restarts: the busiest day had {peak}."
    ))
}

fn without_rules(history: &AuditRecords, recommended: &Policy, survey: &Survey) -> Draft {
    let starts = &history.starts;
    let time = |index| format_rfc3339_seconds(starts.time(index).unwrap_or(std::time::UNIX_EPOCH));
    let total: u64 = survey.tenants.values().map(|tenant| tenant.starts).sum();
    let mut draft = Draft::new(format!(
        "Suggested from {} between {} and {}. Producers that did not start in that time are \
        unknown to it.",
        count(total, "start"),
        time(0),
        time(starts.len().saturating_sub(1))
    ));
    draft.shared = shared_keys(history, survey, recommended.default_rule());
    let ceiling = Key::list(CLUSTER_RATE, &recommended.cluster_producer_id_rate);
    draft.top_level.push(ceiling);
    draft.default = vec![
        Key::new("mode", "observe")
            .because("Set mode = \"enforce\" in one rule at a time, and here last."),
        Key::new("abort_mode", "observe"),
    ];
    for setting in recommended.default_rule().settings() {
        if matches!(setting.origin, Origin::Default(_)) {
            let mut triggers = Trigger::ALL.into_iter();
            let trigger = triggers.find(|trigger| trigger.key() == setting.key);
            let key = Key::new(setting.key, setting.value);
            draft.default.push(match trigger {
                Some(trigger) => key.because(thresholds::summary(history, trigger)),
                None => key,
            });
        }
    }
    draft
}

fn shared_keys(
    history: &AuditRecords,
    survey: &Survey,
    default: &Rule,
) -> BTreeMap<Principal, Vec<Key>> {
    let mut shared = BTreeMap::<_, Vec<_>>::new();
    for (principal, tenant) in &survey.tenants {
        let keys = shared.entry(principal.clone()).or_default();
        // Without a login, each source has a budget of its own.
        let restart = tenant.restart_size();
        if let Some(size) = restart.filter(|_| *principal != Principal::Anonymous) {
            // Longer budgets stay as they are, since a leak from many hosts looks like a restart
            // every minute.
            let rates = default.producer_id_rate.iter().map(|rate| {
                match rate.period < Duration::from_secs(3_600) {
                    true => tenant.demand.with_room(*rate),
                    false => *rate,
                }
            });
            keys.push(Key::list("producer_id_rate", rates).because(format!(
                "Room for its instances to start together: they took {size} ids."
            )));
        }
    }
    // A producer that started before the log began has transactions in it, and no start.
    let paused: BTreeSet<_> = history.dry_runs.keys().map(|(name, _)| name).collect();
    for principal in paused.into_iter().map(|name| Principal::from_name(name)) {
        for key in thresholds::raised_for(history, &principal, default) {
            shared.entry(principal.clone()).or_default().push(key);
        }
    }
    shared
}

impl Drafter<'_> {
    fn add_principals(&mut self) {
        let mut id_counts = HashMap::<_, usize>::new();
        for group in self.survey.groups.iter() {
            *id_counts.entry(&group.client.principal).or_default() += group.id_count;
        }
        let needs_rule = |(principal, keys): &(&Principal, &Vec<Key>)| {
            **principal != Principal::Anonymous || !keys.is_empty()
        };
        let principals = self.draft.shared.iter().filter(needs_rule);
        let principals: Vec<_> = principals.map(|(principal, _)| principal.clone()).collect();
        for principal in &principals {
            let tenant = self.survey.tenants.get(principal);
            let starts = count(tenant.map_or(0, |tenant| tenant.starts), "start");
            let ids = count(id_counts.get(principal).unwrap_or(&0), "transactional id");
            let rule = DraftRule {
                breadth: Breadth::Principal,
                comment: format!("Seen: {starts}, {ids}."),
                kind: "",
                keys: Vec::new(),
                is_offer: false,
            };
            self.draft.add(principal, rule);
        }
    }

    fn add_frameworks(&mut self) {
        for (principal, tenant) in &self.survey.tenants {
            for ((name, preset), found) in tenant.frameworks.found() {
                let mut keys = Vec::from_iter(match_networks(principal, &found.sources));
                keys.extend([match_ids(found.patterns), Key::new("preset", preset.name())]);
                let (breadth, caution) = match preset {
                    Preset::Flink => (Breadth::Flink, " The preset lifts every budget."),
                    _ => (Breadth::OtherFramework, ""),
                };
                let rule = DraftRule {
                    breadth,
                    comment: format!(
                        "These ids look like those of {name}: check that they are.{caution}"
                    ),
                    kind: preset.name(),
                    keys,
                    is_offer: false,
                };
                self.draft.add(principal, rule);
            }
        }
    }

    /// Allows the ids that look random but came back. Returns the names of the rules that do so by
    /// stem.
    fn add_stable_ids(&mut self, declared: &Policy) -> Vec<String> {
        let (mut listed, mut by_stem) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
        let allow = Key::new("random_ids", "allow");
        for (_, group) in self.survey.groups.sorted() {
            let ids = group.notes.stable_ids(&self.history.starts);
            let ids = ids.filter(|id| !has_preset(declared, group, Some(&(*id).into())));
            let ids: Vec<_> = ids.take(MAX_LISTED_IDS + 1).collect();
            let principal = &group.client.principal;
            match &group.stem {
                Some(stem) if ids.len() > MAX_LISTED_IDS => {
                    let mut keys = Vec::from_iter(match_networks(principal, &group.sources));
                    keys.extend([match_ids([&**stem]), allow.clone()]);
                    let rule = DraftRule {
                        breadth: Breadth::of_stem(stem),
                        comment: format!(
                            "These ids look random, but more than {MAX_LISTED_IDS} came back after \
                            a restart, so they are allowed under a budget."
                        ),
                        kind: "stable-ids",
                        keys,
                        is_offer: false,
                    };
                    by_stem.push(self.draft.add(principal, rule));
                }
                _ if ids.is_empty() => {}
                _ => listed.entry(principal).or_default().extend(ids),
            }
        }
        for (principal, ids) in listed {
            let rule = DraftRule {
                breadth: Breadth::ListedIds,
                comment: "These ids look random, but each came back after a restart. Ask their \
                    owner: a process that makes its producer anew looks the same."
                    .into(),
                kind: "stable-ids",
                keys: vec![match_ids(ids.into_iter().map(literal)), allow.clone()],
                is_offer: false,
            };
            self.draft.add(principal, rule);
        }
        by_stem
    }

    /// Gives a rule to each stem whose ids change without looking random, and returns their names.
    fn add_changing_ids(&mut self, declared: &Policy) -> Vec<String> {
        let groups = self.survey.groups.sorted().map(|(_, group)| group);
        let changing = groups.filter_map(|group| {
            let (id, stem) = (group.first_id.as_ref()?, group.stem.as_deref()?);
            let is_changing = group.notes.turnover(stem).is_some()
                && !group.notes.may_be_a_fleet()
                && !has_preset(declared, group, Some(id))
                && (group.notes.has_fixed_names() || shape::random_part(id.as_str()).is_none());
            is_changing.then_some((group, stem))
        });
        let mut changing: Vec<_> = changing.collect();
        changing.sort_by_key(|(group, _)| Reverse(group.notes.new_ids));
        let add = |(group, stem): (&Group<Habits>, &str)| {
            // Without a login, a short stem could match every team's ids.
            let mut keys = Vec::from_iter(match_networks(&group.client.principal, &group.sources));
            keys.push(match_ids([stem]));
            let rule = DraftRule {
                breadth: Breadth::of_stem(stem),
                comment: "These ids are new at each start, and brokers keep each for a week. This \
                    rule budgets them until their client is fixed."
                    .into(),
                kind: "changing-ids",
                keys,
                is_offer: false,
            };
            self.draft.add(&group.client.principal, rule)
        };
        changing.into_iter().take(MAX_STEM_RULES).map(add).collect()
    }

    /// Sizes each of these rules' budgets for all the ids that fall under it. The pattern
    /// `webhook-*` also matches a healthy neighbour's `webhook-sender-0`.
    fn add_stem_budgets(&mut self, names: &[String]) -> Result<(), Diagnostic> {
        if names.is_empty() {
            return Ok(());
        }
        let policy = self.draft.compile()?;
        let mut demands: HashMap<_, _> = names.iter().map(|name| (&**name, Vec::new())).collect();
        for group in self.survey.groups.iter() {
            let matched = policy.matched_rule(&group.client, group.first_id.as_ref());
            if let Some(demands) = demands.get_mut(&*matched.rule.name) {
                demands.push(&group.notes.demand);
            }
        }
        for (name, demands) in demands {
            let budget = stem_budget(&Timeline::sum(demands.into_iter()));
            if let Some(rule) = self.draft.rule_mut(name) {
                rule.keys.push(budget);
            }
        }
        Ok(())
    }
}
