//! A model of the names that people choose. It gives the cost in bits of each byte of an id, so
//! that likely text is cheap and unlikely text is expensive.
//!
//! The model expects words, abbreviations and small numbers, usually with separators between them.

mod chain;
mod common_terms;
mod digits;
mod host_names;
mod letters;

/// The highest cost of a character that continues a run such as `xxxx` or `abcd`.
const RUN_BITS: f32 = 1.5;

/// The costs at one byte of an id.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// The cost of this byte, given the bytes before it.
    pub bits: f32,
    /// The cost of ending a word or a number just before this byte.
    pub cut_bits: f32,
}

/// The kinds of run that an id is split into.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Lower,
    Capitalised,
    Upper,
    Number,
    /// One byte of punctuation, or of a character outside ASCII.
    Separator,
}

/// The cost of each byte of `id`, as part of a name.
pub(super) fn costs(id: &[u8]) -> Vec<Cost> {
    let mut costs = Vec::with_capacity(id.len());
    let (mut previous, mut case) = (Piece::Separator, Piece::Separator);
    while costs.len() < id.len() {
        let start = costs.len();
        let (piece, len) = first_piece(&id[start..]);
        let text = &id[start..start + len];
        match piece {
            Piece::Lower => letters::append_costs(text, 0.35, &mut costs),
            Piece::Capitalised => letters::append_costs(text, 0.2, &mut costs),
            Piece::Upper => letters::append_costs(text, 0.45, &mut costs),
            Piece::Number => digits::append_costs(text, &mut costs),
            Piece::Separator => costs.push(Cost {
                bits: if b"-_".contains(&text[0]) { 1.5 } else { 4.0 },
                cut_bits: 0.0,
            }),
        }
        costs[start].bits += transition_bits(previous, case, piece);
        let followed = id.get(start + len).is_some_and(u8::is_ascii_alphanumeric);
        if piece != Piece::Separator && (followed || previous != Piece::Separator) {
            costs[start].bits += fragment_bits(previous, piece, text, followed);
        }
        previous = piece;
        if piece != Piece::Number {
            case = piece;
        }
    }
    common_terms::discount(id, &mut costs);
    host_names::discount(id, &mut costs);
    for (bytes, cost) in id.windows(4).zip(costs.iter_mut().skip(3)) {
        let step = |at: usize| bytes[at + 1].wrapping_sub(bytes[at]);
        if step(0) <= 1 && step(1) == step(0) && step(2) == step(0) {
            cost.bits = cost.bits.min(RUN_BITS);
        }
    }
    costs
}

/// The kind and the length of the piece that `text` starts with.
fn first_piece(text: &[u8]) -> (Piece, usize) {
    let run = |from: usize, is: fn(&u8) -> bool| text[from..].iter().take_while(|b| is(b)).count();
    match text {
        [b'0'..=b'9', ..] => (Piece::Number, run(0, u8::is_ascii_digit)),
        [b'a'..=b'z', ..] => (Piece::Lower, run(0, u8::is_ascii_lowercase)),
        [b'A'..=b'Z', b'a'..=b'z', ..] => (Piece::Capitalised, 1 + run(1, u8::is_ascii_lowercase)),
        [b'A'..=b'Z', ..] => {
            // The last capital of `XMLParser` belongs to the next word.
            let len = run(0, u8::is_ascii_uppercase);
            let starts_next_word = text.get(len).is_some_and(u8::is_ascii_lowercase);
            (Piece::Upper, len - usize::from(starts_next_word))
        }
        _ => (Piece::Separator, 1),
    }
}

/// The extra cost of a piece that touches another with no separator. A random token splits into
/// many short pieces with numbers between them, and a name seldom does.
fn fragment_bits(previous: Piece, piece: Piece, text: &[u8], followed: bool) -> f32 {
    let inside = followed && previous != Piece::Separator;
    match (piece, text) {
        // A 2 between words is common, as in `csv2json`.
        (Piece::Number, b"2") if inside => -1.0,
        (Piece::Number, _) if previous == Piece::Separator => 2.5,
        (Piece::Number, _) if inside => 1.0,
        (Piece::Number, [_] | [b'0'..=b'2', _]) => -1.5,
        (Piece::Number, _) => 0.0,
        (_, [_] | [_, _]) if inside => 1.5,
        (_, [_] | [_, _]) => 0.7,
        _ => 0.0,
    }
}

/// The cost of a piece of the kind `next` after one of the kind `previous`. `case` is the kind of
/// the last piece that was not a number.
fn transition_bits(previous: Piece, case: Piece, next: Piece) -> f32 {
    use Piece::{Capitalised, Lower, Number, Separator, Upper};
    match (previous, case, next) {
        (Separator, _, Number) => 2.0,
        (Separator, _, Separator) => 4.0,
        (Separator, _, _) | (_, _, Separator) => 0.5,
        (_, _, Number) => 2.5,
        (Number, Separator, _) | (Number, Lower, Lower) | (Number, Upper, Upper) => 2.5,
        (Number, _, Capitalised) => 2.5,
        (Number, Capitalised, _) => 4.0,
        (Number, _, _) => 7.0,
        (Upper, _, Capitalised) => 2.5,
        (_, _, Capitalised) => 1.0,
        (Lower, _, Upper) => 5.0,
        _ => 4.5,
    }
}
