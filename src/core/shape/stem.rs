//! Removes the parts of an id that change from one run to the next, to group ids and to suggest a
//! stable id.

use std::ops::Range;

use regex::regex;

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
    let token = regex!(
        r"(?ix) ^(?: [bcdfghj-np-tv-xz24-9]{5} | [0-9a-f]*[0-9][0-9a-f]*
        | .*(?:[a-z][0-9]+[a-z]|[0-9][a-z]+[0-9]).* )$"
    );
    let words = regex!("[-_.:/]([[:alnum:]]+)").captures_iter(text);
    let words = words.filter_map(|found| found.get(1));
    let is_token = |word: &str| {
        (4..=12).contains(&word.len()) && word.contains(char::is_alphabetic) && token.is_match(word)
    };
    let tokens = words.filter(move |word| is_token(word.as_str()));
    tokens.map(|token| token.range())
}

/// A policy pattern that matches `id` and the ids that differ from it only in random parts, short
/// tokens and numbers. For example, `export-48213` gives `export-*`. The digits in `k8s-` and
/// `-v2-` count as part of a name.
pub fn stem(id: &str) -> String {
    let number = regex!(r"[0-9]{3,}|[0-9]+$|(?<before>^|[^\p{L}0-9])[0-9]+(?-u:\b)");
    let pieces = stable_pieces(id).into_iter().map(literal);
    let mut pattern = pieces.collect::<Vec<_>>().join("*");
    let tokens: Vec<_> = short_tokens(&pattern).collect();
    for token in tokens.into_iter().rev() {
        pattern.replace_range(token, "*");
    }
    let mut pattern = number.replace_all(&pattern, "${before}*").into_owned();
    while let Some(at) = pattern.find("**").filter(|_| !id.contains('*')) {
        pattern.remove(at);
    }
    pattern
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
