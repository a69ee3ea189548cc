//! Finds random tokens that have no fixed format: hexadecimal, KSUIDs, NanoIDs, base 36, base 64.
//!
//! Costs here are in bits: text with probability `p` costs `-log2(p)`. Each substring of the id has
//! one cost as part of a name that a person chose (see `spelling`), and another as characters drawn
//! evenly from an alphabet. A substring that is much cheaper the second way is random.
//!
//! An end of a token is "glued" if a letter or a digit touches it, with no separator between.

use std::ops::Range;

use super::alphabet::{ALPHABETS, Alphabet};
use super::{RandomPart, spelling};

/// The penalty for a token that starts inside a word. Trying every position finds more tokens by
/// chance.
const GLUED_START_BITS: f32 = 7.0;
/// The penalty for a token that ends inside a word.
const GLUED_END_BITS: f32 = 10.0;
/// The penalty for a glued token shorter than [`SHORT_LEN`]. A short piece of a long word is the
/// commonest false alarm.
const SHORT_AND_GLUED_BITS: f32 = 3.0;
const SHORT_LEN: usize = 12;
/// The penalty for a token at the very start of the id, with no name before it.
const NAMELESS_BITS: f32 = 2.0;
/// The penalty for a length that generators seldom use.
const ODD_LENGTH_BITS: f32 = 6.0;

/// How far each end of a token may be extended once the token has been found, in bytes.
const MAX_EXTENSION: usize = 24;
/// The bonus for each character that an extended token includes. A random character that is left in
/// the id's stem makes the stem useless, while a stable character that is cut out only makes it
/// shorter.
const BONUS_BITS_PER_CHAR: f32 = 0.7;
/// The bonus for 21 or 22 characters, which are the lengths of a NanoID and of a UUID in base 64.
const COMMONEST_LENGTH_BITS: f32 = 3.0;

/// The running totals at one position: before a byte, or at the end of the id.
struct Position {
    /// The cost of everything before this position, as a name.
    name_bits: f32,
    /// How many digits come before this position.
    digits: usize,
    /// The penalty for starting a token here. It is zero unless the position is inside a word.
    glued_start: f32,
    /// The penalty for ending a token here. It is zero unless a letter or a digit follows.
    glued_end: f32,
}

/// An id with running totals, from which the cost of any substring takes one subtraction.
struct ScoredId<'a> {
    id: &'a [u8],
    positions: Vec<Position>,
}

/// The token of `id` that is most clearly random, if any is.
pub(super) fn find(id: &str) -> Option<RandomPart> {
    let scored = ScoredId::of(id.as_bytes());
    let cores = ALPHABETS
        .iter()
        .filter_map(|alphabet| scored.most_random(alphabet));
    let (_, core) = cores.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let extended = ALPHABETS
        .iter()
        .filter_map(|alphabet| Some((scored.extend(alphabet, &core)?, alphabet.kind)));
    let ((_, mut range), kind) = extended.max_by(|(a, _), (b, _)| a.0.total_cmp(&b.0))?;
    let padding = id[range.end..]
        .bytes()
        .take(6)
        .take_while(|byte| *byte == b'=');
    range.end += padding.count();
    Some(RandomPart { kind, range })
}

impl<'a> ScoredId<'a> {
    fn of(id: &'a [u8]) -> Self {
        let costs = spelling::costs(id);
        let in_word = |at: usize| id.get(at).is_some_and(u8::is_ascii_alphanumeric);
        let (mut name_bits, mut digits) = (0.0, 0);
        let position = |at: usize| {
            let cost = costs.get(at).copied().unwrap_or_default();
            let glued =
                |is_glued: bool, bits: f32| if is_glued { bits + cost.cut_bits } else { 0.0 };
            let position = Position {
                name_bits,
                digits,
                glued_start: glued(at > 0 && in_word(at - 1), GLUED_START_BITS),
                glued_end: glued(in_word(at), GLUED_END_BITS),
            };
            name_bits += cost.bits;
            digits += usize::from(id.get(at).is_some_and(u8::is_ascii_digit));
            position
        };
        let positions = (0..=id.len()).map(position).collect();
        Self { id, positions }
    }

