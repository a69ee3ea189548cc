//! Resident memory, for idle connections and for full tables.

use std::thread::sleep;
use std::time::Duration;

use testbed::free_ports;

use super::bystander::Bystander;
use super::ids;
use crate::bench::Bench;
use crate::case::{SMALL, Work};
use crate::figure::{Figure, Measure, quantile};
use crate::gauge::{Gauge, KIB, MIB};
use crate::peers::Program;
use crate::proxies;
use crate::stub::{Broker, CLIENTS, Client, Crowd, Task, Tls};

const SUITE: &str = "memory";
const PER_CONNECTION: Measure = Measure::new("memory per idle connection", "KiB");
const IDLE_CPU: Measure = Measure::new("CPU while idle", "% of a core");
const TABLES: Measure = Measure::new("memory in all", "MiB").with_target(200.0, 120.0);
const BESIDE_TABLES: Measure = Measure::new("a bystander's latency beside the tables", "ms");
/// How many starts the proxy remembers for `fencepost why`, however many connections it has.
const REMEMBERED_STARTS: usize = 10_000;
/// Files that each process needs besides two for a connection.
const OTHER_FILES: usize = 500;
/// The proxy lets a holder go when it has been idle for 20 s, looks every 10 s, and its allocator
/// then takes 10 s to give the pages back.
const SETTLING: Duration = Duration::from_secs(45);

pub fn run(bench: &mut Bench) -> anyhow::Result<()> {
    let count = idle_connections(bench);
    for (tls, security) in [(false, "plain"), (true, "TLS")] {
        let case = format!("idle x{count} {security}");
        if bench.wants(SUITE, &case) {
            idle(bench, &case, count, tls)?;
        }
    }
    let count = bench.scaled(1_000_000);
    let case = format!("{count} ids, {} open transactions", count / 10);
    if bench.wants(SUITE, &case) {
        tables(bench, &case, count)?;
    }
    Ok(())
}

/// Gives 10,000, or as many as the limit on open files allows.
pub fn idle_connections(bench: &Bench) -> usize {
    let most = (bench.max_files - OTHER_FILES) / 2;
    bench.scaled(10_000).min(most)
}

/// Waits until a proxy that has just seen this many producers start is done with them.
pub fn settle(bench: &Bench, producers: usize) {
    if producers > 0 && !bench.options.small {
        sleep(SETTLING);
    }
}

fn idle(bench: &mut Bench, case: &str, count: usize, tls: bool) -> anyhow::Result<()> {
    eprintln!("{SUITE} {case}");
    let tls = tls.then(Tls::new).transpose()?;
    let (certificate, connector) = tls
        .as_ref()
        .map(|it| (&it.certificate, &it.connector))
        .unzip();
    let turn = bench.turn();
    let each = |address: &str, gauge: Gauge| {
        let task = Task::Do(Work::Produce, SMALL);
        let _first = Crowd::connect(address, connector, ("first", 10), task)?;
        let before = gauge.resident()?;
        let _crowd = Crowd::connect(address, connector, ("idle", count), task)?;
        let (spent, pause) = (gauge.cpu()?, 40 * turn);
        sleep(pause);
        let cpu = (gauge.cpu()? - spent).div_duration_f64(pause) * 100.0;
        anyhow::Ok([(gauge.resident()? - before) / count as f64 / KIB, cpu])
    };
    // Each has its own broker, whose files are closed when it ends.
    let theirs = {
        let broker = Broker::start(None)?;
        let haproxy = Program::HaProxy.start(bench, free_ports(1), &broker.address, certificate)?;
        each(&haproxy.address, haproxy.gauge())?
    };
    let own = |starts: usize| {
        let broker = Broker::start(None)?;
        let proxy = proxies::fencepost(bench, &broker.address, certificate)?;
        CLIENTS.block_on(async {
            let mut client = Client::connect(&proxy.address(0), connector, String::new()).await?;
            for n in 0..starts {
                client.name = ids::id("earlier", n).into();
                client.init(ids::id("earlier", 0)).await?;
            }
            anyhow::Ok(())
        })?;
        settle(bench, starts);
        each(&proxy.address(0), Gauge(proxy.pid()))
    };
    let (new, own) = (own(0)?, own(bench.scaled(REMEMBERED_STARTS))?);
    let measure = match tls {
        Some(_) => PER_CONNECTION,
        None => PER_CONNECTION.with_target(4.0, 3.0),
    };
    for (n, measure) in [measure, IDLE_CPU].into_iter().enumerate() {
        let values = [
            ("HAProxy", theirs[n]),
            ("fencepost, just started", new[n]),
            ("fencepost", own[n]),
        ];
        bench.record(Figure::single((SUITE, case), measure, &values));
    }
    Ok(())
}

fn tables(bench: &mut Bench, case: &str, count: usize) -> anyhow::Result<()> {
    eprintln!("{SUITE} {case}");
    let broker = Broker::start(None)?;
    let proxy = proxies::fencepost(bench, &broker.address, None)?;
    let gauge = Gauge(proxy.pid());
    let empty = gauge.resident()?;
    let _producers = CLIENTS.block_on(ids::fill(&proxy, count))?;
    // Meanwhile the proxy sweeps its tables, evicts from them and lists their transactions.
    let ((), latencies) = Bystander::connect(&proxy.address(0))?.during(|| {
        settle(bench, count);
        Ok(())
    })?;
    let shares = [("p50", 0.5), ("p99", 0.99), ("longest", 1.0)];
    let latencies = shares.map(|(name, share)| (name, quantile(&latencies, share)));
    bench.record(Figure::single((SUITE, case), BESIDE_TABLES, &latencies));
    // Each listing of the open transactions takes memory for some seconds.
    let mut samples = Vec::new();
    for _ in 0..bench.scaled(300) {
        samples.push(gauge.resident()? / MIB);
        sleep(Duration::from_millis(200));
    }
    let values = [
        ("empty", empty / MIB),
        ("peak", gauge.peak_resident()? / MIB),
        ("settled, least", quantile(&samples, 0.0)),
        ("settled, most", quantile(&samples, 1.0)),
        ("settled", quantile(&samples, 0.5)),
    ];
    bench.record(Figure::single((SUITE, case), TABLES, &values));
    proxies::ensure_all_passed(&proxy)
}
