//! Host names and serial numbers, which follow a scheme although nobody can pronounce them.

use super::Cost;

const MAX_LEN: usize = 18;

/// Lowers the cost of each word of `id` that follows a scheme.
pub(super) fn discount(id: &[u8], costs: &mut [Cost]) {
    let mut start = 0;
    for word in id.split(|byte| !byte.is_ascii_alphanumeric()) {
        if word.len() <= MAX_LEN {
            let share = relief_bits(word) / word.len().max(1) as f32;
            let costs = &mut costs[start..start + word.len()];
            costs.iter_mut().for_each(|cost| cost.bits -= share);
        }
        start += word.len() + 1;
    }
}

fn relief_bits(word: &[u8]) -> f32 {
    let has_small = word.iter().any(u8::is_ascii_lowercase);
    if has_small && word.iter().skip(1).any(u8::is_ascii_uppercase) {
        return 0.0;
    }
    let (body, lettered) = match word {
        [body @ .., last] if last.is_ascii_alphabetic() => (body, true),
        _ => (word, false),
    };
    let digits = body.iter().rev().take_while(|byte| byte.is_ascii_digit());
    let (label, number) = body.split_at(body.len() - digits.count());
    let mut inner = label.iter().filter(|byte| byte.is_ascii_digit());
    // A site may have a number too, as in `euw1qkfk03b`.
    if label.is_empty()
        || !matches!(
            (inner.next(), inner.next()),
            (None | Some(b'1'..=b'3'), None)
        )
    {
        return 0.0;
    }
    match number {
        [b'0', _] | [b'0', _, _] | [b'0', b'0', _, _] => 20.0,
        [b'1'..=b'4'] | [b'1', _] | [b'1', _, _] => 8.0,
        [_] | [_, _] => 4.0,
        // `c4821973` and `DE482197` are as likely a customer as hexadecimal.
        [_, _, _, _, ..] if !lettered && word.len() < 10 && (label.len() == 1 || !has_small) => {
            15.0
        }
        _ => 0.0,
    }
}
