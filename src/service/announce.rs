//! What the proxy logs as it starts: how it is set up, and any settings that look like mistakes.

use fencepost_core::policy::Policy;
use serde_json::json;
use tracing::{info, warn};

use crate::config::{Settings, SharedIdentity};
use crate::net::tls::Tls;
use crate::observe::AuditLog;
use crate::observe::audit::record::STARTED;

pub(super) fn announce(audit: &AuditLog, settings: &Settings, tls: &Tls, policy: &Policy) {
    let group = settings.group.as_ref();
    let fields = group.map_or(json!({}), |group| json!({"replica": group.name}));
    audit.event(STARTED, policy.hash, fields);
    let source = settings.policy.as_ref();
    info!(
        event = "started",
        version = env!("CARGO_PKG_VERSION"),
        admin = %settings.admin.address,
        policy = source.map_or("built-in".into(), |path| path.display().to_string()),
        policy_hash = %policy.hash,
        "started"
    );

    if matches!(
        settings.tls.identity.shared,
        Some(SharedIdentity::Certificate(_))
    ) {
        let message = "clients with no upstream certificate of their own all have the rights of \
            upstream_identity.shared";
        warn!(event = "identity_shared", "{message}");
    }
    if let Some(tls) = &tls.clients {
        for host in settings.addresses.hosts() {
            if !tls.covers(&host) {
                let message =
                    "tls.certificate does not name this host, so clients that check will refuse it";
                warn!(event = "certificate_lacks_name", host, "{message}");
            }
        }
    }
}
