//! Finds what a misspelt key or value was meant to be.

/// The keys that are most often written without the `match.` before them.
const MATCH_KEYS: [&str; 4] = ["principal", "transactional_id", "client_id", "source"];
/// TOML puts these into whichever table they are written after.
const TOP_KEYS: [&str; 2] = ["version", "max_aborts_per_minute"];

/// `kind` is such as "field" or "verdict".
pub fn unknown(kind: &str, word: &str, valid: &[&str]) -> String {
    let valid = valid.join("`, `");
    with_guess(&format!(
        "unknown {kind} `{word}`, expected one of `{valid}`"
    ))
}

/// Adds a guess to serde's complaint of an unknown field or variant, which lists the valid ones.
pub(super) fn with_guess(message: &str) -> String {
    let guess = || {
        let (unknown, valid) = message.rsplit_once("`, expected ")?;
        let (_, word) = unknown.strip_prefix("unknown ")?.split_once('`')?;
        let valid: Vec<&str> = valid.split('`').skip(1).step_by(2).collect();
        if valid.contains(&"match") && MATCH_KEYS.contains(&word) {
            return Some(format!("{unknown}`: did you mean `match.{word}`?"));
        }
        if valid.contains(&"match") && TOP_KEYS.contains(&word) {
            return Some(format!("`{word}` goes at the top, before any table"));
        }
        if valid.contains(&"upstream") && ["default", "rule"].contains(&word) {
            return Some(format!(
                "`{word}` belongs in a policy, which is given as --policy"
            ));
        }
        if valid.contains(&"rule") && ["upstream", "listen", "advertise", "admin"].contains(&word) {
            return Some(format!(
                "`{word}` belongs in the config file, which is given as --config"
            ));
        }
        let nearest = nearest(word, &valid)?;
        Some(format!("{unknown}`: did you mean `{nearest}`?"))
    };
    guess().unwrap_or_else(|| message.to_owned())
}

fn nearest<'a>(word: &str, valid: &[&'a str]) -> Option<&'a str> {
    const ALIKE: f64 = 0.8;
    let word = word.to_lowercase();
    let scored = (valid.iter()).map(|name| (strsim::jaro_winkler(&word, name), *name));
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(score, _)| *score >= ALIKE)
        .map(|(_, name)| name)
}
