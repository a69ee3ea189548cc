//! The running proxy: puts the parts together, waits for the cluster, follows its brokers, and
//! stops.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::HostPort;
use fencepost_core::hygiene::Ledger;
use fencepost_core::policy::Policy;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::admin::{Admin, Guard};
use crate::clock::Clock;
use crate::config::{AdminSettings, Scan, Settings, Shutdown, Token};
use crate::jobs::{
    Aborter, Discovery, Reloader, Survey, check_up, follow_leftovers, scan_for_hanging,
};
use crate::kafka::{Connector, Inspector, Registry, SetupError};
use crate::observe::audit::Audit;
use crate::observe::log::Log;
use crate::observe::{Reporter, announce};
use crate::overrides::{BadFile, Overrides};
use crate::relay::{
    Files, NodePorts, Pipes, PortError, Quotas, Relay, Route, Workers, reserve_port,
};
use crate::replication::{Replicas, UnfitTopic, new_incarnation};
use crate::supervisor::Jobs;

/// Clients' own traffic tells of a new broker at once. This is for a proxy that has no clients.
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const TIDY_INTERVAL: Duration = Duration::from_secs(10);
const EXPIRY_INTERVAL: Duration = Duration::from_millis(500);
const SAVE_RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A disk that hangs must not hold the exit up.
const LAST_SAVE_TIMEOUT: Duration = Duration::from_secs(2);
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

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
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("cannot write to {} (--audit): {}", .0.display(), .1)]
    Audit(PathBuf, io::Error),
    #[error(transparent)]
    Overrides(#[from] BadFile),
    #[error(transparent)]
    StateTopic(#[from] UnfitTopic),
    #[error("cannot use the admin token: {0}")]
    Token(String),
    #[error(
        "stopped, because its task for {0} has panicked: this is a bug, so please report it with the log"
    )]
    Panic(&'static str),
    #[error("cannot start: {0}")]
    Runtime(#[from] io::Error),
}

/// Serves until SIGINT or SIGTERM, or until one of its jobs panics.
pub fn run(settings: Settings, policy: Policy) -> Result<(), ServiceError> {
    let files = Files::claim(settings.threads)?;
    let log = Log::start(settings.log_format, settings.log_level);
    // For all but relaying. With two threads, a long listing of ids holds nothing else up.
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let served = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut shutdown = settings.shutdown;
        let (service, bootstrap) = Service::start(settings, policy, files, &log).await?;
        tokio::select! {
            failed = service.follow_cluster(bootstrap) => {
                service.leave().await;
                return failed;
            }
            _ = terminate.recv() => {}
            () = service.jobs.failure() => {}
            // Someone is waiting at a terminal.
            _ = interrupt.recv() => (shutdown.notice, shutdown.spread) = Default::default(),
        }
        tokio::select! {
            _ = timeout(shutdown.timeout, service.stop(shutdown)) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        service.leave().await;
        let relay = &service.relay;
        relay.reporter.stopped(relay.open_connections());
        (service.jobs.panicked()).map_or(Ok(()), |job| Err(ServiceError::Panic(job)))
    });
    // A name lookup that hangs must not hold the exit up.
    runtime.shutdown_background();
    served
}

struct Service {
    relay: Arc<Relay>,
    inspector: Inspector,
    overrides: Arc<Overrides>,
    replicas: Option<Arc<Replicas>>,
    jobs: Jobs,
    aborter: AbortHandle,
    scan: Scan,
}

