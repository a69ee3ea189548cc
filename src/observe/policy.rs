//! Events about the policy in force.

use fencepost_core::policy::{Policy, PolicyHash, Trigger, Warning};
use serde_json::json;
use tracing::{error, info, warn};

use super::{Reporter, Severity};

impl Reporter {
    /// For the first policy too.
    pub fn policy_loaded(&self, policy: &Policy, behind_balancer: bool) {
        let (hash, rules) = (policy.hash.to_string(), policy.rules().len());
        let default_mode = policy.default_rule().mode.name();
        info!(
            event = "policy_loaded",
            policy_hash = hash,
            rules,
            default_mode,
            "a policy is in force"
        );
        self.audit_event("policy_loaded", policy.hash, json!({"rules": rules}));
        self.policy_is_usable();
        self.metrics.policy_loads.inc();
        (self.metrics.policy_enforcing_rules).set(policy.enforcing_rules() as i64);
        self.clear("assuming_alone");
        if policy.rules().iter().any(|rule| rule.may_abort()) {
            if self.journal.replica.is_none() {
                let message = "aborts are on, and with no --state-topic they assume that each \
                    producer uses this one proxy alone";
                warn!(event = "assuming_alone", "{message}");
                if behind_balancer {
                    let fix = "if the balancer has other proxies, give them all one --state-topic";
                    self.raise(Severity::Notice, "assuming_alone", message.to_owned(), fix);
                }
            }
            let mut rules = policy.rules().iter();
            if behind_balancer && rules.any(|rule| rule.has_trigger(Trigger::Disconnected)) {
                let message = "a balancer's closes look like a producer's crash: prefer \
                    abort_silent_after to abort_disconnected_after";
                warn!(event = "aborting_behind_balancer", "{message}");
            }
        }
    }

    pub fn policy_unchanged(&self, hash: PolicyHash) {
        self.policy_is_usable();
        let message = "the files hold the policy that is in force";
        info!(event = "policy_unchanged", policy_hash = %hash, "{message}");
    }

    /// `at` is the `FILE:LINE` at fault, and `in_force` the last good policy.
    pub fn policy_rejected(&self, at: Option<&str>, why: &str, in_force: PolicyHash) {
        self.metrics.policy_rejected.set(1);
        let message = "cannot use the policy's files: the last good policy stays in force";
        let place = at.map(|at| format!("{at}: ")).unwrap_or_default();
        let fix = "mend the files or revert them, and try them with `fencepost policy check`";
        self.raise(
            Severity::Warning,
            "policy_rejected",
            format!("{message}: {place}{why}"),
            fix,
        );
        error!(event = "policy_rejected", at, why, policy_hash = %in_force, "{message}");
        self.audit_event("policy_rejected", in_force, json!({"at": at, "why": why}));
    }

    fn policy_is_usable(&self) {
        self.metrics.policy_rejected.set(0);
        self.clear("policy_rejected");
    }

    /// Of the policy in force. `all` logs each, and else only the expired exceptions are.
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
        self.metrics.policy_expired_rules.set(expired);
    }
}
