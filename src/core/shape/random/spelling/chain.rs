//! A Markov chain that gives the probability of a letter after the two before it. It is learnt from
//! a list of words.

/// The number of symbols: the 26 letters and [`EDGE`].
const SYMBOLS: usize = 27;
/// The symbol that stands before the first letter of a word and after the last.
pub(super) const EDGE: usize = 26;
/// The count that every symbol starts with, so that no symbol is extremely unlikely.
const PRIOR_COUNT: f32 = 10.0;

/// A count or a probability for each symbol that may come next.
type Row = [f32; SYMBOLS];

pub(super) struct Chain {
    /// The probabilities of the next symbol, for each pair of symbols before it.
    rows: Vec<Row>,
}

/// The symbol for an ASCII letter of either case.
pub(super) fn symbol(letter: u8) -> usize {
    usize::from(letter.to_ascii_lowercase() - b'a')
}

impl Chain {
    /// Counts the letter sequences in `words`.
    ///
    /// `smoothing` is how much weight a context gives to the next shorter context, for each
    /// distinct letter seen after it. The lists are small, so a sequence that they lack may still
    /// be part of a name.
    pub(super) fn learn(words: impl Iterator<Item = impl AsRef<str>>, smoothing: f32) -> Self {
        let mut classes = [[PRIOR_COUNT; SYMBOLS]; 3];
        let mut pairs = [[0.0; SYMBOLS]; SYMBOLS];
        let mut triples = vec![[0.0; SYMBOLS]; SYMBOLS * SYMBOLS];
        for word in words {
            let (mut first, mut second) = (EDGE, EDGE);
            for next in word.as_ref().bytes().map(symbol).chain([EDGE]) {
                classes[letter_class(second)][next] += 1.0;
                pairs[second][next] += 1.0;
                triples[first * SYMBOLS + second][next] += 1.0;
                (first, second) = (second, next);
            }
        }
        let classes = classes.map(|counts| {
            let total: f32 = counts.iter().sum();
            counts.map(|count| count / total)
        });
        let pairs: [Row; SYMBOLS] = std::array::from_fn(|second| {
            blend(&pairs[second], &classes[letter_class(second)], smoothing)
        });
        let rows = triples.iter().zip(pairs.iter().cycle());
        let rows = rows.map(|(counts, shorter)| blend(counts, shorter, smoothing));
        Self {
            rows: rows.collect(),
        }
    }

    /// The probability that `next` follows `first` and `second`.
    pub(super) fn probability(&self, first: usize, second: usize, next: usize) -> f32 {
        self.rows[first * SYMBOLS + second][next]
    }
}

/// Classifies a symbol as an edge, a vowel or a consonant. This is the shortest context, and what
/// follows each class is similar in most languages.
fn letter_class(previous: usize) -> usize {
    match previous {
        EDGE => 0,
        _ if b"aeiouy".map(symbol).contains(&previous) => 1,
        _ => 2,
    }
}

/// Turns `counts` into probabilities, mixed with those of the `shorter` context by Witten-Bell
/// smoothing.
fn blend(counts: &Row, shorter: &Row, smoothing: f32) -> Row {
    let seen = counts.iter().filter(|count| **count > 0.0).count();
    let weight = smoothing * seen.max(1) as f32;
    let total = counts.iter().sum::<f32>() + weight;
    std::array::from_fn(|next| (counts[next] + weight * shorter[next]) / total)
}
