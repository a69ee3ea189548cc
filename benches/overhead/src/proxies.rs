//! fencepost, as the benchmark runs it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use testbed::{Certificate, Launch, Proxy};

use crate::bench::Bench;

/// How the ids of the benchmark's own clients begin.
pub const PREFIX: &str = "fencepost-bench";
pub const RECOMMENDED: &str = include_str!("../../../policies/recommended.toml");
const START: Duration = Duration::from_secs(30);

/// The recommended policy, with budgets that the benchmark's clients stay within. Their rule comes after `others` that
/// do not match.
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
    let recommended = RECOMMENDED
        .replace("version = 1", "")
        .replace("20000/h", "1000000000/h");
    format!(
        "{recommended}
        {others}
        [[rule]]
        name = 'bench'
        match.transactional_id = '{prefix}-*'
        producer_id_rate = ['1000000/s', '1000000000/h']"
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
