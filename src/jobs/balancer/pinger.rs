//! Pings the proxy through one address of its balancer, and tells the core when that fails.

use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::base::Moment;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tracing::info;

use crate::clock::Clock;
use crate::net::echo::{FAREWELL, GREETING, PING};
use crate::net::within;
use crate::observe::Observers;

const INTERVAL: Duration = Duration::from_millis(250);
/// After this many intervals with no echo, no silence counts. A hang is so noticed within a second,
/// which is the least that a producer can be short of `abort_silent_after` when the hang begins.
const SLOW_INTERVALS: u32 = 2;
/// After this many more, the balancer counts as lost.
const HUNG_INTERVALS: u32 = 6;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A balancer that has just started takes clients at once, so the first attempts come quickly. The
/// later ones come as seldom as health checks do, because the address may never lead to a proxy.
const QUICK_ATTEMPTS: u32 = 60;
const LONG_PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// The address has never led to a proxy, for this cause.
    NotYet(String),
    Connected,
    Lost,
}

pub(super) struct Pinger {
    address: SocketAddr,
    core: Arc<Core>,
    observers: Arc<Observers>,
    clock: Clock,
    reach: Mutex<Reach>,
}

/// Counts a balancer as down until this is dropped.
struct Outage<'a> {
    pinger: &'a Pinger,
    since: Moment,
}

impl<'a> Outage<'a> {
    fn begin(pinger: &'a Pinger, since: Moment) -> Self {
        pinger.core.stalls().balancer().note_down(since);
        Self { pinger, since }
    }
}

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        let balancer = self.pinger.core.stalls().balancer();
        balancer.note_up(self.since, self.pinger.clock.now());
    }
}

impl Pinger {
    pub fn new(
        address: SocketAddr,
        core: Arc<Core>,
        observers: Arc<Observers>,
        clock: Clock,
    ) -> Self {
        Self {
            address,
            core,
            observers,
            clock,
            reach: Mutex::new(Reach::NotYet("no answer yet".to_owned())),
        }
    }

    pub fn reach(&self) -> Reach {
        self.reach.lock().clone()
    }

    pub async fn run(&self) {
        let mut stream = self.connect_first().await;
        loop {
            *self.reach.lock() = Reach::Connected;
            if let Some(next) = self.ping(&mut stream).await {
                stream = next;
            }
        }
    }

    async fn connect_first(&self) -> TcpStream {
        let mut quick_attempts = 0..QUICK_ATTEMPTS;
        loop {
            match connect(self.address).await {
                Ok(stream) => return stream,
                Err(cause) => *self.reach.lock() = Reach::NotYet(cause.to_string()),
            }
            sleep(quick_attempts.next().map_or(LONG_PAUSE, |_| INTERVAL)).await;
        }
    }

    /// Pings once, and sees any failure through to its end. Gives a new connection if `stream` is
    /// of no more use.
    async fn ping(&self, stream: &mut TcpStream) -> Option<TcpStream> {
        let answered_at = self.clock.now();
        // A close or a farewell ends the pause.
        let has_news = timeout(INTERVAL, stream.peek(&mut [0])).await.is_ok();
        let mut exchange = pin!(async {
            if !has_news {
                stream.write_u8(PING).await?;
            }
            match stream.read_u8().await? {
                PING => Ok(None),
                // The replica at the other end is stopping, and another may take its place.
                FAREWELL => connect(self.address).await.map(Some),
                _ => Err(not_a_proxy()),
            }
        });
        let mut answer = for_intervals(SLOW_INTERVALS, exchange.as_mut()).await;
        if let Some(Ok(next)) = answer {
            return next;
        }

        let _outage = Outage::begin(self, answered_at);
        if answer.is_none() {
            answer = for_intervals(HUNG_INTERVALS, exchange.as_mut()).await;
        }
        match answer {
            Some(Ok(next)) => next,
            Some(Err(cause)) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                self.note_loss(answered_at, "the connection was closed");
                Some(self.reconnect().await)
            }
            Some(Err(cause)) => {
                self.note_loss(answered_at, &cause.to_string());
                Some(self.reconnect().await)
            }
            None => {
                self.note_loss(answered_at, "the connection hangs");
                let replacement = tokio::select! {
                    _ = exchange => None,
                    next = self.reconnect() => Some(next),
                };
                // The closes that a hung balancer held back arrive when it wakes or is killed.
                let now = self.clock.now();
                self.core.stalls().balancer().note_loss(now, now);
                match replacement {
                    None => Some(self.reconnect().await),
                    next => next,
                }
            }
        }
    }

    fn note_loss(&self, since: Moment, why: &str) {
        let (address, balancer) = (self.address, self.core.stalls().balancer());
        balancer.note_loss(since, self.clock.now());
        *self.reach.lock() = Reach::Lost;
        let event = "balancer_lost";
        if self.observers.log.allows_failure((event, address)) {
            info!(event, %address, why, "lost the connection to the proxy's own address");
        }
    }

    async fn reconnect(&self) -> TcpStream {
        loop {
            match connect(self.address).await {
                Ok(stream) => return stream,
                Err(_) => sleep(INTERVAL).await,
            }
        }
    }
}

/// Waits for `work` for so many intervals. A stall of the proxy itself uses up only one of them,
/// so it is not taken for the balancer's.
async fn for_intervals<T>(count: u32, mut work: Pin<&mut impl Future<Output = T>>) -> Option<T> {
    for _ in 0..count {
        if let Ok(done) = timeout(INTERVAL, work.as_mut()).await {
            return Some(done);
        }
    }
    None
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let greeting = async {
        let (mut stream, mut echo) = (TcpStream::connect(address).await?, [0; GREETING.len()]);
        stream.write_all(&GREETING).await?;
        stream.read_exact(&mut echo).await?;
        match echo {
            GREETING => Ok(stream),
            _ => Err(not_a_proxy()),
        }
    };
    within(CONNECT_TIMEOUT, greeting).await
}

fn not_a_proxy() -> io::Error {
    io::Error::other("what answers there is not fencepost")
}
