//! Many connections that each have one request in flight.

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_rustls::TlsConnector;

use super::{CLIENTS, Client, Producer};
use crate::case::{SMALL, Work};
use crate::compare::{Load, Tally};
use crate::proxies::PREFIX;

/// Within any listener's backlog.
pub const CONNECTING_AT_ONCE: usize = 64;

#[derive(Clone, Copy)]
pub enum Task {
    /// With the size of a request or a response.
    Do(Work, usize),
    /// InitProducerId, for which a rule must be found.
    Start,
}

pub struct Crowd {
    /// Each with its own client id and transactional id.
    pub members: Vec<(Client, Producer)>,
    pub task: Task,
}

impl Crowd {
    /// Each member has committed a transaction.
    pub fn connect(
        address: &str,
        tls: Option<&TlsConnector>,
        (name, count): (&str, usize),
        task: Task,
    ) -> anyhow::Result<Self> {
        let member = async |n: usize| {
            let id = format!("{PREFIX}-{name}-{n}");
            let mut client = Client::connect(address, tls, id.clone()).await?;
            let mut producer = client.init(id).await?;
            client.produce(&producer, SMALL).await?;
            client.commit(&mut producer).await?;
            anyhow::Ok((client, producer))
        };
        let members = stream::iter(0..count).map(member);
        let members = CLIENTS.block_on(members.buffered(CONNECTING_AT_ONCE).try_collect())?;
        Ok(Self { members, task })
    }
}

/// Gives how many operations it did.
async fn work(
    (client, producer): &mut (Client, Producer),
    task: Task,
    end: Instant,
) -> anyhow::Result<usize> {
    let (frame, len) = match task {
        Task::Do(Work::Fetch, len) => (client.fetch_frame(len)?, 0),
        Task::Do(_, len) => (client.produce_head(producer, len)?, len),
        Task::Start => (client.init_frame(&client.name)?, 0),
    };
    let mut operations = 0;
    while Instant::now() < end {
        if let Task::Do(Work::Transact, _) = task {
            client.produce(producer, len).await?;
            client.commit(producer).await?;
        } else {
            client.send(&frame, len).await?;
            client.skip_response().await?;
        }
        operations += 1;
    }
    Ok(operations)
}

impl Load for Crowd {
    fn run(&mut self, rate: Option<f64>, length: Duration) -> anyhow::Result<Tally> {
        ensure!(rate.is_none(), "these clients keep no rate");
        for (client, _) in &mut self.members {
            (client.requests, client.bytes) = (0, 0);
        }
        let start = Instant::now();
        let members = self.members.iter_mut();
        let all = try_join_all(members.map(|it| work(it, self.task, start + length)));
        let operations: usize = CLIENTS.block_on(all)?.iter().sum();
        let clients = || self.members.iter().map(|(client, _)| client);
        Ok(Tally {
            took: start.elapsed(),
            operations: operations as f64,
            requests: clients().map(|it| it.requests as f64).sum(),
            bytes: clients().map(|it| it.bytes as f64).sum(),
            ..Tally::default()
        })
    }
}

/// A transaction that was left open would have the proxy ask about it, in another case's time.
impl Drop for Crowd {
    fn drop(&mut self) {
        for (client, producer) in &mut self.members {
            let _ = CLIENTS.block_on(client.commit(producer));
        }
    }
}
