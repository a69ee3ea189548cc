//! The error codes that the proxy sends or acts on.

use super::{Api, VersionedApi};
use crate::base::{BrokerError, ClientReaction, RequestOutcome, TxnOperation};

pub const NONE: i16 = 0;
pub const UNKNOWN_TOPIC_OR_PARTITION: i16 = 3;
pub const COORDINATOR_LOAD_IN_PROGRESS: i16 = 14;
pub const INVALID_TOPIC_EXCEPTION: i16 = 17;
pub const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
pub const GROUP_AUTHORIZATION_FAILED: i16 = 30;
pub const CLUSTER_AUTHORIZATION_FAILED: i16 = 31;
pub const UNSUPPORTED_SASL_MECHANISM: i16 = 33;
pub const UNSUPPORTED_VERSION: i16 = 35;
pub const INVALID_REQUEST: i16 = 42;
pub const OUT_OF_ORDER_SEQUENCE_NUMBER: i16 = 45;
pub const INVALID_PRODUCER_EPOCH: i16 = 47;
pub const INVALID_TXN_STATE: i16 = 48;
pub const INVALID_PRODUCER_ID_MAPPING: i16 = 49;
pub const INVALID_TRANSACTION_TIMEOUT: i16 = 50;
pub const CONCURRENT_TRANSACTIONS: i16 = 51;
pub const TRANSACTIONAL_ID_AUTHORIZATION_FAILED: i16 = 53;
pub const OPERATION_NOT_ATTEMPTED: i16 = 55;
pub const UNKNOWN_PRODUCER_ID: i16 = 59;
pub const FENCED_INSTANCE_ID: i16 = 82;
pub const UNSTABLE_OFFSET_COMMIT: i16 = 88;
pub const THROTTLING_QUOTA_EXCEEDED: i16 = 89;
pub const PRODUCER_FENCED: i16 = 90;
pub const UNKNOWN_TOPIC_ID: i16 = 100;
pub const TRANSACTIONAL_ID_NOT_FOUND: i16 = 105;
pub const UNKNOWN_SUBSCRIPTION_ID: i16 = 117;
pub const TELEMETRY_TOO_LARGE: i16 = 118;
pub const TRANSACTION_ABORTABLE: i16 = 120;

/// What an error code says about whether a transactional request took effect.
pub fn outcome(code: i16) -> RequestOutcome {
    match code {
        NONE => RequestOutcome::Accepted(None),
        CONCURRENT_TRANSACTIONS => RequestOutcome::Busy,
        TOPIC_AUTHORIZATION_FAILED
        | GROUP_AUTHORIZATION_FAILED
        | CLUSTER_AUTHORIZATION_FAILED
        | INVALID_PRODUCER_EPOCH
        | INVALID_TXN_STATE
        | INVALID_PRODUCER_ID_MAPPING
        | TRANSACTIONAL_ID_AUTHORIZATION_FAILED
        | OPERATION_NOT_ATTEMPTED
        | FENCED_INSTANCE_ID
        | PRODUCER_FENCED => RequestOutcome::Refused,
        _ => RequestOutcome::Failed,
    }
}

/// The error to report to the operator for `code`, or `None` if the code means success.
pub(super) fn broker_error(code: i16) -> Option<BrokerError> {
    Some(match code {
        NONE => return None,
        OUT_OF_ORDER_SEQUENCE_NUMBER => BrokerError::OutOfSequence,
        INVALID_PRODUCER_EPOCH => BrokerError::Fenced("INVALID_PRODUCER_EPOCH"),
        INVALID_TXN_STATE => BrokerError::Fenced("INVALID_TXN_STATE"),
        INVALID_PRODUCER_ID_MAPPING => BrokerError::Fenced("INVALID_PRODUCER_ID_MAPPING"),
        PRODUCER_FENCED => BrokerError::Fenced("PRODUCER_FENCED"),
        _ => BrokerError::Other,
    })
}

/// The error code to send in place of the fencing error `code`, so that the Java client reacts as
/// `reaction` asks.
pub(super) fn replacement(
    code: i16,
    reaction: ClientReaction,
    VersionedApi { api, version }: VersionedApi,
    operation: TxnOperation,
) -> i16 {
    // A producer can continue after an abortable error only under transaction protocol v2
    // (KIP-890), where its own abort gives it the new epoch.
    let can_continue = version >= 5 && operation != (TxnOperation::End { commit: false });
    match (reaction, api) {
        (ClientReaction::None, _) => code,
        (ClientReaction::Fence, _) if code == PRODUCER_FENCED => code,
        (ClientReaction::Fence, _) | (ClientReaction::Abort, Api::Produce) => {
            INVALID_PRODUCER_EPOCH
        }
        // INVALID_TXN_STATE is fatal everywhere but in a Produce.
        (ClientReaction::Restart, Api::Produce) => INVALID_PRODUCER_ID_MAPPING,
        (ClientReaction::Abort, Api::TxnOffsetCommit | Api::EndTxn) if can_continue => {
            TRANSACTION_ABORTABLE
        }
        (ClientReaction::Abort | ClientReaction::Restart, _) => INVALID_TXN_STATE,
    }
}

/// Adds one partition's error code to the outcome of a request. The request is accepted if any
/// partition accepted it, and refused only if every partition refused it.
pub(super) fn combine(so_far: RequestOutcome, code: i16) -> RequestOutcome {
    match (so_far, outcome(code)) {
        (RequestOutcome::Accepted(_), _) | (_, RequestOutcome::Refused) => so_far,
        (_, next) => next,
    }
}
