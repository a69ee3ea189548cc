//! The words for each straggler that is left alone.

use std::time::Duration;

use fencepost_core::hygiene::sharing::news::Dissent;
use fencepost_core::hygiene::{Doubt, Obstacle, Trouble};
use humantime::format_duration;

use crate::observe::Explanation;

pub const NO_FENCING: &str = "the brokers do not offer the APIs of Apache Kafka, so an abort is not \
    known to fence the producer, which could then commit a part of its transaction";
pub const NO_FENCING_FIX: &str = "restart a dead producer with its transactional.id, or wait for the \
    broker's timeout; only if these brokers fence as Apache Kafka does, set assume_fencing = true in \
    the config file";

const LEFT_OPEN: &str = "if the producer is dead, restart it with the same \
    transactional.id, or run `fencepost abort`; else the broker aborts the transaction at its timeout";

const ONE_PROXY: &str = "send all of a producer's connections through one proxy, or through \
    replicas that share a --state-topic";

impl Explanation {
    pub(super) fn of_doubt(doubt: Doubt, trigger_key: &str, limit: Duration) -> Self {
        let after = format_duration(limit);
        let gone = |reason, but: &str| {
            let why = format!("its producer has no connection left, but {but}");
            Self::new(reason, why, LEFT_OPEN)
        };
        let own_id = format!("give each producer a client.id of its own; {LEFT_OPEN}");
        match doubt {
            Doubt::StartNotSeen => Self::new(
                "start_not_seen",
                "the proxy did not see its producer start, so may not know all of its connections",
                LEFT_OPEN,
            ),
            Doubt::ReplicaLost => Self::new(
                "replica_lost",
                "its producer had a connection through a replica that is no longer heard, and \
                may still be working through it",
                LEFT_OPEN,
            ),
            Doubt::NotClosedByClient => {
                gone("not_closed_by_client", "the broker or the proxy closed one")
            }
            Doubt::RequestWaited => {
                gone("request_waited", "it may have given up on a slow request")
            }
            Doubt::MayBeIdleReaping => {
                gone("idle", "its library may have closed them for being idle")
            }
            Doubt::LookAlike => Self {
                fix: own_id,
                ..gone(
                    "look_alike",
                    "a client with its source and client id has spoken since",
                )
            },
            Doubt::NoHeartbeat => Self::new(
                "no_heartbeat",
                format!("its producer has been silent for {after}, but has shown no heartbeat"),
                format!(
                    "have it refresh its metadata at least every {} ms (metadata.max.age.ms, or in \
                    librdkafka topic.metadata.refresh.interval.ms), which counts once it has gone on \
                    for {}; {LEFT_OPEN}",
                    limit.as_millis() / 3,
                    format_duration(limit * 2)
                ),
            ),
            Doubt::SharedHeartbeat => Self::new(
                "shared_heartbeat",
                format!(
                    "its producer has been silent for {after}, but the heartbeat that stopped may \
                    be that of another client with its source and client id"
                ),
                format!("set its client.id to `producer-` and its transactional.id; {LEFT_OPEN}"),
            ),
            Doubt::BrokerTrouble => Self::new(
                "broker_trouble",
                format!(
                    "nothing has been written for {after}, but a connection was cut or a write \
                    failed, so its producer may be waiting to try again"
                ),
                LEFT_OPEN,
            ),
            Doubt::ClockRestarted => Self::new(
                "clock_restarted",
                format!(
                    "its {trigger_key} of {after} would be up, but a stall, a throttle, a failed request or \
                    Metadata without a leader started the clock again"
                ),
                "nothing, unless it stays open: then look for a partition with no leader, or a \
                client that asks for over 1 MiB of Metadata",
            ),
            Doubt::CommitsLate => Self::new(
                "commits_late",
                format!(
                    "its producer has been gone for {after}, but a `flink` rule says that it may \
                    commit after a restart, so an abort could lose data"
                ),
                "restore the job from its last checkpoint; only if its data may be lost, run \
                `fencepost abort --accept-data-loss`",
            ),
            Doubt::MayCommitLate => Self::new(
                "may_commit_late",
                "its producer looks or behaves like Flink, and has not shown that it commits for \
                itself. Such an engine commits after a restart, so an abort could lose data",
                "if it is such a job, restore it from its last checkpoint, and declare it with \
                preset = \"flink\"; only if it is not, or its data may be lost, run `fencepost abort \
                --accept-data-loss`",
            ),
            Doubt::NoProof => Self::new(
                "no_proof",
                "its producer has not yet shown that it commits for itself, and its rule names no \
                ids. It may be an engine that commits after a restart, and would lose data in an abort",
                format!(
                    "if it is no such engine, name its ids in the rule's match.transactional_id; {LEFT_OPEN}"
                ),
            ),
            Doubt::Retrying => Self::new(
                "retrying",
                "its application was alive after an abort in the last five minutes, and may be trying \
                the same slow work again, which Spring gives up after ten tries",
                "raise the rule's limit above the time that this work takes",
            ),
            Doubt::NoRule => Self::new(
                "no_rule",
                format!("its producer has been gone for {after}, and no rule aborts it"),
                format!(
                    "if it is Flink, or commits late as Flink does, restore the job. Otherwise, {LEFT_OPEN}"
                ),
            ),
        }
    }

