//! The alphabets that random tokens are drawn from.

use super::{HEXADECIMAL, TOKEN};

pub(super) struct Alphabet {
    pub kind: &'static str,
    pub has: fn(u8) -> bool,
    /// In each character.
    pub bits: f32,
    /// The bits by which a token must beat a name. Each one more about halves the false alarms.
    pub margin: f32,
    /// The bits more for a token without a digit, which may be a word of a language unlike ours.
    pub digitless: f32,
    /// Shorter tokens cannot be told from abbreviations and model numbers.
    pub min_len: usize,
    pub usual_lens: &'static [usize],
}

const HEX: Alphabet = Alphabet {
    kind: HEXADECIMAL,
    has: |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
    bits: 4.0,
    margin: 4.0,
    digitless: 10.0,
    min_len: 8,
    usual_lens: &[8, 12, 16, 24, 32, 40, 64],
};

const BASE_36: Alphabet = Alphabet {
    kind: TOKEN,
    has: |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z'),
    bits: 5.17,
    margin: 9.0,
    digitless: 6.0,
    min_len: 8,
    usual_lens: &[10, 11, 12, 16, 20, 24, 25, 26, 32],
};

const LETTERS: Alphabet = Alphabet {
    kind: TOKEN,
    has: |byte| byte.is_ascii_lowercase(),
    bits: 4.8,
    margin: 12.0,
    digitless: 0.0,
    min_len: 12,
    usual_lens: &[16, 20, 24, 32],
};

const BASE_64: Alphabet = Alphabet {
    kind: TOKEN,
    has: |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'),
    bits: 6.0,
    margin: 9.0,
    digitless: 0.0,
    min_len: 10,
    usual_lens: &[12, 20, 21, 22, 43],
};

pub(super) const ALPHABETS: [Alphabet; 10] = [
    HEX,
    Alphabet {
        has: |byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F'),
        // Customer and part numbers are written in capitals.
        margin: 9.0,
        ..HEX
    },
    BASE_36,
    Alphabet {
        has: |byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z'),
        ..BASE_36
    },
    LETTERS,
    Alphabet {
        has: |byte| byte.is_ascii_uppercase(),
        ..LETTERS
    },
    Alphabet {
        has: |byte| byte.is_ascii_alphabetic(),
        bits: 5.7,
        margin: 10.0,
        min_len: 10,
        usual_lens: &[12, 16, 20, 24, 32],
        ..BASE_64
    },
    // Base 62, and base 58 with it.
    Alphabet {
        has: |byte| byte.is_ascii_alphanumeric(),
        bits: 5.95,
        min_len: 8,
        usual_lens: &[10, 12, 16, 20, 22, 27, 32],
        ..BASE_64
    },
    BASE_64,
    Alphabet {
        has: |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/'),
        min_len: 16,
        usual_lens: &[22, 32, 43],
        ..BASE_64
    },
];
