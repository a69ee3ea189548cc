//! Lowers the cost of host names and serial numbers, such as `euw1qkfk03b`. Nobody can pronounce
//! them, but they follow a scheme: letters, then a number.

use super::Cost;

/// The length of the longest word that may be a host name or a serial number.
const MAX_LEN: usize = 18;

/// Lowers the cost of each word of `id` that follows a scheme.
pub(super) fn discount(id: &[u8], costs: &mut [Cost]) {
    let mut start = 0;
    for word in id.split(|byte| !byte.is_ascii_alphanumeric()) {
        if word.len() <= MAX_LEN {
            let share = discount_bits(word) / word.len().max(1) as f32;
            let costs = &mut costs[start..start + word.len()];
            costs.iter_mut().for_each(|cost| cost.bits -= share);
        }
        start += word.len() + 1;
    }
}

/// How many bits to take off the cost of `word`. It is zero if the word follows no scheme.
fn discount_bits(word: &[u8]) -> f32 {
    let has_lowercase = word.iter().any(u8::is_ascii_lowercase);
    if has_lowercase && word.iter().skip(1).any(u8::is_ascii_uppercase) {
        return 0.0;
    }
    let (body, ends_in_letter) = match word {
        [body @ .., last] if last.is_ascii_alphabetic() => (body, true),
        _ => (word, false),
    };
    let digits = body.iter().rev().take_while(|byte| byte.is_ascii_digit());
    let (label, number) = body.split_at(body.len() - digits.count());
    let mut label_digits = label.iter().filter(|byte| byte.is_ascii_digit());
    // A site may have a number too, as in `euw1qkfk03b`.
    if label.is_empty()
        || !matches!(
            (label_digits.next(), label_digits.next()),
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
        [_, _, _, _, ..]
            if !ends_in_letter && word.len() < 10 && (label.len() == 1 || !has_lowercase) =>
        {
            15.0
        }
        _ => 0.0,
    }
}
