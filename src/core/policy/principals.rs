//! Maps what a client logged in with to the principal that policies match on.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use regex::Regex;
use serde::Deserialize;

use crate::base::{LoginClaim, Principal};
use crate::policy::value::Written;

/// The `[principals]` table of the config file. The field names are the table's keys.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Principals {
    /// The claims that can name an OAuth client. The first claim that a token has is used.
    oauth_claims: Written<Vec<String>>,
    /// Exact replacements for login names. These win over `rewrite`.
    names: HashMap<String, String>,
    /// Replacements by regex. The first regex that matches the whole name applies.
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
        // The pattern is first compiled without anchors, so that an error shows it as it was
        // written.
        compile(&from)?;
        let from = compile(&format!("^(?:{from})$"))?;
        // The regex crate would silently replace a reference to a missing group with nothing.
        for reference in compile(r"\$(?:\$|\{([^}]*)\}|(\w+))")?.captures_iter(&to) {
            let Some(group) = reference.get(1).or(reference.get(2)) else {
                continue;
            };
            let exists = match group.as_str().parse::<usize>() {
                Ok(index) => index < from.captures_len(),
                Err(_) => from
                    .capture_names()
                    .any(|name| name == Some(group.as_str())),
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
    /// The principal for a login. Returns `None` if the name is empty, or if a token has none of
    /// the `oauth_claims`.
    pub fn resolve(&self, claim: LoginClaim) -> Option<Principal> {
        let login_name = match claim {
            LoginClaim::Name(name) => name,
            LoginClaim::TokenPayload(payload) => self.name_from_token(&payload)?,
        };
        let rewritten = || {
            let rule = self
                .rewrite
                .iter()
                .find(|rule| rule.from.is_match(&login_name))?;
            Some(rule.from.replace(&login_name, &rule.to).into_owned())
        };
        let mapped = self.names.get(&login_name).cloned().or_else(rewritten);
        let name = mapped.filter(|name| !name.is_empty()).unwrap_or(login_name);
        (!name.is_empty()).then(|| Principal::from_name(&name))
    }

    fn name_from_token(&self, payload: &str) -> Option<String> {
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
        principals
            .resolve(claim)
            .map(|principal| principal.name().to_owned())
    }

    #[test]
    fn an_exact_name_wins_and_a_pattern_must_match_the_whole() {
        for (login_name, name) in [
            ("KEY123", "payments"),
            ("CN=old,O=shop", "legacy"),
            ("CN=payments", "payments"),
            ("CN=orders,O=shop", "orders"),
            ("OU=x,CN=payments", "OU=x,CN=payments"),
            ("CN=,O=shop", "CN=,O=shop"),
        ] {
            assert_eq!(resolved(LoginClaim::Name(login_name.into())).unwrap(), name);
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
