//! The last step of an abort: one request to the coordinator, and finding out what it did.

use std::time::Duration;

use super::{
    AbortMethod, AbortOutcome, AbortResponse, Coordinator, CoordinatorError, CoordinatorErrorKind,
    Description, reconnect_and_describe,
};
use crate::base::{Moment, Producer};

/// The pause between two descriptions doubles, from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

/// The coordinator's response to the abort request.
type Sent = Result<AbortResponse, CoordinatorError>;

/// Sends one abort for `before`, the transaction that was just described on this connection. Then
/// describes the id until the transaction has ended.
pub async fn send_abort(
    coordinator: &mut impl Coordinator,
    method: AbortMethod,
    producer: Producer,
    before: &Description,
) -> AbortOutcome {
    let sent = coordinator.abort(method, producer, before.timeout_ms).await;
    let deadline = coordinator.now() + SETTLE_TIMEOUT;
    let after = describe_until_settled(coordinator, &sent, before, deadline).await;
    coordinator.disconnect();
    // The request may yet arrive, even if the transaction has been aborted, and would hit a
    // successor's. The caller delays the id's InitProducerId until this function returns.
    if is_lost(&sent) && method == AbortMethod::InitProducerId {
        coordinator.sleep_until(deadline).await;
    }
    outcome(method, sent, before, &after)
}

fn is_lost(sent: &Sent) -> bool {
    matches!(sent, Err(error) if error.kind == CoordinatorErrorKind::Unanswered)
}

fn is_rejected(sent: &Sent) -> bool {
    sent.is_err() && !is_lost(sent)
}

/// Gives the last description, which is `before` if no other came.
async fn describe_until_settled(
    coordinator: &mut impl Coordinator,
    sent: &Sent,
    before: &Description,
    deadline: Moment,
) -> Description {
    let mut last = before.clone();
    let mut pause = FIRST_PAUSE;
    let mut is_connected = sent.is_ok();
    while coordinator.now() < deadline {
        let description = match is_connected {
            true => coordinator.describe().await,
            false => reconnect_and_describe(coordinator).await,
        };
        is_connected = description.is_ok();
        if let Ok(description) = description {
            last = description;
            let is_pending = Description::is_ending(&last.state)
                || last.is_unchanged_from(before) && !is_rejected(sent)
                || is_lost(sent) && !last.is_fenced_since(before);
            if !is_pending {
                break;
            }
        }
        let next_look = deadline.min(coordinator.now() + pause);
        coordinator.sleep_until(next_look).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    last
}

fn outcome(
    method: AbortMethod,
    sent: Sent,
    before: &Description,
    after: &Description,
) -> AbortOutcome {
    let (name, state) = (method.name(), after.state.clone());
    let (is_fenced, may_have_acted) = (after.is_fenced_since(before), !is_rejected(&sent));
    match (method, sent) {
        // The request hit the next transaction, or found none and made an empty one.
        _ if is_fenced && after.start_time_ms != before.start_time_ms => AbortOutcome::Overtaken {
            state,
            hit_next: may_have_acted,
        },
        // The coordinator finishes a prepared abort whatever happens.
        _ if is_fenced && may_have_acted => AbortOutcome::Aborted { method, state },
        (_, Ok(_)) if after.is_unfenced_since(before) => AbortOutcome::Unfenced { method, state },
        // A producer that is alive may already have begun its next transaction.
        (AbortMethod::EndTxnV5, Ok(AbortResponse::Accepted)) => {
            AbortOutcome::Aborted { method, state }
        }
        _ if !after.is_unchanged_from(before) => AbortOutcome::Overtaken {
            state,
            hit_next: false,
        },
        (_, Ok(_)) => AbortOutcome::Failed(CoordinatorError {
            kind: CoordinatorErrorKind::Rejected,
            cause: format!("{name} was sent, and the coordinator did not act on it"),
        }),
        (_, Err(CoordinatorError { kind, cause })) => AbortOutcome::Failed(CoordinatorError {
            kind,
            cause: format!("{name} was sent: {cause}"),
        }),
    }
}
