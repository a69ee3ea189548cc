//! Counts, logs and keeps findings, and has the words for each.

use fencepost_core::base::{Identity, TransactionalId};
use fencepost_core::hygiene::Finding;
use fencepost_core::policy::MatchedRule;
use humantime::format_duration;

use crate::observe::metrics::FindingLabels;
use crate::observe::{
    ClientInfo, Decisions, Explanation, HistoryEvent, described, producer_event, shown,
};

impl Decisions {
    pub fn found(
        &self,
        finding: &Finding,
        client: &Identity,
        id: Option<&TransactionalId>,
        MatchedRule { rule, policy, .. }: &MatchedRule,
    ) {
        let words = Explanation::of_finding(finding);
        let topic = match finding {
            Finding::ReadUncommitted { topic } => Some(&**topic),
            _ => None,
        };
        let (kind, who) = (
            (HistoryEvent::Finding, rule.mode),
            ClientInfo::new(client, rule),
        );
        let entry = self.observers.history.entry(kind, id, who, &words);
        let line = (words.reason, client.clone(), entry.transactional_id.clone());
        if !self.observers.history.add_finding(entry)
            || !self.observers.log.allows_producer_line(line)
        {
            return;
        }
        let labels = FindingLabels {
            rule: rule.name.to_string(),
            reason: words.reason,
        };
        self.observers.metrics.count_finding(&labels);
        let (event, message) = (
            HistoryEvent::Finding.name(),
            "found a fault, which is only reported",
        );
        producer_event!(
            warn,
            event,
            client,
            id,
            rule,
            policy,
            rule.mode,
            words,
            topic,
            "{message}"
        );
    }
}

impl Explanation {
    pub fn of_finding(finding: &Finding) -> Self {
        match finding {
            Finding::ReadUncommitted { topic } => Self::new(
                "read_uncommitted",
                format!(
                    "it reads `{topic}`, which gets transactional writes, with read_uncommitted, so \
                    it gets aborted records too"
                ),
                "set the consumer's isolation.level to read_committed",
            ),
            Finding::NoGroupMetadata => Self::new(
                "no_group_metadata",
                "it commits offsets in a transaction without its group's generation, so the group \
                cannot fence it after a rebalance, and two instances can both commit a record's output",
                "give sendOffsetsToTransaction the consumer's groupMetadata(), as Spring's EOSMode V2 \
                does; if the library cannot, or the consumer assigns itself partitions, use one transactional.id for each input partition",
            ),
            Finding::ProducerPerMessage => Self::new(
                "producer_per_message",
                "its host keeps starting a producer, writing once and closing it, and brokers keep \
                each producer id for a day",
                "make one producer, and share it for the life of the process",
            ),
            Finding::SlowLeak { per_hour } => Self::new(
                "slow_leak",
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
            } => Self::new(
                "id_growth",
                format!(
                    "its tenant takes {per_hour} new transactional ids an hour, which comes to {} \
                    in the week that brokers keep each in memory by default",
                    per_hour * 24 * 7
                ),
                "use the same ids again: in Flink, with TransactionNamingStrategy.POOLING, or take \
                checkpoints less often; or lower the brokers' transactional.id.expiration.ms",
            ),
            Finding::IdGrowth { per_hour, .. } => Self::new(
                "id_growth",
                format!(
                    "its tenant takes {per_hour} new producer ids an hour, which comes to {} in the \
                    day that brokers keep each in memory by default",
                    per_hour * 24
                ),
                "keep producers open, and hold the tenant to a producer_id_rate",
            ),
            Finding::RepeatedFencing => Self::new(
                "repeated_fencing",
                "three of this id's producers were fenced within ten minutes",
                "`fencepost why` names the cause: two instances with one id, a timeout, or aborts",
            ),
            Finding::OutOfSequence => Self::new(
                "out_of_order_sequence",
                "a broker found a gap in its sequence numbers, with no error just before it, so \
                records that it sent earlier may be missing from the log",
                "look for an unclean leader election or a truncated log, and for a producer that \
                was idle for longer than the topic's retention or producer.id.expiration.ms",
            ),
            Finding::UndeclaredFlink { engine } => Self::new(
                "undeclared_flink",
                format!(
                    "its ids look like {engine}'s, and no rule declares it, so a budget can stall \
                    its checkpoints and an abort would lose its data"
                ),
                "give it a rule with preset = \"flink\"",
            ),
            Finding::SharedSinkPrefix { prefix, other } => Self::new(
                "shared_sink_prefix",
                format!(
                    "it and another job ({}) both write with the prefix `{}`, so either can abort \
                    the other's transactions, and lose its data",
                    described(other),
                    shown(prefix)
                ),
                "give each sink a transactionalIdPrefix of its own",
            ),
            Finding::SharedPrefix { lost } => Self::new(
                "shared_prefix",
                format!(
                    "it was fenced from `{}` and went on with a later number, as Spring Kafka does \
                    when two instances share a prefix",
                    shown(lost.as_str())
                ),
                "give each running instance a transaction-id prefix of its own; \
                duplicate_ids = \"reject\" keeps one from fencing the other meanwhile",
            ),
            Finding::NearTimeout { timeout } => Self::new(
                "near_timeout",
                format!(
                    "a transaction was open for four fifths of its timeout of {}, at which the \
                    broker aborts it and fences its producer",
                    format_duration(*timeout)
                ),
                "commit more often, or raise transaction.timeout.ms; Flink loses data at a timeout, \
                so give it its checkpoint interval and its longest restart together",
            ),
        }
    }
}
