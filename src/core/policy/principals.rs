//! From what a client logged in with to the name that the policy knows it by.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use regex::Regex;
use serde::Deserialize;

use crate::base::{LoginClaim, Principal};
use crate::policy::value::Written;

/// `[principals]`. These field names are its keys.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Principals {
    /// The first of these that a token has is its name.
    oauth_claims: Written<Vec<String>>,
    names: HashMap<String, String>,
    rewrite: Vec<Rewrite>,
}

impl Default for Principals {
    fn default() -> Self {
        Self {
            oauth_claims: Written(vec!["sub".to_owned()]),
            names: HashMap::new(),
            rewrite: Vec::new(),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "WrittenRewrite")]
struct Rewrite {
    from: Regex,
    to: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRewrite {
    from: String,
    to: String,
}

impl TryFrom<WrittenRewrite> for Rewrite {
    type Error = String;

    fn try_from(WrittenRewrite { from, to }: WrittenRewrite) -> Result<Self, String> {
        let compile = |pattern: &str| Regex::new(pattern).map_err(|error| error.to_string());
        // Alone first, so that an error shows the pattern as it was written.
        compile(&from)?;
        let from = compile(&format!("^(?:{from})$"))?;
        // A group that does not exist would be replaced by nothing, in silence.
        for reference in compile(r"\$(?:\$|\{([^}]*)\}|(\w+))")?.captures_iter(&to) {
            let Some(group) = reference.get(1).or(reference.get(2)) else {
                continue;
            };
            let exists = match group.as_str().parse::<usize>() {
                Ok(index) => index < from.captures_len(),
                Err(_) => from.capture_names().any(|it| it == Some(group.as_str())),
            };
            if !exists {
                return Err(format!(
                    "`from` has no group for `{}`. Before a letter, write `${{1}}` for `$1`",
                    &reference[0]
                ));
            }
        }
        Ok(Self { from, to })
    }
}

impl Principals {
    /// `None` for a token that has none of the claims.
    pub fn resolve(&self, claim: LoginClaim) -> Option<Principal> {
        let own = match claim {
            LoginClaim::Name(name) => name,
            LoginClaim::TokenPayload(payload) => self.name_in(&payload)?,
        };
        let rewritten = || {
            let rule = self.rewrite.iter().find(|rule| rule.from.is_match(&own))?;
            Some(rule.from.replace(&own, &rule.to).into_owned())
        };
        let mapped = self.names.get(&own).cloned().or_else(rewritten);
        let name = mapped.filter(|name| !name.is_empty()).unwrap_or(own);
        (!name.is_empty()).then(|| Principal::from_name(&name))
    }

    fn name_in(&self, payload: &str) -> Option<String> {
        let json = BASE64_URL_SAFE_NO_PAD.decode(payload.trim_end_matches('='));
        let claims: serde_json::Value = serde_json::from_slice(&json.ok()?).ok()?;
        let wanted = self.oauth_claims.0.iter();
        let mut names = wanted.filter_map(|claim| claims.get(claim)?.as_str());
        names.find(|name| !name.is_empty()).map(str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = r#"
        oauth_claims = ["azp", "sub"]
        names = { "CN=old,O=shop" = "legacy", KEY123 = "payments" }
        rewrite = [
            { from = 'CN=([^,]*)(,.*)?', to = '$1' },
            { from = 'service-account-(?<name>.+)', to = '${name}_app' },
        ]"#;

    fn resolved(claim: LoginClaim) -> Option<String> {
        let principals: Principals = toml::from_str(CONFIG).unwrap();
        principals.resolve(claim).map(|it| it.name().to_owned())
    }

    #[test]
    fn an_exact_name_wins_and_a_pattern_must_match_the_whole() {
        for (own, name) in [
            ("KEY123", "payments"),
            ("CN=old,O=shop", "legacy"),
            ("CN=payments", "payments"),
            ("CN=orders,O=shop", "orders"),
            ("OU=x,CN=payments", "OU=x,CN=payments"),
            ("CN=,O=shop", "CN=,O=shop"),
        ] {
            assert_eq!(resolved(LoginClaim::Name(own.into())).unwrap(), name);
        }
    }

    #[test]
    fn a_token_is_named_by_the_first_claim_that_it_has() {
        for (json, name) in [
            (
                r#"{"sub":"1","azp":"service-account-pay"}"#,
                Some("pay_app"),
            ),
            (r#"{"sub":"KEY123","azp":7}"#, Some("payments")),
            (r#"{"iss":"x"}"#, None),
            ("not json", None),
        ] {
            let payload = BASE64_URL_SAFE_NO_PAD.encode(json);
            assert_eq!(resolved(LoginClaim::TokenPayload(payload)).as_deref(), name);
        }
    }
}