impl Service {
    /// Also gives the bootstrap port, on which nothing listens yet.
    async fn start(
        settings: Settings,
        policy: Policy,
        files: Files,
        log: &Log,
    ) -> Result<(Self, TcpSocket), ServiceError> {
        let hangup = signal(SignalKind::hangup())?;
        let mut connector =
            Connector::new(settings.upstream.clone(), &settings.tls, &settings.login)?;
        connector.assumes_fencing = settings.assume_fencing;
        let (tls, connector) = (Arc::clone(&connector.tls), Arc::new(connector));
        let (listen, admin) = (&settings.addresses.listen, &settings.admin.address);
        let admin_port = TcpListener::bind((admin.host.as_str(), admin.port)).await;
        let admin_port = admin_port.map_err(cannot_listen("admin", admin))?;
        let (bootstrap, address) = reserve(listen).map_err(cannot_listen("listen", listen))?;
        let open =
            |path: &PathBuf| Audit::open(path).map_err(|it| ServiceError::Audit(path.clone(), it));
        let audit = settings.audit.as_ref().map(open).transpose()?;
        let group = settings.group.clone().map(|it| (it, new_incarnation()));
        let name = group.as_ref().map(|(it, _)| Arc::clone(&it.name));
        let (clock, reporter) = (Clock::start(), Arc::new(Reporter::new(audit, name)));
        announce(&reporter, &settings, &tls, &policy);
        connector.throttles.report_to(&reporter);

        let ledger = Ledger::new(Arc::new(policy), settings.limits.room());
        let ledger = Arc::new(match &group {
            Some((_, own)) => ledger.in_group(*own),
            None => ledger,
        });
        let guard = guard(&settings.admin, &admin_port, &reporter)?;
        let stored = settings.admin.overrides_file(listen);
        let overrides = Arc::new(Overrides::restore(
            stored,
            ledger.clone(),
            reporter.clone(),
        )?);
        let behind_balancer = !settings.balancers.is_empty();
        let reloader = Reloader::new(
            settings.policy,
            settings.limits,
            ledger.clone(),
            reporter.clone(),
            behind_balancer,
        );
        let jobs = Jobs::default();
        jobs.spawn("reloading the policy", reloader.run(hangup));
        tls.reload(&reporter);
        if tls.lacks_identities() {
            reporter.no_identities();
        }
        let wanted = settings.limits.max_connections;
        if files.connections() < wanted {
            reporter.few_files(files.limit, files.connections(), files.needed_for(wanted));
        }
        let splices = settings.sockets.splice && tls.clients.is_none() && tls.brokers.is_none();
        let relay = Arc::new(Relay {
            ledger,
            lookout: Default::default(),
            topology: Arc::clone(&connector.topology),
            registry: Arc::new(Registry::new(Arc::clone(&connector))),
            reporter: Arc::clone(&reporter),
            clock,
            limits: settings.limits,
            sockets: settings.sockets,
            quotas: Quotas::new(&settings.limits),
            pipes: splices.then(|| Pipes::open(files.for_pipes())),
            workers: Workers::start(settings.threads, clock)?,
            files,
            ports: NodePorts::new(settings.addresses, address.ip()),
            tls,
            balancers: settings.balancers,
            principals: settings.principals,
            roster: Default::default(),
            closing: Default::default(),
        });
        let inspector = Inspector {
            connector: Arc::clone(&connector),
        };
        jobs.spawn(
            "overrides",
            every(EXPIRY_INTERVAL, overrides.clone(), Overrides::expire),
        );
        jobs.spawn(
            "saving overrides",
            every(
                SAVE_RETRY_INTERVAL,
                overrides.clone(),
                Overrides::retry_save,
            ),
        );
        let dropped = log.dropped.clone();
        let replicas =
            group.map(|it| Replicas::new(it, relay.clone(), connector.clone(), overrides.clone()));
        let admin = Admin::new(
            relay.clone(),
            inspector.clone(),
            overrides.clone(),
            replicas.clone(),
            guard,
            dropped,
        );
        jobs.spawn("the admin port", Arc::clone(&admin).serve(admin_port));
        if let Some(replicas) = &replicas {
            replicas.start(&jobs, move || admin.own_concerns());
        }
        let tidy = |relay: &Relay| relay.ledger.tidy(relay.clock.now());
        jobs.spawn(
            "tidying its tables",
            every(TIDY_INTERVAL, relay.clone(), tidy),
        );
        let reload = |relay: &Relay| {
            relay.tls.reload(&relay.reporter);
            relay.report_limits();
        };
        jobs.spawn(
            "certificates",
            every(RELOAD_INTERVAL, relay.clone(), reload),
        );
        jobs.spawn(
            "its login",
            Arc::clone(&connector).renew_login(Arc::clone(&reporter)),
        );
        let aborter = Aborter::new(relay.ledger.clone(), connector, reporter, clock);
        let workers = Arc::clone(&relay.workers);
        let sweeps = aborter.run(jobs.clone(), move || workers.caught_up_at());
        let service = Self {
            relay,
            inspector,
            overrides,
            replicas,
            aborter: jobs.spawn("finding stragglers", sweeps),
            jobs,
            scan: settings.scan,
        };
        Ok((service, bootstrap))
    }

