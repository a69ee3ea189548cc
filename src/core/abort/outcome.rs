//! How an attempt to abort a transaction ends.

use strum::IntoStaticStr;

use super::{AbortMethod, CoordinatorError, CoordinatorErrorKind};
use crate::policy::Rate;

/// The names are the `outcome` of the log's `abort` event, and a label of the metrics.
#[derive(Clone, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum AbortOutcome {
    /// `state` is the last state that the coordinator gave.
    Aborted {
        method: AbortMethod,
        state: String,
    },
    /// A person has had a hanging transaction ended on one partition.
    #[strum(serialize = "aborted")]
    MarkerWritten,
    /// Every check passed, but the rule is in observe mode, so nothing was sent.
    #[strum(serialize = "observed")]
    WouldAbort,
    /// Something else ended the transaction first.
    Overtaken {
        state: String,
        /// The producer's next transaction has been aborted, perhaps by this request.
        hit_next: bool,
    },
    /// The transaction has ended with no commit and no new epoch, so a living producer can commit
    /// the rest.
    Unfenced {
        method: AbortMethod,
        state: String,
    },
    Failed(CoordinatorError),
    /// A check did not pass, and the transaction is left open.
    #[strum(serialize = "spared")]
    Skipped(SkipReason),
}

/// Why a transaction that seems abandoned is left open. The names are the `reason` of the log's
/// `spared` event, and docs/reference/aborts.md lists them.
#[derive(Clone, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SkipReason {
    // The producer may be alive. The `liveness` module finds these.
    /// The proxy did not see the producer start, so it may not know all of the producer's
    /// connections.
    StartNotSeen,
    /// The producer had a connection through a replica that has ended, and may have outlived it.
    ReplicaLost,
    /// The broker or the proxy closed one of the producer's connections.
    NotClosedByClient,
    /// The producer may have closed a connection because it gave up on a slow request.
    RequestWaited,
    /// The producer's library may have closed the connections for being idle.
    #[strum(serialize = "idle")]
    MayBeIdleReaping,
    /// A client with the same identity has sent a request since, and is still connected.
    LookAlike,
    NoHeartbeat,
    /// A balancer in front of the proxy has closed the connections, or passes nothing on.
    BalancerLost,
    /// A connection was cut or a write failed, and nothing has been written since.
    BrokerTrouble,
    /// The threshold would have passed, had trouble not restarted the trigger's clock.
    ClockRestarted(Trouble),

    // An abort could lose data, or the policy does not ask for one.
    /// A `flink` rule says that another process may yet commit the transaction.
    CommitsLate,
    /// The producer has no proof that it commits for itself, and resembles an engine that commits
    /// late.
    MayCommitLate,
    /// The producer has no proof that it commits for itself, and its rule names no ids.
    NoProof,
    /// The application has just survived an abort, and may be trying the same work again.
    Retrying,
    NoRule,

    // A step of the abort did not pass.
    /// The producer showed life, a request is in flight, or the trigger's clock restarted. A task
    /// that only sampled the writes ends with this too. It is not reported.
    EvidenceGone,
    /// The coordinator no longer has this producer's transaction open. It is not reported.
    NotOngoing,
    /// The two descriptions are of different transactions.
    AnotherTransaction,
    TwoPhase,
    /// The abort waits for its turn.
    #[strum(serialize = "max_aborts_per_minute")]
    TooManyAborts(Rate),
    /// The coordinator is not known to fence the producer.
    NoFencing,
    /// The cluster has seen the producer at work, and the proxy has not.
    WritesElsewhere,
    /// The partitions' leaders cannot be asked whether the producer is at work.
    WritesUnknown(CoordinatorError),
    /// Another replica did not answer in time.
    NoAgreement,
    /// The coordinator cannot be asked. The triggers' clocks restart when it can.
    CoordinatorUnavailable(CoordinatorError),
}

/// What has restarted a trigger's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    /// A request to the coordinator has failed, or has had no answer yet.
    Coordinator,
    /// A throttle, a slow or failed request, a cut connection, or a topic with no leader.
    Cluster,
    /// Another replica has had trouble, or has been lost with what it had seen.
    Replicas,
    Balancer,
    /// The proxy has turned away a connection that may have been the producer's.
    TurnedAway,
    ProxyStalled,
}

impl AbortOutcome {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

impl SkipReason {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

impl From<SkipReason> for AbortOutcome {
    fn from(reason: SkipReason) -> Self {
        Self::Skipped(reason)
    }
}

/// For an error before the abort was sent.
impl From<CoordinatorError> for AbortOutcome {
    fn from(error: CoordinatorError) -> Self {
        use CoordinatorErrorKind::{Denied, LockedOut, Rejected, Unanswered, Unsupported};
        match error.kind {
            Rejected | Unanswered => Self::Skipped(SkipReason::CoordinatorUnavailable(error)),
            LockedOut | Denied | Unsupported => Self::Failed(error),
        }
    }
}
