//! The running proxy: it builds the parts, waits for the cluster, follows its brokers, and shuts
//! down.

mod announce;

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use announce::announce;
use fencepost_core::Core;
use fencepost_core::base::HostPort;
use fencepost_core::policy::Policy;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::admin::{self, Admin, Guard};
use crate::clock::Clock;
use crate::config::{Scan, Settings, Shutdown};
use crate::jobs::{
    Aborter, BalancerWatch, Discovered, Discovery, HangingTransactions, HearingCheck, NeverHeard,
    Reloader, follow_open_at_startup, reconcile_open_transactions, scan_for_hanging,
};
use crate::kafka::{Connector, Inspector, SetupError};
use crate::observe::{AuditLog, Health, History, Log, Metrics, Observers};
use crate::overrides::{BadFile, Overrides};
use crate::relay::{self, DataPath, Files, PortError, Route, reserve_port};
use crate::replication::{self, Replicas, UnfitTopic, new_replica_id};
use crate::supervisor::Jobs;

/// How often the brokers are listed. Clients' own traffic reveals a new broker at once, so this
/// matters only to an idle proxy.
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const EVICTION_INTERVAL: Duration = Duration::from_secs(10);
const EXPIRY_INTERVAL: Duration = Duration::from_millis(500);
const SAVE_RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A disk that hangs must not delay the exit.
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
    #[error(transparent)]
    NeverHeard(#[from] NeverHeard),
    #[error("cannot use the admin token: {0}")]
    Token(String),
    #[error(
        "stopped, because its task for {0} has panicked: this is a bug, so please report it with the log"
    )]
    Panic(&'static str),
    #[error("cannot start: {0}")]
    Runtime(#[from] io::Error),
}

/// Runs the proxy until SIGINT or SIGTERM, or until it fails.
pub fn run(settings: Settings, policy: Policy) -> Result<(), ServiceError> {
    let files = Files::claim(settings.threads)?;
    let (log, _flush_log_on_drop) = Log::start(settings.log_format, settings.log_level);
    // This runtime does everything except relaying. It has two threads, so that a long listing of
    // ids delays nothing else.
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let served = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut shutdown = settings.shutdown;
        let (service, bootstrap) = Service::start(settings, policy, files, log).await?;
        let mut outcome = Ok(());
        tokio::select! {
            failed = service.follow_cluster(bootstrap) => {
                // Only this failure comes while the proxy has clients to drain.
                if !matches!(failed, Err(ServiceError::NeverHeard(_))) {
                    service.leave().await;
                    return failed;
                }
                outcome = failed;
            }
            _ = terminate.recv() => {}
            () = service.jobs.failure() => {}
            // Someone is waiting at a terminal, so SIGINT skips the gradual drain.
            _ = interrupt.recv() => (shutdown.notice, shutdown.spread) = Default::default(),
        }
        tokio::select! {
            _ = timeout(shutdown.timeout, service.stop(shutdown)) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        service.leave().await;
        let cut = service.data_path.connections().open_connections();
        info!(event = "stopped", cut, "stopped");
        service.observers.audit.flush();
        service
            .jobs
            .panicked()
            .map_or(outcome, |job| Err(ServiceError::Panic(job)))
    });
    // The runtime ends with the process. Dropping it would wait for a DNS lookup that hangs, and
    // shutting it down would panic a task that returns from blocking work to a timer.
    std::mem::forget(runtime);
    served
}

struct Service {
    core: Arc<Core>,
    data_path: Arc<DataPath>,
    hanging: Arc<HangingTransactions>,
    observers: Arc<Observers>,
    clock: Clock,
    inspector: Inspector,
    overrides: Arc<Overrides>,
    replicas: Option<Arc<Replicas>>,
    jobs: Jobs,
    aborter: AbortHandle,
    scan: Scan,
    /// The address at which the proxy reaches its own balancer.
    balancer_address: HostPort,
}

