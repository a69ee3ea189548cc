//! The two commands that keep running: `run`, which is the proxy, and `watch`.

mod announce;
mod foundation;
mod proxy;
mod watch;

use std::io;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::time::Duration;

use fencepost_core::base::HostPort;
pub use proxy::run;
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
pub use watch::watch;

use crate::config::Settings;
use crate::jobs::NeverHeard;
use crate::kafka::SetupError;
use crate::observe::Log;
use crate::overrides::BadFile;
use crate::relay::PortError;
use crate::replication::UnfitTopic;

/// How often the brokers are listed. Clients' own traffic reveals a new broker at once, so this
/// matters only to an idle proxy.
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);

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

/// Starts the log and the runtime, and runs `service` to its end.
fn serve(
    settings: Settings,
    service: impl AsyncFnOnce(Settings, Log) -> Result<(), ServiceError>,
) -> Result<(), ServiceError> {
    let (log, _flush_log_on_drop) = Log::start(settings.log_format, settings.log_level);
    // This runtime does everything except relaying. It has two threads, so that a long listing of
    // ids delays nothing else.
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let served = runtime.block_on(service(settings, log));
    // The runtime ends with the process. Dropping it would wait for a DNS lookup that hangs, and
    // shutting it down would panic a task that returns from blocking work to a timer.
    std::mem::forget(runtime);
    served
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

fn cannot_listen(flag: &'static str, address: &HostPort) -> impl FnOnce(io::Error) -> ServiceError {
    let address = address.clone();
    move |cause| ServiceError::Listen {
        flag,
        address,
        cause,
    }
}
