//! The words for each finding.

use humantime::format_duration;

use super::Explanation;
use crate::admission::Overdraft;
use crate::base::text::{described, truncated};
use crate::findings::{Finding, Slowness};

pub(super) const FLINK_BUDGET_FIX: &str = "have the sink reuse its ids, with \
    TransactionNamingStrategy.POOLING, or take checkpoints less often; or, if the brokers can keep \
    a week of its ids, give it a rule with preset = \"flink\" and no budget";

pub fn finding(finding: &Finding) -> Explanation {
    let (why, fix) = match finding {
        Finding::ReadUncommitted { topic } => words(
            format!(
                "it reads `{topic}`, which gets transactional writes, with read_uncommitted, so \
                    it gets aborted records too"
            ),
            "set the consumer's isolation.level to read_committed",
        ),
        Finding::NoGroupMetadata => words(
            "it commits offsets in a transaction without its group's generation, so the group \
                cannot fence it after a rebalance, and two instances can both commit a record's output",
            "give sendOffsetsToTransaction the consumer's groupMetadata(), as Spring's EOSMode V2 \
                does; if the library cannot, or the consumer assigns itself partitions, use one transactional.id for each input partition",
        ),
        Finding::ProducerPerMessage => words(
            "it keeps starting a producer, writing once and closing it, and brokers keep each \
                producer id for a day",
            "make one producer, and share it for the life of the process",
        ),
        Finding::SlowLeak { per_hour } => words(
            format!(
                "its tenant took {per_hour} new producer ids in the last hour, steadily and \
                    within its budget, so brokers keep about {} of them",
                per_hour * 24
            ),
            "look for a producer that is made for each job or request, or a process that keeps \
                restarting; a producer_id_rate by the day stops it",
        ),
        Finding::IdGrowth {
            per_hour,
            transactional: true,
        } => words(
            format!(
                "its tenant takes {per_hour} new transactional ids an hour, which comes to {} \
                    in the week that brokers keep each in memory by default",
                per_hour * 24 * 7
            ),
            "use the same ids again: in Flink, with TransactionNamingStrategy.POOLING, or take \
                checkpoints less often; or lower the brokers' transactional.id.expiration.ms",
        ),
        Finding::IdGrowth { per_hour, .. } => words(
            format!(
                "its tenant takes {per_hour} new producer ids an hour, which comes to {} in the \
                    day that brokers keep each in memory by default",
                per_hour * 24
            ),
            "keep producers open, and hold the tenant to a producer_id_rate",
        ),
        Finding::ChangingId { stem } => words(
            format!(
                "its ids like `{}` change at each restart and never come back, as with a process \
                    id or an address in them, so no restart fences its predecessor",
                truncated(stem)
            ),
            "give each instance an id that it keeps, such as its pod's name in a StatefulSet; or \
                give these ids a rule with a transactional_id_rate",
        ),
        Finding::FlinkOverBudget(Overdraft { rate, ids_left }) => words(
            format!(
                "its tenant's Flink jobs take new ids faster than their budget of {rate}. After \
                    {ids_left} more beyond that rate, and no sooner than an hour after this was \
                    first found, their checkpoints are delayed, which can stop them"
            ),
            FLINK_BUDGET_FIX,
        ),
        Finding::RepeatedFencing => words(
            "three of this id's producers were fenced within ten minutes",
            "`fencepost why` names the cause: two instances with one id, a timeout, or aborts",
        ),
        Finding::OutOfSequence => words(
            "a broker found a gap in its sequence numbers, with no error just before it, so \
                records that it sent earlier may be missing from the log",
            "look for an unclean leader election or a truncated log, and for a producer that \
                was idle for longer than the topic's retention or producer.id.expiration.ms",
        ),
        Finding::UndeclaredFlink { engine } => words(
            format!(
                "its ids look like {engine}'s, and no rule declares it, so a budget can stall \
                    its checkpoints and an abort would lose its data"
            ),
            "give it a rule with preset = \"flink\"",
        ),
        Finding::SharedSinkPrefix { prefix, other } => words(
            format!(
                "it and another job ({}) both write with the prefix `{}`, so either can abort \
                    the other's transactions, and lose its data",
                described(other),
                truncated(prefix)
            ),
            "give each sink a transactionalIdPrefix of its own",
        ),
        Finding::SharedPrefix { lost } => words(
            format!(
                "it was fenced from `{}` and went on with a later number, as Spring Kafka does \
                    when two instances share a prefix",
                truncated(lost.as_str())
            ),
            "give each running instance a transaction-id prefix of its own; \
                meanwhile, duplicate_ids = \"reject\" keeps one from fencing the other",
        ),
        Finding::NearTimeout { timeout, cause } => words(
            format!(
                "a transaction was open for four fifths of its timeout of {}, at which the \
                    broker aborts it and fences its producer",
                format_duration(*timeout)
            ),
            match cause {
                Slowness::Work => "commit more often, or raise transaction.timeout.ms",
                Slowness::Pause => {
                    "find out why the producer stopped writing in mid-transaction: it may be frozen, \
                    or stuck in a call"
                }
                Slowness::Checkpoint => {
                    "Flink loses data at a timeout, so raise transaction.timeout.ms above its \
                    checkpoint interval and its longest restart together"
                }
            },
        ),
    };
    Explanation::new(finding.name(), why, fix)
}

fn words(why: impl Into<String>, fix: impl Into<String>) -> (String, String) {
    (why.into(), fix.into())
}
