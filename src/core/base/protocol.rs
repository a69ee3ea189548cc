//! What a transactional request does, and what a broker's response to it means.

use serde::{Deserialize, Serialize};
use strum::EnumCount;

use super::{NodeId, Producer};

/// What a request does to a producer's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxnOperation {
    /// Produce or AddPartitionsToTxn. It opens a transaction if none is open.
    Write,
    /// AddOffsetsToTxn or TxnOffsetCommit. It adds a consumer's offsets to the transaction, and
    /// opens a transaction if none is open.
    Offsets,
    /// EndTxn. It commits or aborts the transaction.
    End { commit: bool },
}

/// A request of transaction protocol v1, in which only its order says to which transaction it belongs.
/// These names are values in the state topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderedRequest {
    /// AddPartitionsToTxn or AddOffsetsToTxn.
    Add,
    Commit,
    Abort,
    /// TxnOffsetCommit.
    OffsetCommit,
    Produce,
}

impl OrderedRequest {
    /// Whether both requests go to the same kind of coordinator.
    pub fn has_coordinator_of(self, other: Self) -> bool {
        self != Self::Produce
            && other != Self::Produce
            && (self == Self::OffsetCommit) == (other == Self::OffsetCommit)
    }
}

/// Such a request, and the node that it is for. The node is `None` at the bootstrap address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    pub request: OrderedRequest,
    pub node: Option<NodeId>,
}

/// Whether a transactional request took effect, as far as its response shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestOutcome {
    /// The request succeeded. Some responses give the producer id and epoch to use from now on.
    Accepted(Option<Producer>),
    /// The broker refused the request with an authorization or a fencing error, so it had no
    /// effect.
    Refused,
    /// The broker answered CONCURRENT_TRANSACTIONS: an earlier transaction is still ending. This
    /// request may be what made it end.
    Busy,
    /// The broker gave some other error, such as a timeout. The request may have taken effect.
    Failed,
    /// The connection closed before the response came. The request may have taken effect.
    Unanswered,
}

/// A broker's error, as the proxy reports it to the operator. If a response has several errors, the
/// first is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerError {
    /// The producer has lost its epoch or its transaction. The string is Kafka's name for the
    /// error.
    Fenced(&'static str),
    /// The broker answered OUT_OF_ORDER_SEQUENCE_NUMBER.
    OutOfSequence,
    Other,
}

/// How an application should react when its producer turns out to be alive after the proxy has
/// aborted its transaction. The proxy replaces the broker's fencing error with one that causes this
/// reaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientReaction {
    /// The broker's error is relayed unchanged.
    None,
    /// The application should abort, and continue with the same producer if its transaction
    /// protocol allows that.
    Abort,
    /// The application should replace its producer, without concluding that it was fenced.
    Restart,
    /// The application should conclude that it was fenced. Kafka Streams then restarts its tasks.
    Fence,
}

/// Which side of the proxy a peer is on.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    Client,
    Broker,
}
