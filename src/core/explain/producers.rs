//! The words for an id's story: who started with it, who took it over, and why a producer was
//! fenced.

use humantime::format_duration;

use super::Explanation;
use crate::admission::Takeover;
use crate::base::text::described;
use crate::base::{Identity, Moment, Producer};
use crate::ids::FencingCause;

const OWN_ID: &str = "give each running instance a transactional.id of its own; if that one \
    replaced it, as in a deploy or a rebalance, nothing is wrong, and the fenced one must stop";

pub fn started(producer: Producer) -> Explanation {
    let (id, epoch) = (producer.id.0, producer.epoch.0);
    Explanation::new(
        "granted",
        format!("it started as producer id {id}, epoch {epoch}"),
        "",
    )
}

pub fn takeover(challenger: &Identity, takeover: &Takeover) -> Explanation {
    let why = format!(
        "a new producer ({}) fenced the one that was connected ({}){}",
        described(challenger),
        described(&takeover.from),
        match takeover.in_transaction {
            true => ", and aborted its open transaction",
            false => "",
        }
    );
    Explanation::new("takeover", why, OWN_ID)
}

/// `clamps` says whether the producer's rule lowers timeouts. `time_of` gives a moment as a time of
/// day.
pub fn fencing_cause(
    cause: &FencingCause,
    clamps: bool,
    time_of: impl Fn(Moment) -> String,
) -> Explanation {
    match cause {
        FencingCause::Takeover { by, at } => {
            let (at, by) = (time_of(*at), described(by));
            let why = format!("fenced at {at} by another producer with this id ({by})");
            Explanation::new("takeover", why, OWN_ID)
        }
        FencingCause::Aborted => Explanation::new(
            "aborted",
            "fencepost had aborted its transaction",
            "`fencepost why` names the trigger of that abort, or the person who asked for it",
        ),
        FencingCause::TimedOut { opened_at, timeout } => Explanation::new(
            "timed_out",
            format!(
                "timed out: its transaction opened at {}, and the broker aborted it for taking \
                    over {}",
                time_of(*opened_at),
                format_duration(*timeout)
            ),
            format!(
                "find out why its producer died or paused inside the transaction. If it was at work \
                    throughout, raise transaction.timeout.ms{}",
                match clamps {
                    true => " and the rule's max_transaction_timeout, which clamps it",
                    false => "",
                }
            ),
        ),
        FencingCause::Unseen => Explanation::new(
            "unseen",
            format!(
                "it lost its transaction or its id, and the proxy, which started at {}, knows \
                    nothing of it from before",
                time_of(Moment::LAUNCH)
            ),
            "look in the audit log for a start with this id or an abort; with neither, it timed out",
        ),
        FencingCause::Unexplained => Explanation::new(
            "unexplained",
            "it lost its transaction or its id to something outside this proxy",
            "look for a producer with this id that connects directly or through another proxy, \
                and for `fencepost abort --upstream` or an admin client's fenceProducers. Among replicas the cause may be heard \
                of a moment later, and is then in the id's story",
        ),
    }
}

pub fn expired() -> Explanation {
    Explanation::new(
        "expired",
        "the id has expired: the cluster forgets one that has had no transaction for \
            transactional.id.expiration.ms",
        "start the producer again. If it is often idle for that long, have it make a new producer after \
            an InvalidPidMappingException, or raise that setting",
    )
}
