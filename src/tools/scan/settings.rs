//! The brokers' settings that affect transactions, and the risk of each bad value.

use std::collections::BTreeMap;

use fencepost_core::base::{HostPort, NodeId};
use serde::Serialize;

use crate::kafka::acl::{DESCRIBE, DESCRIBE_CONFIGS};
use crate::kafka::{
    Acl, COORDINATORS_TOPIC, Configs, Inspector, TransactionLog, broker_configs, transaction_log,
};
use crate::observe::listed;

const ID_EXPIRATION: &str = "transactional.id.expiration.ms";
const PRODUCER_EXPIRATION: &str = "producer.id.expiration.ms";
const MAX_TIMEOUT: &str = "transaction.max.timeout.ms";
const REPLICAS: &str = "transaction.state.log.replication.factor";
const MIN_IN_SYNC: &str = "transaction.state.log.min.isr";
const VERIFICATION: &str = "transaction.partition.verification.enable";
const KEYS: [&str; 6] = [
    ID_EXPIRATION,
    PRODUCER_EXPIRATION,
    MAX_TIMEOUT,
    REPLICAS,
    MIN_IN_SYNC,
    VERIFICATION,
];

const MINUTE_MS: i64 = 60_000;
const DAY_MS: i64 = 1_440 * MINUTE_MS;

/// One value of one setting. If the brokers differ, the setting has several of these.
#[derive(Serialize)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
    /// The nodes that have this value. It is empty for a value that was read from
    /// `__transaction_state` itself.
    pub nodes: Vec<i32>,
    pub risk: Option<&'static str>,
    pub fix: Option<&'static str>,
}

/// A setting's risk, and its fix.
type Risk = (&'static str, &'static str);

pub(super) async fn read(
    inspector: &Inspector,
    brokers: &[(NodeId, HostPort)],
    gaps: &mut Vec<String>,
) -> Vec<Setting> {
    let (mut configs, mut unread, mut cause) = (Vec::new(), Vec::new(), None);
    for broker in brokers {
        match broker_configs(inspector, broker, &KEYS).await {
            Ok(found) => configs.push((broker.0, found)),
            Err(error) => {
                unread.push(broker.0);
                cause.get_or_insert(error);
            }
        }
    }
    let connector = &inspector.connector;
    gaps.extend(cause.map(|cause| {
        let cause = connector.needs(Acl::on_cluster(DESCRIBE_CONFIGS))(cause);
        format!(
            "the settings of node {} are missing: {cause}",
            listed(&unread)
        )
    }));
    let log = transaction_log(inspector).await.unwrap_or_else(|error| {
        let cause = connector.needs(Acl::on_topics(DESCRIBE, [COORDINATORS_TOPIC]))(error);
        gaps.push(format!(
            "the transaction log's own replication is missing: {cause}"
        ));
        None
    });
    if log.as_ref().is_some_and(|log| log.min_in_sync.is_none()) {
        let lack = connector.lacks(&Acl::on_topics(DESCRIBE_CONFIGS, [COORDINATORS_TOPIC]));
        gaps.push(format!(
            "the transaction log's own min ISR is missing: {lack}"
        ));
    }
    find_risks(&configs, log)
}

/// Finds the risks in the settings. The two `transaction.state.log` keys apply only when that topic
/// is created, so the topic's own values take precedence.
fn find_risks(brokers: &[(NodeId, Configs)], log: Option<TransactionLog>) -> Vec<Setting> {
    let own = log.into_iter().flat_map(|log| {
        [
            (REPLICAS, Some(log.replicas.to_string())),
            (MIN_IN_SYNC, log.min_in_sync),
        ]
    });
    let own: Configs = own
        .filter_map(|(key, value)| Some((key.to_owned(), value?)))
        .collect();
    let brokers = brokers
        .iter()
        .map(|(node, configs)| (Some(node.0), configs));
    let mut settings = BTreeMap::new();
    for (node, configs) in brokers.chain([(None, &own)]) {
        let value = |key: &str| own.get(key).or(configs.get(key));
        for (place, name) in KEYS.into_iter().enumerate() {
            let Some(found) = value(name) else { continue };
            let (risk, fix) = risk(name, found, |key| value(key)?.parse().ok()).unzip();
            let setting = settings
                .entry((place, found.clone(), risk))
                .or_insert(Setting {
                    name,
                    value: found.clone(),
                    nodes: Vec::new(),
                    risk,
                    fix,
                });
            setting
                .nodes
                .extend(node.filter(|_| !own.contains_key(name)));
        }
    }
    settings.into_values().collect()
}

