//! Test cases for a policy, which are kept in files beside it. These field names are their keys.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::policy::value::{Line, Written, parse_duration};
use fencepost_core::policy::{Diagnostic, Policy, Source, unknown};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use toml::Spanned;

use super::{Evaluation, Trial};

const EXPECT_SOMETHING: &str = r#"a case must expect something, as in `expect.verdict = "admit"`"#;
const VERDICTS: [&str; 3] = ["admit", "clamp", "refuse"];
const NEVER_DELAYED: &str = "a case's producer is alone and its budgets are unspent, so it is never \
    delayed: expect the key itself, as in `expect.producer_id_rate = \"20/s\"`";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    #[serde(default)]
    case: Vec<Spanned<Case>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[[case]]`")]
struct Case {
    name: Option<Written<Line>>,
    transactional_id: Option<String>,
    principal: Option<String>,
    source: Option<IpAddr>,
    client_id: Option<String>,
    transaction_timeout: Option<Written<Duration>>,
    #[serde(default, deserialize_with = "expectations")]
    expect: Expectations,
}

type Expectations = BTreeMap<Spanned<String>, toml::Value>;

/// Gives a helpful error for the usual slip, `expect = "admit"`, which serde would call "expected a
/// map".
fn expectations<'de, D: Deserializer<'de>>(input: D) -> Result<Expectations, D::Error> {
    Expectations::deserialize(input).map_err(|_| D::Error::custom(EXPECT_SOMETHING))
}

#[derive(Debug, Serialize)]
pub struct CaseResult {
    pub name: Option<Arc<str>>,
    /// The case's location, as `FILE:LINE`.
    pub at: String,
    pub passed: bool,
    pub mismatches: Vec<Mismatch>,
    /// The reason for the verdict, unless the verdict is to admit.
    pub why: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Mismatch {
    pub key: String,
    pub expected: Value,
    pub found: Value,
}

pub fn run_cases(policy: &Arc<Policy>, source: &Source) -> Result<Vec<CaseResult>, Diagnostic> {
    let cases = source.parse::<File>()?.case;
    if cases.is_empty() {
        return Err(source.error(0..0, "the file has no `[[case]]`"));
    }
    let run = |case: Spanned<Case>| {
        let (span, case) = (case.span(), case.into_inner());
        let trial = Trial {
            id: case.transactional_id,
            principal: case.principal,
            source: case.source,
            client_id: case.client_id,
            timeout: case.transaction_timeout.map(|Written(timeout)| timeout),
        };
        if case.expect.is_empty() {
            return Err(source.error(span, EXPECT_SOMETHING));
        }
        let evaluation = trial.evaluate(policy);
        let mismatches = compare(&case.expect, &evaluation, source)?;
        Ok(CaseResult {
            name: case.name.map(|Written(Line(name))| name),
            at: source.location(span),
            passed: mismatches.is_empty(),
            mismatches,
            why: evaluation.violation.map(|advice| advice.explanation.why),
        })
    };
    cases.into_iter().map(run).collect()
}

fn compare(
    expectations: &Expectations,
    evaluation: &Evaluation,
    source: &Source,
) -> Result<Vec<Mismatch>, Diagnostic> {
    let reason = evaluation
        .violation
        .as_ref()
        .map(|advice| advice.explanation.reason);
    let mut facts = BTreeMap::from([
        ("verdict", json!(evaluation.verdict)),
        ("rule", json!(evaluation.rule)),
        ("reason", json!(reason)),
    ]);
    facts.extend(
        evaluation
            .settings
            .iter()
            .map(|setting| (setting.key, setting.value.clone())),
    );
    let mut mismatches = Vec::new();
    for (key, expected) in expectations {
        let Some(found) = facts.get(key.get_ref().as_str()) else {
            let valid: Vec<_> = facts.keys().copied().collect();
            return Err(source.error(key.span(), &unknown("field", key.get_ref(), &valid)));
        };
        let verdict = expected.as_str().filter(|_| key.get_ref() == "verdict");
        if let Some(verdict) = verdict.filter(|verdict| !VERDICTS.contains(verdict)) {
            let cause = match verdict {
                "delay" => NEVER_DELAYED.to_owned(),
                _ => unknown("verdict", verdict, &VERDICTS),
            };
            return Err(source.error(key.span(), &cause));
        }
        let expected = match expected {
            toml::Value::Datetime(date) => json!(date.to_string()),
            other => json!(other),
        };
        if normal(&expected) != normal(found) {
            let (key, found) = (key.get_ref().clone(), found.clone());
            mismatches.push(Mismatch {
                key,
                expected,
                found,
            });
        }
    }
    Ok(mismatches)
}

/// Normalises a value for comparison. As in a policy, one value is a list of one, a list has no
/// order, and `"90s"` equals `"1m 30s"`.
fn normal(value: &Value) -> BTreeSet<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(normal).collect(),
        Value::String(text) => match parse_duration(text) {
            Some(duration) => [format!("{duration:?}")].into(),
            None => [text.clone()].into(),
        },
        Value::Null => ["off".to_owned()].into(),
        other => [other.to_string()].into(),
    }
}
