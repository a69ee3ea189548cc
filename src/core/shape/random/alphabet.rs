//! The alphabets that random tokens are drawn from.

use std::ops::RangeInclusive;

use super::{HEXADECIMAL, TOKEN};

/// A set of characters, and how much evidence it takes to call a string of them random.
pub(super) struct Alphabet {
    /// The [`super::RandomPart::kind`] of a token in this alphabet.
    pub kind: &'static str,
    /// Whether each byte belongs to the alphabet.
    members: [bool; 256],
    /// The information in one character that is drawn at random from the alphabet.
    pub bits_per_char: f32,
    /// How many bits cheaper a string must be as a token than as a name to count as random. Each
    /// extra bit roughly halves the false alarms.
    pub margin_bits: f32,
    /// The extra margin for a token with no digit, which may be a word of a language that the
    /// model has not learnt.
    pub no_digit_bits: f32,
    /// The length of the shortest token. Shorter ones cannot be told from abbreviations and model
    /// numbers.
    pub min_len: usize,
    /// The lengths that common generators produce. Any other length needs more evidence.
    pub usual_lens: &'static [usize],
}

impl Alphabet {
    pub fn contains(&self, byte: u8) -> bool {
        self.members[usize::from(byte)]
    }
}

const DIGITS: RangeInclusive<u8> = b'0'..=b'9';
const LOWER: RangeInclusive<u8> = b'a'..=b'z';
const UPPER: RangeInclusive<u8> = b'A'..=b'Z';

const fn members(mut ranges: &[RangeInclusive<u8>]) -> [bool; 256] {
    let mut members = [false; 256];
    while let [range, rest @ ..] = ranges {
        let mut byte = *range.start();
        while byte <= *range.end() {
            members[byte as usize] = true;
            byte += 1;
        }
        ranges = rest;
    }
    members
}

const HEX: Alphabet = Alphabet {
    kind: HEXADECIMAL,
    members: members(&[DIGITS, b'a'..=b'f']),
    bits_per_char: 4.0,
    margin_bits: 4.0,
    no_digit_bits: 10.0,
    min_len: 8,
    usual_lens: &[8, 12, 16, 24, 32, 40, 64],
};

const BASE_36: Alphabet = Alphabet {
    kind: TOKEN,
    members: members(&[DIGITS, LOWER]),
    bits_per_char: 5.17,
    margin_bits: 9.0,
    no_digit_bits: 6.0,
    min_len: 8,
    usual_lens: &[10, 11, 12, 16, 20, 24, 25, 26, 32],
};

const LETTERS: Alphabet = Alphabet {
    kind: TOKEN,
    members: members(&[LOWER]),
    bits_per_char: 4.8,
    margin_bits: 12.0,
    no_digit_bits: 0.0,
    min_len: 12,
    usual_lens: &[16, 20, 24, 32],
};

const BASE_64: Alphabet = Alphabet {
    kind: TOKEN,
    members: members(&[DIGITS, LOWER, UPPER, b'-'..=b'-', b'_'..=b'_']),
    bits_per_char: 6.0,
    margin_bits: 9.0,
    no_digit_bits: 0.0,
    min_len: 10,
    usual_lens: &[12, 20, 21, 22, 43],
};

pub(super) static ALPHABETS: [Alphabet; 10] = [
    HEX,
    Alphabet {
        members: members(&[DIGITS, b'A'..=b'F']),
        // Customer and part numbers are written in capitals.
        margin_bits: 9.0,
        ..HEX
    },
    BASE_36,
    Alphabet {
        members: members(&[DIGITS, UPPER]),
        ..BASE_36
    },
    LETTERS,
    Alphabet {
        members: members(&[UPPER]),
        ..LETTERS
    },
    Alphabet {
        members: members(&[LOWER, UPPER]),
        bits_per_char: 5.7,
        margin_bits: 10.0,
        min_len: 10,
        usual_lens: &[12, 16, 20, 24, 32],
        ..BASE_64
    },
    // This is base 62, which also covers base 58.
    Alphabet {
        members: members(&[DIGITS, LOWER, UPPER]),
        bits_per_char: 5.95,
        min_len: 8,
        usual_lens: &[10, 12, 16, 20, 22, 27, 32],
        ..BASE_64
    },
    BASE_64,
    Alphabet {
        members: members(&[DIGITS, LOWER, UPPER, b'+'..=b'+', b'/'..=b'/']),
        min_len: 16,
        usual_lens: &[22, 32, 43],
        ..BASE_64
    },
];
