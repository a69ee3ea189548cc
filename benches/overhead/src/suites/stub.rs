//! The proxies' own cost, between a stub broker and stub clients.

use testbed::free_ports;

use crate::bench::Bench;
use crate::case::Work::{Fetch, Produce, Transact};
use crate::case::{Case, LARGE, MEDIUM, SMALL};
use crate::compare::{Contender, compare};
use crate::gauge::Gauge;
use crate::peers::Program;
use crate::proxies;
use crate::stub::{Broker, Crowd, Task, Tls};

const SUITE: &str = "stub";

pub fn run(bench: &mut Bench) -> anyhow::Result<()> {
    let cases = Case::all(&[
        (Produce, SMALL, &[1, 10, 100, 1_000]),
        (Produce, MEDIUM, &[1, 100]),
        (Produce, LARGE, &[1, 100]),
        (Fetch, SMALL, &[100]),
        (Fetch, MEDIUM, &[100]),
        (Fetch, LARGE, &[1, 100]),
        (Transact, SMALL, &[1, 1_000]),
    ]);
    for case in cases {
        if bench.wants(SUITE, &case.to_string()) {
            measure(bench, case)?;
        }
    }
    Ok(())
}

fn measure(bench: &mut Bench, case: Case) -> anyhow::Result<()> {
    let tls = case.tls.then(Tls::new).transpose()?;
    let broker = Broker::start(tls.as_ref())?;
    let certificate = tls.as_ref().map(|it| &it.certificate);
    let haproxy = Program::HaProxy.start(bench, free_ports(1), &broker.address, certificate)?;
    let fencepost = proxies::fencepost(bench, &broker.address, certificate)?;
    let direct = broker.tls_address.as_ref().unwrap_or(&broker.address);
    let routes = [
        ("direct", direct, None),
        ("HAProxy", &haproxy.address, Some(haproxy.gauge())),
        (
            "fencepost",
            &fencepost.address(0),
            Some(Gauge(fencepost.pid())),
        ),
    ];
    let (connector, mut contenders) = (tls.as_ref().map(|it| &it.connector), Vec::new());
    for (name, address, proxy) in routes {
        let task = Task::Do(case.work, case.bytes);
        let load = Crowd::connect(address, connector, ("client", case.clients), task)?;
        contenders.push(Contender { name, load, proxy });
    }
    compare(
        bench,
        (SUITE, &case.to_string()),
        case,
        &mut contenders,
        false,
    )?;
    proxies::ensure_all_passed(&fencepost)
}