    /// Opens the ports once the cluster answers, and more as brokers join. Only fails.
    async fn follow_cluster(&self, bootstrap: TcpSocket) -> Result<(), ServiceError> {
        let (relay, addresses) = (&self.relay, &self.relay.ports.addresses);
        let (inspector, reporter) = (|| self.inspector.clone(), || relay.reporter.clone());
        let mut discovery = Discovery::new(inspector().connector, reporter(), self.jobs.clone());
        let mut nodes = addresses.listed_nodes();
        match discovery.survey().await {
            Survey::Brokers(brokers) => {
                discovery
                    .learn_ids(&brokers, &relay.ledger, relay.clock)
                    .await;
                nodes.extend(brokers.iter().map(|(node, _)| node));
            }
            // Clients from before a restart come back to the nodes' ports, not the bootstrap port.
            Survey::LockedOut => {
                let likely = addresses.likely_nodes().into_iter();
                likely.for_each(|node| relay.guess_port(node));
            }
        }
        if let Some(replicas) = &self.replicas {
            replicas.catch_up().await?;
        }
        for node in nodes {
            if let Err(Some(error)) = relay.open_port(node) {
                return Err(error.into());
            }
        }
        let listening = relay.listen(bootstrap, Route::Bootstrap);
        listening.map_err(cannot_listen("listen", &addresses.listen))?;
        self.jobs.spawn(
            "transactions from before its start",
            follow_leftovers(inspector(), relay.ledger.clone(), reporter()),
        );
        self.jobs.spawn(
            "hanging transactions",
            scan_for_hanging(inspector(), reporter(), self.scan),
        );
        self.jobs.spawn(
            "checking on transactions",
            check_up(inspector(), relay.ledger.clone(), reporter(), relay.clock),
        );
        loop {
            relay.reporter.ready(&addresses.bootstrap());
            sleep(REFRESH_INTERVAL).await;
            if let Survey::Brokers(brokers) = discovery.survey().await {
                for (node, _) in &brokers {
                    relay.serve_node(*node);
                }
                discovery
                    .learn_ids(&brokers, &relay.ledger, relay.clock)
                    .await;
            }
        }
    }

    async fn stop(&self, shutdown: Shutdown) {
        let relay = &self.relay;
        // From here a producer that is gone may only have moved to another proxy.
        self.aborter.abort();
        relay.ledger.turned_away(relay.clock.now());
        self.replicas.iter().for_each(|it| it.stop());
        let was_ready = relay.reporter.is_ready();
        relay.reporter.stopping(relay.open_connections());
        if was_ready {
            sleep(shutdown.notice).await;
        }
        relay.drain(shutdown.spread).await;
    }

    async fn leave(&self) {
        if let Some(replicas) = &self.replicas {
            replicas.leave().await;
        }
        let overrides = Arc::clone(&self.overrides);
        let saving = spawn_blocking(move || overrides.retry_save());
        let _ = timeout(LAST_SAVE_TIMEOUT, saving).await;
    }
}

/// A token that was given must be usable. The proxy serves clients without one of its own.
fn guard(
    settings: &AdminSettings,
    port: &TcpListener,
    reporter: &Reporter,
) -> Result<Guard, ServiceError> {
    let token = settings.token.clone();
    match (token.provide().and_then(|()| token.read()), &token) {
        (Err(why), Token::Given(_)) => return Err(ServiceError::Token(why)),
        (Err(why), Token::Own(_)) => reporter.no_admin_token(&why),
        (Ok(_), _) => {}
    }
    let on_loopback = port.local_addr()?.ip().to_canonical().is_loopback();
    Ok(Guard { token, on_loopback })
}

/// Runs work that blocks, again and again.
async fn every<T: Send + Sync + 'static>(interval: Duration, shared: Arc<T>, work: fn(&T)) {
    loop {
        sleep(interval).await;
        let shared = Arc::clone(&shared);
        let ended = spawn_blocking(move || work(&shared)).await;
        if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
            resume_unwind(panic);
        }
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