fn risk(key: &str, value: &str, number: impl Fn(&str) -> Option<i64>) -> Option<Risk> {
    Some(match (key, number(key)) {
        (ID_EXPIRATION, Some(ms)) if ms > 7 * DAY_MS => (
            "coordinators keep each unused id in memory for longer than the default week",
            "lower it, unless a producer may be idle for so long",
        ),
        (ID_EXPIRATION, Some(ms)) if ms < DAY_MS => (
            "a producer that is idle for so long fails at its next transaction, and a Flink job that \
            is down for so long cannot finish its commit",
            "raise it above the longest idle time and the longest outage",
        ),
        (PRODUCER_EXPIRATION, Some(ms)) if ms > DAY_MS => (
            "leaders keep each producer id in memory for longer than the default day",
            "lower it: it need only be well above the clients' delivery.timeout.ms",
        ),
        (PRODUCER_EXPIRATION, Some(ms)) if ms <= 2 * MINUTE_MS => (
            "a producer id can expire while its client still retries, which can write a record twice",
            "raise it well above the clients' delivery.timeout.ms, which is two minutes by default",
        ),
        (MAX_TIMEOUT, Some(ms)) if ms > 15 * MINUTE_MS => (
            "any producer can block read_committed consumers for so long, past the default 15 minutes",
            "if Flink needs it, hold the others to a lower max_transaction_timeout in a policy",
        ),
        (REPLICAS, Some(..3)) => (
            "the loss of one broker stops or loses the state of transactions",
            "set it to 3, and if __transaction_state exists already, reassign that to three replicas",
        ),
        (MIN_IN_SYNC, Some(..2)) => (
            "a commit that one broker has acknowledged can be lost with that broker",
            "with three replicas, set it to 2, and also min.insync.replicas of __transaction_state",
        ),
        (MIN_IN_SYNC, Some(least)) if number(REPLICAS).is_some_and(|all| least >= all) => (
            "transactions stop whenever one broker restarts",
            "keep min.insync.replicas of __transaction_state below its number of replicas",
        ),
        (VERIFICATION, _) if value == "false" => (
            "a late write can leave a transaction hanging, which no timeout ends",
            "set it to true",
        ),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULTS: [&str; 6] = ["604800000", "86400000", "900000", "3", "2", "true"];

    fn broker(node: i32, changed: &[(&str, &str)]) -> (NodeId, Configs) {
        let pairs = KEYS
            .into_iter()
            .zip(DEFAULTS)
            .chain(changed.iter().copied());
        (
            NodeId(node),
            pairs
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }

    fn risky(settings: &[Setting]) -> Vec<(&str, &str, &[i32])> {
        let risky = settings.iter().filter(|setting| setting.risk.is_some());
        risky
            .map(|setting| (setting.name, &*setting.value, &*setting.nodes))
            .collect()
    }

    #[test]
    fn kafkas_defaults_risk_nothing_and_each_step_past_them_is_named_with_its_node() {
        assert_eq!(risky(&find_risks(&[broker(0, &[])], None)), []);
        for (key, value) in [
            (ID_EXPIRATION, "604800001"),
            (ID_EXPIRATION, "3600000"),
            (PRODUCER_EXPIRATION, "86400001"),
            (PRODUCER_EXPIRATION, "120000"),
            (MAX_TIMEOUT, "900001"),
            (MIN_IN_SYNC, "1"),
            (MIN_IN_SYNC, "3"),
            (VERIFICATION, "false"),
        ] {
            let settings = find_risks(&[broker(0, &[]), broker(1, &[(key, value)])], None);
            assert_eq!(risky(&settings), [(key, value, &[1][..])]);
        }
    }

    #[test]
    fn the_transaction_log_as_it_is_wins_over_how_it_would_be_created() {
        let log = TransactionLog {
            replicas: 2,
            min_in_sync: None,
        };
        let settings = find_risks(&[broker(0, &[])], Some(log));
        assert_eq!(
            risky(&settings),
            [(REPLICAS, "2", &[][..]), (MIN_IN_SYNC, "2", &[0])]
        );
    }
}
