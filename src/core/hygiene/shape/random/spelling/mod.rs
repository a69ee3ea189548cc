//! The bits that it takes to spell text as a name: words, abbreviations and small numbers, which
//! seldom follow each other without a separator.

mod chain;
mod digits;
mod labels;
mod letters;
mod staples;

/// For a character that carries on a run such as `xxxx` or `abcd`.
const RUN_BITS: f32 = 1.5;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// For this byte, after those before it.
    pub bits: f32,
    /// For ending a word or a number just before this byte.
    pub cut: f32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Lower,
    Capitalised,
    Upper,
    Number,
    /// One byte of punctuation, or of a character outside ASCII.
    Separator,
}

/// A cost for each byte of `id`.
pub(super) fn costs(id: &[u8]) -> Vec<Cost> {
    let mut costs = Vec::with_capacity(id.len());
    let (mut previous, mut case) = (Piece::Separator, Piece::Separator);
    while costs.len() < id.len() {
        let start = costs.len();
        let (piece, len) = first_piece(&id[start..]);
        let text = &id[start..start + len];
        match piece {
            Piece::Lower => letters::spell(text, 0.35, &mut costs),
            Piece::Capitalised => letters::spell(text, 0.2, &mut costs),
            Piece::Upper => letters::spell(text, 0.45, &mut costs),
            Piece::Number => digits::spell(text, &mut costs),
            Piece::Separator => costs.push(Cost {
                bits: if b"-_".contains(&text[0]) { 1.5 } else { 4.0 },
                cut: 0.0,
            }),
        }
        costs[start].bits += joint_bits(previous, case, piece);
        let followed = id.get(start + len).is_some_and(u8::is_ascii_alphanumeric);
        if piece != Piece::Separator && (followed || previous != Piece::Separator) {
            costs[start].bits += scrap_bits(previous, piece, text, followed);
        }
        previous = piece;
        if piece != Piece::Number {
            case = piece;
        }
    }
    staples::discount(id, &mut costs);
    labels::discount(id, &mut costs);
    for (bytes, cost) in id.windows(4).zip(costs.iter_mut().skip(3)) {
        let step = |at: usize| bytes[at + 1].wrapping_sub(bytes[at]);
        if step(0) <= 1 && step(1) == step(0) && step(2) == step(0) {
            cost.bits = cost.bits.min(RUN_BITS);
        }
    }
    costs
}

fn first_piece(text: &[u8]) -> (Piece, usize) {
    let run = |from: usize, is: fn(&u8) -> bool| text[from..].iter().take_while(|b| is(b)).count();
    match text {
        [b'0'..=b'9', ..] => (Piece::Number, run(0, u8::is_ascii_digit)),
        [b'a'..=b'z', ..] => (Piece::Lower, run(0, u8::is_ascii_lowercase)),
        [b'A'..=b'Z', b'a'..=b'z', ..] => (Piece::Capitalised, 1 + run(1, u8::is_ascii_lowercase)),
        [b'A'..=b'Z', ..] => {
            // The last capital of `XMLParser` belongs to the next word.
            let len = run(0, u8::is_ascii_uppercase);
            let lent = text.get(len).is_some_and(u8::is_ascii_lowercase);
            (Piece::Upper, len - usize::from(lent))
        }
        _ => (Piece::Separator, 1),
    }
}

/// Random tokens fall into many short pieces, with numbers between them. Names seldom do.
fn scrap_bits(previous: Piece, piece: Piece, text: &[u8], followed: bool) -> f32 {
    let inside = followed && previous != Piece::Separator;
    match (piece, text) {
        // As in `csv2json`.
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

/// For `next` after `previous`. `case` is the last piece that was not a number.
fn joint_bits(previous: Piece, case: Piece, next: Piece) -> f32 {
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
