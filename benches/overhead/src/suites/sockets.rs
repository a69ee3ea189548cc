//! What each setting in `[sockets]` does to large requests, against the defaults.

use crate::bench::Bench;
use crate::case::{LARGE, Work};
use crate::compare::{CPU, Contender, Rounds, THROUGHPUT, Turn};
use crate::figure::{Figure, Measure};
use crate::gauge::Gauge;
use crate::proxies;
use crate::stub::{Broker, Crowd, Task};

const SUITE: &str = "sockets";
const CONNECTIONS: usize = 10;

pub fn run(bench: &mut Bench) -> anyhow::Result<()> {
    let buffers =
        |bytes: usize| format!("receive_buffer_bytes = {bytes}\nsend_buffer_bytes = {bytes}");
    for (change, keys) in [
        ("no splice", "splice = false".to_owned()),
        ("64KiB buffers", buffers(64 << 10)),
        ("4MiB buffers", buffers(4 << 20)),
    ] {
        let case = format!("produce 1MiB x{CONNECTIONS}, {change}");
        if bench.wants(SUITE, &case) {
            measure(bench, &case, &keys)?;
        }
    }
    Ok(())
}

fn measure(bench: &mut Bench, case: &str, keys: &str) -> anyhow::Result<()> {
    let broker = Broker::start(None)?;
    let (mut running, mut contenders) = (Vec::new(), Vec::new());
    for (name, keys) in [("default", ""), ("changed", keys)] {
        let launch = proxies::launch(bench, &broker.address, 0);
        let fencepost = proxies::start(launch.config(&format!("[sockets]\n{keys}")))?;
        let (address, task) = (fencepost.address(0), Task::Do(Work::Produce, LARGE));
        let load = Crowd::connect(&address, None, ("client", CONNECTIONS), task)?;
        let proxy = Some(Gauge(fencepost.pid()));
        contenders.push(Contender { name, load, proxy });
        running.push(fencepost);
    }
    let turns = (None, bench.turn(), bench.rounds());
    let rounds = Rounds::play(bench, &format!("{SUITE} {case}"), &mut contenders, turns)?;
    for (Measure { name, unit, .. }, series) in [
        (THROUGHPUT, rounds.series(Turn::throughput)),
        (CPU, rounds.series(Turn::cpu_per_request)),
    ] {
        bench.record(Figure::compared(
            (SUITE, case),
            Measure::new(name, unit),
            series,
        ));
    }
    Ok(())
}
