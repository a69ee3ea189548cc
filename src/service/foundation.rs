//! The parts that a proxy and a watcher both have.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::policy::Policy;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::announce::announce;
use super::{ServiceError, cannot_listen, every};
use crate::admin::{self, Admin, Guard, ProxyParts};
use crate::clock::Clock;
use crate::config::{Scan, Settings};
use crate::jobs::{
    Discovery, HangingTransactions, IdGrowth, Reloader, report_config_changes, scan_for_hanging,
};
use crate::kafka::{Connector, Inspector};
use crate::observe::{AuditLog, Health, History, Log, Metrics, Observers};
use crate::replication::new_replica_id;
use crate::supervisor::Jobs;

const EVICTION_INTERVAL: Duration = Duration::from_secs(10);
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Foundation {
    pub core: Arc<Core>,
    pub connector: Arc<Connector>,
    pub observers: Arc<Observers>,
    pub clock: Clock,
    pub jobs: Jobs,
    hanging: Arc<HangingTransactions>,
    growth: Option<Arc<IdGrowth>>,
    guard: Arc<Guard>,
    scan: Scan,
}

pub(super) async fn open_admin_port(settings: &Settings) -> Result<TcpListener, ServiceError> {
    let address = &settings.admin.address;
    let port = TcpListener::bind((address.host.as_str(), address.port)).await;
    port.map_err(cannot_listen("admin", address))
}

impl Foundation {
    /// Builds the parts, and starts their upkeep.
    pub async fn start(
        settings: &Settings,
        policy: Policy,
        log: Log,
        admin_port: &TcpListener,
    ) -> Result<Self, ServiceError> {
        let hangup = signal(SignalKind::hangup())?;
        let mut connector =
            Connector::new(settings.upstream.clone(), &settings.tls, &settings.login)?;
        connector.assumes_fencing = settings.assume_fencing;
        let connector = Arc::new(connector);

        let (observers, clock) = (Arc::new(open_observers(settings, log)?), Clock::start());
        announce(&observers.audit, settings, &connector.tls, &policy);
        connector.throttles.report_to(&observers);
        let replica_id = settings.group.as_ref().map(|_| new_replica_id());
        let core = Arc::new(Core::new(
            Arc::new(policy),
            settings.limits.tables(),
            replica_id,
        ));
        let guard = Guard::new(
            &settings.admin,
            admin_port.local_addr()?.ip(),
            observers.clone(),
        );
        let is_scan_on = settings.scan.interval.is_some();
        let foundation = Self {
            guard: Arc::new(guard.map_err(ServiceError::Token)?),
            hanging: Arc::new(HangingTransactions::new(observers.clone(), is_scan_on)),
            growth: (settings.is_watching)
                .then(|| Arc::new(IdGrowth::new(core.clone(), observers.clone(), clock))),
            core,
            connector,
            observers,
            clock,
            jobs: Jobs::default(),
            scan: settings.scan,
        };
        let reloader = Reloader::new(
            settings,
            foundation.core.clone(),
            foundation.observers.clone(),
        );
        foundation
            .jobs
            .spawn("reloading the policy", reloader.run(hangup));
        let changes = report_config_changes(
            settings.revision.clone(),
            foundation.observers.clone(),
            signal(SignalKind::hangup())?,
        );
        foundation.jobs.spawn("watching its config", changes);
        foundation.start_upkeep();
        Ok(foundation)
    }

    /// Starts the periodic jobs that evict old table entries and renew credentials.
    fn start_upkeep(&self) {
        let (core, clock) = (self.core.clone(), self.clock);
        let evict = move || core.evict(clock.now());
        self.jobs
            .spawn("tidying its tables", every(EVICTION_INTERVAL, evict));

        let (tls, observers) = (self.connector.tls.clone(), self.observers.clone());
        let reload = move || tls.reload(&observers);
        reload();
        self.jobs
            .spawn("certificates", every(RELOAD_INTERVAL, reload));
        self.jobs
            .spawn("its login", self.connector.clone().renew_login());
    }

    pub fn serve_admin(&self, port: TcpListener, proxy: Option<ProxyParts>) -> Arc<Admin> {
        let admin = Admin::new(admin::Setup {
            core: self.core.clone(),
            connector: self.connector.clone(),
            hanging: self.hanging.clone(),
            observers: self.observers.clone(),
            clock: self.clock,
            guard: self.guard.clone(),
            proxy,
            growth: self.growth.clone(),
        });
        self.jobs.spawn("the admin port", admin.clone().serve(port));
        admin
    }

    pub fn inspector(&self) -> Inspector {
        let connector = self.connector.clone();
        Inspector { connector }
    }

    pub fn discovery(&self) -> Discovery {
        Discovery::new(
            self.connector.clone(),
            self.observers.clone(),
            self.jobs.clone(),
        )
    }

    /// Starts the jobs that look for hanging and blocking transactions, once the cluster answers.
    pub fn start_watching(&self, admin: Arc<Admin>) {
        let (hanging, growth) = (self.hanging.clone(), self.growth.clone());
        let scan = scan_for_hanging(
            self.inspector(),
            hanging,
            growth,
            self.observers.clone(),
            self.scan,
        );
        self.jobs.spawn("hanging transactions", scan);
        self.jobs
            .spawn("blocking transactions", admin.follow_open_transactions());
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
        health: Health::new(settings.is_watching),
    })
}
