//! Finds random tokens that have no fixed form: KSUIDs, NanoIDs, base 36, base 64.
//!
//! It counts the bits that it takes to spell a token as a name, made of pronounceable pieces that
//! seldom change case or turn to digits, and the bits that it takes as characters drawn evenly from
//! an alphabet. A token that is much cheaper the second way is random.

/// Shorter tokens cannot be told from abbreviations.
const MIN_LEN: usize = 10;
const MAX_LEN: usize = 64;
/// A NanoID and a UUID in base 64: the only tokens that are followed across punctuation.
const PUNCTUATED_LENS: [usize; 2] = [21, 22];
/// For a token that starts inside a word, since trying every start finds more by chance.
const GLUED_BITS: f32 = 7.0;
/// What each capital after a capital costs, unless the whole token is in capitals.
const CAPITALS_BITS: f32 = 1.4;

/// Pairs of consonants that words often have.
const CLUSTERS: &str = "bl br bs cc ch ck cl cr cs ct cz db dd dg dr ds ff fl fr ft gg gh gl gn gr \
    gs ht kl kr ks lb lc ld lf lg lk ll lm lp ls lt lv mb ml mm mp ms nc nd nf ng nk nl nm nn ns nt \
    nv nz pf ph pl pp pr ps pt rb rc rd rf rg rk rl rm rn rp rr rs rt rv rw sc sh sk sl sm sn sp sq \
    ss st sw sz tc th tl tr ts tt tw tx tz wn wr ws xp xt zh";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Lower,
    Upper,
    Digit,
    Other,
}

impl Class {
    fn of(byte: u8) -> Self {
        match byte {
            b'a'..=b'z' => Self::Lower,
            b'A'..=b'Z' => Self::Upper,
            b'0'..=b'9' => Self::Digit,
            _ => Self::Other,
        }
    }
}

/// The token of `id` that is most clearly random, if any is.
pub(super) fn find(id: &str) -> Option<&str> {
    let bytes = id.as_bytes();
    let costs = name_costs(bytes);
    let in_word = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let mut best: (f32, Option<&str>) = (0.0, None);
    for start in (0..bytes.len()).filter(|start| in_word(*start)) {
        let glued = start > 0 && in_word(start - 1);
        let mut as_name = if glued { -GLUED_BITS } else { 0.0 };
        let mut seen = [false; 4];
        let token = bytes[start..].iter().take(MAX_LEN);
        let token = token.take_while(|byte| byte.is_ascii_alphanumeric() || b"-_+/".contains(byte));
        for (len, byte) in (1..).zip(token) {
            seen[Class::of(*byte) as usize] = true;
            as_name += costs[start + len - 1];
            if len >= MIN_LEN
                && !in_word(start + len)
                && let Some((bits, margin)) = alphabet(seen, len)
            {
                let excess = as_name - bits * len as f32 - margin;
                if excess > best.0 {
                    best = (excess, id.get(start..start + len));
                }
            }
        }
    }
    best.1
}

/// The bits in each character of a token with these classes, and the margin by which it must beat
/// a name. Small alphabets need more, since abbreviations are written in them too.
fn alphabet([lower, upper, digit, other]: [bool; 4], len: usize) -> Option<(f32, f32)> {
    let capitals = if lower { 0.0 } else { CAPITALS_BITS };
    match (lower && upper, digit, other) {
        (true, _, true) if PUNCTUATED_LENS.contains(&len) => Some((6.0, 12.0)),
        (true, true, false) => Some((6.0, 13.0)),
        (true, false, false) => Some((5.7, 13.0)),
        (false, true, false) if lower || upper => Some((5.2 + capitals, 15.0)),
        (false, false, false) if len >= 16 => Some((4.7 + capitals, 15.0)),
        _ => None,
    }
}

/// The bits for each byte, when `bytes` are read as a name.
fn name_costs(bytes: &[u8]) -> Vec<f32> {
    let (mut previous, mut piece_len) = (b'-', 0);
    let cost = |byte: &u8| {
        let (from, to) = (Class::of(previous), Class::of(*byte));
        let capitalised = (from, to, piece_len) == (Class::Upper, Class::Lower, 1);
        let continues = from == to || capitalised;
        let turn = match (from, to) {
            (Class::Upper, Class::Upper) => 0.2 + CAPITALS_BITS,
            _ if continues => 0.2,
            (Class::Other, Class::Digit) => 1.5,
            (Class::Other, _) => 0.5,
            (_, Class::Other) if piece_len > 2 || from == Class::Digit => 2.0,
            (_, Class::Other) => 3.5,
            (Class::Upper, Class::Lower) => 5.5,
            (Class::Digit, _) if piece_len == 1 => 3.5,
            (Class::Digit, _) => 5.0,
            _ if piece_len > 2 => 2.5,
            _ => 6.5,
        };
        let character = match (to, byte) {
            (Class::Other, b'-' | b'_') => 1.0,
            (Class::Other, _) => 3.0,
            // Numbers in names mostly begin low: v2, k8s, eu-west-1.
            (Class::Digit, b'5'..) if !continues => 5.0,
            (Class::Digit, _) => 3.3,
            _ => letter_cost(continues.then_some(previous), *byte),
        };
        piece_len = if continues { piece_len + 1 } else { 1 };
        previous = *byte;
        turn + character
    };
    bytes.iter().map(cost).collect()
}

fn letter_cost(previous: Option<u8>, letter: u8) -> f32 {
    let is_vowel = |letter: &u8| b"aeiouy".contains(letter);
    let letter = letter.to_ascii_lowercase();
    let rarity = match letter {
        b'a' | b'e' | b'i' | b'o' => 2.2,
        b't' | b'n' | b'r' | b's' | b'l' | b'c' => 3.2,
        b'u' | b'y' => 3.8,
        b'd' | b'm' | b'p' | b'g' | b'b' | b'h' => 4.3,
        b'f' | b'k' | b'v' | b'w' => 5.3,
        _ => 6.6,
    };
    let previous = previous.map(|previous| previous.to_ascii_lowercase());
    let is_cluster = |first: u8| {
        let mut pairs = CLUSTERS.as_bytes().chunks(3);
        pairs.any(|pair| pair.starts_with(&[first, letter]))
    };
    let sequence = match (previous.filter(|p| !is_vowel(p)), is_vowel(&letter)) {
        (None, true) => 1.9,
        (None, false) => 0.4,
        (Some(_), true) => 0.7,
        (Some(consonant), false) if is_cluster(consonant) => 0.2,
        (Some(_), false) => 2.4,
    };
    rarity + sequence
}
