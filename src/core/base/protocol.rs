//! What a transactional request does, and what a broker's response to it means.

use super::Producer;

/// What a request does to a producer's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxnOperation {
    /// Produce or AddPartitionsToTxn: opens one if none is open.
    Write,
    /// AddOffsetsToTxn or TxnOffsetCommit: adds a consumer's offsets, and opens one if none is open.
    Offsets,
    /// EndTxn.
    End { commit: bool },
}

/// What the broker made of a transactional request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the producer id and epoch to use from now on, where the response gives them.
    Accepted(Option<Producer>),
    /// Turned away for authorization or fencing, so nothing happened.
    Refused,
    /// CONCURRENT_TRANSACTIONS: an earlier transaction is still ending, perhaps by this request.
    Busy,
    /// Another error, such as a timeout. The request may have taken effect.
    Failed,
    /// The connection ended first. The request may have taken effect.
    Unanswered,
}

/// A broker's error that an operator is told of. Of several in one response, the first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerError {
    /// The producer has lost its epoch or its transaction. With Kafka's name for the error.
    Fenced(&'static str),
    OutOfSequence,
    Other,
}

/// What an application is to make of a broker's fencing error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The error passes as it is.
    None,
    /// It is to abort, and to go on if its transaction protocol allows that.
    Abort,
    /// It is to drop its producer, without taking itself for fenced.
    Restart,
    /// It is to take itself for fenced, on which Kafka Streams starts its tasks again.
    Fence,
}

/// One of the proxy's two peers.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    Client,
    Broker,
}
