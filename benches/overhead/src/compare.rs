//! Has the routes take turns at one case, so that whatever else the machine does hits all alike.

use std::time::Duration;

use anyhow::{Context, ensure};

use crate::bench::Bench;
use crate::case::{Case, LARGE, SMALL, Work};
use crate::figure::{Figure, Measure, Series, quantile};
use crate::gauge::{Gauge, MIB};

pub const THROUGHPUT: Measure = Measure::new("throughput", "per second").with_target(0.95, 1.05);
pub const CPU: Measure = Measure::new("CPU per request", "µs").with_target(1.15, 0.9);
const CPU_PER_GIB: Measure = Measure::new("CPU per GiB", "s");
const PACED_CPU: Measure = Measure::new("CPU per paced request", "µs").with_target(1.15, 0.9);
const LATENCIES: [(Measure, f64); 3] = [
    (Measure::new("latency p50", "ms").with_target(1.1, 1.0), 0.5),
    (
        Measure::new("latency p99", "ms").with_target(1.1, 0.9),
        0.99,
    ),
    (
        Measure::new("latency p99.9", "ms").with_target(1.1, 0.9),
        0.999,
    ),
];
/// A stall in a few rounds moves no median. These show it, and have no spread to judge it by.
const POOLED: [(Measure, f64); 2] = [
    (
        Measure::new("latency p99 of all rounds together", "ms"),
        0.99,
    ),
    (
        Measure::new("latency p99.9 of all rounds together", "ms"),
        0.999,
    ),
];
const OFFERED: Measure = Measure::new("offered rate", "per second");

/// The fixed rate is this share of what the slowest route managed.
const OFFERED_SHARE: f64 = 0.25;

/// What the clients did in one turn.
#[derive(Default)]
pub struct Tally {
    /// Records or transactions.
    pub operations: f64,
    pub requests: f64,
    /// In both directions.
    pub bytes: f64,
    pub took: Duration,
    /// Of each operation, at a fixed rate.
    pub latencies_ms: Vec<f64>,
}

