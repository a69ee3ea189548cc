//! A measured figure, its spread, and how it stands against its target.

use std::fmt;

use serde::Serialize;

use crate::peers::TWIN;

/// What is measured, and the ratio or the value that it must keep to.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Measure {
    pub name: &'static str,
    pub unit: &'static str,
    pub target: Option<Target>,
}

/// More is better where `aim` is above `must`.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Target {
    pub must: f64,
    pub aim: f64,
}

impl Measure {
    pub const fn new(name: &'static str, unit: &'static str) -> Self {
        let target = None;
        Self { name, unit, target }
    }

    pub const fn with_target(mut self, must: f64, aim: f64) -> Self {
        self.target = Some(Target { must, aim });
        self
    }
}

/// The median of the rounds, and the quartiles between which half of them lie.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    pub fn of(values: &[f64]) -> Self {
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| quantile(values, share));
        Self { low, median, high }
    }
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let at = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[at.floor() as usize], sorted[at.ceil() as usize]);
    below + (above - below) * at.fract()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Aim,
    Must,
    /// What it must keep to lies between the quartiles.
    WithinSpread,
    /// It is no further from HAProxy than a second HAProxy is in half of the rounds.
    WithinNoise,
    Missed,
}

impl Verdict {
    fn of(spread: Spread, noise: Option<Spread>, Target { must, aim }: Target) -> Self {
        let meets = |value: f64, bound: f64| (value - bound) * (aim - must) >= 0.0;
        let quartiles = [spread.low, spread.high];
        let both_meet = |bound: f64| quartiles.iter().all(|it| meets(*it, bound));
        if both_meet(aim) {
            Self::Aim
        } else if both_meet(must) {
            Self::Must
        } else if quartiles.iter().any(|it| meets(*it, must)) {
            Self::WithinSpread
        } else if noise.is_some_and(|noise| (noise.low..=noise.high).contains(&spread.median)) {
            Self::WithinNoise
        } else {
            Self::Missed
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Aim => "aim",
            Self::Must => "must",
            Self::WithinSpread => "within spread",
            Self::WithinNoise => "within noise",
            Self::Missed => "MISSED",
        }
    }
}

/// One column's value in each round.
#[derive(Serialize)]
pub struct Series {
    pub name: String,
    #[serde(flatten)]
    pub spread: Spread,
    pub rounds: Vec<f64>,
}

impl Series {
    pub fn new(name: &str, rounds: Vec<f64>) -> Self {
        let (name, spread) = (name.to_owned(), Spread::of(&rounds));
        Self {
            name,
            spread,
            rounds,
        }
    }

    fn over(&self, base: &Self) -> Spread {
        let pairs = self.rounds.iter().zip(&base.rounds);
        Spread::of(&pairs.map(|(own, base)| own / base).collect::<Vec<_>>())
    }
}

#[derive(Serialize)]
pub struct Figure {
    pub suite: &'static str,
    pub case: String,
    pub measure: Measure,
    pub series: Vec<Series>,
    /// The last series over the one before it, round by round.
    pub ratio: Option<Spread>,
    /// A second HAProxy's ratio to the first, if a second one ran.
    pub noise: Option<Spread>,
    pub verdict: Option<Verdict>,
}

impl Figure {
    /// Its target is for the ratio.
    pub fn compared(
        (suite, case): (&'static str, &str),
        mut measure: Measure,
        series: Vec<Series>,
    ) -> Self {
        let ratio = series.last_chunk().map(|[base, own]| own.over(base));
        let twin = series.iter().find(|series| series.name == TWIN);
        let noise = (twin.zip(series.last_chunk())).map(|(twin, [base, _])| twin.over(base));
        measure.target = measure.target.filter(|_| ratio.is_some());
        Self {
            verdict: ratio
                .zip(measure.target)
                .map(|(a, b)| Verdict::of(a, noise, b)),
            suite,
            case: case.to_owned(),
            measure,
            series,
            ratio,
            noise,
        }
    }

    /// Each value was taken once. The target is for the last.
    pub fn single(name: (&'static str, &str), measure: Measure, values: &[(&str, f64)]) -> Self {
        let series = values.iter().map(|(name, it)| Series::new(name, vec![*it]));
        let series: Vec<_> = series.collect();
        let last = series.last().map(|it| it.spread);
        Self {
            verdict: last
                .zip(measure.target)
                .map(|(a, b)| Verdict::of(a, None, b)),
            measure,
            series,
            ..Self::compared(name, measure, Vec::new())
        }
    }
}

/// With three significant digits, or all that are before the point.
pub fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, median, high] = [self.low, self.median, self.high].map(rounded);
        match self.low == self.high {
            true => write!(f, "{median}"),
            false => write!(f, "{median} ({low}-{high})"),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}:", self.measure.name, self.measure.unit)?;
        for Series { name, spread, .. } in &self.series {
            write!(f, "  {name} {}", rounded(spread.median))?;
        }
        if let Some(ratio) = self.ratio {
            write!(f, "  ratio {ratio}")?;
        }
        if let Some(noise) = self.noise {
            write!(f, "  noise {noise}")?;
        }
        self.verdict
            .map_or(Ok(()), |it| write!(f, "  [{}]", it.name()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(must: f64, aim: f64, own: [f64; 5]) -> Option<Verdict> {
        // The machine is ten times as slow in some rounds, for both alike.
        let base = [1.0, 10.0, 1.0, 10.0, 1.0];
        let own = own.iter().zip(base).map(|(own, base)| own * base).collect();
        let series = vec![Series::new("base", base.into()), Series::new("own", own)];
        let measure = Measure::new("cost", "s").with_target(must, aim);
        Figure::compared(("suite", "case"), measure, series).verdict
    }

    #[test]
    fn a_target_is_met_or_missed_only_by_more_than_the_spread_of_the_rounds_ratios() {
        for (own, expected) in [
            ([0.8, 0.8, 0.8, 0.9, 3.0], Verdict::Aim),
            ([0.8, 0.8, 0.8, 1.1, 3.0], Verdict::Must),
            ([1.0, 1.1, 1.1, 3.0, 3.0], Verdict::WithinSpread),
            ([0.1, 1.2, 1.2, 1.2, 1.2], Verdict::Missed),
        ] {
            assert_eq!(verdict(1.15, 0.9, own), Some(expected), "{own:?}");
        }
    }

    #[test]
    fn a_miss_that_a_second_haproxy_shows_too_is_noise() {
        let verdict = |twin: [f64; 3]| {
            let series = [(TWIN, twin), ("HAProxy", [1.0; 3]), ("own", [1.5; 3])];
            let series = series.map(|(name, rounds)| Series::new(name, rounds.into()));
            let measure = Measure::new("cost", "s").with_target(1.1, 0.9);
            Figure::compared(("suite", "case"), measure, series.into()).verdict
        };

        assert_eq!(verdict([0.5, 1.0, 3.0]), Some(Verdict::WithinNoise));
        assert_eq!(verdict([0.9, 1.0, 1.1]), Some(Verdict::Missed));
    }

    #[test]
    fn more_throughput_is_better() {
        assert_eq!(verdict(0.95, 1.05, [1.1; 5]), Some(Verdict::Aim));
        assert_eq!(verdict(0.95, 1.05, [0.9; 5]), Some(Verdict::Missed));
    }
}
