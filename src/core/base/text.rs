//! Formats text for people. Text that a client chose is truncated and escaped, so that it cannot
//! break a line, control a terminal or flood a log.

use std::borrow::Cow;

use regex::regex;

use crate::base::Identity;

const MAX_SHOWN_BYTES: usize = 300;
/// The characters that `escape_debug` escapes only because of Rust's own quoting. They are left as
/// they are.
const UNESCAPED: [char; 3] = ['"', '\'', '\\'];

/// Truncates `text` to about 300 bytes, and adds "..." if anything was cut off.
pub fn truncated(text: &str) -> Cow<'_, str> {
    match text.char_indices().find(|(at, _)| *at >= MAX_SHOWN_BYTES) {
        Some((at, _)) => format!("{}...", &text[..at]).into(),
        None => text.into(),
    }
}

/// Describes a client by its principal, its source address and its client id.
pub fn described(client: &Identity) -> String {
    let (principal, client_id) = (
        truncated(client.principal.name()),
        truncated(&client.client_id),
    );
    format!(
        "principal {principal}, source {}, client id `{client_id}`",
        client.source
    )
}

/// Escapes each character that would not print as itself, such as a newline.
pub fn printable(text: &str) -> String {
    let escape = |piece: &str| {
        let body = piece.trim_end_matches(UNESCAPED);
        format!("{}{}", body.escape_debug(), &piece[body.len()..])
    };
    text.split_inclusive(UNESCAPED).map(escape).collect()
}

/// Escapes the unprintable characters that JSON allows in a string, such as DEL and the marks that
/// reverse the direction of text. The JSON keeps its meaning, and its strings become valid TOML.
pub fn printable_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match u16::try_from(c) {
            Ok(unit @ 0x7f..) if c.escape_debug().len() > 1 => escaped += &format!("\\u{unit:04x}"),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Joins the first 20 items with commas, and says how many more there are.
pub fn listed(items: &[impl ToString]) -> String {
    const MAX_LISTED: usize = 20;
    listed_up_to(MAX_LISTED, items)
}

/// Joins the first `limit` items with commas, and says how many more there are.
pub fn listed_up_to(limit: usize, items: &[impl ToString]) -> String {
    let first = items.iter().take(limit).map(ToString::to_string);
    let more = (items.len() > limit).then(|| format!("and {} more", items.len() - limit));
    first.chain(more).collect::<Vec<_>>().join(", ")
}

/// Escapes each line with [`printable`], and ends it with a newline.
pub fn printable_lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| printable(&line) + "\n").collect()
}

/// A number with a noun that agrees with it, such as "1 rule" or "2 rules".
pub fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// An error's words, without the number that the standard library adds to those of the system.
pub fn plainly(error: &impl ToString) -> String {
    (regex!(r" \(os error \d+\)").replace_all(&error.to_string(), "")).into_owned()
}
