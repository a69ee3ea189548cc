//! Events about what people do through the admin API.

use std::net::IpAddr;

use fencepost_core::policy::PolicyHash;
use serde_json::json;
use tracing::{error, warn};

use super::{Reporter, Severity, shown};
use crate::overrides::Override;

pub const NO_TOKEN: &str = "there is no admin token, so `fencepost override` cannot work";
pub const NO_TOKEN_FIX: &str = "put a token in that file, which takes no restart, or start the \
    proxy with FENCEPOST_ADMIN_TOKEN or a --state-dir that it may write to";

impl Reporter {
    /// `action` is `set`, `lifted`, `expired` or `restored`, and `by` who did it.
    pub fn overrode(
        &self,
        action: &'static str,
        it: &Override,
        by: Option<&str>,
        policy: PolicyHash,
    ) {
        let (scope, name) = (it.target.scope.name(), it.target.name.as_deref());
        let (until, note) = (String::from(it.until), it.note.as_deref());
        let message = match action {
            "set" | "restored" => "an override is in force",
            _ => "an override has ended",
        };
        warn!(
            event = "override",
            action, scope, name, until, note, by, "{message}"
        );
        let fields = json!({
            "action": action, "scope": scope, "name": name, "until": until, "note": note, "by": by,
        });
        self.audit_event("override", policy, fields);
    }

    pub fn set_overrides(&self, count: usize) {
        self.metrics.overrides.set(count as i64);
    }

    /// `None` once the state folder has worked again.
    pub fn state_unusable(&self, why: Option<&str>) {
        const EVENT: &str = "state_unusable";
        let Some(why) = why else {
            return self.clear(EVENT);
        };
        let fix = "give --state-dir a folder that the proxy may write to";
        error!(
            event = EVENT,
            why, fix, "overrides will not survive a restart"
        );
        self.raise(Severity::Warning, EVENT, why.to_owned(), fix);
    }

    pub fn no_admin_token(&self, why: &str) {
        warn!(
            event = "no_admin_token",
            why,
            fix = NO_TOKEN_FIX,
            "{NO_TOKEN}"
        );
    }

    /// A request for ids and principals that needed the token, and had it.
    pub fn admin_read(&self, peer: IpAddr, route: &str, policy: PolicyHash) {
        if self.reads.is_due((peer, route)) {
            self.audit_event("admin_read", policy, json!({"peer": peer, "route": route}));
        }
    }

    pub fn admin_denied(&self, peer: IpAddr, route: &str, why: &str, policy: PolicyHash) {
        let (event, route) = ("admin_denied", &*shown(route));
        if self.repeats.is_due((event, peer, why)) {
            warn!(event, %peer, route, why, "turned a request to the admin API away");
            self.audit_event(
                event,
                policy,
                json!({"peer": peer, "route": route, "why": why}),
            );
        }
    }
}