/// Clients that are connected by one route.
pub trait Load {
    /// Before a turn, and not measured.
    fn begin(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// At `rate` operations a second, or else as fast as they are answered.
    fn run(&mut self, rate: Option<f64>, length: Duration) -> anyhow::Result<Tally>;

    fn end(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}

pub struct Contender<L> {
    pub name: &'static str,
    pub load: L,
    pub proxy: Option<Gauge>,
}

pub struct Turn {
    tally: Tally,
    /// Of the proxy, if it runs here.
    cpu: Option<Duration>,
}

impl Turn {
    pub fn throughput(&self) -> Option<f64> {
        Some(self.tally.operations / self.tally.took.as_secs_f64())
    }

    pub fn cpu_per_request(&self) -> Option<f64> {
        Some(self.cpu?.as_secs_f64() * 1e6 / self.tally.requests)
    }

    fn cpu_per_gib(&self) -> Option<f64> {
        Some(self.cpu?.as_secs_f64() * 1024.0 * MIB / self.tally.bytes)
    }

    fn latency(&self, share: f64) -> Option<f64> {
        Some(quantile(&self.tally.latencies_ms, share))
    }
}

impl<L: Load> Contender<L> {
    pub fn take_turn(&mut self, rate: Option<f64>, length: Duration) -> anyhow::Result<Turn> {
        let (proxy, load) = (self.proxy, &mut self.load);
        let cpu = || proxy.map(Gauge::cpu).transpose();
        load.begin()?;
        let before = cpu()?;
        let tally = load.run(rate, length)?;
        let cpu = cpu()?.zip(before).map(|(after, before)| after - before);
        load.end()?;
        ensure!(tally.operations > 0.0, "nothing was done in {length:?}");
        Ok(Turn { tally, cpu })
    }
}

/// Each contender's name and turns.
pub struct Rounds(Vec<(&'static str, Vec<Turn>)>);

impl Rounds {
    /// The first round warms up, and is not kept. Each begins with another contender.
    pub fn play<L: Load>(
        bench: &Bench,
        what: &str,
        contenders: &mut [Contender<L>],
        (rate, length, rounds): (Option<f64>, Duration, usize),
    ) -> anyhow::Result<Self> {
        let count = contenders.len();
        let progress = bench.progress(what, (count * (rounds + 1)) as u64);
        let mut turns: Vec<_> = contenders.iter().map(|it| (it.name, Vec::new())).collect();
        for round in 0..=rounds {
            for next in (0..count).map(|place| (round + place) % count) {
                let (name, kept) = &mut turns[next];
                let turn = contenders[next].take_turn(rate, length);
                let turn = turn.with_context(|| format!("{what}, {name}"))?;
                kept.extend((round > 0).then_some(turn));
                progress.inc(1);
            }
        }
        Ok(Self(turns))
    }

    fn pooled_latency(&self, share: f64) -> Vec<Series> {
        let series = self.0.iter().map(|(name, turns)| {
            let all = turns.iter().flat_map(|turn| &turn.tally.latencies_ms);
            Series::new(
                name,
                vec![quantile(&all.copied().collect::<Vec<_>>(), share)],
            )
        });
        series.collect()
    }

    pub fn series(&self, value: impl Fn(&Turn) -> Option<f64>) -> Vec<Series> {
        let series = self.0.iter().filter_map(|(name, turns)| {
            let values: Option<_> = turns.iter().map(&value).collect();
            Some(Series::new(name, values?))
        });
        series.collect()
    }
}

fn cpu_measure(case: Case) -> Measure {
    match (case.work, case.bytes, case.tls) {
        (Work::Produce | Work::Transact, SMALL, _) => CPU.with_target(1.05, 0.85),
        (_, LARGE, false) => CPU.with_target(0.7, 0.5),
        (_, LARGE, true) => CPU.with_target(1.0, 0.7),
        _ => CPU,
    }
}

/// Measures throughput and CPU, and if `paced`, then latency. Targets are for fencepost over
/// HAProxy, which come last.
pub fn compare<L: Load>(
    bench: &mut Bench,
    name: (&'static str, &str),
    case: Case,
    contenders: &mut [Contender<L>],
    paced: bool,
) -> anyhow::Result<()> {
    let has_target = contenders.iter().filter(|it| it.proxy.is_some()).count() > 1;
    let record = |bench: &mut Bench, mut measure: Measure, series: Vec<Series>| {
        measure.target = measure.target.filter(|_| has_target);
        if !series.is_empty() {
            bench.record(Figure::compared(name, measure, series));
        }
    };
    let what = format!("{} {}", name.0, name.1);
    let rounds = Rounds::play(
        bench,
        &what,
        contenders,
        (None, bench.turn(), bench.rounds()),
    )?;
    let throughput = rounds.series(Turn::throughput);
    let medians = throughput.iter().map(|it| it.spread.median);
    let rate = (medians.fold(f64::INFINITY, f64::min) * OFFERED_SHARE).ceil();
    record(bench, THROUGHPUT, throughput);
    record(
        bench,
        cpu_measure(case),
        rounds.series(Turn::cpu_per_request),
    );
    record(bench, CPU_PER_GIB, rounds.series(Turn::cpu_per_gib));
    if paced {
        let what = format!("{what}, at {rate} a second");
        let rounds = Rounds::play(
            bench,
            &what,
            contenders,
            (Some(rate), 2 * bench.turn(), bench.rounds()),
        )?;
        bench.record(Figure::single(name, OFFERED, &[("each route", rate)]));
        for (measure, share) in LATENCIES {
            record(bench, measure, rounds.series(|turn| turn.latency(share)));
        }
        for (measure, share) in POOLED {
            record(bench, measure, rounds.pooled_latency(share));
        }
        record(bench, PACED_CPU, rounds.series(Turn::cpu_per_request));
    }
    Ok(())
}
