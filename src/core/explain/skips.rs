//! The words for each reason to leave a straggler open.

use std::time::Duration;

use humantime::format_duration;

use super::Explanation;
use crate::abort::{SkipReason, Trouble};

pub const NO_FENCING: &str = "the brokers do not offer the APIs of Apache Kafka, so an abort is not \
    known to fence the producer, which could then commit a part of its transaction";
pub const NO_FENCING_FIX: &str = "restart a dead producer with its transactional.id, or wait for the \
    broker's timeout; only if these brokers fence as Apache Kafka does, set assume_fencing = true in \
    the config file";

const LEFT_OPEN: &str = "if the producer is dead, restart it with the same \
    transactional.id, or run `fencepost abort`; else the broker aborts the transaction at its timeout";

const ONE_PROXY: &str = "send all of a producer's connections through one proxy, or through \
    replicas that share a --state-topic";

const GONE: &str = "its producer has no connection left, but";

/// `limit` is the value of the policy key `trigger_key`.
pub(super) fn skip(reason: &SkipReason, trigger_key: &str, limit: Duration) -> Explanation {
    let after = format_duration(limit);
    let gone = |but: &str| words(format!("{GONE} {but}"), LEFT_OPEN);
    let (why, fix) = match reason {
        SkipReason::StartNotSeen => words(
            "the proxy did not see its producer start, so may not know all of its connections",
            LEFT_OPEN,
        ),
        SkipReason::ReplicaLost => words(
            "its producer had a connection through a replica that has stopped or crashed, and \
                nothing shows whether the producer has died too",
            LEFT_OPEN,
        ),
        SkipReason::NotClosedByClient => gone("the client did not close them all"),
        SkipReason::RequestWaited => gone("it may have given up on a slow request"),
        SkipReason::MayBeIdleReaping => gone("its library may have closed them for being idle"),
        SkipReason::LookAlike => words(
            format!(
                "{GONE} a client with its source and client id has spoken since, and may be the producer coming back"
            ),
            format!("put each producer's transactional.id into its client.id; {LEFT_OPEN}"),
        ),
        SkipReason::NoHeartbeat => words(
            format!(
                "its producer has been silent for {after}, but has shown no heartbeat, so it may only be idle"
            ),
            format!(
                "it needs a heartbeat every {} ms: client telemetry, which a broker's own subscription \
                must not slow down, or a metadata refresh under a client.id that holds its \
                transactional.id. Or set abort_no_writes_after; {LEFT_OPEN}",
                limit.as_millis() / 3,
            ),
        ),
        SkipReason::BalancerLost => words(
            "a balancer in front of the proxy has restarted, is not answering or cannot be watched, so its producer may be alive",
            format!("check the balancer, and see `fencepost status`; {LEFT_OPEN}"),
        ),
        SkipReason::BrokerTrouble => words(
            format!(
                "nothing has been written for {after}, but a connection was cut or a write \
                    failed, so its producer may be waiting to try again"
            ),
            LEFT_OPEN,
        ),
        SkipReason::ClockRestarted(trouble) => {
            let (what, fix) = trouble_words(*trouble);
            words(
                format!(
                    "its {trigger_key} of {after} would be up, but {what}, which started the clock again"
                ),
                format!("nothing, unless it stays open: then {fix}"),
            )
        }
        SkipReason::CommitsLate => words(
            format!(
                "its producer has been gone for {after}, but a `flink` rule says that it may \
                    commit after a restart, so an abort could lose data"
            ),
            "restore the job from its last checkpoint, which commits the transaction",
        ),
        SkipReason::MayCommitLate => words(
            "its producer looks or behaves like Flink, and has not shown that it commits for \
                itself. Such an engine commits after a restart, so an abort could lose data",
            "if it is such a job, restore it from its last checkpoint, and declare it with \
                preset = \"flink\"; only if it is not, or its data may be lost, run `fencepost abort \
                --accept-data-loss`",
        ),
        SkipReason::NoProof => words(
            "its producer has not yet shown that it commits for itself, and its rule names no \
                ids. It may be an engine that commits after a restart, and would lose data in an abort",
            format!(
                "if it is no such engine, name its ids in the rule's match.transactional_id; {LEFT_OPEN}"
            ),
        ),
        SkipReason::Retrying => words(
            "its application was alive after an abort in the last five minutes, and may be trying \
                the same slow work again, which Spring gives up after ten tries",
            "raise the rule's limit above the time that this work takes",
        ),
        SkipReason::NoRule => words(
            format!("its producer has been gone for {after}, and no rule aborts it"),
            format!(
                "if it is Flink, or commits late as Flink does, restore the job. Otherwise, {LEFT_OPEN}"
            ),
        ),
        SkipReason::AnotherTransaction => words(
            "its producer has begun a new transaction that the proxy did not see",
            ONE_PROXY,
        ),
        SkipReason::WritesElsewhere => words(
            "the cluster has seen its producer at work on connections that the proxy does not have",
            ONE_PROXY,
        ),
        SkipReason::WritesUnknown(error) => words(
            format!(
                "its producer may be writing on connections that the proxy does not have, and \
                    the cluster cannot be asked: {}",
                error.cause
            ),
            format!("mend that, and it is tried again; {LEFT_OPEN}"),
        ),
        SkipReason::NoFencing => words(NO_FENCING, NO_FENCING_FIX),
        SkipReason::NoAgreement => words(
            "another replica did not say in time what it has seen of the producer",
            format!(
                "nothing, as it is asked again. If that goes on, see `fencepost status`, and {LEFT_OPEN}"
            ),
        ),
        SkipReason::TwoPhase => words(
            "the transaction is two-phase, so only its own coordinator knows how it must end",
            "recover it from the system that began it",
        ),
        SkipReason::TooManyAborts(rate) => words(
            format!("over {rate} aborts are due, so it waits for its turn, the oldest first"),
            "if those producers are healthy, the network or the proxy is at fault: run `fencepost \
                override --aborts`; if so many do fail, raise max_aborts_per_minute",
        ),
        SkipReason::CoordinatorUnavailable(error) => words(
            format!("its coordinator cannot be asked: {}", error.cause),
            "nothing: the wait starts again when the coordinator answers",
        ),
        // These two are never reported.
        SkipReason::EvidenceGone | SkipReason::NotOngoing => words("", ""),
    };
    Explanation::new(reason.name(), why, fix)
}

