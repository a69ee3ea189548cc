//! The headline: Apache Kafka, and its Java client.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use testbed::{Authority, Cluster, Process, free_ports, scratch};

use crate::bench::Bench;
use crate::budget::Allowance;
use crate::case::Work::{Fetch, Produce, Transact};
use crate::case::{Case, LARGE, MEDIUM, SMALL};
use crate::compare::{Contender, compare};
use crate::gauge::Gauge;
use crate::java::{Clients, Java, Route};
use crate::peers::PEERS;
use crate::proxies::{self, PREFIX};

const SUITE: &str = "kafka";
/// Warming up ends when this many turns in a row have set no record by a twentieth.
const STEADY_TURNS: usize = 8;
const MAX_WARMING_TURNS: usize = 90;

pub fn cases() -> Vec<Case> {
    Case::all(&[
        // A Java producer has two connections or three, so the last is over a thousand.
        (Produce, SMALL, &[1, 500]),
        (Produce, MEDIUM, &[16]),
        (Produce, LARGE, &[1]),
        (Fetch, SMALL, &[1]),
        (Fetch, MEDIUM, &[16]),
        (Fetch, LARGE, &[1]),
        (Transact, SMALL, &[1, 16]),
    ])
}

pub fn run(bench: &mut Bench) -> anyhow::Result<()> {
    let mut cases = cases();
    cases.retain(|case| bench.wants(SUITE, &case.to_string()));
    if cases.is_empty() {
        return Ok(());
    }
    eprintln!("starting Kafka");
    // In memory, since a disk's stalls would hide a proxy's.
    let data = tempfile::tempdir_in("/dev/shm")?;
    // For Ctrl-C, after which nothing is dropped.
    let clean_up = r#"trap '' INT TERM; read -r _; sleep 2; rm -rf "$0""#;
    let _cleaner = Process::start(Command::new("sh").args(["-c", clean_up]).arg(data.path()));
    // Each peer has a port without TLS, and one with it.
    let ports = [(); 2].map(|()| PEERS.map(|_| free_ports(1)));
    let authority = Authority::new("bench");
    let cluster = start_cluster(
        bench.options.transaction_version,
        data.path(),
        &authority,
        ports.as_flattened(),
    );
    let trust = scratch("client-").join("client.properties");
    let settings = "security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location";
    fs::write(&trust, format!("{settings}={}", authority.root()))?;
    let java = Java::start(PREFIX);
    for cases in cases.chunk_by(|one, other| one.tls == other.tls) {
        let tls = cases[0].tls;
        let (certificate, trust) = tls.then(|| (authority.server(), &*trust)).unzip();
        let fencepost = proxies::fencepost(bench, &cluster.bootstrap(), certificate.as_ref())?;
        let direct = cluster.bootstrap_on(if tls { "SSL" } else { "PLAINTEXT" });
        let gauge = Gauge(fencepost.pid());
        let (mut routes, mut peers) = (
            vec![java.route("direct", &direct, trust, None)?],
            Vec::new(),
        );
        for ((name, program), port) in PEERS.into_iter().zip(ports[usize::from(tls)]) {
            let upstream = cluster.bootstrap_on(&listener_behind(port));
            let peer = program.start(bench, port, &upstream, certificate.as_ref())?;
            let route = java.route(name, &peer.address, trust, Some(peer.gauge()))?;
            anyhow::ensure!(route.brokers == [&*peer.address], "{name} is bypassed");
            routes.push(route);
            peers.push(peer);
        }
        routes.push(java.route("fencepost", &fencepost.bootstrap(), trust, Some(gauge))?);
        for case in cases {
            measure(
                bench,
                &java,
                &routes,
                (SUITE, &case.to_string()),
                *case,
                None,
            )?;
        }
        proxies::ensure_all_passed(&fencepost)?;
    }
    Ok(())
}

pub fn measure(
    bench: &mut Bench,
    java: &Java,
    routes: &[Route],
    name: (&'static str, &str),
    case: Case,
    allowance: Option<&Allowance>,
) -> anyhow::Result<()> {
    java.with_clients(case, routes, allowance, |contenders| {
        if !bench.options.small {
            eprintln!("{} {}, warming up", name.0, name.1);
            warm_up(contenders, allowance)?;
        }
        compare(bench, name, case, contenders, case.is_paced())
    })
}

/// The JVMs go on compiling for up to a minute, and get several times faster meanwhile.
fn warm_up(
    contenders: &mut [Contender<Clients<'_>>],
    allowance: Option<&Allowance>,
) -> anyhow::Result<()> {
    let (mut record, mut set_at) = (0.0, 0);
    for turn in 0..MAX_WARMING_TURNS {
        if allowance.is_some_and(|it| !it.may_warm_up()) {
            break;
        }
        let next = &mut contenders[turn % contenders.len()];
        let throughput = next.take_turn(None, Duration::from_secs(1))?.throughput();
        match throughput.filter(|it| *it > record * 1.05) {
            Some(throughput) => (record, set_at) = (throughput, turn),
            None if turn - set_at >= STEADY_TURNS => break,
            None => {}
        }
    }
    Ok(())
}

fn listener_behind(port: u16) -> String {
    format!("PEER{port}")
}

/// The listeners behind the peers advertise their `ports`.
fn start_cluster(
    transaction_version: u8,
    data: &Path,
    authority: &Authority,
    ports: &[u16],
) -> Cluster {
    let mut cluster =
        Cluster::plan(1, transaction_version).with_listener("SSL", "SSL", "127.0.0.1");
    let mut advertised = ["PLAINTEXT", "SSL"]
        .map(|name| format!("{name}://{}", cluster.bootstrap_on(name)))
        .join(",");
    for port in ports {
        let name = listener_behind(*port);
        cluster = cluster.with_listener(&name, "PLAINTEXT", "127.0.0.1");
        advertised += &format!(",{name}://127.0.0.1:{port}");
    }
    let properties = format!(
        "advertised.listeners={advertised}
        add.partitions.to.txn.retry.backoff.ms=1
        log.dirs={}
        log.index.size.max.bytes=10485760
        log.initial.task.delay.ms=0
        log.retention.check.interval.ms=500
        log.segment.delete.delay.ms=0
        socket.listen.backlog.size=1024
        {}",
        data.display(),
        authority.broker_properties()
    );
    cluster.with_properties(&properties).at_full_speed().start()
}
