//! `fencepost policy check`.

use std::path::Path;
use std::time::SystemTime;

use fencepost_core::policy::{Diagnostic, Source};
use serde_json::json;

use super::{Answer, diagnostic};
use crate::config::{Limits, load_policy, stray_files};
use crate::observe::count;

pub(super) fn check(path: &Path, limits: &Limits, deny_warnings: bool) -> Answer {
    let policy = match load_policy(path, limits) {
        Ok(policy) => policy,
        Err(error) => {
            let mut answer = Answer::failed(&error.into());
            answer.json["valid"] = false.into();
            answer.json["warnings"] = json!([]);
            return answer;
        }
    };
    let mut warnings = Vec::new();
    let mut warn = |kind: &str, warning: &Diagnostic| {
        eprintln!("{warning}\n");
        let mut entry = diagnostic(warning);
        entry["kind"] = kind.into();
        warnings.push(entry);
    };
    for warning in policy.warnings(SystemTime::now().into()) {
        warn(warning.kind, &warning.diagnostic);
    }
    for file in stray_files(path) {
        let cause = "the files in this folder are no part of the policy: move them up, or away";
        let source = Source::new(file.display().to_string(), "");
        warn("unread", &source.warning(0..0, cause));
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
