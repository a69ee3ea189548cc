//! Clients at their worst, against a proxy with its default limits and a cap on its memory.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use kafka_protocol::messages::ShareFetchRequest;
use testbed::free_ports;
use tokio::time::timeout;

use super::bystander::Bystander;
use super::ids;
use crate::bench::Bench;
use crate::figure::{Figure, Measure, Series, quantile};
use crate::gauge::{Gauge, KIB, MIB};
use crate::peers::PEERS;
use crate::proxies;
use crate::stub::{Broker, CLIENTS, Client, padding};

const SUITE: &str = "abuse";
const MEMORY: Measure = Measure::new("memory under abuse", "MiB");
const LATENCIES: [(Measure, f64); 2] = [
    (Measure::new("a bystander's latency p50", "ms"), 0.5),
    (
        Measure::new("a bystander's latency p99", "ms").with_target(1.1, 0.9),
        0.99,
    ),
];
/// In KiB, of all that it has mapped to write to, resident or not. Past this it would abort.
pub const MEMORY_CAP: &str = "-d 786432";
/// Memory is back when no more than this share of its rise is left, or no more than the pools keep.
const LEFT: (f64, f64) = (0.2, 16.0 * MIB);
/// After a flood of ids, each is meant to be remembered, and so are the last holders.
const REMEMBERED: (f64, f64) = (30.0, 64.0 * MIB);
/// So is each producer that a slow writer started: its holder, its identity, its transaction, and the stories of
/// its start and of why that was left open.
const PRODUCER: f64 = 3.0 * KIB;
const RECOVERY: Duration = Duration::from_secs(90);
const MAX_REQUEST_BYTES: usize = 100 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Abuse {
    /// Each asks for 50 MiB, and reads none of it.
    SlowReaders,
    /// The same with ShareFetch, whose response the proxy must have whole.
    SlowShareReaders,
    /// Half stop in the middle of a request, and half 120 KiB into its head.
    SlowWriters,
    HugeRequests,
    /// Each a new transactional id, under a new client id.
    FreshIds,
    /// Against a proxy that may open only 512 files.
    Connections,
}

const CASES: [(&str, Abuse, usize); 6] = [
    ("slow readers", Abuse::SlowReaders, 1_000),
    ("slow share readers", Abuse::SlowShareReaders, 200),
    ("slow writers", Abuse::SlowWriters, 9_000),
    ("100MiB requests", Abuse::HugeRequests, 200),
    ("fresh ids", Abuse::FreshIds, 3_000_000),
    ("connections past its files", Abuse::Connections, 5_000),
];

pub fn run(bench: &mut Bench) -> anyhow::Result<()> {
    for (name, abuse, count) in CASES {
        let count = bench.scaled(count).min(match abuse {
            Abuse::FreshIds => usize::MAX,
            _ => bench.max_files / 2 - 200,
        });
        let case = format!("{name} x{count}");
        if bench.wants(SUITE, &case) {
            eprintln!("{SUITE} {case}");
            measure(bench, &case, abuse, count).context(case)?;
        }
    }
    Ok(())
}

/// Each round has new processes, so that no abuse meets what an earlier one left.
fn measure(bench: &mut Bench, case: &str, abuse: Abuse, count: usize) -> anyhow::Result<()> {
    let rounds = match abuse {
        // One round of these takes minutes, and has thousands of samples.
        Abuse::FreshIds | Abuse::HugeRequests => 1,
        _ => bench.rounds().div_ceil(2),
    };
    let mut routes = PEERS
        .map(|(name, _)| (name, Vec::new()))
        .into_iter()
        .collect::<Vec<_>>();
    let mut own = Vec::new();
    for round in 1..=rounds {
        for ((_, program), (_, latencies)) in PEERS.into_iter().zip(&mut routes) {
            let mut broker = Broker::start(None)?;
            let peer = program.start(bench, free_ports(1), &broker.address, None)?;
            let mut bystander = Bystander::connect(&peer.address)?;
            broker.set_apart()?;
            let abusing = || abuse.commit(&peer.address, 0..count, 10 * bench.turn());
            latencies.push(bystander.during(abusing)?.1);
        }
        own.push(abuse_fencepost(bench, case, abuse, count, round == rounds)?);
    }
    routes.push(("fencepost", own));
    for (measure, share) in LATENCIES {
        let series = routes.iter().map(|(name, rounds)| {
            Series::new(
                name,
                rounds.iter().map(|round| quantile(round, share)).collect(),
            )
        });
        bench.record(Figure::compared((SUITE, case), measure, series.collect()));
    }
    Ok(())
}

