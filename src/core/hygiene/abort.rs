//! Aborting one transaction whole, whoever decided on it. docs/aborting.md gives each step's reason.

use std::time::Duration;

use super::sharing::news::Dissent;
use super::{Blockage, Moment, Routes};
use crate::base::{Partition, Producer};
use crate::policy::Rate;

/// The timeout by which a coordinator shows that a transaction is two-phase.
pub(super) const TWO_PHASE_TIMEOUT_MS: i32 = i32::MAX;
/// The pause between two looks at an abort doubles, from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

/// The way to one id's coordinator, and the time. The simulation has a model in its place.
pub trait Coordinator {
    fn now(&self) -> Moment;

    fn sleep_until(&mut self, until: Moment) -> impl Future<Output = ()>;

    /// Finds the coordinator anew, and gives the way to abort there. `None` if that broker is not known
    /// to fence the producer, so that an abort could tear the transaction.
    fn connect(&mut self) -> impl Future<Output = Result<Option<Method>, Trouble>>;

    /// Gives the connection up, for a long wait.
    fn hang_up(&mut self) {}

    /// What the leaders have of the `described` transaction, on the partitions that `routes` do not lead to.
    fn writes_beyond(
        &mut self,
        routes: &Routes,
        described: &Description,
    ) -> impl Future<Output = Result<Vec<Blockage>, Trouble>>;

    fn describe(&mut self) -> impl Future<Output = Result<Description, Trouble>>;

    /// Sends one request.
    fn abort(
        &mut self,
        method: Method,
        producer: Producer,
        timeout_ms: i32,
    ) -> impl Future<Output = Result<Receipt, Trouble>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    Accepted,
    /// CONCURRENT_TRANSACTIONS: how a working InitProducerId abort answers, and also a request that
    /// did nothing.
    Busy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TroubleKind {
    /// The brokers accept no login of the proxy's.
    LockedOut,
    /// The proxy's login lacks the right.
    Denied,
    Unsupported,
    /// The broker answered with another error, and so did nothing.
    Rejected,
    /// The request may yet take effect.
    Unanswered,
}

/// A coordinator's account of an id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// As Kafka names it: `Ongoing`, `PrepareAbort`, `CompleteCommit`... Empty for an unknown id.
    pub state: String,
    pub producer: Option<Producer>,
    /// By the broker's clock. Older clients keep one epoch, so only this tells two transactions apart.
    pub start_time_ms: i64,
    pub timeout_ms: i32,
    /// Those of its partitions that the proxy may describe, in order.
    pub partitions: Vec<Partition>,
}

/// The only two requests that abort another producer's transaction whole. EndTxn before v5 bumps no
/// epoch, so a producer that is still alive would go on and commit only its second half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Checks the epoch. Below `transaction.version` 2 it fails, and leaves the id stuck.
    EndTxnV5,
    /// Checks only the producer id, so a second one could hit a successor's transaction.
    InitProducerId,
}

/// Why an abort does not go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The producer showed life, a request is in flight, or the evidence clock restarted.
    EvidenceGone,
    /// The coordinator no longer has this producer's transaction open.
    NotOngoing,
    /// The two descriptions are of different transactions.
    AnotherTransaction,
    TwoPhase,
    /// It has to wait for its turn.
    TooManyAborts(Rate),
    /// The coordinator is not known to fence the producer.
    NoFencing,
    /// The cluster has seen the producer at work, and the proxy has not.
    WritesElsewhere,
    /// The cluster cannot be asked whether that is so.
    WritesUnknown(Trouble),
    /// Of another replica.
    NoAgreement(Dissent),
}

/// How an abort that passed every check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// `state` is the coordinator's last word on it.
    Aborted {
        method: Method,
        state: String,
    },
    /// The rule is in observe mode, so nothing was sent.
    Observed,
    /// Something else ended the transaction first.
    Overtaken {
        state: String,
        /// The next has been aborted, perhaps by this.
        hit_next: bool,
    },
    /// It has ended without a commit, and the epoch is as it was. A living producer can commit the rest of it.
    Unfenced {
        method: Method,
        state: String,
    },
    Failed(Trouble),
}

impl Method {
    pub fn at(transaction_version: i16) -> Self {
        match transaction_version {
            2.. => Self::EndTxnV5,
            _ => Self::InitProducerId,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::EndTxnV5 => "EndTxn v5",
            Self::InitProducerId => "InitProducerId",
        }
    }
}

impl Description {
    pub const ONGOING: &str = "Ongoing";

    /// Whether a transaction in this state has yet to get its markers.
    pub fn is_ending(state: &str) -> bool {
        state.starts_with("Prepare")
    }

    /// Whether consumer offsets are a part of the transaction.
    pub fn has_offsets(&self) -> bool {
        self.partitions.iter().any(Partition::holds_offsets)
    }

    pub fn is_ongoing(&self) -> bool {
        self.state == Self::ONGOING
    }

