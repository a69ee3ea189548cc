//! The keys that a principal's rules get, and the text that they are written in.

use super::*;

#[test]
fn a_principal_whose_producer_went_on_gets_twice_its_longest_pause() {
    let hindsight = |principal, reason, outcome, longest_ms| {
        let record = json!({"version": 1, "time": "2026-11-02T09:04:12Z", "event": "hindsight",
            "principal": principal, "reason": reason, "outcome": outcome, "longest_ms": longest_ms});
        format!("{record}\n")
    };
    let lines = [
        hindsight("batch", "silent", "committed", 20_400),
        hindsight("batch", "silent", "rolled_back", 16_000),
        hindsight("batch", "disconnected", "expired", 900_000),
        hindsight("ANONYMOUS", "disconnected", "committed", 6_000),
        hindsight("reports", "silent", "replaced", 60_000),
    ];
    let earlier = include_str!("../../../../../tests/fixtures/v1/audit.jsonl");
    let log = read(&(earlier.to_owned() + &lines.concat()));

    let (policy, _) = suggested(&log);

    let thresholds = |name: &str| {
        let rule = policy
            .rules()
            .iter()
            .find(|rule| *rule.name == *name)
            .unwrap();
        assert_eq!(rule.abort_mode(), Mode::Observe);
        [Trigger::Disconnected, Trigger::Silent]
            .map(|trigger| rule.threshold(trigger).unwrap().as_secs())
    };
    assert_eq!(
        ["batch", "anonymous", "reports"].map(thresholds),
        [[5, 41], [12, 15], [5, 15]]
    );
}

#[test]
fn many_instances_starting_together_get_room_and_one_that_churns_does_not() {
    let pods = (0..250).map(|n| json!({"source": format!("10.1.0.{n}"), "at_ms": 59_900 + n}));
    let churn = json!({"principal": "leak", "count": 250, "span_ms": 250});
    let (policy, offenders) = suggested(&history(pods.chain([churn])));

    assert_eq!(offenders, json!([["producer_id_rate", null]]));
    let rates = policy
        .rules()
        .iter()
        .map(|rule| rule.producer_id_rate[0].count.get());
    let default = policy.default_rule().producer_id_rate[0].count.get();
    assert_eq!(rates.collect::<Vec<_>>(), [default, 500]);
}

#[test]
fn a_clients_text_cannot_write_a_suggested_policy() {
    let names = [
        "x\"\n[[rule]]\nname = 'evil'\u{1b}\u{9b}\u{202e}\u{7f}",
        "default",
        "User:a",
        "*",
        "",
        "{principal}",
        "^a",
    ];
    let starts = names.iter().flat_map(|name| {
        [true, false].map(|known| {
            let id = format!("{name}-{}", UUIDS[usize::from(known)]);
            json!({"principal": name, "client_id": name, "transactional_id": id, "known": known})
        })
    });
    let log = history(starts);
    let (policy, offenders) = suggested(&log);

    assert_eq!(policy.rules().len(), 2 * names.len());
    assert_eq!(offenders.as_array().unwrap().len(), names.len());
    let text = suggestion(&log).policy;
    assert!(
        text.is_ascii()
            && !text.contains(['\u{1b}', '\u{7f}'])
            && !text.contains("\nname = 'evil'")
    );
}
