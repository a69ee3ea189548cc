//! The CPU that the heartbeats of idle producers take, under the recommended policy.

use std::net::Ipv4Addr;
use std::thread::sleep;
use std::time::Duration;

use anyhow::ensure;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use testbed::Launch;
use tokio::time::{Instant, sleep_until};

use super::memory;
use crate::bench::Bench;
use crate::case::SMALL;
use crate::figure::{Figure, Measure};
use crate::gauge::Gauge;
use crate::proxies::{self, PREFIX, RECOMMENDED};
use crate::stub::{Broker, CLIENTS, CONNECTING_AT_ONCE, Client, Producer, Subscription};

const SUITE: &str = "heartbeats";
/// This follows from that policy's `abort_silent_after`.
const INTERVAL: Duration = Duration::from_secs(6);
/// So many starts are within that policy's budget for one address.
const PRODUCERS_PER_SOURCE: usize = 10;
const FIRST_SOURCE: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);
const IDLE: Measure = Measure::new("CPU", "% of a core").with_target(5.0, 2.5);
const OPEN: Measure = Measure {
    name: "CPU with every transaction open",
    ..IDLE
};

pub fn run(bench: &mut Bench) -> anyhow::Result<()> {
    let count = memory::idle_connections(bench);
    let case = format!("idle x{count}");
    if !bench.wants(SUITE, &case) {
        return Ok(());
    }
    eprintln!("{SUITE} {case}");
    let broker = Broker::start(None)?;
    let launch = Launch::new(&bench.options.fencepost, &broker.address);
    let launch = launch.file("policy.toml", RECOMMENDED);
    let proxy = proxies::start(launch.flags(&["--policy", "policy.toml", "--audit", "/dev/null"]))?;
    let (gauge, address) = (Gauge(proxy.pid()), proxy.address(0));
    let starts = stream::iter(0..count).map(|number| start(&address, number));
    let producers: Vec<_> = CLIENTS.block_on(starts.buffered(CONNECTING_AT_ONCE).try_collect())?;
    memory::settle(bench, count);

    let length = 40 * bench.turn();
    let without = cpu_share(gauge, length, || {
        sleep(length);
        Ok(())
    })?;
    let mut pushers = CLIENTS.block_on(try_join_all(producers.into_iter().map(subscribe)))?;
    let intervals = length.div_duration_f64(INTERVAL).ceil() as u32;
    let with = cpu_share(gauge, INTERVAL * intervals, || {
        push(&mut pushers, intervals, false)
    })?;
    push(&mut pushers, 1, true)?;
    let open = cpu_share(gauge, INTERVAL * intervals, || {
        push(&mut pushers, intervals, false)
    })?;

    let still_open = proxy.metric("fencepost_open_transactions", "");
    ensure!(still_open == count as f64, "only {still_open} are open");
    let spared = proxy.events("spared");
    ensure!(spared.is_empty(), "a push was no heartbeat: {}", spared[0]);
    let values = [("no heartbeats", without), ("heartbeats", with)];
    bench.record(Figure::single((SUITE, &case), IDLE, &values));
    bench.record(Figure::single(
        (SUITE, &case),
        OPEN,
        &[("heartbeats", open)],
    ));
    proxies::ensure_all_passed(&proxy)
}

/// Gives a producer that has committed twice, which is proof that it may be aborted.
async fn start(address: &str, number: usize) -> anyhow::Result<(Client, Producer)> {
    let id = format!("{PREFIX}-idle-{number}");
    let source = FIRST_SOURCE.to_bits() + u32::try_from(number / PRODUCERS_PER_SOURCE)?;
    let mut client = Client::connect_from(source.into(), address, id.clone()).await?;
    let mut producer = client.init(id).await?;
    for _ in 0..2 {
        client.produce(&producer, SMALL).await?;
        client.commit(&mut producer).await?;
    }
    Ok((client, producer))
}

struct Pusher {
    client: Client,
    producer: Producer,
    subscription: Subscription,
}

async fn subscribe((mut client, producer): (Client, Producer)) -> anyhow::Result<Pusher> {
    let subscription = client.subscribe(&producer).await?;
    let interval = subscription.interval;
    ensure!(interval == INTERVAL, "the interval is {interval:?}");
    Ok(Pusher {
        client,
        producer,
        subscription,
    })
}

/// Has each producer push once in each of so many intervals. The pushes are spread evenly.
fn push(pushers: &mut [Pusher], intervals: u32, also_writes: bool) -> anyhow::Result<()> {
    let (began, gap) = (Instant::now(), INTERVAL / pushers.len() as u32);
    let each = async |(number, pusher): (u32, &mut Pusher)| {
        for interval in 0..intervals {
            sleep_until(began + INTERVAL * interval + gap * number).await;
            if also_writes {
                pusher.client.produce(&pusher.producer, SMALL).await?;
            }
            pusher.client.push(&pusher.subscription).await?;
        }
        anyhow::Ok(())
    };
    CLIENTS.block_on(try_join_all((1..).zip(pushers).map(each)))?;
    Ok(())
}

/// The percentage of a core that the proxy takes for `work`, which is to last for `length`. Work that
/// falls behind therefore seems no cheaper.
fn cpu_share(
    gauge: Gauge,
    length: Duration,
    work: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<f64> {
    let spent = gauge.cpu()?;
    work()?;
    Ok((gauge.cpu()? - spent).div_duration_f64(length) * 100.0)
}
