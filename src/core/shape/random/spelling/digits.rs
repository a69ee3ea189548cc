//! The cost in bits of a number that is part of a name.

use super::super::number::{is_date, is_patterned};
use super::Cost;

/// Numbers that are common in names: word sizes, standards and ports.
const FAMILIAR: [&[u8]; 24] = [
    b"10", b"11", b"12", b"16", b"18", b"24", b"32", b"64", b"86", b"128", b"256", b"264", b"360",
    b"365", b"386", b"390", b"509", b"512", b"802", b"1024", b"2048", b"4096", b"8080", b"25519",
];
/// The cost of each digit when it stands alone, as in v2, s3 and k8s.
const LONE_BITS: [f32; 10] = [4.6, 3.4, 3.0, 4.0, 4.4, 5.0, 5.4, 6.0, 5.2, 6.4];
/// The cost of a number's length, for lengths of 2, 3 and so on. The last entry covers all longer
/// numbers.
const LENGTH_BITS: [f32; 6] = [2.8, 3.6, 4.0, 5.0, 5.5, 6.0];
const DIGIT_BITS: f32 = std::f32::consts::LOG2_10;
/// The cost of cutting a number in two. A token seldom starts or ends in the middle of a number.
const CUT_BITS: f32 = 4.0;

/// Appends a cost for each of `digits`.
pub(super) fn append_costs(digits: &[u8], costs: &mut Vec<Cost>) {
    let bits = total_bits(digits) / digits.len() as f32;
    let cut_bits = |at| if at == 0 { 0.0 } else { CUT_BITS };
    costs.extend((0..digits.len()).map(|at| Cost {
        bits,
        cut_bits: cut_bits(at),
    }));
}

fn total_bits(digits: &[u8]) -> f32 {
    match digits {
        [digit] => LONE_BITS[usize::from(digit - b'0')],
        [b'0', b'1'..=b'3'] => 5.5,
        _ if FAMILIAR.contains(&digits) => 4.5 + digits.len() as f32,
        // These two arms match a year, and a year with a month.
        [b'2', b'0', b'0'..=b'3', _] | [b'1', b'9', b'7'..=b'9', _] => 9.0,
        [b'2', b'0', b'1'..=b'3', _, b'0' | b'1', _] => 14.0,
        _ if is_date(digits) => 17.0,
        _ if digits.len() >= 4 && is_patterned(digits) => 12.0,
        _ => {
            let padding = digits.iter().take_while(|digit| **digit == b'0').count();
            let length = LENGTH_BITS[(digits.len() - 2).min(LENGTH_BITS.len() - 1)];
            length + padding as f32 + (digits.len() - padding) as f32 * DIGIT_BITS
        }
    }
}