impl Service {
    /// Builds every part and starts the jobs that need no cluster. It also returns the bootstrap
    /// port, which is bound but does not listen yet.
    async fn start(
        settings: Settings,
        policy: Policy,
        files: Files,
        log: Log,
    ) -> Result<(Self, TcpSocket), ServiceError> {
        let hangup = signal(SignalKind::hangup())?;
        let mut connector =
            Connector::new(settings.upstream.clone(), &settings.tls, &settings.login)?;
        connector.assumes_fencing = settings.assume_fencing;
        let connector = Arc::new(connector);
        let (listen, admin) = (&settings.addresses.listen, &settings.admin.address);
        let admin_port = TcpListener::bind((admin.host.as_str(), admin.port)).await;
        let admin_port = admin_port.map_err(cannot_listen("admin", admin))?;
        let (bootstrap, address) = reserve(listen).map_err(cannot_listen("listen", listen))?;

        let observers = Arc::new(open_observers(&settings, log)?);
        let clock = Clock::start();
        announce(&observers.audit, &settings, &connector.tls, &policy);
        connector.throttles.report_to(&observers);

        let replica_id = settings.group.as_ref().map(|_| new_replica_id());
        let core = Arc::new(Core::new(
            Arc::new(policy),
            settings.limits.tables(),
            replica_id,
        ));
        let guard = Guard::new(
            settings.admin.token.clone(),
            admin_port.local_addr()?.ip(),
            observers.clone(),
        )
        .map_err(ServiceError::Token)?;
        let overrides_file = settings.admin.overrides_file(listen);
        let overrides = Arc::new(Overrides::restore(
            overrides_file,
            core.clone(),
            observers.clone(),
        )?);
        let jobs = Jobs::default();
        let reloader = Reloader::new(&settings, core.clone(), observers.clone());
        jobs.spawn("reloading the policy", reloader.run(hangup));
        connector.tls.reload(&observers);
        if connector.tls.lacks_identities() {
            let message = "upstream_identity.per_client has no usable pair of NAME.crt and NAME.key, \
            in it or one level down";
            warn!(event = "no_identities", "{message}");
        }

        let setup = relay::Setup {
            settings: &settings,
            listen_ip: address.ip(),
            files,
            core: core.clone(),
            connector: connector.clone(),
            observers: observers.clone(),
            clock,
        };
        let data_path = Arc::new(DataPath::start(setup, &jobs)?);
        let group = settings.group.clone().zip(core.replicator().cloned());
        let replicas = group.map(|(group, replicator)| {
            Replicas::new(replication::Setup {
                settings: group,
                addresses: settings.addresses.summary(),
                replicator,
                core: core.clone(),
                overrides: overrides.clone(),
                connections: data_path.connections().clone(),
                connector: connector.clone(),
                observers: observers.clone(),
                clock,
            })
        });
        let is_scan_on = settings.scan.interval.is_some();
        let hanging = Arc::new(HangingTransactions::new(observers.clone(), is_scan_on));
        let admin = Admin::new(admin::Setup {
            core: core.clone(),
            data_path: data_path.clone(),
            connector: connector.clone(),
            hanging: hanging.clone(),
            overrides: overrides.clone(),
            replicas: replicas.clone(),
            observers: observers.clone(),
            clock,
            guard,
        });
        jobs.spawn("the admin port", admin.clone().serve(admin_port));
        if let Some(replicas) = &replicas {
            replicas.start(&jobs, move || admin.own_concerns());
        }

        let aborter = Aborter::new(core.clone(), connector.clone(), observers.clone(), clock);
        let workers = data_path.clone();
        let sweeps = aborter.run(jobs.clone(), move || workers.caught_up_at());
        let service = Self {
            core,
            data_path,
            hanging,
            observers,
            clock,
            inspector: Inspector { connector },
            overrides,
            replicas,
            aborter: jobs.spawn("finding stragglers", sweeps),
            jobs,
            scan: settings.scan,
            balancer_address: settings.balancer_address,
        };
        service.start_upkeep();
        Ok((service, bootstrap))
    }

    /// Starts the periodic jobs that expire overrides, evict old table entries and renew
    /// credentials.
    fn start_upkeep(&self) {
        let overrides = self.overrides.clone();
        self.jobs.spawn(
            "overrides",
            every(EXPIRY_INTERVAL, move || overrides.expire()),
        );

        let overrides = self.overrides.clone();
        self.jobs.spawn(
            "saving overrides",
            every(SAVE_RETRY_INTERVAL, move || overrides.retry_save()),
        );

        let (core, clock) = (self.core.clone(), self.clock);
        self.jobs.spawn(
            "tidying its tables",
            every(EVICTION_INTERVAL, move || core.evict(clock.now())),
        );

        let connector = &self.inspector.connector;
        let (tls, observers, data_path) = (
            connector.tls.clone(),
            self.observers.clone(),
            self.data_path.clone(),
        );
        let reload = move || {
            tls.reload(&observers);
            data_path.report_limits();
        };
        self.jobs
            .spawn("certificates", every(RELOAD_INTERVAL, reload));
        self.jobs
            .spawn("its login", connector.clone().renew_login());
    }