/// Says what has happened, and where to look if it goes on.
fn trouble_words(trouble: Trouble) -> (&'static str, &'static str) {
    match trouble {
        Trouble::Coordinator => (
            "a request that may end it has failed or is unanswered",
            "check its coordinator, and look for another producer that keeps asking for its id",
        ),
        Trouble::Cluster => (
            "its producer has met a throttle, a slow or failed request, or a topic with no leader",
            "check its quotas, and the leaders of the topics that it uses",
        ),
        Trouble::Replicas => (
            "another replica has stalled, has turned a connection away, or has been lost",
            "see `fencepost status`",
        ),
        Trouble::Balancer => (
            "a balancer in front of the proxy was lost",
            "check the balancer",
        ),
        Trouble::TurnedAway => (
            "the proxy has turned away a connection that may have been its producer's",
            "raise the limit on connections that the log names",
        ),
        Trouble::ProxyStalled => (
            "the proxy itself has stalled for over a second",
            "give the proxy more CPU, and check that its host does not swap or pause it",
        ),
    }
}

/// Says why a timeout over `limit` is not lowered.
pub fn timeout_not_lowered(reason: &SkipReason, limit: Duration) -> Explanation {
    let fix = match reason {
        SkipReason::Retrying => "raise the rule's max_transaction_timeout",
        SkipReason::NoProof => {
            "if it is no such engine, name its ids in the rule's match.transactional_id"
        }
        _ => {
            "declare it with preset = \"flink\", or if it is no such engine, add accept_data_loss = true to the rule"
        }
    };
    Explanation {
        fix: fix.to_owned(),
        ..skip(reason, "max_transaction_timeout", limit)
    }
}

fn words(why: impl Into<String>, fix: impl Into<String>) -> (String, String) {
    (why.into(), fix.into())
}
