//! A Flink job with the exactly-once Kafka sink, in a MiniCluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Application, Route};
use crate::scratch;

/// The sink's `TransactionNamingStrategy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// A new id for each subtask at each checkpoint.
    Incrementing,
    /// A few ids for each subtask, initialised again and again.
    Pooling,
}

/// Its transactional ids start with the route's name.
pub struct FlinkJob<'a> {
    pub parallelism: u16,
    pub checkpoint_interval: Duration,
    /// Replaces Flink's default of an hour.
    pub transaction_timeout: Option<Duration>,
    route: &'a Route,
    naming: Naming,
    checkpoints: PathBuf,
}

impl<'a> FlinkJob<'a> {
    pub fn new(route: &'a Route, naming: Naming) -> Self {
        Self {
            parallelism: 2,
            checkpoint_interval: Duration::from_millis(500),
            transaction_timeout: None,
            route,
            naming,
            checkpoints: scratch("checkpoints-"),
        }
    }

    /// From the last checkpoint that an earlier start completed, if there is one.
    pub fn start(&self) -> Application {
        self.start_from((self.last_checkpoint()).map(|(_, path)| path.display().to_string()))
    }

    /// Stops the running job with a savepoint, and starts the job again from that.
    pub fn redeploy(&self, running: Application) -> Application {
        self.start_from(Some(running.stop().expect("a savepoint")))
    }

    fn start_from(&self, snapshot: Option<String>) -> Application {
        let naming = format!("{:?}", self.naming).to_uppercase();
        let interval_ms = self.checkpoint_interval.as_millis();
        let folder = self.checkpoints.display();
        let restore = snapshot.map(|path| format!("execution.state-recovery.path={path}"));
        let timeout = (self.transaction_timeout)
            .map(|timeout| format!("job.transaction-timeout-ms={}", timeout.as_millis()));
        let settings = [
            &format!("job.bootstrap={}", self.route.bootstrap),
            &format!("job.prefix={}", self.route.name),
            &format!("job.naming={naming}"),
            &format!("parallelism.default={}", self.parallelism),
            &format!("execution.checkpointing.dir=file://{folder}"),
            &format!("execution.checkpointing.savepoint-dir=file://{folder}"),
            &format!("execution.checkpointing.interval={interval_ms}ms"),
            "execution.checkpointing.externalized-checkpoint-retention=RETAIN_ON_CANCELLATION",
            // So that a failure is not hidden by a recovery.
            "restart-strategy.type=none",
            "jobmanager.bind-host=127.0.0.1",
            "taskmanager.bind-host=127.0.0.1",
            "rest.bind-address=127.0.0.1",
            "rest.bind-port=0",
        ];
        let settings: Vec<_> = (settings.into_iter().chain(restore.as_deref()))
            .chain(timeout.as_deref())
            .collect();
        Application::launch("flink", "FlinkCopy").copy(self.route, &settings)
    }

    /// The number of the last complete checkpoint. It rises across restarts.
    pub fn checkpoint(&self) -> Option<u64> {
        self.last_checkpoint().map(|(number, _)| number)
    }

    /// A checkpoint is complete once `JOB/chk-NUMBER/_metadata` exists.
    fn last_checkpoint(&self) -> Option<(u64, PathBuf)> {
        let children = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let complete = |entry: fs::DirEntry| {
            let number = entry.file_name().to_str()?.strip_prefix("chk-")?.parse();
            let path = entry.path();
            path.join("_metadata")
                .exists()
                .then_some((number.ok()?, path))
        };
        let jobs = children(&self.checkpoints);
        let entries = jobs.flat_map(|job| children(&job.path()));
        entries.filter_map(complete).max()
    }
}
