//! The running proxy: puts the parts together, waits for the cluster, and follows its brokers.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::clock::Clock;
use crate::cluster::{Aborter, Discovery, Topology};
use crate::config::Settings;
use crate::domain::HostPort;
use crate::hygiene::Ledger;
use crate::policy::{Diagnostic, Policy};
use crate::relay::{NodePorts, PortError, Relay, Route, reserve_port};
use crate::report::Reporter;
use crate::report::admin::Admin;
use crate::report::log::Log;

/// Clients' own traffic tells of a new broker at once. This is for a proxy that has no clients.
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const TIDY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error("cannot listen on {address} (--{flag}): {cause}")]
    Listen {
        flag: &'static str,
        address: HostPort,
        cause: io::Error,
    },
    #[error(transparent)]
    NodePort(#[from] PortError),
    #[error("cannot start: {0}")]
    Runtime(#[from] io::Error),
}

/// Serves until SIGINT or SIGTERM.
pub fn run(
    settings: Settings,
    policy: Policy,
    warnings: &[Diagnostic],
) -> Result<(), ServiceError> {
    // The usual soft limit of 1024 would end at 500 connections.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let log = Log::start(settings.log_format);
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tokio::select! {
            failed = serve(&settings, policy, warnings, &log) => return failed,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!(event = "stopped", "stopped by a signal");
        Ok(())
    });
    // A name lookup that hangs must not hold the exit up.
    runtime.shutdown_background();
    served
}

async fn serve(
    settings: &Settings,
    policy: Policy,
    warnings: &[Diagnostic],
    log: &Log,
) -> Result<(), ServiceError> {
    let (listen, admin) = (&settings.listen, &settings.admin);
    let admin_port = TcpListener::bind((admin.host.as_str(), admin.port)).await;
    let admin_port = admin_port.map_err(cannot_listen("admin", admin))?;
    let (bootstrap, address) = reserve(listen).map_err(cannot_listen("listen", listen))?;
    announce(settings, &policy, warnings);

    let (clock, reporter) = (Clock::start(), Arc::<Reporter>::default());
    let ledger = Arc::new(Ledger::new(policy, settings.limits.max_tracked_ids));
    let topology = Arc::new(Topology::new(settings.upstream.clone()));
    let admin = Admin {
        reporter: Arc::clone(&reporter),
        ledger: Arc::clone(&ledger),
        dropped_log_lines: log.dropped.clone(),
    };
    tokio::spawn(axum::serve(admin_port, admin.routes()).into_future());
    tokio::spawn(tidy(Arc::clone(&ledger), clock));
    let aborter = Aborter::new(ledger.clone(), topology.clone(), reporter.clone(), clock);
    tokio::spawn(aborter.run());
    let mut discovery = Discovery::new(topology.clone(), reporter.clone());
    let relay = Arc::new(Relay {
        ledger,
        topology,
        reporter,
        clock,
        limits: settings.limits,
        ports: NodePorts::new(address, settings.first_node, settings.advertise.clone()),
    });

    let brokers = discovery.brokers().await;
    discovery.learn_ids(&brokers, &relay.ledger, clock).await;
    for (node, _) in brokers {
        if let Err(Some(error)) = relay.open_port(node) {
            return Err(error.into());
        }
    }
    let listening = relay.listen(bootstrap, Route::Bootstrap);
    listening.map_err(cannot_listen("listen", listen))?;
    let advertised = HostPort {
        host: settings.advertise.clone(),
        port: listen.port,
    };
    loop {
        relay.reporter.ready(&advertised);
        sleep(REFRESH_INTERVAL).await;
        let brokers = discovery.brokers().await;
        for (node, _) in &brokers {
            relay.serve_node(*node);
        }
        discovery.learn_ids(&brokers, &relay.ledger, clock).await;
    }
}

fn reserve(listen: &HostPort) -> io::Result<(TcpSocket, SocketAddr)> {
    let addresses = (listen.host.as_str(), listen.port).to_socket_addrs()?;
    // For a name with both kinds of address, such as localhost, Java clients try only IPv4.
    let address = addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or(io::ErrorKind::AddrNotAvailable)?;
    Ok((reserve_port(address)?, address))
}

fn cannot_listen(flag: &'static str, address: &HostPort) -> impl FnOnce(io::Error) -> ServiceError {
    let address = address.clone();
    move |cause| ServiceError::Listen {
        flag,
        address,
        cause,
    }
}

fn announce(settings: &Settings, policy: &Policy, warnings: &[Diagnostic]) {
    let source = settings.policy.as_ref();
    info!(
        event = "started",
        version = env!("CARGO_PKG_VERSION"),
        admin = %settings.admin,
        policy = source.map_or("built-in".into(), |path| path.display().to_string()),
        rules = policy.rules().len(),
        default_mode = policy.default_rule().mode.name(),
        "started"
    );
    for warning in warnings {
        let (at, why) = (&*warning.location, &*warning.cause);
        warn!(
            event = "policy_warning",
            at, why, "the policy may not do what is meant"
        );
    }
    if policy.rules().iter().any(|rule| rule.may_abort()) {
        let message = "aborts are on, and assume that each producer uses this one proxy alone";
        warn!(event = "assuming_alone", "{message}");
    }
}

async fn tidy(ledger: Arc<Ledger>, clock: Clock) {
    loop {
        sleep(TIDY_INTERVAL).await;
        let ledger = Arc::clone(&ledger);
        let _ = spawn_blocking(move || ledger.tidy(clock.now())).await;
    }
}