/// Returns the bystander's latencies. In the last round, it also waits for the memory to come back.
fn abuse_fencepost(
    bench: &mut Bench,
    case: &str,
    abuse: Abuse,
    count: usize,
    is_last: bool,
) -> anyhow::Result<Vec<f64>> {
    let mut broker = Broker::start(None)?;
    let mut launch = proxies::launch(bench, &broker.address, 0).ulimit(MEMORY_CAP);
    if abuse == Abuse::Connections {
        launch = launch.ulimit("-n 512");
    }
    let proxy = proxies::start(launch)?;
    let (address, gauge) = (proxy.address(0), Gauge(proxy.pid()));
    let mut bystander = Bystander::connect(&address)?;
    broker.set_apart()?;
    let before = gauge.resident()?;
    let ((), during) = bystander.during(|| abuse.commit(&address, 0..count, 10 * bench.turn()))?;
    if !is_last {
        return Ok(during);
    }
    let (peak, ended) = (gauge.peak_resident()?, Instant::now());
    let left = ((peak - before) * LEFT.0).max(LEFT.1);
    let allowed = before
        + match abuse {
            Abuse::FreshIds => REMEMBERED.0 * count as f64 + REMEMBERED.1,
            Abuse::SlowWriters => left + PRODUCER * (count / 2) as f64,
            _ => left,
        };
    // Until it has stopped falling, too.
    let (mut last, mut after) = (f64::INFINITY, peak);
    while (after > allowed || last - after > MIB) && ended.elapsed() < RECOVERY {
        sleep(4 * bench.turn());
        (last, after) = (after, gauge.resident()?);
    }
    let memory = [("before", before), ("peak", peak), ("after", after)];
    let memory = memory.map(|(when, bytes)| (when, bytes / MIB));
    bench.record(Figure::single((SUITE, case), MEMORY, &memory));
    ensure!(
        after <= allowed,
        "the memory did not come back in {RECOVERY:?}"
    );
    let newcomer = Client::connect(&address, None, "newcomer".to_owned());
    CLIENTS.block_on(newcomer).context("it serves nobody new")?;
    Ok(during)
}

impl Abuse {
    /// By a client for each number. Those that stall do so for `length`, and then leave.
    pub fn commit(
        self,
        address: &str,
        numbers: std::ops::Range<usize>,
        length: Duration,
    ) -> anyhow::Result<()> {
        if self == Self::FreshIds {
            let started = CLIENTS.block_on(ids::start_producers(address, numbers, false));
            return started.map(drop);
        }
        CLIENTS.block_on(async {
            let mut clients = Vec::new();
            for n in numbers {
                let arrival = Client::connect(address, None, ids::id("abuser", n));
                match timeout(Duration::from_secs(5), arrival).await {
                    Ok(Err(_)) if self == Self::Connections => {}
                    arrival => clients.push(arrival.context("it was left waiting")??),
                }
            }
            let clients = clients.iter_mut().enumerate();
            try_join_all(clients.map(|(n, client)| self.misbehave(client, n, length))).await?;
            Ok(())
        })
    }

    async fn misbehave(
        self,
        client: &mut Client,
        n: usize,
        length: Duration,
    ) -> anyhow::Result<()> {
        match self {
            Self::SlowReaders => client.send(&client.fetch_frame(50 << 20)?, 0).await?,
            Self::SlowShareReaders => {
                let request = ShareFetchRequest::default().with_max_bytes(50 << 20);
                client.send(&client.frame(&request, 1)?, 0).await?;
            }
            Self::SlowWriters if n.is_multiple_of(2) => {
                let producer = client.init(client.name.to_string()).await?;
                let head = client.produce_head(&producer, MAX_REQUEST_BYTES)?;
                client.send(&head, 200_000).await?;
            }
            Self::SlowWriters => {
                // Metadata v12, whose header has a tagged field of 512 KiB.
                let head = b"\0\x0f\0\0\0\x03\0\x0c\0\0\0\x01\0\0\x01\0\x80\x80\x20";
                // The proxy may close on it.
                let _ = client.send(&[head, padding(120 << 10)].concat(), 0).await;
            }
            Self::HugeRequests => {
                let mut producer = client.init(client.name.to_string()).await?;
                client.produce(&producer, MAX_REQUEST_BYTES).await?;
                return client.commit(&mut producer).await;
            }
            Self::FreshIds | Self::Connections => {}
        }
        tokio::time::sleep(length).await;
        Ok(())
    }
}
