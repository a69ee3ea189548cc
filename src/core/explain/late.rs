//! The words for a request that may be late.

use super::Explanation;
use crate::late::{LateReason, LateRequest};

pub fn late_request(LateRequest { api, reason }: LateRequest) -> Explanation {
    match reason {
        LateReason::OldConnection => Explanation::new(
            "old_connection",
            format!(
                "its {api:?} came on a connection that is older than its last request, and so may be \
                    one that it had given up, of an earlier transaction"
            ),
            "nothing, since a living producer sends it again; unless a coordinator has moved, look for \
                a delay between the client and the proxy",
        ),
        LateReason::GivenUp => Explanation::new(
            "given_up",
            format!("its {api:?} may have been out of order, and it had closed that connection"),
            "nothing, since it has given that request up; look for a delay on the way to the broker",
        ),
        LateReason::EarlierUnanswered => Explanation::new(
            "earlier_unanswered",
            format!(
                "its {api:?} would overtake a request that it has given up, and that no broker has \
                    answered yet"
            ),
            "look for a slow broker, or a delay between the proxy and the broker",
        ),
        LateReason::NeedsNewEpoch => Explanation::new(
            "needs_new_epoch",
            format!(
                "its {api:?} is of a new transaction, which an earlier request that no broker has \
                    answered could still end or join"
            ),
            "have the application abort and retry, or make a new producer if its library cannot; \
                look for connections that fail between the proxy and the broker",
        ),
        LateReason::ReplicaUnheard => Explanation::new(
            "replica_unheard",
            format!(
                "its {api:?} came to another replica than before, and not every replica could be \
                    asked about its earlier requests"
            ),
            "see `fencepost status` for a missing replica, or for trouble with the state topic",
        ),
    }
}
