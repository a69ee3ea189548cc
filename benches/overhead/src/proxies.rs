//! The two proxies. HAProxy copies every byte, as it does by default, where fencepost may splice.

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use testbed::{Certificate, Launch, Process, Proxy, scratch, wait_until};

use crate::bench::Bench;
use crate::gauge::Gauge;

/// How the ids of the benchmark's own clients begin.
pub const PREFIX: &str = "fencepost-bench";
const START: Duration = Duration::from_secs(30);

/// Every check enforces, and is set so that the benchmark's clients pass it. Their rule comes
/// after `others` that do not match.
pub fn policy(prefix: &str, others: usize) -> String {
    let other = |n: usize| {
        let matcher = match n % 3 {
            0 => format!("transactional_id = 'team-{n}-*'"),
            1 => format!("principal = 'team-{n}'"),
            _ => format!("source = '10.{}.{}.0/24'", n / 256, n % 256),
        };
        format!("[[rule]]\nname = 'team-{n}'\nmatch.{matcher}\nduplicate_ids = 'reject'\n")
    };
    let others: String = (0..others).map(other).collect();
    format!(
        "[default]
        random_ids = 'reject'
        duplicate_ids = 'protect-group-members'
        producer_id_rate = ['1000000/s', '1000000000/h']
        transactional_id_rate = '1000000/s'
        max_transaction_timeout = '15m'
        {others}
        [[rule]]
        name = 'bench'
        match.transactional_id = '{prefix}-*'
        allowed_ids = '{prefix}-*'
        abort_disconnected_after = '5s'
        abort_silent_after = '2m'
        abort_no_writes_after = '5m'
        abort_open_after = '10m'"
    )
}

/// With an audit log, and the policy of [`policy`].
pub fn launch(bench: &Bench, upstream: &str, other_rules: usize) -> Launch {
    let launch = Launch::new(&bench.options.fencepost, upstream);
    let launch = launch.flags(&["--audit", "/dev/null"]);
    launch.policy(&policy(PREFIX, other_rules))
}

pub fn fencepost(
    bench: &Bench,
    upstream: &str,
    tls: Option<&Certificate>,
) -> anyhow::Result<Proxy> {
    let config = tls.map(|own| format!("[tls]\n{}", own.toml()));
    start(launch(bench, upstream, 0).config(&config.unwrap_or_default()))
}

pub fn start(launch: Launch) -> anyhow::Result<Proxy> {
    let (mut proxy, began) = (launch.spawn(), Instant::now());
    while !matches!(proxy.get("/readyz"), Some((200, _))) {
        if proxy.has_ended() || began.elapsed() > START {
            bail!("fencepost did not get ready:\n{}", proxy.log());
        }
        sleep(Duration::from_millis(50));
    }
    Ok(proxy)
}

/// A producer that was refused, delayed or aborted did other work than on the other routes.
pub fn ensure_all_passed(proxy: &Proxy) -> anyhow::Result<()> {
    let objections = proxy.metric("fencepost_verdicts_total", "")
        + proxy.metric("fencepost_stragglers_total", r#"outcome="aborted""#);
    let log = proxy.log_file().display();
    ensure!(objections == 0.0, "the policy got in the way: see {log}");
    Ok(())
}

pub struct HaProxy {
    _lifeline: Process,
    process: Process,
    pub address: String,
}

impl HaProxy {
    /// In TCP mode, and otherwise with its defaults, which give it a thread for each core.
    pub fn start(
        bench: &Bench,
        port: u16,
        upstream: &str,
        tls: Option<&Certificate>,
    ) -> anyhow::Result<Self> {
        let (folder, address) = (scratch("haproxy-"), format!("127.0.0.1:{port}"));
        let tls = tls.map_or(String::new(), |own| format!("ssl crt '{}'", own.both()));
        let connections = bench.max_files / 2 - 100;
        let config = format!(
            "global
                tune.bufsize 262144
                maxconn {connections}
            listen kafka
                mode tcp
                timeout connect 10s
                timeout client 1h
                timeout server 1h
                bind {address} {tls}
                server broker {upstream}\n"
        );
        let (file, log) = (folder.join("haproxy.cfg"), folder.join("log"));
        fs::write(&file, config)?;
        Self::version()?;
        let mut command = Command::new("haproxy");
        command.args(["-db", "-f"]).arg(file);
        let mut process = Process::start(command.stderr(File::create(&log)?));
        wait_until("HAProxy to listen", || {
            process.has_ended() || TcpStream::connect(&address).is_ok()
        });
        let ended = process.has_ended();
        ensure!(!ended, "HAProxy ended: {}", fs::read_to_string(log)?);
        Ok(Self {
            _lifeline: process.lifeline(),
            process,
            address,
        })
    }

    pub fn version() -> anyhow::Result<String> {
        let output = Command::new("haproxy").arg("-v").output();
        let output = output.context("cannot run haproxy")?.stdout;
        let version = str::from_utf8(&output)?.split(' ').nth(2);
        Ok(version.unwrap_or_default().to_owned())
    }

    pub fn gauge(&self) -> Gauge {
        Gauge(self.process.0.id())
    }
}
