//! A well-behaved client, which must not notice what others do to the proxy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::runtime::Builder;
use tokio::time::timeout;

use crate::case::{MEDIUM, SMALL};
use crate::proxies::PREFIX;
use crate::stub::{Client, Producer};

const INTERVAL: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Bystander {
    runtime: tokio::runtime::Runtime,
    client: Client,
    producer: Producer,
}

impl Bystander {
    pub fn connect(address: &str) -> anyhow::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let id = format!("{PREFIX}-bystander");
        let mut client = runtime.block_on(Client::connect(address, None, id.clone()))?;
        let producer = runtime.block_on(client.init(id))?;
        Ok(Self {
            runtime,
            client,
            producer,
        })
    }

    /// Commits a transaction and fetches 40 times a second for as long as `meanwhile` runs. Also
    /// gives how long each took, in milliseconds from when it was due.
    pub fn during<T>(
        &mut self,
        meanwhile: impl FnOnce() -> anyhow::Result<T>,
    ) -> anyhow::Result<(T, Vec<f64>)> {
        let done = AtomicBool::new(false);
        let (result, latencies) = thread::scope(|scope| {
            let worker = scope.spawn(|| self.work(&done));
            let result = meanwhile();
            done.store(true, Ordering::Relaxed);
            (result, worker.join().expect("the bystander panicked"))
        });
        let latencies = latencies.context("the bystander was hurt")?;
        Ok((result?, latencies))
    }

    fn work(&mut self, done: &AtomicBool) -> anyhow::Result<Vec<f64>> {
        let (client, producer) = (&mut self.client, &mut self.producer);
        let (mut due, mut latencies) = (Instant::now(), Vec::new());
        while latencies.is_empty() || !done.load(Ordering::Relaxed) {
            due += INTERVAL;
            sleep(due.saturating_duration_since(Instant::now()));
            let round = async {
                client.produce(producer, SMALL).await?;
                client.commit(producer).await?;
                client.send(&client.fetch_frame(4 * MEDIUM)?, 0).await?;
                anyhow::Ok(client.skip_response().await?)
            };
            (self.runtime).block_on(async { timeout(PATIENCE, round).await })??;
            latencies.push(due.elapsed().as_secs_f64() * 1e3);
        }
        Ok(latencies)
    }
}
