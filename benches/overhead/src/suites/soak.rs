//! Ordinary work and every abuse, round after round, to see that memory stays flat.

use std::time::{Duration, Instant};

use anyhow::ensure;

use super::abuse::{Abuse, MEMORY_CAP};
use super::bystander::Bystander;
use crate::bench::Bench;
use crate::case::Work::{Fetch, Produce, Transact};
use crate::case::{LARGE, MEDIUM, SMALL};
use crate::compare::Load;
use crate::figure::{Figure, Measure, Series, Verdict, quantile};
use crate::gauge::{Gauge, MIB};
use crate::proxies;
use crate::stub::{Broker, Crowd, Task};

const SUITE: &str = "soak";
const MEMORY: Measure = Measure::new("memory by quarter, after each round", "MiB");
const GROWTH: Measure = Measure::new("growth", "last quarter over second").with_target(1.1, 1.0);
const TOTALS: Measure = Measure::new("work", "count");
/// Small enough that the tables are full within the first quarter, and then turn over.
const LIMITS: &str = "limits = { max_tracked_ids = 200000, max_holders = 50000 }";
const FRESH_IDS: usize = 20_000;

pub fn run(bench: &mut Bench, length: Duration) -> anyhow::Result<()> {
    let mut broker = Broker::start(None)?;
    let launch = proxies::launch(bench, &broker.address, 0).config(LIMITS);
    let proxy = proxies::start(launch.ulimit(MEMORY_CAP))?;
    let (address, gauge) = (proxy.address(0), Gauge(proxy.pid()));
    let case = format!("{} minutes", length.as_secs() / 60);
    let progress = bench.progress(&format!("{SUITE} {case}"), length.as_secs());
    let (start, mut quarters) = (Instant::now(), [const { Vec::new() }; 4]);
    let (mut rounds, mut requests) = (0, 0.0);
    let mut bystander = Bystander::connect(&address)?;
    broker.set_apart()?;
    bystander.during(|| {
        while start.elapsed() < length {
            let quarter = (4.0 * start.elapsed().div_duration_f64(length)) as usize;
            requests += round(&address, rounds)?;
            rounds += 1;
            let resident = gauge.resident()? / MIB;
            quarters[quarter.min(3)].push(resident);
            progress.suspend(|| eprintln!("  round {rounds}: {resident:.0} MiB"));
            progress.set_position(start.elapsed().as_secs());
        }
        Ok(())
    })?;
    drop(progress);
    ensure!(quarters.iter().all(|it| !it.is_empty()), "it was too short");
    let medians = quarters.each_ref().map(|it| quantile(it, 0.5));
    let series = ["first", "second", "third", "last"].iter().zip(quarters);
    bench.record(Figure {
        series: series.map(|(name, it)| Series::new(name, it)).collect(),
        ..Figure::single((SUITE, &case), MEMORY, &[])
    });
    let totals = [("rounds", rounds as f64), ("requests", requests)];
    bench.record(Figure::single((SUITE, &case), TOTALS, &totals));
    let growth = [("fencepost", medians[3] / medians[1])];
    let growth = Figure::single((SUITE, &case), GROWTH, &growth);
    let is_flat = growth.verdict != Some(Verdict::Missed);
    bench.record(growth);
    ensure!(is_flat, "memory grew");
    Ok(())
}

/// Every connection in it is new. Gives how many requests its ordinary clients made.
fn round(address: &str, number: usize) -> anyhow::Result<f64> {
    let second = Duration::from_secs(1);
    let ids = number * FRESH_IDS..(number + 1) * FRESH_IDS;
    for (abuse, clients) in [
        (Abuse::SlowReaders, 0..300),
        (Abuse::SlowShareReaders, 0..10),
        (Abuse::SlowWriters, 0..1_000),
        (Abuse::HugeRequests, 0..4),
        (Abuse::FreshIds, ids),
    ] {
        abuse.commit(address, clients, second)?;
    }
    let task = Task::Do(Transact, SMALL);
    let (mut crowd, mut requests) = (Crowd::connect(address, None, ("client", 500), task)?, 0.0);
    for (work, bytes) in [(Transact, SMALL), (Produce, MEDIUM), (Fetch, LARGE)] {
        crowd.task = Task::Do(work, bytes);
        requests += crowd.run(None, 3 * second)?.requests;
    }
    Ok(requests)
}
