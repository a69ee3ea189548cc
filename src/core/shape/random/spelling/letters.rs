//! The cost in bits of a run of letters, read as words and abbreviations with nothing between them.

use std::sync::LazyLock;

use super::Cost;
use super::chain::{Chain, EDGE, symbol};

/// The probability that another word follows a word with no separator or change of case.
const NEXT_WORD_PROBABILITY: f32 = 0.2;

/// The share of words that are not English.
const FOREIGN_SHARE: f32 = 0.25;

/// One chain each for English, for other languages, and for abbreviations.
static CHAINS: LazyLock<[Chain; 3]> = LazyLock::new(|| {
    let words = || entries(include_str!("english.txt"));
    let acronyms = entries(include_str!("acronyms.txt")).map(String::from);
    let abbreviations = words().step_by(3).map(abbreviate);
    [
        Chain::learn(words(), 1.5),
        Chain::learn(entries(include_str!("foreign.txt")), 2.5),
        Chain::learn(acronyms.chain(abbreviations), 2.0),
    ]
});

fn entries(list: &str) -> impl Iterator<Item = &str> {
    let lines = list.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace)
}

/// Abbreviates a word by dropping its vowels, so that `dispatcher` becomes `dsptc`.
fn abbreviate(word: &str) -> String {
    let letters = word.char_indices();
    let kept = letters.filter(|(at, letter)| *at == 0 || !"aeiou".contains(*letter));
    kept.map(|(_, letter)| letter).take(5).collect()
}

/// Appends a cost for each of `letters`. `abbreviation_share` is the share of words that are
/// expected to be abbreviations.
///
/// This is the forward algorithm, so it sums over every way to split the run into words.
pub(super) fn append_costs(letters: &[u8], abbreviation_share: f32, costs: &mut Vec<Cost>) {
    let chains = &*CHAINS;
    let word_share = 1.0 - abbreviation_share;
    let shares = [
        word_share * (1.0 - FOREIGN_SHARE),
        word_share * FOREIGN_SHARE,
        abbreviation_share,
    ];
    // For each chain, the probability that the last letter began a word, and that it continued one.
    let (mut began, mut continued) = ([0.0; 3], [0.0; 3]);
    let (mut first, mut second) = (EDGE, EDGE);
    let (mut begins, mut ends) = (1.0, 1.0_f32);
    for letter in letters {
        let next = symbol(*letter);
        let cut_bits = -ends.log2();
        let mut total = 0.0;
        ends = 0.0;
        for (kind, chain) in chains.iter().enumerate() {
            continued[kind] = began[kind] * chain.probability(EDGE, second, next)
                + continued[kind] * chain.probability(first, second, next);
            began[kind] = begins * shares[kind] * chain.probability(EDGE, EDGE, next);
            total += began[kind] + continued[kind];
            ends += began[kind] * chain.probability(EDGE, next, EDGE)
                + continued[kind] * chain.probability(second, next, EDGE);
        }
        began = began.map(|probability| probability / total);
        continued = continued.map(|probability| probability / total);
        ends /= total;
        begins = ends * NEXT_WORD_PROBABILITY;
        (first, second) = (second, next);
        let bits = -total.log2();
        costs.push(Cost { bits, cut_bits });
    }
    if let Some(last) = costs.last_mut() {
        last.bits -= ends.log2();
    }
}
