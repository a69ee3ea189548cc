//! Answers the proxies that watch their own advertised address. Their connections are no clients,
//! so they count against no limit on clients, and a shutdown does not wait for them.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fencepost_core::base::Quota;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::balancers::BalancedConnection;
use crate::net::echo::{Answerer, FAREWELL, GREETING, PING, WHO};
use crate::net::proxy_protocol::BalancerProcess;
use crate::net::within;

/// Each replica has a connection through each node of its balancer, which deals them out.
const MAX_CONNECTIONS: usize = 256;
/// A proxy pings several times a second, unless it is stalled.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Echoes {
    /// The echoes run beside the jobs, so that a busy relay thread does not look like a hung
    /// balancer.
    runtime: Handle,
    connections: Arc<Quota>,
    closing: CancellationToken,
    run: u64,
    has_topic: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
}

impl Echoes {
    /// The echoes run on the caller's runtime, until `closing` is cancelled.
    pub(super) fn new(closing: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            runtime: Handle::current(),
            connections: Quota::new(MAX_CONNECTIONS),
            closing,
            run: RandomState::new().hash_one(()),
            has_topic: OnceLock::new(),
        })
    }

    /// The number by which this proxy knows its own answers.
    pub fn run(&self) -> u64 {
        self.run
    }

    /// Makes each answer say whether this replica has the state topic. Only the first call counts.
    pub fn report_topic(&self, has_topic: impl Fn() -> bool + Send + Sync + 'static) {
        self.has_topic.get_or_init(|| Box::new(has_topic));
    }

    /// Takes over a connection whose next bytes are the greeting. While `balanced` is kept, it
    /// shows that the balancer has not dropped all of its connections.
    pub(super) fn answer(
        self: &Arc<Self>,
        stream: TcpStream,
        mut balanced: Option<Box<BalancedConnection>>,
    ) {
        let mut process = BalancerProcess::UNNAMED;
        if let Some(balanced) = &mut balanced {
            balanced.mark_as_echo();
            process = balanced.process();
        }
        let (Some(counted), Ok(stream)) = (self.connections.try_reserve(1), stream.into_std())
        else {
            return;
        };
        let echoes = Arc::clone(self);
        self.runtime.spawn(async move {
            let _kept = (counted, balanced);
            let mut stream = TcpStream::from_std(stream)?;
            let echoing = echoes.echo(&mut stream, process);
            match echoes.closing.run_until_cancelled(echoing).await {
                Some(ended) => ended,
                None => stream.try_write(&[FAREWELL]).map(drop),
            }
        });
    }

    async fn echo(&self, stream: &mut TcpStream, process: BalancerProcess) -> io::Result<()> {
        stream.read_exact(&mut [0; GREETING.len()]).await?;
        stream.write_all(&GREETING).await?;
        loop {
            let answer = match within(IDLE_TIMEOUT, stream.read_u8()).await? {
                PING => vec![PING],
                WHO => self.answerer(process).to_bytes(),
                _ => return Ok(()),
            };
            within(IDLE_TIMEOUT, stream.write_all(&answer)).await?;
        }
    }

    fn answerer(&self, process: BalancerProcess) -> Answerer {
        Answerer {
            run: self.run,
            process,
            has_topic: self.has_topic.get().is_some_and(|has_topic| has_topic()),
        }
    }
}
