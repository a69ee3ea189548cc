//! The running proxy: it builds the parts, waits for the cluster, follows its brokers, and shuts
//! down.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::HostPort;
use fencepost_core::policy::Policy;
use tokio::net::TcpSocket;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::foundation::{Foundation, open_admin_port};
use super::{REFRESH_INTERVAL, ServiceError, cannot_listen, every, serve};
use crate::admin::{Admin, ProxyParts};
use crate::config::{Settings, Shutdown};
use crate::jobs::{
    Aborter, BalancerWatch, Discovered, Discovery, HearingCheck, follow_open_at_startup,
    reconcile_open_transactions,
};
use crate::observe::Log;
use crate::overrides::Overrides;
use crate::relay::{self, DataPath, Files, Route, reserve_port};
use crate::replication::{self, Replicas};

const EXPIRY_INTERVAL: Duration = Duration::from_millis(500);
const SAVE_RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A disk that hangs must not delay the exit.
const LAST_SAVE_TIMEOUT: Duration = Duration::from_secs(2);
const LIMITS_INTERVAL: Duration = Duration::from_secs(2);

/// Runs the proxy until SIGINT or SIGTERM, or until it fails.
pub fn run(settings: Settings, policy: Policy) -> Result<(), ServiceError> {
    let files = Files::claim(settings.threads, settings.limits.max_connections)?;
    serve(settings, async |settings, log| {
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
            () = service.base.jobs.failure() => {}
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
        service.base.observers.audit.flush();
        service
            .base
            .jobs
            .panicked()
            .map_or(outcome, |job| Err(ServiceError::Panic(job)))
    })
}

struct Service {
    base: Foundation,
    admin: Arc<Admin>,
    data_path: Arc<DataPath>,
    overrides: Arc<Overrides>,
    replicas: Option<Arc<Replicas>>,
    aborter: AbortHandle,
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
        let admin_port = open_admin_port(&settings).await?;
        let listen = &settings.addresses.listen;
        let (bootstrap, address) = reserve(listen).map_err(cannot_listen("listen", listen))?;
        let base = Foundation::start(&settings, policy, log, &admin_port).await?;
        let Foundation {
            core,
            connector,
            observers,
            jobs,
            ..
        } = &base;
        let clock = base.clock;
        let overrides_file = settings.admin.overrides_file(listen);
        let overrides = Arc::new(Overrides::restore(
            overrides_file,
            core.clone(),
            observers.clone(),
        )?);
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
        let data_path = Arc::new(DataPath::start(setup, jobs)?);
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
        let parts = ProxyParts {
            data_path: data_path.clone(),
            overrides: overrides.clone(),
            replicas: replicas.clone(),
        };
        let admin = base.serve_admin(admin_port, Some(parts));
        if let Some(replicas) = &replicas {
            let admin = admin.clone();
            replicas.start(jobs, move || admin.own_concerns());
        }

        let aborter = Aborter::new(core.clone(), connector.clone(), observers.clone(), clock);
        let workers = data_path.clone();
        let sweeps = aborter.run(jobs.clone(), move || workers.caught_up_at());
        let service = Self {
            aborter: jobs.spawn("finding stragglers", sweeps),
            base,
            admin,
            data_path,
            overrides,
            replicas,
            balancer_address: settings.balancer_address,
        };
        service.start_upkeep();
        Ok((service, bootstrap))
    }

    /// Starts the periodic jobs that expire overrides, and report the limits that were reached.
    fn start_upkeep(&self) {
        let overrides = self.overrides.clone();
        self.base.jobs.spawn(
            "overrides",
            every(EXPIRY_INTERVAL, move || overrides.expire()),
        );

        let overrides = self.overrides.clone();
        self.base.jobs.spawn(
            "saving overrides",
            every(SAVE_RETRY_INTERVAL, move || overrides.retry_save()),
        );

        let data_path = self.data_path.clone();
        let report = move || data_path.report_limits();
        self.base
            .jobs
            .spawn("its limits", every(LIMITS_INTERVAL, report));
    }

    /// Opens the ports once the cluster answers, and opens more as brokers join. It returns only on
    /// failure.
    async fn follow_cluster(&self, bootstrap: TcpSocket) -> Result<(), ServiceError> {
        let ports = self.data_path.ports();
        let addresses = ports.addresses();
        let (inspector, observers) = (|| self.base.inspector(), || self.base.observers.clone());
        let mut discovery = self.base.discovery();
        let (mut nodes, mut guessed) = (addresses.listed_nodes(), Vec::new());
        match discovery.discover().await {
            Discovered::Brokers(brokers) => {
                discovery
                    .learn_ids(&brokers, &self.base.core, self.base.clock)
                    .await;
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
            hearing.before_serving(&self.base.observers.health).await;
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
            core: self.base.core.clone(),
            observers: observers(),
            clock: self.base.clock,
            address: self.balancer_address.clone(),
            listening: bootstrap.local_addr()?,
            balancers: self.data_path.balancers().clone(),
            own_run: self.data_path.echoes().run(),
            closing: self.data_path.connections().closing(),
        };
        let listening = ports.listen(bootstrap, Route::Bootstrap);
        listening.map_err(cannot_listen("listen", &addresses.listen))?;
        self.base
            .jobs
            .spawn("watching a balancer", watch.run(self.base.jobs.clone()));
        self.base.jobs.spawn(
            "transactions from before its start",
            follow_open_at_startup(inspector(), self.base.core.clone(), observers()),
        );
        self.base.start_watching(self.admin.clone());
        self.base.jobs.spawn(
            "checking on transactions",
            reconcile_open_transactions(
                inspector(),
                self.base.core.clone(),
                observers(),
                self.base.clock,
            ),
        );
        if let Some(replicas) = &self.replicas {
            replicas.follow_cluster(&self.base.jobs, inspector());
        }
        tokio::select! {
            never = self.follow_brokers(discovery) => match never {},
            failure = hearing.while_serving() => Err(failure.into()),
        }
    }

    async fn follow_brokers(&self, mut discovery: Discovery) -> Infallible {
        let ports = self.data_path.ports();
        loop {
            self.base
                .observers
                .health
                .set_ready(Some(&ports.addresses().bootstrap()));
            sleep(REFRESH_INTERVAL).await;
            if let Discovered::Brokers(brokers) = discovery.discover().await {
                for (node, _) in &brokers {
                    ports.serve_node(*node);
                }
                discovery
                    .learn_ids(&brokers, &self.base.core, self.base.clock)
                    .await;
            }
        }
    }

    async fn stop(&self, shutdown: Shutdown) {
        let (connections, health) = (self.data_path.connections(), &self.base.observers.health);
        // From now on, a producer that disconnects may only have moved to another proxy, so nothing
        // is aborted.
        self.aborter.abort();
        self.base
            .core
            .stalls()
            .note_refused_connection(self.base.clock.now());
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

fn reserve(listen: &HostPort) -> io::Result<(TcpSocket, SocketAddr)> {
    let addresses = (listen.host.as_str(), listen.port).to_socket_addrs()?;
    // For a name with both IPv4 and IPv6 addresses, such as localhost, Java clients try only IPv4.
    let address = addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or(io::ErrorKind::AddrNotAvailable)?;
    Ok((reserve_port(address)?, address))
}
