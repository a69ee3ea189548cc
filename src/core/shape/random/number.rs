//! Finds long decimal numbers: clock readings, snowflakes and random integers.

use std::ops::Range;

use super::{NUMBER, RandomPart};

pub(super) fn find(id: &str) -> Option<RandomPart> {
    let id = id.as_bytes();
    let mut start = 0;
    while start < id.len() {
        let end = start + count_digits(&id[start..]);
        if looks_generated(&id[start..end]) {
            let range = widen(id, start..end);
            return Some(RandomPart {
                kind: NUMBER,
                range,
            });
        }
        start = end + 1;
    }
    None
}

/// Whether a run of digits is likely to differ each time the application starts.
fn looks_generated(digits: &[u8]) -> bool {
    // Eight digits may be a date or a customer number, and Flink's checkpoint counters reach seven.
    if digits.len() < 9 {
        return false;
    }
    let (date, rest) = digits.split_at(8);
    let padding = digits.iter().take_while(|digit| **digit == b'0').count();
    match (digits, rest) {
        // A date is stable if an ordinal, a second date or midnight follows it.
        _ if is_date(date) && (rest.len() < 4 || is_date(rest) || rest == b"000000") => false,
        // A date with a time to the minute changes, unless the hour is 00, which may begin an
        // ordinal.
        (_, [b'0'..=b'2', _, b'0'..=b'5', _]) if is_date(date) => !rest.starts_with(b"00"),
        // Twelve digits may be an AWS account or a Google Cloud project.
        _ if digits.len() == 12 => false,
        // A Unix time from 2014 to 2033 counts even if it is a round number.
        ([b'1', b'4'..=b'9', ..], _) if digits.len() >= 10 => true,
        // Padded counters and telephone numbers begin with a zero. A random fraction may too, so a
        // long one still counts.
        _ => (padding == 0 || digits.len() - padding >= 12) && !is_patterned(digits),
    }
}

/// Extends the range over what changes along with the digits: a minus sign, a fraction, or the `0.`
/// of `Math.random()`.
fn widen(id: &[u8], Range { start, end }: Range<usize>) -> Range<usize> {
    let lead = match id[..start] {
        [.., b'0'..=b'9', b'0', b'.'] => 0,
        [.., b'0', b'.'] => 2,
        [b'-'] | [.., b'-' | b'_' | b'.' | b':' | b'/', b'-'] => 1,
        _ => 0,
    };
    // One or two digits after a dot are more likely an ordinal.
    let fraction = id[end..].strip_prefix(b".").map_or(0, count_digits);
    start - lead..if fraction > 2 {
        end + 1 + fraction
    } else {
        end
    }
}

fn count_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// Whether `digits` are a date such as 20251130.
pub(super) fn is_date(digits: &[u8]) -> bool {
    matches!(digits, [b'2', b'0', b'0'..=b'3', _, _, _, _, _])
        && (&b"01"[..]..=b"12").contains(&&digits[4..6])
        && (&b"01"[..]..=b"31").contains(&&digits[6..])
}

/// Whether a person would have picked `digits`: 123456789, 99999 or 100000001.
pub(super) fn is_patterned(digits: &[u8]) -> bool {
    let steps_by = |step| {
        digits
            .windows(2)
            .all(|pair| (pair[0] + step) % 10 == pair[1] % 10)
    };
    let zeros = digits.iter().filter(|digit| **digit == b'0').count();
    [0, 1, 9].into_iter().any(steps_by) || zeros * 3 >= digits.len() * 2
}