    /// Finds the substring that exceeds the alphabet's margin by the most bits, and returns those
    /// bits with its range.
    ///
    /// This takes one pass: each end is tried with the usual lengths, and with the best start so
    /// far.
    fn most_random(&self, alphabet: &Alphabet) -> Option<(f32, Range<usize>)> {
        let mut best = (0.0, 0..0);
        let mut run_start = 0;
        let (mut best_start_term, mut best_start) = (f32::MAX, 0);
        for end in 1..self.positions.len() {
            if !alphabet.contains(self.id[end - 1]) {
                (run_start, best_start_term) = (end, f32::MAX);
            }
            if end - run_start < alphabet.min_len {
                continue;
            }
            let start_term = self.start_term(alphabet, end - alphabet.min_len);
            if start_term < best_start_term {
                (best_start_term, best_start) = (start_term, end - alphabet.min_len);
            }
            if self.end_term(alphabet, end) - best_start_term - alphabet.margin_bits <= best.0 {
                continue;
            }
            let usual = alphabet
                .usual_lens
                .iter()
                .filter(|len| **len <= end - run_start);
            for start in usual.map(|len| end - len).chain([best_start]) {
                let excess = self.saving(alphabet, start..end) - self.margin(alphabet, start..end);
                if excess > best.0 {
                    best = (excess, start..end);
                }
            }
        }
        (best.0 > 0.0).then_some(best)
    }

    /// Extends `core` to the likeliest whole token, and returns that token's score and range. The
    /// ends of a random token may look like a name by chance, so `core` can be too short.
    fn extend(&self, alphabet: &Alphabet, core: &Range<usize>) -> Option<(f32, Range<usize>)> {
        let in_alphabet = |byte: &&u8| alphabet.contains(**byte);
        if !self.id[core.clone()].iter().all(|byte| in_alphabet(&byte)) {
            return None;
        }
        let before = self.id[..core.start]
            .iter()
            .rev()
            .take(MAX_EXTENSION)
            .take_while(in_alphabet);
        let after = self.id[core.end..]
            .iter()
            .take(MAX_EXTENSION)
            .take_while(in_alphabet);
        let starts = core.start - before.count()..=core.start;
        let ends = core.end..=core.end + after.count();
        let ends = ends.filter(|end| *end == core.end || self.positions[*end].glued_end == 0.0);
        let ranges = ends.flat_map(|end| starts.clone().map(move |start| start..end));
        let weigh = |range: Range<usize>| {
            let bonus = BONUS_BITS_PER_CHAR * range.len() as f32;
            let common =
                matches!(range.len(), 21 | 22) && alphabet.usual_lens.contains(&range.len());
            let bonus = bonus + if common { COMMONEST_LENGTH_BITS } else { 0.0 };
            (self.saving(alphabet, range.clone()) + bonus, range)
        };
        ranges.map(weigh).max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// How many bits cheaper `range` is as a token than as a name.
    fn saving(&self, alphabet: &Alphabet, range: Range<usize>) -> f32 {
        let saving = self.end_term(alphabet, range.end) - self.start_term(alphabet, range.start);
        let usual = alphabet.usual_lens.contains(&range.len());
        saving - if usual { 0.0 } else { ODD_LENGTH_BITS }
    }

    /// How many bits `range` must save to count as random.
    fn margin(&self, alphabet: &Alphabet, range: Range<usize>) -> f32 {
        let (start, end) = (&self.positions[range.start], &self.positions[range.end]);
        let glued = start.glued_start + end.glued_end > 0.0;
        let penalties = [
            (range.start == 0, NAMELESS_BITS),
            (glued && range.len() < SHORT_LEN, SHORT_AND_GLUED_BITS),
            (start.digits == end.digits, alphabet.no_digit_bits),
        ];
        let penalties = penalties.iter().filter(|(applies, _)| *applies);
        alphabet.margin_bits + penalties.map(|(_, bits)| bits).sum::<f32>()
    }

    /// The term that [`Self::saving`] subtracts for a token that starts at `at`.
    fn start_term(&self, alphabet: &Alphabet, at: usize) -> f32 {
        let position = &self.positions[at];
        position.name_bits - alphabet.bits_per_char * at as f32 + position.glued_start
    }

    /// The term that [`Self::saving`] adds for a token that ends at `at`.
    fn end_term(&self, alphabet: &Alphabet, at: usize) -> f32 {
        let position = &self.positions[at];
        position.name_bits - alphabet.bits_per_char * at as f32 - position.glued_end
    }
}
