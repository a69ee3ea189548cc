//! Keeps a connection to the proxy's own advertised address, to notice when a balancer there
//! restarts or hangs. Its clients would otherwise seem to have crashed or frozen.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::base::{HostPort, Moment};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{info, warn};

use crate::clock::Clock;
use crate::net::{ECHO_GREETING, within};
use crate::observe::{Observers, Severity};
use crate::supervisor::Jobs;

const RESOLVE_INTERVAL: Duration = Duration::from_secs(10);
/// A balancer's name may have an address for each of its nodes.
const MAX_ADDRESSES: usize = 16;
const PING_INTERVAL: Duration = Duration::from_millis(500);
const ECHO_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// The longest pause between attempts on an address that has never led back to a proxy.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct BalancerWatch {
    pub core: Arc<Core>,
    pub observers: Arc<Observers>,
    pub clock: Clock,
    pub advertised: HostPort,
    /// The address of the bootstrap port.
    pub listening: SocketAddr,
}

/// Counts a balancer as down until this is dropped.
struct Outage<'a> {
    watch: &'a BalancerWatch,
    since: Moment,
}

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        let balancer = self.watch.core.stalls().balancer();
        balancer.note_up(self.since, self.watch.clock.now());
    }
}

impl BalancerWatch {
    /// Watches each address of the advertised name, while the policy has any abort trigger.
    pub async fn run(self, jobs: Jobs) {
        let (watch, mut watched) = (Arc::new(self), HashMap::<SocketAddr, DropGuard>::new());
        loop {
            let may_abort = watch
                .core
                .policy()
                .get()
                .all_rules()
                .any(|rule| rule.may_abort());
            let HostPort { host, port } = &watch.advertised;
            if !may_abort {
                watched.clear();
                watch.observers.health.clear("aborting_behind_balancer");
            } else if let Ok(found) = lookup_host((host.as_str(), *port)).await {
                let found: Vec<_> = found
                    .filter(|address| !watch.is_own(*address))
                    .take(MAX_ADDRESSES)
                    .collect();
                watched.retain(|address, _| found.contains(address));
                for address in found {
                    watched.entry(address).or_insert_with(|| {
                        let (stop, following) =
                            (CancellationToken::new(), Arc::clone(&watch).follow(address));
                        let following = stop.clone().run_until_cancelled_owned(following);
                        jobs.spawn("watching a balancer", async {
                            following.await.unwrap_or_default()
                        });
                        stop.drop_guard()
                    });
                }
            }
            sleep(RESOLVE_INTERVAL).await;
        }
    }

    /// Whether the address is the proxy's port on this machine, with no balancer between.
    fn is_own(&self, address: SocketAddr) -> bool {
        address.port() == self.listening.port() && UdpSocket::bind((address.ip(), 0)).is_ok()
    }

    async fn follow(self: Arc<Self>, address: SocketAddr) {
        let mut stream = self.connect_first(address).await;
        loop {
            let (since, cause) = self.ping_until_lost(&mut stream).await;
            let balancer = self.core.stalls().balancer();
            balancer.note_loss(since, self.clock.now());
            balancer.note_down(since);
            let _outage = Outage {
                watch: &self,
                since,
            };
            if self
                .observers
                .log
                .allows_failure(("balancer_lost", address))
            {
                let (why, message) = (
                    cause.to_string(),
                    "lost the connection to the proxy's own address",
                );
                info!(event = "balancer_lost", %address, why, "{message}");
            }
            stream = loop {
                match connect(address).await {
                    Ok(stream) => break stream,
                    Err(_) => sleep(FIRST_PAUSE).await,
                }
            };
        }
    }

    /// A balancer may take a while to find a proxy that has just started, so only a lasting failure
    /// is reported.
    async fn connect_first(&self, address: SocketAddr) -> TcpStream {
        let (mut pause, event) = (FIRST_PAUSE, "aborting_behind_balancer");
        loop {
            let cause = match connect(address).await {
                Ok(stream) => {
                    self.observers.health.clear(event);
                    return stream;
                }
                Err(cause) => cause,
            };
            sleep(pause).await;
            if pause < LONGEST_PAUSE && pause * 2 >= LONGEST_PAUSE {
                let why = format!(
                    "the proxy cannot reach itself at {address} ({cause}), so it may take the \
                    restart of a balancer there for its producers' crash"
                );
                let fix = "let the proxy connect to its advertised address. Otherwise, if a \
                    balancer there ends TCP connections, turn abort_disconnected_after off";
                warn!(event, why, fix, "cannot watch the balancer");
                self.observers
                    .health
                    .raise(Severity::Notice, event, why, fix);
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Gives the earliest time at which the balancer may have failed, and the error.
    async fn ping_until_lost(&self, stream: &mut TcpStream) -> (Moment, io::Error) {
        loop {
            let answered_at = self.clock.now();
            tokio::select! {
                () = sleep(PING_INTERVAL) => {}
                read = stream.read_u8() => {
                    return (self.clock.now(), read.err().unwrap_or(io::ErrorKind::InvalidData.into()));
                }
            }
            if let Err(cause) = ping(stream).await {
                return (answered_at, cause);
            }
        }
    }
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let mut stream = within(ECHO_TIMEOUT, TcpStream::connect(address)).await?;
    ping(&mut stream).await?;
    Ok(stream)
}

async fn ping(stream: &mut TcpStream) -> io::Result<()> {
    let mut echo = [0; ECHO_GREETING.len()];
    stream.write_all(&ECHO_GREETING).await?;
    within(ECHO_TIMEOUT, stream.read_exact(&mut echo)).await?;
    match echo == ECHO_GREETING {
        true => Ok(()),
        false => Err(io::Error::other("what answers there is not fencepost")),
    }
}
