//! Finds the part of a transactional id that will differ each time the application starts.
//!
//! Three detectors run in turn. `form` knows fixed formats, such as UUIDs and timestamps. `noise`
//! finds other random tokens by statistics, and `number` finds long decimal numbers.
//! `docs/internals/random-ids.md` gives their accuracy.

mod alphabet;
mod form;
mod noise;
mod number;
mod spelling;

use std::ops::Range;
use std::sync::LazyLock;

use crate::base::LruTable;

// The values of `RandomPart::kind`.
pub const POD_SUFFIX: &str = "a Kubernetes pod suffix";
const UUID: &str = "a UUID";
const TIMESTAMP: &str = "a timestamp";
const NUMBER: &str = "a timestamp or a random number";
const HEXADECIMAL: &str = "a random hexadecimal number";
const TOKEN: &str = "a random token";

/// How far to look on each side of a random part for a second one, in bytes.
const NEIGHBOURHOOD: usize = 80;

/// A part of an id that looks random.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RandomPart {
    /// What the part looks like, in words that complete "the id holds ...".
    pub kind: &'static str,
    /// Where the part lies in the id, in bytes.
    pub range: Range<usize>,
}

/// Finds the part of `id` that is most clearly random, in time linear in the id's length.
///
/// The range includes an adjacent random part on either side, as in `<time>-<token>`, so that the
/// rest of the id is stable.
pub fn random_part(id: &str) -> Option<RandomPart> {
    let mut part = find(id)?;
    let Range { start, end } = part.range;
    let mut from =
        (start.saturating_sub(NEIGHBOURHOOD)..start).filter(|at| id.is_char_boundary(*at));
    if let Some(from) = from.next()
        && let Some(before) = find(&id[from..start])
        && is_empty_or_separator(&id[from + before.range.end..start])
    {
        part.range.start = from + before.range.start;
    }
    if let Some(to) = (end..=end + NEIGHBOURHOOD).rfind(|at| id.is_char_boundary(*at))
        && let Some(after) = find(&id[end..to])
        && is_empty_or_separator(&id[end..end + after.range.start])
    {
        part.range.end = end + after.range.end;
    }
    Some(part)
}

fn find(id: &str) -> Option<RandomPart> {
    // Shorter text cannot be told apart from a name.
    if id.len() < 8 {
        return None;
    }
    // The name beside a random part is the same in each of an application's ids, and costs far more
    // to judge than the part does.
    static NAMES: LazyLock<LruTable<u64, (), 2_000>> = LazyLock::new(LruTable::default);
    let key = NAMES.digest(id);
    if NAMES.lock().get(&key).is_some() {
        return None;
    }
    // Numbers come last, since a token may hold a long run of digits.
    let part = form::find(id)
        .or_else(|| noise::find(id))
        .or_else(|| number::find(id));
    if part.is_none() && id.len() <= NEIGHBOURHOOD {
        NAMES.lock().put(key, ());
    }
    part
}

fn is_empty_or_separator(between: &str) -> bool {
    matches!(
        between.as_bytes(),
        [] | [b'-' | b'_' | b'.' | b':' | b'@' | b'/']
    )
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
            ("cart-", "2026-03-09T14:05:33Z", "", "timestamp"),
            ("cart-", "Mon Mar 09 14:05:33 CET 2026", "-1", "timestamp"),
            ("cart-", "1773065133456-7e3a91cf", "-1", "hexadecimal"),
            ("cart-", "0.7301946285513", "", "number"),
            ("cart-", "-730194628", "", "number"),
            ("cart-", "20260309_140533", "", "timestamp"),
            ("cart-", "2026-03-09_14-05", "-1", "timestamp"),
            ("cart-", "260309140533", "", "timestamp"),
            ("cart-", "2026年03月09日14時05分33秒", "", "timestamp"),
            ("cart-", "2026년 3월 9일 14:05:33", "", "timestamp"),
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
