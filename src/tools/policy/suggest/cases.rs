//! Writes the test cases of a suggested policy. Each rule gets a producer from the log, so that a
//! later edit which takes that producer from its rule fails `policy test`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::admission::InitRecord;
use fencepost_core::base::Principal;
use fencepost_core::policy::Policy;
use humantime::format_duration;

use super::habits::Habits;
use super::text::{Key, Toml};
use super::trial_run::GroupResult;
use crate::observe::audit::record::Verdict;
use crate::tools::policy::Trial;
use crate::tools::policy::who::Groups;

const RANDOM_ID: &str = "newcomer-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f";
const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);

/// A producer for each rule that admits one, by the rule's name.
pub(super) struct Cases(HashMap<Arc<str>, Trial>);

impl Cases {
    pub fn choose(policy: &Arc<Policy>, groups: &Groups<Habits>, results: &[GroupResult]) -> Self {
        let mut admitted = HashMap::new();
        for (index, _) in groups.sorted() {
            // An offender has no case, since its exception or its fix would make the case fail.
            let result = &results[index];
            let Some(init) = (result.first_granted.as_ref()).filter(|_| result.faults.is_empty())
            else {
                continue;
            };
            let matched = policy.matched_rule(&init.client, init.request.id.as_ref());
            if admitted.contains_key(&matched.rule.name) {
                continue;
            }
            let trial = trial(init);
            let evaluation = trial.evaluate(policy);
            if evaluation.verdict == Verdict::Admit {
                admitted.insert(Arc::clone(&evaluation.rule), trial);
            }
        }
        Self(admitted)
    }

    /// A case must also pass under `with_offers`, unless that is too large to be a policy.
    pub fn write(&self, policy: &Arc<Policy>, with_offers: Option<&Arc<Policy>>) -> String {
        let mut toml = Toml::default();
        toml.comment(
        "Cases for the suggested policy: a producer of each rule, from the audit log. Add what else \
        must stay true.",
    );
        toml.lines("version = 1", false);
        for rule in policy.all_rules() {
            if let Some(trial) = self.0.get(&rule.name) {
                let name = format!("the rule {} admits its producer", rule.name);
                case(&mut toml, &name, trial, policy, with_offers);
            }
        }
        let newcomer = Trial {
            id: Some(RANDOM_ID.to_owned()),
            principal: Some("a-principal-with-no-rule".to_owned()),
            ..Trial::default()
        };
        let name = "a new client with a random id gets the default";
        case(&mut toml, name, &newcomer, policy, with_offers);
        toml.0
    }
}

fn trial(init: &InitRecord) -> Trial {
    let (client, id) = (&init.client, init.request.id.as_ref());
    let is_usual = |timeout: &Duration| !timeout.is_zero() && *timeout <= MAX_TIMEOUT;
    Trial {
        id: id.map(|id| id.as_str().to_owned()),
        principal: match &client.principal {
            // A case's principal loses one prefix.
            Principal::Named(name) if name.starts_with(Principal::PREFIX) => {
                Some(format!("{}{name}", Principal::PREFIX))
            }
            Principal::Named(name) => Some(name.to_string()),
            Principal::Anonymous => None,
        },
        source: Some(client.source),
        client_id: Some(client.client_id.to_string()),
        timeout: init.request.timeout.filter(is_usual),
    }
}

fn case(
    toml: &mut Toml,
    name: &str,
    trial: &Trial,
    policy: &Arc<Policy>,
    with_offers: Option<&Arc<Policy>>,
) {
    let evaluation = trial.evaluate(policy);
    let keeps_rule = with_offers.is_none_or(|other| trial.evaluate(other).rule == evaluation.rule);
    let timeout = trial.timeout.map(format_duration);
    let keys = [
        ("name", Some(name.to_owned())),
        ("principal", trial.principal.clone()),
        ("source", trial.source.map(|source| source.to_string())),
        ("client_id", trial.client_id.clone()),
        ("transactional_id", trial.id.clone()),
        ("transaction_timeout", timeout.map(|text| text.to_string())),
        (
            "expect.rule",
            keeps_rule.then(|| evaluation.rule.to_string()),
        ),
        ("expect.verdict", Some(evaluation.verdict.name().to_owned())),
    ];
    toml.lines("\n[[case]]", false);
    for (name, value) in keys {
        if let Some(value) = value {
            toml.key(&Key::new(name, value), false);
        }
    }
}
