//! Removes the parts of an id that change from one run to the next, to group ids and to suggest a
//! stable id.

use std::ops::Range;

use super::random_part;
use crate::policy::literal;

/// The most random parts that are looked for in one id. Each one costs another scan of the rest of
/// the id.
const MAX_RANDOM_PARTS: usize = 4;
/// How much of an id is scanned. The rest of a longer id is treated as one more random part.
const MAX_CHARS: usize = 250;

/// The text before, between and after the random parts of `id`.
fn stable_pieces(mut id: &str) -> Vec<&str> {
    if let Some((cut, _)) = id.char_indices().nth(MAX_CHARS) {
        return [stable_pieces(&id[..cut]), vec![""]].concat();
    }
    let mut pieces = Vec::new();
    while let Some(part) = random_part(id) {
        let mut before = &id[..part.range.start];
        // The detector returns the part that it is surest of, which need not be the first.
        if let Some(earlier) = random_part(before) {
            before = &before[..earlier.range.start];
        }
        pieces.push(before);
        id = match pieces.len() {
            MAX_RANDOM_PARTS => "",
            _ => &id[part.range.end..],
        };
        if let Some(tail) = short_tokens(id).next().filter(|tail| tail.start == 1) {
            id = &id[tail.end..];
        }
    }
    pieces.push(id);
    pieces
}

/// The ranges of words that may be random, but are too short for the proxy to refuse an id over.
/// Examples are a Job's or a DaemonSet's pod suffix, a few hexadecimal digits, and alternating
/// letters and digits. The first word of `text` never counts.
fn short_tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    runs(text, u8::is_ascii_alphanumeric).filter(|word| {
        text[..word.start].ends_with(['-', '_', '.', ':', '/'])
            && is_short_token(text[word.clone()].as_bytes())
    })
}

fn is_short_token(word: &[u8]) -> bool {
    const POD_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let is_pod_suffix = || {
        let in_alphabet = |byte: &u8| POD_ALPHABET.contains(&byte.to_ascii_lowercase());
        word.len() == 5 && word.iter().all(in_alphabet)
    };
    let is_hexadecimal =
        || word.iter().all(u8::is_ascii_hexdigit) && word.iter().any(u8::is_ascii_digit);
    let alternates = || {
        let groups = word.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        groups.count() >= 3
    };
    (4..=12).contains(&word.len())
        && word.iter().any(u8::is_ascii_alphabetic)
        && (is_pod_suffix() || is_hexadecimal() || alternates())
}

/// The ranges of the numbers that may change: the long ones, the one at the end, and those that
/// stand between separators.
fn numbers(text: &str) -> impl Iterator<Item = Range<usize>> {
    runs(text, u8::is_ascii_digit).filter(|number| {
        let (before, after) = (&text[..number.start], &text[number.end..]);
        let is_in_a_word = before.ends_with(char::is_alphabetic)
            || after.starts_with(|next: char| next.is_ascii_alphabetic());
        number.len() >= 3 || after.is_empty() || !is_in_a_word
    })
}

/// The ranges of the longest runs of bytes that `belong`.
fn runs(text: &str, belong: impl Fn(&u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut end) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(&belong)?;
        end = start + bytes[start..].iter().copied().take_while(&belong).count();
        Some(start..end)
    })
}

/// Replaces each of `ranges`, which are in order, with a star.
fn starred(text: &str, ranges: impl Iterator<Item = Range<usize>>) -> String {
    let (mut pattern, mut end) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        pattern.extend([&text[end..range.start], "*"]);
        end = range.end;
    }
    pattern + &text[end..]
}

/// A policy pattern that matches `id` and the ids that differ from it only in random parts, short
/// tokens and numbers. For example, `export-48213` gives `export-*`. The digits in `k8s-` and
/// `-v2-` count as part of a name.
pub fn stem(id: &str) -> String {
    let pieces = stable_pieces(id).into_iter().map(literal);
    let pattern = pieces.collect::<Vec<_>>().join("*");
    let pattern = starred(&pattern, short_tokens(&pattern));
    let mut pattern = starred(&pattern, numbers(&pattern));
    while let Some(at) = pattern.find("**").filter(|_| !id.contains('*')) {
        pattern.remove(at);
    }
    pattern
}

/// Splits `id` before the digits at its end, of which there may be none.
pub fn split_counter(id: &str) -> (&str, &str) {
    id.split_at(id.trim_end_matches(|c: char| c.is_ascii_digit()).len())
}

/// Suggests a stable id: `id` with the instance number 0 in place of its random parts. If that
/// leaves no letters, the suggestion is built from `name`.
pub fn suggest_stable_id(id: &str, name: &str) -> String {
    let pieces = stable_pieces(id);
    let has_name = pieces
        .iter()
        .any(|piece| piece.contains(char::is_alphabetic));
    let candidates = [pieces.join("0"), format!("{name}-0")];
    let mut candidates = candidates.into_iter().skip(usize::from(!has_name));
    let stable = candidates.find(|candidate| random_part(candidate).is_none());
    stable.unwrap_or_else(|| "my-service-0".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f";

    #[test]
    fn ids_that_differ_in_a_number_or_a_random_part_share_a_stem() {
        for (id, expected) in [
            ("export-48213", "export-*"),
            ("export7", "export*"),
            ("export48213-tx", "export*-tx"),
            ("k8s-s3-v2-9-tx", "k8s-s3-v2-*-tx"),
            ("views-3-1874", "views-*-*"),
            ("job-x7k2p", "job-*"),
            ("job-bcwzt-tx", "job-*-tx"),
            ("job-c5fcca", "job-*"),
            ("job-5a931c", "job-*"),
            ("job-ui3eao", "job-*"),
            ("pymts-facade-sha256-2", "pymts-facade-sha*-*"),
            ("7@host", "*@host"),
            ("10.20.3.41_tx.0", "*.*.*.*_tx.*"),
            ("Sink4821-1", "Sink*-*"),
            (&format!("cart-{UUID}-2"), "cart-*-*"),
            (&format!("cart{{{UUID}}}"), r"cart\{*\}"),
            ("cart*", r"cart\*"),
            ("订单-1", "订单-*"),
            ("cart", "cart"),
            (&"cart-".repeat(6_000), &("cart-".repeat(50) + "*")),
        ] {
            assert_eq!(stem(id), expected);
        }
    }

    #[test]
    fn the_suggested_id_keeps_the_name_and_is_itself_stable() {
        for (id, name, expected) in [
            (&*format!("cart-{UUID}.tx"), "shop", "cart-0.tx"),
            ("cart-6d4f9b7c58-x2kqp", "shop", "cart-0"),
            (&format!("cart-1773065133456-{UUID}"), "shop", "cart-0"),
            ("CART-7D9C5B6F48-X2KQP", "shop", "CART-0"),
            ("tx-015c33b2-df14", "shop", "tx-0"),
            (UUID, "shop", "shop-0"),
            (UUID, UUID, "my-service-0"),
        ] {
            assert_eq!(suggest_stable_id(id, name), expected);
        }
    }
}
