//! How likely each letter is after the two before it, learnt from a list of words.

/// The 26 letters and [`EDGE`].
const SYMBOLS: usize = 27;
/// Stands before the first letter of a word and after the last.
pub(super) const EDGE: usize = 26;
/// Given to every letter, so that none is very dear.
const PRIOR_SIGHTINGS: f32 = 10.0;

type Row = [f32; SYMBOLS];

pub(super) struct Chain {
    rows: Vec<Row>,
}

pub(super) fn symbol(letter: u8) -> usize {
    usize::from(letter.to_ascii_lowercase() - b'a')
}

impl Chain {
    /// `doubt` is the weight, in sightings, that a context leaves to the next shorter one for each
    /// letter seen after it. The lists are small, so most of what they lack is still a name.
    pub(super) fn learn(words: impl Iterator<Item = impl AsRef<str>>, doubt: f32) -> Self {
        let mut sounds = [[PRIOR_SIGHTINGS; SYMBOLS]; 3];
        let mut pairs = [[0.0; SYMBOLS]; SYMBOLS];
        let mut triples = vec![[0.0; SYMBOLS]; SYMBOLS * SYMBOLS];
        for word in words {
            let (mut first, mut second) = (EDGE, EDGE);
            for next in word.as_ref().bytes().map(symbol).chain([EDGE]) {
                sounds[sound(second)][next] += 1.0;
                pairs[second][next] += 1.0;
                triples[first * SYMBOLS + second][next] += 1.0;
                (first, second) = (second, next);
            }
        }
        let sounds = sounds.map(|counts| {
            let total: f32 = counts.iter().sum();
            counts.map(|count| count / total)
        });
        let pairs: [Row; SYMBOLS] =
            std::array::from_fn(|second| blend(&pairs[second], &sounds[sound(second)], doubt));
        let rows = triples.iter().zip(pairs.iter().cycle());
        let rows = rows.map(|(counts, shorter)| blend(counts, shorter, doubt));
        Self {
            rows: rows.collect(),
        }
    }

    pub(super) fn chance(&self, first: usize, second: usize, next: usize) -> f32 {
        self.rows[first * SYMBOLS + second][next]
    }
}

/// An edge, a vowel or a consonant: the shortest context, which holds in most languages.
fn sound(of: usize) -> usize {
    match of {
        EDGE => 0,
        _ if b"aeiouy".map(symbol).contains(&of) => 1,
        _ => 2,
    }
}

/// Witten-Bell smoothing.
fn blend(counts: &Row, shorter: &Row, doubt: f32) -> Row {
    let seen = counts.iter().filter(|count| **count > 0.0).count();
    let weight = doubt * seen.max(1) as f32;
    let total = counts.iter().sum::<f32>() + weight;
    std::array::from_fn(|next| (counts[next] + weight * shorter[next]) / total)
}
