//! The running proxy: puts the parts together, waits for the cluster, and follows its brokers.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;
use tracing::{info, warn};

use crate::clock::Clock;
use crate::cluster::{Aborter, Client, ClientError, Topology};
use crate::config::Settings;
use crate::domain::{HostPort, NodeId};
use crate::hygiene::Ledger;
use crate::policy::{Diagnostic, Policy};
use crate::relay::{NodePorts, PortError, Relay, Route, reserve_port};
use crate::report::Reporter;
use crate::report::admin::Admin;
use crate::report::log::Log;

/// Clients' own traffic tells of a new broker at once. This is for a proxy that has no clients.
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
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
    let relay = Arc::new(Relay {
        ledger,
        topology,
        reporter,
        clock,
        limits: settings.limits,
        ports: NodePorts::new(address, settings.first_node, settings.advertise.clone()),
    });

    let mut client = None;
    let brokers = await_brokers(&relay, &mut client).await;
    learn_ids(&relay, &brokers).await;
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
        for (node, own) in await_brokers(&relay, &mut client).await {
            relay.advertise(node, own);
        }
    }
}

fn reserve(listen: &HostPort) -> io::Result<(TcpSocket, SocketAddr)> {
    let mut addresses = (listen.host.as_str(), listen.port).to_socket_addrs()?;
    let address = addresses.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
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

/// Asks until a broker names the others. Each cause of failure is reported once.
async fn await_brokers(relay: &Relay, client: &mut Option<Client>) -> Vec<(NodeId, HostPort)> {
    // One broker closing our connection says nothing of the cluster.
    if let Some(connected) = client
        && let Ok(brokers) = connected.brokers().await
    {
        relay.topology.refresh(&brokers);
        return brokers;
    }
    let mut reported = String::new();
    loop {
        match discover(&relay.topology).await {
            Ok((connected, brokers)) => {
                *client = Some(connected);
                return brokers;
            }
            Err(why) if why != reported => {
                relay.reporter.not_ready(&why);
                reported = why;
            }
            Err(_) => {}
        }
        sleep(RETRY_INTERVAL).await;
    }
}

async fn discover(topology: &Topology) -> Result<(Client, Vec<(NodeId, HostPort)>), String> {
    let asked = async {
        Client::connect_any(topology.any_broker())
            .await?
            .brokers()
            .await
    };
    let brokers = asked.await.map_err(|error| error.to_string())?;
    topology.refresh(&brokers);
    // Clients are relayed to the addresses that brokers advertise, not to those of --upstream.
    let advertised = brokers.iter().map(|(_, own)| own.clone()).collect();
    match Client::connect_any(advertised).await {
        Ok(client) => Ok((client, brokers)),
        Err(error) => Err(format!(
            "no broker answers at its advertised address: {error}"
        )),
    }
}

/// So that a producer that restarts with an id from before the proxy spends no budget.
async fn learn_ids(relay: &Relay, brokers: &[(NodeId, HostPort)]) {
    let mut listings = JoinSet::new();
    for (_, address) in brokers.iter().cloned() {
        let (ledger, clock) = (Arc::clone(&relay.ledger), relay.clock);
        listings.spawn(async move {
            let ids = Client::connect(address).await?.transactional_ids().await?;
            ids.iter().for_each(|id| ledger.learn_id(id, clock.now()));
            Ok::<(), ClientError>(())
        });
    }
    for error in listings
        .join_all()
        .await
        .into_iter()
        .filter_map(Result::err)
    {
        let message = "cannot list a broker's transactional ids: each may wait for a budget once";
        warn!(event = "ids_unlisted", why = error.to_string(), "{message}");
    }
}

async fn tidy(ledger: Arc<Ledger>, clock: Clock) {
    loop {
        sleep(TIDY_INTERVAL).await;
        let ledger = Arc::clone(&ledger);
        let _ = spawn_blocking(move || ledger.tidy(clock.now())).await;
    }
}