    /// Whether it blocks consumers: one that is ending does so until its markers are written.
    pub fn is_open(&self) -> bool {
        self.is_ongoing() || Self::is_ending(&self.state)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.unsigned_abs().into())
    }

    /// Whether it shows a transaction of `producer` that may be aborted.
    pub fn check(&self, producer: Producer) -> Result<(), Obstacle> {
        if !self.is_ongoing() || self.producer != Some(producer) {
            return Err(Obstacle::NotOngoing);
        }
        if self.timeout_ms == TWO_PHASE_TIMEOUT_MS {
            return Err(Obstacle::TwoPhase);
        }
        Ok(())
    }

    /// The same for this later description, which must be of the transaction that `first` is.
    pub fn confirm(&self, first: &Self, producer: Producer) -> Result<(), Obstacle> {
        first.check(producer)?;
        self.check(producer)?;
        if self.start_time_ms != first.start_time_ms {
            return Err(Obstacle::AnotherTransaction);
        }
        Ok(())
    }

    /// Whether the last thing to happen to the id was that `producer`'s transaction was aborted, with the
    /// epoch raised. A successor that has started shows a later epoch, or no aborted transaction.
    pub fn shows_abort_of(&self, producer: Producer) -> bool {
        let is_next = |own: Producer| {
            own.id == producer.id && own.epoch.0.checked_sub(producer.epoch.0) == Some(1)
        };
        self.state.ends_with("Abort") && self.producer.is_some_and(is_next)
    }

    fn is_unfenced_since(&self, before: &Self) -> bool {
        let has_ended = !self.is_unchanged_from(before) && !Self::is_ending(&self.state);
        has_ended && self.producer == before.producer && !self.state.ends_with("Commit")
    }

    fn is_unchanged_from(&self, before: &Self) -> bool {
        (&self.state, self.producer, self.start_time_ms)
            == (&before.state, before.producer, before.start_time_ms)
    }
}

pub async fn describe_afresh(coordinator: &mut impl Coordinator) -> Result<Description, Trouble> {
    coordinator.connect().await?;
    coordinator.describe().await
}

/// Sends one abort for the transaction that was just described on this connection. Then describes
/// until it has ended, one way or the other.
pub async fn strike(
    coordinator: &mut impl Coordinator,
    method: Method,
    (producer, before): (Producer, &Description),
) -> Ending {
    let sent = coordinator.abort(method, producer, before.timeout_ms).await;
    let kind = sent.as_ref().err().map(|trouble| trouble.kind);
    let lost = kind == Some(TroubleKind::Unanswered);
    let rejected = kind.is_some() && !lost;
    // A producer's own abort may leave the epoch as it was, and ours never does.
    let is_ours = |it: &Description| it.state.ends_with("Abort") && it.producer != before.producer;
    let (deadline, mut last) = (coordinator.now() + SETTLE_TIMEOUT, before.clone());
    let (mut pause, mut is_connected) = (FIRST_PAUSE, sent.is_ok());
    while coordinator.now() < deadline {
        let description = match is_connected {
            true => coordinator.describe().await,
            false => describe_afresh(coordinator).await,
        };
        is_connected = description.is_ok();
        if let Ok(description) = description {
            last = description;
            let pending = Description::is_ending(&last.state)
                || last.is_unchanged_from(before) && !rejected
                || lost && !is_ours(&last);
            if !pending {
                break;
            }
        }
        coordinator
            .sleep_until(deadline.min(coordinator.now() + pause))
            .await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    coordinator.hang_up();
    // It may yet arrive, even if the transaction has been aborted, and would hit a successor's.
    if lost && method == Method::InitProducerId {
        coordinator.sleep_until(deadline).await;
    }
    let (name, state) = (method.name(), last.state.clone());
    match (method, sent) {
        // It hit the next transaction, or found none and made an empty one.
        _ if is_ours(&last) && last.start_time_ms != before.start_time_ms => Ending::Overtaken {
            state,
            hit_next: !rejected,
        },
        // Once prepared, the coordinator finishes it whatever happens.
        _ if is_ours(&last) && !rejected => Ending::Aborted { method, state },
        (_, Ok(_)) if last.is_unfenced_since(before) => Ending::Unfenced { method, state },
        // A producer that lives on may have begun anew already.
        (Method::EndTxnV5, Ok(Receipt::Accepted)) => Ending::Aborted { method, state },
        _ if !last.is_unchanged_from(before) => Ending::Overtaken {
            state,
            hit_next: false,
        },
        (_, Ok(_)) => Ending::Failed(Trouble {
            kind: TroubleKind::Rejected,
            cause: format!("{name} was sent, and the coordinator did not act on it"),
        }),
        (_, Err(Trouble { kind, cause })) => Ending::Failed(Trouble {
            kind,
            cause: format!("{name} was sent: {cause}"),
        }),
    }
}