    /// Opens the ports once the cluster answers, and opens more as brokers join. It returns only on
    /// failure.
    async fn follow_cluster(&self, bootstrap: TcpSocket) -> Result<(), ServiceError> {
        let ports = self.data_path.ports();
        let addresses = ports.addresses();
        let (inspector, observers) = (|| self.inspector.clone(), || self.observers.clone());
        let mut discovery = Discovery::new(inspector().connector, observers(), self.jobs.clone());
        let (mut nodes, mut guessed) = (addresses.listed_nodes(), Vec::new());
        match discovery.discover().await {
            Discovered::Brokers(brokers) => {
                discovery.learn_ids(&brokers, &self.core, self.clock).await;
                nodes.extend(brokers.iter().map(|(node, _)| node));
            }
            // Clients from before a restart reconnect to the nodes' ports, and not to the bootstrap
            // port.
            Discovered::LockedOut => guessed.extend(addresses.likely_nodes()),
        }
        // A proxy that is no replica has nobody to be heard by.
        let has_topic = || (self.replicas.as_ref()).is_none_or(|replicas| replicas.has_topic());
        let hearing = HearingCheck::new(&self.balancer_address, has_topic);
        if let Some(replicas) = &self.replicas {
            replicas.catch_up().await?;
            hearing.before_serving(&self.observers.health).await;
            let replicas = replicas.clone();
            let echoes = self.data_path.echoes();
            echoes.report_topic(move || replicas.has_topic());
        }
        guessed.into_iter().for_each(|node| ports.guess_port(node));
        for node in nodes {
            if let Err(Some(error)) = ports.open_port(node) {
                return Err(error.into());
            }
        }
        let watch = BalancerWatch {
            core: self.core.clone(),
            observers: observers(),
            clock: self.clock,
            address: self.balancer_address.clone(),
            listening: bootstrap.local_addr()?,
            balancers: self.data_path.balancers().clone(),
            own_run: self.data_path.echoes().run(),
            closing: self.data_path.connections().closing(),
        };
        let listening = ports.listen(bootstrap, Route::Bootstrap);
        listening.map_err(cannot_listen("listen", &addresses.listen))?;
        self.jobs
            .spawn("watching a balancer", watch.run(self.jobs.clone()));
        self.jobs.spawn(
            "transactions from before its start",
            follow_open_at_startup(inspector(), self.core.clone(), observers()),
        );
        self.jobs.spawn(
            "hanging transactions",
            scan_for_hanging(inspector(), self.hanging.clone(), observers(), self.scan),
        );
        self.jobs.spawn(
            "checking on transactions",
            reconcile_open_transactions(inspector(), self.core.clone(), observers(), self.clock),
        );
        if let Some(replicas) = &self.replicas {
            replicas.follow_cluster(&self.jobs, inspector());
        }
        tokio::select! {
            never = self.follow_brokers(discovery) => match never {},
            failure = hearing.while_serving() => Err(failure.into()),
        }
    }

    async fn follow_brokers(&self, mut discovery: Discovery) -> Infallible {
        let ports = self.data_path.ports();
        loop {
            self.observers
                .health
                .set_ready(&ports.addresses().bootstrap());
            sleep(REFRESH_INTERVAL).await;
            if let Discovered::Brokers(brokers) = discovery.discover().await {
                for (node, _) in &brokers {
                    ports.serve_node(*node);
                }
                discovery.learn_ids(&brokers, &self.core, self.clock).await;
            }
        }
    }

    async fn stop(&self, shutdown: Shutdown) {
        let (connections, health) = (self.data_path.connections(), &self.observers.health);
        // From now on, a producer that disconnects may only have moved to another proxy, so nothing
        // is aborted.
        self.aborter.abort();
        self.core.stalls().note_refused_connection(self.clock.now());
        self.replicas.iter().for_each(|replicas| replicas.stop());
        let was_ready = health.is_ready();
        health.set_stopping(connections.open_connections());
        if was_ready {
            sleep(shutdown.notice).await;
        }
        connections.drain(shutdown.spread).await;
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

/// Runs blocking work again and again, with `interval` between the runs.
async fn every(interval: Duration, work: impl Fn() + Clone + Send + 'static) {
    loop {
        sleep(interval).await;
        let ended = spawn_blocking(work.clone()).await;
        if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
            resume_unwind(panic);
        }
    }
}

fn reserve(listen: &HostPort) -> io::Result<(TcpSocket, SocketAddr)> {
    let addresses = (listen.host.as_str(), listen.port).to_socket_addrs()?;
    // For a name with both IPv4 and IPv6 addresses, such as localhost, Java clients try only IPv4.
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

fn open_observers(settings: &Settings, log: Log) -> Result<Observers, ServiceError> {
    let audit = match &settings.audit {
        Some(path) => {
            AuditLog::open(path).map_err(|cause| ServiceError::Audit(path.clone(), cause))?
        }
        None => AuditLog::default(),
    };
    let replica_name = settings.group.as_ref().map(|group| group.name.clone());
    Ok(Observers {
        log,
        metrics: Metrics::default(),
        audit,
        history: History::new(replica_name),
        health: Health::default(),
    })
}
