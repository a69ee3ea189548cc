//! `fencepost policy test`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fencepost_core::policy::Policy;
use serde_json::json;

use super::{Answer, Failure};
use crate::cli::failure;
use crate::config::{CASES_FOLDER, ConfigError, Limits, read_toml_files};
use crate::observe::printable_lines;
use crate::tools::policy::{CaseResult, run_cases};

pub(super) fn test(
    policy: &Arc<Policy>,
    policy_path: &Path,
    limits: &Limits,
    mut paths: Vec<PathBuf>,
) -> Result<Answer, Failure> {
    if paths.is_empty() {
        let beside = if policy_path.is_dir() {
            policy_path.join(CASES_FOLDER)
        } else {
            policy_path.with_file_name(CASES_FOLDER)
        };
        if !beside.exists() {
            return Err(failure(format!(
                "there are no cases to run: put them in {}/*.toml, or name their files",
                beside.display()
            )));
        }
        paths.push(beside);
    }
    let mut results = Vec::new();
    for path in paths {
        for source in read_toml_files(&path, limits)? {
            results.extend(run_cases(policy, &source).map_err(ConfigError::from)?);
        }
    }
    let failures: Vec<_> = results.iter().filter(|case| !case.passed).collect();
    let (passed, failed) = (results.len() - failures.len(), failures.len());
    let lines = failures.into_iter().flat_map(mismatches);
    let text = printable_lines(lines);
    Ok(Answer {
        text: format!("{text}{passed} passed, {failed} failed\n"),
        json: json!({
            "policy_hash": policy.hash.to_string(),
            "passed": passed,
            "failed": failed,
            "cases": results,
        }),
        passed: failed == 0,
    })
}

fn mismatches(case: &CaseResult) -> Vec<String> {
    let name = case.name.as_deref().unwrap_or("a case");
    let mut lines = vec![format!("{}: failed: {name}", case.at)];
    lines.extend(case.mismatches.iter().map(|mismatch| {
        format!(
            "  {} is {}, not {}",
            mismatch.key, mismatch.found, mismatch.expected
        )
    }));
    lines.extend(case.why.iter().map(|why| format!("  why: {why}")));
    lines.push(String::new());
    lines
}
