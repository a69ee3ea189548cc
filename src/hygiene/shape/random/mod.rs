//! Finds the part of a transactional id that will differ at the next start.

mod noise;

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RandomPart {
    /// Completes "the id holds ...".
    pub kind: &'static str,
    /// Where it lies in the id, in bytes.
    pub range: Range<usize>,
}

/// Shapes that are known by their form. The first group of each is the part to show.
const FORMS: [(&str, &str); 6] = [
    (
        "a UUID",
        "([[:xdigit:]]{8}(?:[-_][[:xdigit:]]{4}){3}[-_][[:xdigit:]]{12})",
    ),
    ("a random hexadecimal number", "([[:xdigit:]]{24,})"),
    // A ULID or an xid: the time in base 32, then random characters.
    (
        "a random token",
        "(01[0-9A-HJKMNP-TV-Z]{24}|01[0-9a-hjkmnp-tv-z]{24}|(?-u:\\b)[c-e][0-9a-v]{18}[0g](?-u:\\b))",
    ),
    // A date alone names a migration or a campaign. With a time of day, it names a start.
    (
        "a timestamp",
        "(20[0-9]{2}-?[01][0-9]-?[0-3][0-9][T _-][0-2][0-9][-:._]?[0-5][0-9][-:._]?[0-5][0-9])",
    ),
    // A Deployment's template hash or a CronJob's minute, then five characters without vowels.
    (
        "a Kubernetes pod suffix",
        "-((?:[4-9bcdf]{7,10}|(?:2[5-9]|3[0-9])[0-9]{6})-[bcdfghj-np-tv-xz24-9]{5})",
    ),
    // Eight digits are a date, and Flink's checkpoint counters reach seven. Twelve are an AWS
    // account, unless they read as a date and a time.
    (
        "a timestamp or a random number",
        "(?:^|[^0-9])([0-9]{13,}|20[23][0-9][01][0-9][0-3][0-9][0-2][0-9][0-5][0-9]|[0-9]{9,11})(?:$|[^0-9])",
    ),
];

pub fn random_part(id: &str) -> Option<RandomPart> {
    static PATTERNS: LazyLock<[(&str, Regex); FORMS.len()]> = LazyLock::new(|| {
        FORMS.map(|(kind, form)| (kind, Regex::new(form).expect("a valid regex")))
    });
    let by_form = PATTERNS.iter().find_map(|(kind, pattern)| {
        let text = pattern.captures(id)?.get(1)?.as_str();
        // No word has the digits that these forms leave to chance.
        (count_digits(text) >= 2 || text.contains('-')).then_some((*kind, text))
    });
    let (kind, text) = by_form
        .or_else(|| Some(("a random hexadecimal number", short_hex(id)?)))
        .or_else(|| Some(("a random token", noise::find(id)?)))?;
    let start = text.as_ptr().addr() - id.as_ptr().addr();
    let range = start..start + text.len();
    Some(RandomPart { kind, range })
}

/// A word whose hex letters and digits mix as by chance, unlike `cafe2024` or `face2face`.
fn short_hex(id: &str) -> Option<&str> {
    id.split(|c: char| !c.is_alphanumeric()).find(|word| {
        let pairs = word.as_bytes().windows(2);
        let turns = pairs.filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
        word.len() >= 8
            && word.bytes().all(|byte| byte.is_ascii_hexdigit())
            && count_digits(word) >= 2
            && turns.count() >= if word.len() < 12 { 2 } else { 1 }
    })
}

fn count_digits(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_part_that_changes_is_named() {
        for (before, part, after, kind) in [
            (
                "cart-",
                "3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f",
                "-0",
                "UUID",
            ),
            ("Cart", "3F2B8C1E_5D4A_4B7E_9C60_1A2B3C4D5E6F", "", "UUID"),
            (
                "shop",
                "9c1d7e52b04a4f3e8a6d0b7c5e2f1a94",
                "",
                "hexadecimal",
            ),
            ("cart.", "7e3a91cf", ".tx", "hexadecimal"),
            ("cart-", "01JC4Z8KQ2M7VX5T9B3NHD6RWA", "", "token"),
            ("cart-", "d3kq7rb2m9t4aev1ph80", "", "token"),
            ("cart:", "2Vq8xLr4TzKd0mHy7BnWc3JfPs9", "", "token"),
            ("cart:", "Xk4_tP9z-QmB2vLr8GdYw", "", "token"),
            ("cart-", "k3x9qz7vb2w", "", "token"),
            ("cart-", "2026-03-09T14:05:33", "Z", "timestamp"),
            ("cart-", "20260309_140533", "", "timestamp"),
            ("cart-", "202603091405", "", "timestamp"),
            ("cart-", "1773065133", "", "timestamp"),
            ("cart", "1773065133456", "-tx", "timestamp"),
            ("cart-", "6d4f9b7c58-x2kqp", "-tx", "pod"),
            ("purge-", "29551085-7tz4n", "", "pod"),
        ] {
            let id = format!("{before}{part}{after}");
            let found = random_part(&id).unwrap_or_else(|| panic!("missed {id}"));
            assert_eq!(&id[found.range], part);
            assert!(found.kind.contains(kind), "{id}: {}", found.kind);
        }
    }

    #[test]
    fn names_that_people_choose_are_left_alone() {
        for id in [
            "",
            "cart-writer-17",
            "returns.v3.14-2",
            "ledger-eu-central-1b",
            "backfill-2025-11-30",
            "backfill-20251130",
            "audit-451278903316-prod",
            "audit-209988776655-prod",
            "sessions-sink-63-1874402",
            "WarehouseSlotRebalancerV2",
            "NIGHTLYSETTLEMENTEXPORTER",
            "conversationstreaming",
            "counterfeitdetecting",
            "sha256-x509-verifier",
            "face2face-cafe2024",
            "rechnungsabschlussschreiber",
            "przelewy-zrzut-3",
            "склад-запись-1",
            "在庫更新-7",
        ] {
            assert_eq!(random_part(id), None, "{id}");
        }
    }
}
