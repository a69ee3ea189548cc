//! `slow_leak` and `id_growth`, and the history of new producer ids behind them.

use self::App::{Flink, Idempotent};
use crate::findings::{Finding, MINUTES};
use crate::tests::harness::*;

const FLINK_RULE: &str =
    "[[rule]]\nname = 'job'\nmatch.transactional_id = 'sink-*'\npreset = 'flink'";

#[derive(Clone, Copy)]
enum App {
    /// Its producers have no transactional id.
    Idempotent,
    /// Each of its producers has a new transactional id, and a rule declares it as Flink.
    Flink,
}

/// One client starts `per_minute(minute)` new producers in each of so many minutes.
fn start_producers(proxy: &Proxy, app: App, minutes: u32, per_minute: impl Fn(u32) -> u32) {
    let client = proxy.connect(1);
    for minute in 0..minutes {
        for subtask in 0..per_minute(minute) {
            match app {
                Idempotent => client.init_with(Init::IDEMPOTENT, granted(0)),
                Flink => client.init(&format!("sink-{subtask}-{minute}"), 0),
            };
        }
        proxy.skip(seconds(60));
    }
}

fn findings_of(app: App, minutes: u32, per_minute: impl Fn(u32) -> u32) -> Vec<Finding> {
    let proxy = Proxy::new(FLINK_RULE);
    start_producers(&proxy, app, minutes, per_minute);
    proxy.events.take_findings()
}

#[test]
fn a_steady_trickle_is_a_leak_and_a_deploy_is_not() {
    let found = findings_of(Idempotent, 61, |_| 2);
    assert_eq!(found.last(), Some(&Finding::SlowLeak { per_hour: 119 }));

    let one_deploy = |minute| if minute < 30 { 100 } else { 0 };
    let many_deploys = |minute| if minute % 20 < 3 { 200 } else { 0 };
    assert_eq!(findings_of(Idempotent, 120, |_| 1), []);
    assert_eq!(findings_of(Idempotent, 120, one_deploy), []);
    assert_eq!(findings_of(Idempotent, 120, many_deploys), []);
    assert_eq!(findings_of(Flink, 120, |_| 20), []);
}

#[test]
fn a_leak_is_not_shown_under_a_bystander_that_starts_first_in_each_minute() {
    let proxy = Proxy::new("");
    let (leak, bystander) = (
        proxy.connect_as(1, "leak", JAVA),
        proxy.connect_as(1, "billing", JAVA),
    );
    for _ in 0..60 {
        for client in [&bystander, &leak, &leak, &leak] {
            client.init_with(Init::IDEMPOTENT, granted(0));
        }
        proxy.skip(seconds(60));
    }
    let mut named = proxy.events.take_clients_with_findings();
    named.dedup();
    assert_eq!(named, ["leak"]);
}

#[test]
fn a_leak_that_its_budget_has_delayed_is_left_to_those_reports() {
    assert_ne!(findings_of(Idempotent, 60, |_| 30), []);

    let proxy = Proxy::new("[default]\nproducer_id_rate = '1/h'");
    proxy.connect(1).init("a", 0);
    assert!(proxy.keeps_out(1, "b"));
    proxy.reload("");
    start_producers(&proxy, Idempotent, 60, |_| 30);
    assert_eq!(proxy.events.take_findings(), []);
}

#[test]
fn ten_minutes_at_a_rate_that_comes_to_a_million_are_growth_even_for_flink() {
    let growth = |per_hour, transactional| {
        [Finding::IdGrowth {
            per_hour,
            transactional,
        }]
    };
    assert_eq!(findings_of(Flink, 11, |_| 100), growth(6_000, true));
    assert_eq!(findings_of(Idempotent, 11, |_| 700), growth(42_000, false));

    assert_eq!(findings_of(Flink, 10, |_| 5_000), []);
    assert_eq!(findings_of(Flink, 30, |_| 99), []);
    assert_eq!(findings_of(Idempotent, 30, |_| 699), []);
}

#[test]
fn a_tenants_history_moves_on_with_the_time_and_ends_after_an_hour() {
    let proxy = Proxy::new("");
    let began = proxy.now();
    start_producers(&proxy, Idempotent, 3, |minute| minute + 1);
    let history = |minute| proxy.core().tenants().history(began + seconds(60) * minute);

    assert_eq!(history(3)[0].1[MINUTES - 5..], [0, 1, 2, 3, 0]);
    assert_eq!(history(61)[0].1[..2], [3, 0]);
    assert!(history(62).is_empty());
}
