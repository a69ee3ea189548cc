//! `changing_id`.

use crate::findings::Finding;
use crate::tests::harness::*;

/// Starts each id with its epoch, on a new host. A deploy stops each instance once the next runs.
fn findings_of(policy: &str, starts: &[(&str, i16)], is_deploy: bool) -> Vec<Finding> {
    let (proxy, mut last) = (Proxy::new(policy), None);
    for (host, (id, epoch)) in (1..).zip(starts) {
        let client = proxy.connect(host);
        assert_eq!(client.init(id, *epoch), Verdict::Admitted);
        if let Some(old) = last.replace(client).filter(|_| is_deploy) {
            old.crash();
        }
    }
    proxy.events.take_findings()
}

const WEBHOOKS: [&str; 5] = [
    "webhook-7311",
    "webhook-7319",
    "webhook-812",
    "webhook-20417",
    "webhook-4090",
];

#[test]
fn ids_that_are_left_behind_at_each_restart_are_reported_whatever_their_shape() {
    let pods = [41, 7, 42, 199, 63].map(|host| format!("10.20.3.{host}_tx.0"));
    let sinks = [4821, 977, 1203, 5560, 318].map(|run| format!("Sink{run}-1"));
    for (ids, stem) in [
        (WEBHOOKS.map(String::from), "webhook-*"),
        (pods, "*.*.*.*_tx.*"),
        (sinks, "Sink*-*"),
    ] {
        let (starts, stem) = (ids.each_ref().map(|id| (id.as_str(), 0)), stem.to_owned());
        assert_eq!(
            findings_of("", &starts, true),
            [Finding::ChangingId { stem }]
        );
    }
}

#[test]
fn a_growing_fleet_a_counter_an_id_that_comes_back_and_a_budgeted_client_are_not() {
    let starts = WEBHOOKS.map(|id| (id, 0));
    assert_eq!(findings_of("", &starts, false), []);
    let budgeted = "[default]\ntransactional_id_rate = '100/h'";
    assert_eq!(findings_of(budgeted, &starts, true), []);
    let returning = [&starts[..3], &[(WEBHOOKS[0], 1)], &starts[3..]].concat();
    assert_eq!(findings_of("", &returning, true), []);
    let counted = ["tx-0", "tx-1", "tx-2", "tx-3", "tx-4", "tx-5"].map(|id| (id, 0));
    assert_eq!(findings_of("", &counted, true), []);
}
