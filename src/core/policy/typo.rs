//! Finds what a misspelt key or value was meant to be.

/// The keys that are most often written without the `match.` before them.
const MATCH_KEYS: [&str; 4] = ["principal", "transactional_id", "client_id", "source"];
/// The top-level keys of a policy. If one is written below a table's header, TOML puts it into that
/// table.
const TOP_KEYS: [&str; 2] = ["version", "max_aborts_per_minute"];

/// The keys of the config file that are most often put in a policy.
const CONFIG_KEYS: [&str; 4] = ["upstream", "listen", "advertise", "admin"];
/// The tables of a policy, which are sometimes put in the config file.
const POLICY_TABLES: [&str; 2] = ["default", "rule"];

/// The error message for a `word` that is not among `valid`. `kind` is a noun such as "verdict".
pub fn unknown(kind: &str, word: &str, valid: &[&str]) -> String {
    suggestion(kind, word, valid).unwrap_or_else(|| {
        let valid = valid.join("`, `");
        format!("unknown {kind} `{word}`, expected one of `{valid}`")
    })
}

/// An error message that says what `word` was probably meant to be, or where it belongs.
pub(super) fn suggestion(kind: &str, word: &str, valid: &[&str]) -> Option<String> {
    // The valid keys show which table the word was written in.
    let in_rule = valid.contains(&"match");
    let in_config_file = valid.contains(&"upstream");
    let in_policy_file = valid.contains(&"rule");
    Some(if in_rule && MATCH_KEYS.contains(&word) {
        format!("unknown {kind} `{word}`: did you mean `match.{word}`?")
    } else if in_rule && TOP_KEYS.contains(&word) {
        format!("`{word}` goes at the top, before any table")
    } else if in_config_file && POLICY_TABLES.contains(&word) {
        format!("`{word}` belongs in a policy, which is given as --policy")
    } else if in_policy_file && CONFIG_KEYS.contains(&word) {
        format!("`{word}` belongs in the config file, which is given as --config")
    } else {
        let nearest = nearest(word, valid)?;
        format!("unknown {kind} `{word}`: did you mean `{nearest}`?")
    })
}

/// The valid word that is most like `word`, if any is close enough to suggest.
fn nearest<'a>(word: &str, valid: &[&'a str]) -> Option<&'a str> {
    const MIN_SIMILARITY: f64 = 0.8;
    let word = word.to_lowercase();
    let scored = (valid.iter()).map(|name| (strsim::jaro_winkler(&word, name), *name));
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(score, _)| *score >= MIN_SIMILARITY)
        .map(|(_, name)| name)
}
