//! Answers the proxies that watch their own advertised address. Their connections are no clients,
//! so they count against no limit on clients, and a shutdown does not wait for them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Quota;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::balancers::BalancedConnection;
use crate::net::echo::{FAREWELL, GREETING, PING};
use crate::net::within;

/// Each replica has a connection through each node of its balancer, which deals them out.
const MAX_CONNECTIONS: usize = 256;
/// A proxy pings several times a second, unless it is stalled.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Echoes {
    /// The echoes run beside the jobs, so that a busy relay thread does not look like a hung
    /// balancer.
    runtime: Handle,
    connections: Arc<Quota>,
    closing: CancellationToken,
}

impl Echoes {
    /// The echoes run on the caller's runtime, until `closing` is cancelled.
    pub fn new(closing: CancellationToken) -> Self {
        Self {
            runtime: Handle::current(),
            connections: Quota::new(MAX_CONNECTIONS),
            closing,
        }
    }

    /// Takes over a connection whose next bytes are the greeting. While `balanced` is kept, it
    /// shows that the balancer has not dropped all of its connections.
    pub fn answer(&self, stream: TcpStream, balanced: Option<Box<BalancedConnection>>) {
        let (Some(counted), Ok(stream)) = (self.connections.try_reserve(1), stream.into_std())
        else {
            return;
        };
        let closing = self.closing.clone();
        self.runtime.spawn(async move {
            let _kept = (counted, balanced);
            let mut stream = TcpStream::from_std(stream)?;
            match closing.run_until_cancelled(echo(&mut stream)).await {
                Some(ended) => ended,
                None => stream.try_write(&[FAREWELL]).map(drop),
            }
        });
    }
}

async fn echo(stream: &mut TcpStream) -> io::Result<()> {
    stream.read_exact(&mut [0; GREETING.len()]).await?;
    stream.write_all(&GREETING).await?;
    while within(IDLE_TIMEOUT, stream.read_u8()).await? == PING {
        within(IDLE_TIMEOUT, stream.write_u8(PING)).await?;
    }
    Ok(())
}
