//! Keeps a client's text from breaking a line, steering a terminal or flooding a log.

use std::borrow::Cow;

use crate::base::Identity;

const MAX_SHOWN_BYTES: usize = 300;
/// Rust escapes these too, for the sake of its own quotes.
const PLAIN: [char; 3] = ['"', '\'', '\\'];

/// Cut short, if it is long.
pub fn shown(text: &str) -> Cow<'_, str> {
    match text.char_indices().find(|(at, _)| *at >= MAX_SHOWN_BYTES) {
        Some((at, _)) => format!("{}...", &text[..at]).into(),
        None => text.into(),
    }
}

pub fn described(client: &Identity) -> String {
    let (principal, client_id) = (shown(client.principal.name()), shown(&client.client_id));
    format!(
        "principal {principal}, source {}, client id `{client_id}`",
        client.source
    )
}

/// With an escape for each character that does not print as itself.
pub fn printable(text: &str) -> String {
    let escape = |piece: &str| {
        let body = piece.trim_end_matches(PLAIN);
        format!("{}{}", body.escape_debug(), &piece[body.len()..])
    };
    text.split_inclusive(PLAIN).map(escape).collect()
}

/// The same JSON, with escapes for the controls beyond ASCII's first 32, and for marks that turn
/// text around. Its strings are then TOML too.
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

/// The first of many, with how many more there are.
pub fn listed(items: &[impl ToString]) -> String {
    const MAX_LISTED: usize = 20;
    listed_up_to(MAX_LISTED, items)
}

pub fn listed_up_to(most: usize, items: &[impl ToString]) -> String {
    let first = items.iter().take(most).map(ToString::to_string);
    let more = (items.len() > most).then(|| format!("and {} more", items.len() - most));
    first.chain(more).collect::<Vec<_>>().join(", ")
}

/// Each on a line of its own, and safe for a terminal.
pub fn printable_lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| printable(&line) + "\n").collect()
}

/// Such as "1 rule" or "2 rules".
pub fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
