//! `fencepost watch`: follows a cluster with the proxy's admin port, and with no port for clients.

use fencepost_core::policy::Policy;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;
use tracing::info;

use super::foundation::{Foundation, open_admin_port};
use super::{REFRESH_INTERVAL, ServiceError, serve};
use crate::config::Settings;
use crate::jobs::Discovered;

/// Watches until SIGINT or SIGTERM, or until it fails.
pub fn watch(settings: Settings, policy: Policy) -> Result<(), ServiceError> {
    serve(settings, async |settings, log| {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let admin_port = open_admin_port(&settings).await?;
        let base = Foundation::start(&settings, policy, log, &admin_port).await?;
        let admin = base.serve_admin(admin_port, None);
        let follow_brokers = async {
            let mut discovery = base.discovery();
            let mut found = discovery.discover().await;
            base.start_watching(admin);
            loop {
                match found {
                    Discovered::Brokers(_) => base.observers.health.set_ready(None),
                    Discovered::LockedOut => base.observers.health.clear("cluster_unreachable"),
                }
                sleep(REFRESH_INTERVAL).await;
                found = discovery.discover().await;
            }
        };
        tokio::select! {
            () = follow_brokers => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = base.jobs.failure() => {}
        }
        info!(event = "stopped", "stopped");
        base.observers.audit.flush();
        base.jobs
            .panicked()
            .map_or(Ok(()), |job| Err(ServiceError::Panic(job)))
    })
}
