//! Whether a request costs more with ten times the connections, ids or rules.

use super::ids;
use crate::bench::Bench;
use crate::case::{SMALL, Work};
use crate::compare::{CPU, Contender, Rounds, Turn};
use crate::figure::Figure;
use crate::gauge::Gauge;
use crate::proxies;
use crate::stub::{Broker, CLIENTS, Crowd, Task};

const SUITE: &str = "scale";

#[derive(Clone, Copy)]
struct Size {
    connections: usize,
    ids: usize,
    rules: usize,
}

const BASE: Size = Size {
    connections: 100,
    ids: 0,
    rules: 1,
};

pub fn run(bench: &mut Bench) -> anyhow::Result<()> {
    let transact = Task::Do(Work::Transact, SMALL);
    let connections = [100, 1_000].map(|connections| Size {
        connections,
        ..BASE
    });
    let ids = [100_000, 1_000_000].map(|ids| Size { ids, ..BASE });
    let rules = [500, 5_000].map(|rules| Size { rules, ..BASE });
    for (case, task, sizes) in [
        ("transact, 100 to 1000 connections", transact, connections),
        ("transact, 100000 to 1000000 ids", transact, ids),
        ("start, 100000 to 1000000 ids", Task::Start, ids),
        ("transact, 500 to 5000 rules", transact, rules),
        ("start, 500 to 5000 rules", Task::Start, rules),
    ] {
        if bench.wants(SUITE, case) {
            measure(bench, case, task, sizes)?;
        }
    }
    Ok(())
}

fn measure(bench: &mut Bench, case: &str, task: Task, sizes: [Size; 2]) -> anyhow::Result<()> {
    let broker = Broker::start(None)?;
    let (mut running, mut contenders) = (Vec::new(), Vec::new());
    for (name, size) in ["before", "tenfold"].into_iter().zip(sizes) {
        let launch = proxies::launch(bench, &broker.address, size.rules - 1);
        let proxy = proxies::start(launch)?;
        let producers = CLIENTS.block_on(ids::fill(&proxy, bench.scaled(size.ids)))?;
        // Those that filled its table may have left it no room for these.
        super::memory::settle(bench, size.ids);
        let load = Crowd::connect(&proxy.address(0), None, ("client", size.connections), task)?;
        let gauge = Some(Gauge(proxy.pid()));
        contenders.push(Contender {
            name,
            load,
            proxy: gauge,
        });
        running.push((proxy, producers));
    }
    let what = format!("{SUITE} {case}");
    let rounds = Rounds::play(bench, &what, &mut contenders, (None, 2 * bench.turn()))?;
    let (measure, series) = (
        CPU.with_target(1.2, 1.0),
        rounds.series(Turn::cpu_per_request),
    );
    bench.record(Figure::compared((SUITE, case), measure, series));
    let mut proxies = running.iter().map(|(proxy, _)| proxy);
    proxies.try_for_each(proxies::ensure_all_passed)
}