    /// Says why a timeout over `limit` is not lowered.
    pub(super) fn of_unclamped(doubt: Doubt, limit: Duration) -> Self {
        let fix = match doubt {
            Doubt::Retrying => "raise the rule's max_transaction_timeout",
            Doubt::NoProof => {
                "if it is no such engine, name its ids in the rule's match.transactional_id"
            }
            _ => {
                "declare it with preset = \"flink\", or if it is no such engine, add accept_data_loss = true to the rule"
            }
        };
        Self {
            fix: fix.to_owned(),
            ..Self::of_doubt(doubt, "max_transaction_timeout", limit)
        }
    }

    /// `None` where nothing is blocked, or it will be looked at again.
    pub(super) fn of_obstacle(obstacle: &Obstacle) -> Option<Self> {
        Some(match obstacle {
            Obstacle::EvidenceGone | Obstacle::NotOngoing => return None,
            Obstacle::AnotherTransaction => Self::new(
                "another_transaction",
                "its producer has begun a new transaction that the proxy did not see",
                ONE_PROXY,
            ),
            Obstacle::WritesElsewhere => Self::new(
                "writes_elsewhere",
                "the cluster has seen its producer at work on connections that the proxy does not have",
                ONE_PROXY,
            ),
            Obstacle::WritesUnknown(trouble) => Self::new(
                "writes_unknown",
                format!(
                    "its producer may be writing on connections that the proxy does not have, and \
                    the cluster cannot be asked: {}",
                    trouble.cause
                ),
                format!("mend that, and it is tried again; {LEFT_OPEN}"),
            ),
            Obstacle::NoFencing => Self::new("no_fencing", NO_FENCING, NO_FENCING_FIX),
            Obstacle::NoAgreement(dissent) => Self::new(
                "no_agreement",
                match dissent {
                    Dissent::Life => "by what another replica has seen, its time is not up",
                    Dissent::Doubt => "another replica has reason to doubt the evidence",
                    Dissent::Policy => "another replica's policy or override does not abort it",
                    Dissent::NotOpen => "another replica does not know it to be open",
                    Dissent::Second => "another replica was first to take it up",
                    Dissent::NoAnswer => "another replica did not agree in time",
                },
                format!(
                    "nothing, as the wait starts again. If that goes on, see `fencepost status`, \
                    and {LEFT_OPEN}"
                ),
            ),
            Obstacle::TwoPhase => Self::new(
                "two_phase",
                "the transaction is two-phase, so only its own coordinator knows how it must end",
                "recover it from the system that began it",
            ),
            Obstacle::TooManyAborts(rate) => Self::new(
                "max_aborts_per_minute",
                format!("over {rate} aborts are due, so it waits for its turn, the oldest first"),
                "if those producers are healthy, the network or the proxy is at fault: run `fencepost \
                override --aborts`; if so many do fail, raise max_aborts_per_minute",
            ),
        })
    }

    pub(super) fn of_postponement(trouble: &Trouble) -> Self {
        Self::new(
            "coordinator_unavailable",
            format!("its coordinator cannot be asked: {}", trouble.cause),
            "nothing: the wait starts again when the coordinator answers",
        )
    }
}
