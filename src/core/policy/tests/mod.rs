mod aborts;
mod errors;
mod files;
mod matching;
mod shipped;
mod warnings;

use super::*;
use crate::base::Principal;

fn compile(text: &str) -> Result<Policy, Diagnostic> {
    Policy::compile(&[Source::new("p.toml", format!("version = 1\n{text}"))])
}

fn matched_rule(policy: &str, source: &str, client_id: &str, id: Option<&str>) -> MatchedRule {
    let client = Identity {
        principal: Principal::Anonymous,
        source: source.parse().unwrap(),
        client_id: client_id.into(),
    };
    let policy = compile(policy).unwrap();
    policy.matched_rule(&client, id.map(Into::into).as_ref())
}

fn matched_rule_for(policy: &str, id: &str) -> MatchedRule {
    matched_rule(policy, "10.0.0.1", "app", Some(id))
}

const STRICT_DEFAULT: &str = r#"
    [default]
    mode = "observe"
    random_ids = "reject"
    allowed_ids = "x-*"
    duplicate_ids = "reject"
    producer_id_rate = ["2/s", "9/h"]
    transactional_id_rate = "3/m"
    max_transaction_timeout = "1m"
"#;
