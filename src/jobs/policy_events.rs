//! Reports each load of the policy, and each failure to load it.

use std::sync::Arc;

use fencepost_core::policy::{Mode, Policy, PolicyHash, Warning};
use serde_json::json;
use tracing::{error, info, warn};

use crate::config::Settings;
use crate::observe::{Observers, Severity};

pub struct PolicyEvents {
    observers: Arc<Observers>,
    /// The proxy has a state topic, and so is one of a group.
    is_replica: bool,
    is_behind_balancer: bool,
    is_watching: bool,
}

impl PolicyEvents {
    pub fn new(observers: Arc<Observers>, settings: &Settings) -> Self {
        Self {
            observers,
            is_replica: settings.group.is_some(),
            is_behind_balancer: !settings.balancers.is_empty(),
            is_watching: settings.is_watching,
        }
    }

    /// Reports a policy that has come into force, including the first one.
    pub fn policy_loaded(&self, policy: &Policy) {
        let (hash, rules) = (policy.hash.to_string(), policy.rules().len());
        let default_mode = policy.default_rule().mode.name();
        info!(
            event = "policy_loaded",
            policy_hash = hash,
            rules,
            default_mode,
            "a policy is in force"
        );
        self.observers
            .audit
            .event("policy_loaded", policy.hash, json!({"rules": rules}));
        self.policy_is_usable();
        self.observers
            .metrics
            .count_policy_load(if self.is_watching {
                0
            } else {
                policy.enforcing_rules()
            });
        self.observers.health.clear("assuming_alone");
        let aborts = policy
            .all_rules()
            .any(|rule| rule.may_abort() && rule.abort_mode() == Mode::Enforce);
        if aborts && !self.is_replica && !self.is_watching {
            let message = "aborts are on, and with no --state-topic they assume that each producer \
                uses this one proxy alone";
            warn!(event = "assuming_alone", "{message}");
            if self.is_behind_balancer {
                let fix = "if the balancer has other proxies, give them all one --state-topic";
                self.observers.health.raise(
                    Severity::Notice,
                    "assuming_alone",
                    message.to_owned(),
                    fix,
                );
            }
        }
    }

    pub fn policy_unchanged(&self, hash: PolicyHash) {
        self.policy_is_usable();
        let message = "the files hold the policy that is in force";
        info!(event = "policy_unchanged", policy_hash = %hash, "{message}");
    }

    /// Reports files that cannot be used. `at` is the `FILE:LINE` at fault, and `in_force` is the
    /// last good policy.
    pub fn policy_rejected(&self, at: Option<&str>, why: &str, in_force: PolicyHash) {
        self.observers.metrics.set_policy_rejected(true);
        let message = "cannot use the policy's files: the last good policy stays in force";
        let place = at.map(|at| format!("{at}: ")).unwrap_or_default();
        let fix = "mend the files or revert them, and try them with `fencepost policy check`";
        self.observers.health.raise(
            Severity::Warning,
            "policy_rejected",
            format!("{message}: {place}{why}"),
            fix,
        );
        error!(event = "policy_rejected", at, why, policy_hash = %in_force, "{message}");
        self.observers
            .audit
            .event("policy_rejected", in_force, json!({"at": at, "why": why}));
    }

    fn policy_is_usable(&self) {
        self.observers.metrics.set_policy_rejected(false);
        self.observers.health.clear("policy_rejected");
    }

    /// Logs the warnings of the policy in force. Unless `all` is set, it logs only the expired
    /// rules.
    pub fn policy_warnings<'a>(&self, warnings: impl Iterator<Item = &'a Warning>, all: bool) {
        let mut expired = 0;
        for warning in warnings.filter(|warning| all || warning.is_expiry()) {
            expired += i64::from(warning.is_expiry());
            warn!(
                event = "policy_warning",
                reason = warning.kind,
                at = warning.diagnostic.location(),
                why = warning.diagnostic.cause,
                "the policy may not do what is meant"
            );
        }
        self.observers.metrics.set_expired_rules(expired);
    }
}
