//! `fencepost policy check`.

use std::path::Path;
use std::time::SystemTime;

use serde_json::json;

use super::{Answer, diagnostic};
use crate::config::load_policy;
use crate::review::count;

pub(super) fn check(path: &Path, deny_warnings: bool) -> Answer {
    let policy = match load_policy(path) {
        Ok(policy) => policy,
        Err(error) => {
            let mut answer = Answer::failed(&error.into());
            answer.json["valid"] = false.into();
            answer.json["warnings"] = json!([]);
            return answer;
        }
    };
    let mut warnings = Vec::new();
    for warning in policy.warnings(SystemTime::now().into()) {
        eprintln!("{}\n", warning.diagnostic);
        let mut entry = diagnostic(&warning.diagnostic);
        entry["kind"] = warning.kind.into();
        warnings.push(entry);
    }
    let (rules, hash) = (policy.rules().len(), policy.hash.to_string());
    Answer {
        text: format!(
            "{} is valid: {}, {}, hash {hash}\n",
            path.display(),
            count(rules, "rule"),
            count(warnings.len(), "warning")
        ),
        passed: !deny_warnings || warnings.is_empty(),
        json: json!({
            "valid": true,
            "policy_hash": hash,
            "rules": rules,
            "errors": [],
            "warnings": warnings,
        }),
    }
}
