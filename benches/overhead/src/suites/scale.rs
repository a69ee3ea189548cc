//! Whether a request costs more with ten times the connections, ids or rules.

use testbed::free_ports;

use super::{ids, memory};
use crate::bench::Bench;
use crate::case::{SMALL, Work};
use crate::compare::{CPU, Contender, Rounds, Turn};
use crate::figure::Figure;
use crate::gauge::Gauge;
use crate::peers::Program;
use crate::proxies;
use crate::stub::{Broker, CLIENTS, Crowd, Task};

const SUITE: &str = "scale";
const TRANSACT: Task = Task::Do(Work::Transact, SMALL);
/// Connections at work, unless those are what grows.
const BUSY: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Growing {
    Busy,
    /// The same through HAProxy, to tell the kernel's part from fencepost's.
    BusyOnHaProxy,
    Idle,
    /// A tenth of them have an open transaction.
    Ids,
    Rules,
}

pub fn run(bench: &mut Bench) -> anyhow::Result<()> {
    let both = [("transact", TRANSACT), ("start", Task::Start)];
    for (growing, what, size, tasks) in [
        (Growing::Busy, "busy connections", BUSY, &both[..1]),
        (
            Growing::BusyOnHaProxy,
            "busy connections, HAProxy",
            BUSY,
            &both[..1],
        ),
        (Growing::Idle, "idle connections", 800, &both[..1]),
        (Growing::Ids, "ids", bench.scaled(100_000), &both[..]),
        (Growing::Rules, "rules", 500, &both[..]),
    ] {
        let case = |(name, task): &(&str, Task)| (format!("{name}, from {size} {what}"), *task);
        let cases = tasks.iter().map(case);
        let cases: Vec<_> = cases.filter(|(case, _)| bench.wants(SUITE, case)).collect();
        if !cases.is_empty() {
            measure(bench, growing, size, &cases)?;
        }
    }
    Ok(())
}

fn measure(
    bench: &mut Bench,
    growing: Growing,
    size: usize,
    cases: &[(String, Task)],
) -> anyhow::Result<()> {
    let broker = Broker::start(None)?;
    let (mut fenceposts, mut others, mut contenders) = (Vec::new(), Vec::new(), Vec::new());
    for (name, size) in [("before", size), ("tenfold", 10 * size)] {
        let count = |kind: Growing| (growing == kind).then_some(size);
        let other_rules = count(Growing::Rules).map_or(0, |rules| rules - 1);
        let fencepost = proxies::start(proxies::launch(bench, &broker.address, other_rules))?;
        let haproxy = count(Growing::BusyOnHaProxy)
            .map(|_| Program::HaProxy.start(bench, free_ports(1), &broker.address, None));
        let haproxy = haproxy.transpose()?;
        let (address, gauge) = match &haproxy {
            Some(haproxy) => (haproxy.address.clone(), haproxy.gauge()),
            None => (fencepost.address(0), Gauge(fencepost.pid())),
        };
        let ids = count(Growing::Ids).unwrap_or(0);
        let producers = CLIENTS.block_on(ids::fill(&fencepost, ids))?;
        memory::settle(bench, ids);
        let connect =
            |name: &str, count: usize| Crowd::connect(&address, None, (name, count), TRANSACT);
        let idle = connect("idle", count(Growing::Idle).unwrap_or(0))?;
        let busy = count(Growing::Busy).or(count(Growing::BusyOnHaProxy));
        let (load, proxy) = (connect("busy", busy.unwrap_or(BUSY))?, Some(gauge));
        contenders.push(Contender { name, load, proxy });
        fenceposts.push(fencepost);
        others.push((idle, producers, haproxy));
    }
    for (case, task) in cases {
        contenders.iter_mut().for_each(|it| it.load.task = *task);
        let turns = match growing {
            // The proxy visits every id each ten seconds, and each turn must hold one such visit.
            Growing::Ids => (None, 20 * bench.turn(), bench.rounds().div_ceil(3)),
            _ => (None, bench.turn(), bench.rounds()),
        };
        let rounds = Rounds::play(bench, &format!("{SUITE} {case}"), &mut contenders, turns)?;
        let mut figure = Figure::compared(
            (SUITE, case),
            CPU.with_target(1.2, 1.0),
            rounds.series(Turn::cpu_per_request),
        );
        figure
            .verdict
            .take_if(|_| growing == Growing::BusyOnHaProxy);
        bench.record(figure);
    }
    fenceposts.iter().try_for_each(proxies::ensure_all_passed)
}
