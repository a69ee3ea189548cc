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
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::clock::Clock;
use crate::net::echo::{Echo, FAREWELL, PING, not_a_proxy};
use crate::observe::Observers;

pub(super) const INTERVAL: Duration = Duration::from_millis(250);
/// After this many intervals with no echo, no silence counts. A hang is so noticed within a second,
/// which is the least that a producer can be short of `abort_silent_after` when the hang begins.
const SLOW_INTERVALS: u32 = 2;
/// After this many more, the balancer counts as lost.
const HUNG_INTERVALS: u32 = 6;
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

    pub fn set_reach(&self, reach: Reach) {
        *self.reach.lock() = reach;
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn connect_first(&self) -> Echo {
        let mut quick_attempts = 0..QUICK_ATTEMPTS;
        loop {
            match Echo::connect(self.address).await {
                Ok(echo) => return echo,
                Err(cause) => self.set_reach(Reach::NotYet(cause.to_string())),
            }
            sleep(quick_attempts.next().map_or(LONG_PAUSE, |_| INTERVAL)).await;
        }
    }

    /// Pings on a connection until it fails, and then gives a new one. Once `released` is cancelled,
    /// it ends after one more ping, so that no loss from before then goes unnoticed.
    pub async fn follow(&self, mut stream: TcpStream, released: CancellationToken) -> Option<Echo> {
        loop {
            let is_last = released.is_cancelled();
            let next = self.ping(&mut stream).await;
            if next.is_some() || is_last {
                return next;
            }
        }
    }

    /// Pings once, and sees any failure through to its end. Gives a new connection if `stream` is
    /// of no more use.
    async fn ping(&self, stream: &mut TcpStream) -> Option<Echo> {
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
                FAREWELL => Echo::connect(self.address).await.map(Some),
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
        self.set_reach(Reach::Lost);
        let event = "balancer_lost";
        if self.observers.log.allows_failure((event, address)) {
            info!(event, %address, why, "lost the connection to the proxy's own address");
        }
    }

    async fn reconnect(&self) -> Echo {
        loop {
            match Echo::connect(self.address).await {
                Ok(echo) => return echo,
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
