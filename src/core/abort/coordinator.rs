//! The I/O that an abort needs, as a trait. The proxy implements it with its own Kafka client, and
//! the tests with a model.

use super::{Description, PartitionTransaction};
use crate::base::{Moment, NodeId, Producer};

/// A connection to one transactional id's coordinator, and a clock.
pub trait Coordinator {
    fn now(&self) -> Moment;

    fn sleep_until(&mut self, until: Moment) -> impl Future<Output = ()>;

    /// Finds the coordinator again, and says how to abort there. Gives `None` if that broker is not
    /// known to fence the producer, so that an abort could tear the transaction.
    fn connect(&mut self) -> impl Future<Output = Result<Option<AbortMethod>, CoordinatorError>>;

    /// Closes the connection before a long wait.
    fn disconnect(&mut self) {}

    /// Sends DescribeProducers for the `described` transaction, to the leaders that `routes` do not
    /// lead to.
    fn writes_beyond(
        &mut self,
        routes: &Routes,
        described: &Description,
    ) -> impl Future<Output = Result<Vec<PartitionTransaction>, CoordinatorError>>;

    /// Sends DescribeTransactions.
    fn describe(&mut self) -> impl Future<Output = Result<Description, CoordinatorError>>;

    /// Sends one abort request, and never retries it.
    fn abort(
        &mut self,
        method: AbortMethod,
        producer: Producer,
        timeout_ms: i32,
    ) -> impl Future<Output = Result<AbortResponse, CoordinatorError>>;
}

pub async fn reconnect_and_describe(
    coordinator: &mut impl Coordinator,
) -> Result<Description, CoordinatorError> {
    coordinator.connect().await?;
    coordinator.describe().await
}

/// The brokers to which a producer's connections through the proxy lead.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// The brokers to which the producer sends records.
    pub records: Vec<NodeId>,
    /// The brokers to which the producer sends consumer offsets.
    pub offsets: Vec<NodeId>,
}

/// The only two requests that abort another producer's transaction whole. EndTxn before v5 bumps no
/// epoch, so a producer that is still alive would go on and commit only its second half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbortMethod {
    /// The coordinator checks the epoch. Below `transaction.version` 2 this fails, and leaves the
    /// id stuck.
    EndTxnV5,
    /// The coordinator checks only the producer id, so a second request could hit a successor's
    /// transaction.
    InitProducerId,
}

impl AbortMethod {
    /// The method for a cluster at this level of the `transaction.version` feature.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbortResponse {
    Accepted,
    /// The answer to an InitProducerId that has begun an abort, and also to a request that did
    /// nothing.
    ConcurrentTransactions,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoordinatorError {
    pub kind: CoordinatorErrorKind,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoordinatorErrorKind {
    /// The brokers accept no login of the proxy's.
    LockedOut,
    /// The proxy's login lacks an ACL.
    Denied,
    Unsupported,
    /// The broker answered with another error, and so did nothing.
    Rejected,
    /// No response came, so the request may yet take effect.
    Unanswered,
}
