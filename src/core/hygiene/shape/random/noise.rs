//! Finds random tokens that have no fixed form: hexadecimal, KSUIDs, NanoIDs, base 36, base 64.
//!
//! It compares the bits that it takes to spell a stretch of the id as a name with the bits that it
//! takes as characters drawn evenly from an alphabet. A stretch that is much cheaper the second way
//! is random.

use std::ops::Range;

use super::alphabet::{ALPHABETS, Alphabet};
use super::{RandomPart, spelling};

/// For each end of a token that lies inside a word, since trying every place finds more by chance.
const GLUED_START_BITS: f32 = 7.0;
const GLUED_END_BITS: f32 = 10.0;
/// A short stretch of a long word is the commonest false alarm.
const SHORT_AND_GLUED_BITS: f32 = 3.0;
const SHORT_LEN: usize = 12;
/// For a token with no name before it.
const NAMELESS_BITS: f32 = 2.0;
/// For a length that generators seldom use.
const ODD_LENGTH_BITS: f32 = 6.0;

/// How far each end of a token may move once it is known to be there, in bytes.
const REACH: usize = 24;
/// In favour of each character that might belong to it. A random character left in the stem makes
/// the stem useless, while a stable one cut out only makes it shorter.
const LEAN_BITS: f32 = 0.7;
/// In favour of 21 and 22 characters: a NanoID, and a UUID in base 64.
const COMMONEST_LENGTH_BITS: f32 = 3.0;

/// What is known at the place before a byte, or at the end of the id.
struct Place {
    /// The bits that spell everything before it as a name.
    spelt: f32,
    /// How many digits stand before it.
    digits: usize,
    /// The bits for starting a token here, if that is inside a word.
    glued_start: f32,
    glued_end: f32,
}

struct Reading<'a> {
    id: &'a [u8],
    places: Vec<Place>,
}

/// The token of `id` that is most clearly random, if any is.
pub(super) fn find(id: &str) -> Option<RandomPart> {
    let reading = Reading::of(id.as_bytes());
    let cores = ALPHABETS
        .iter()
        .filter_map(|alphabet| reading.clearest(alphabet));
    let (_, core) = cores.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let wholes = ALPHABETS
        .iter()
        .filter_map(|alphabet| Some((reading.whole(alphabet, &core)?, alphabet.kind)));
    let ((_, mut range), kind) = wholes.max_by(|(a, _), (b, _)| a.0.total_cmp(&b.0))?;
    let padding = id[range.end..]
        .bytes()
        .take(6)
        .take_while(|byte| *byte == b'=');
    range.end += padding.count();
    Some(RandomPart { kind, range })
}

impl<'a> Reading<'a> {
    fn of(id: &'a [u8]) -> Self {
        let costs = spelling::costs(id);
        let in_word = |at: usize| id.get(at).is_some_and(u8::is_ascii_alphanumeric);
        let (mut spelt, mut digits) = (0.0, 0);
        let place = |at: usize| {
            let cost = costs.get(at).copied().unwrap_or_default();
            let glued = |is: bool, bits: f32| if is { bits + cost.cut } else { 0.0 };
            let place = Place {
                spelt,
                digits,
                glued_start: glued(at > 0 && in_word(at - 1), GLUED_START_BITS),
                glued_end: glued(in_word(at), GLUED_END_BITS),
            };
            spelt += cost.bits;
            digits += usize::from(id.get(at).is_some_and(u8::is_ascii_digit));
            place
        };
        let places = (0..=id.len()).map(place).collect();
        Self { id, places }
    }

    /// The stretch that beats the alphabet's margin by the most bits, and those bits.
    ///
    /// It takes one pass: each end is tried with the usual lengths, and with the best start so far.
    fn clearest(&self, alphabet: &Alphabet) -> Option<(f32, Range<usize>)> {
        let mut best = (0.0, 0..0);
        let mut run_start = 0;
        let (mut best_opening, mut best_start) = (f32::MAX, 0);
        for end in 1..self.places.len() {
            if !(alphabet.has)(self.id[end - 1]) {
                (run_start, best_opening) = (end, f32::MAX);
            }
            if end - run_start < alphabet.min_len {
                continue;
            }
            let opening = self.opening(alphabet, end - alphabet.min_len);
            if opening < best_opening {
                (best_opening, best_start) = (opening, end - alphabet.min_len);
            }
            if self.closing(alphabet, end) - best_opening - alphabet.margin <= best.0 {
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

    /// The likeliest token that holds `core`. Its ends may well look like a name, by chance.
    fn whole(&self, alphabet: &Alphabet, core: &Range<usize>) -> Option<(f32, Range<usize>)> {
        let has = |byte: &&u8| (alphabet.has)(**byte);
        if !self.id[core.clone()].iter().all(|byte| has(&byte)) {
            return None;
        }
        let before = self.id[..core.start]
            .iter()
            .rev()
            .take(REACH)
            .take_while(has);
        let after = self.id[core.end..].iter().take(REACH).take_while(has);
        let starts = core.start - before.count()..=core.start;
        let ends = core.end..=core.end + after.count();
        let ends = ends.filter(|end| *end == core.end || self.places[*end].glued_end == 0.0);
        let ranges = ends.flat_map(|end| starts.clone().map(move |start| start..end));
        let weigh = |range: Range<usize>| {
            let lean = LEAN_BITS * range.len() as f32;
            let common =
                matches!(range.len(), 21 | 22) && alphabet.usual_lens.contains(&range.len());
            let lean = lean + if common { COMMONEST_LENGTH_BITS } else { 0.0 };
            (self.saving(alphabet, range.clone()) + lean, range)
        };
        ranges.map(weigh).max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The bits saved by reading `range` as a token.
    fn saving(&self, alphabet: &Alphabet, range: Range<usize>) -> f32 {
        let saving = self.closing(alphabet, range.end) - self.opening(alphabet, range.start);
        let usual = alphabet.usual_lens.contains(&range.len());
        saving - if usual { 0.0 } else { ODD_LENGTH_BITS }
    }

    fn margin(&self, alphabet: &Alphabet, range: Range<usize>) -> f32 {
        let (start, end) = (&self.places[range.start], &self.places[range.end]);
        let glued = start.glued_start + end.glued_end > 0.0;
        let doubts = [
            (range.start == 0, NAMELESS_BITS),
            (glued && range.len() < SHORT_LEN, SHORT_AND_GLUED_BITS),
            (start.digits == end.digits, alphabet.digitless),
        ];
        let doubts = doubts.iter().filter(|(holds, _)| *holds);
        alphabet.margin + doubts.map(|(_, bits)| bits).sum::<f32>()
    }

    fn opening(&self, alphabet: &Alphabet, at: usize) -> f32 {
        let place = &self.places[at];
        place.spelt - alphabet.bits * at as f32 + place.glued_start
    }

    fn closing(&self, alphabet: &Alphabet, at: usize) -> f32 {
        let place = &self.places[at];
        place.spelt - alphabet.bits * at as f32 - place.glued_end
    }
}
