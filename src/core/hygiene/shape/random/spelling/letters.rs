//! The bits that it takes to spell a run of letters as words and abbreviations run together.

use std::sync::LazyLock;

use super::Cost;
use super::chain::{Chain, EDGE, symbol};

/// The chance that another word follows with nothing to mark the joint.
const RUNS_ON: f32 = 0.2;

/// The share of words that are not English.
const FOREIGN: f32 = 0.25;

/// English, other languages, and abbreviations.
static CHAINS: LazyLock<[Chain; 3]> = LazyLock::new(|| {
    let words = || entries(include_str!("english.txt"));
    let acronyms = entries(include_str!("acronyms.txt")).map(String::from);
    let clipped = words().step_by(3).map(clip);
    [
        Chain::learn(words(), 1.5),
        Chain::learn(entries(include_str!("foreign.txt")), 2.5),
        Chain::learn(acronyms.chain(clipped), 2.0),
    ]
});

fn entries(list: &str) -> impl Iterator<Item = &str> {
    let lines = list.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace)
}

/// Makes `dsptc` of `dispatcher`.
fn clip(word: &str) -> String {
    let letters = word.char_indices();
    let kept = letters.filter(|(at, letter)| *at == 0 || !"aeiou".contains(*letter));
    kept.map(|(_, letter)| letter).take(5).collect()
}

/// Appends a cost for each of `letters`. `abbreviated` is the share of abbreviations.
///
/// This is the forward algorithm, so it sums over every way to cut the run into words.
pub(super) fn spell(letters: &[u8], abbreviated: f32, costs: &mut Vec<Cost>) {
    let chains = &*CHAINS;
    let whole = 1.0 - abbreviated;
    let shares = [whole * (1.0 - FOREIGN), whole * FOREIGN, abbreviated];
    // For each chain, the chance that the last letter began a word, and that it continued one.
    let (mut began, mut continued) = ([0.0; 3], [0.0; 3]);
    let (mut first, mut second) = (EDGE, EDGE);
    let (mut begins, mut ends) = (1.0, 1.0_f32);
    for letter in letters {
        let next = symbol(*letter);
        let cut = -ends.log2();
        let mut total = 0.0;
        ends = 0.0;
        for (kind, chain) in chains.iter().enumerate() {
            continued[kind] = began[kind] * chain.chance(EDGE, second, next)
                + continued[kind] * chain.chance(first, second, next);
            began[kind] = begins * shares[kind] * chain.chance(EDGE, EDGE, next);
            total += began[kind] + continued[kind];
            ends += began[kind] * chain.chance(EDGE, next, EDGE)
                + continued[kind] * chain.chance(second, next, EDGE);
        }
        began = began.map(|chance| chance / total);
        continued = continued.map(|chance| chance / total);
        ends /= total;
        begins = ends * RUNS_ON;
        (first, second) = (second, next);
        let bits = -total.log2();
        costs.push(Cost { bits, cut });
    }
    if let Some(last) = costs.last_mut() {
        last.bits -= ends.log2();
    }
}
