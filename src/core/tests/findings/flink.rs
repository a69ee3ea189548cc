//! `undeclared_flink` and `shared_sink_prefix`.

use std::collections::HashMap;

use self::Producers::{FailingOver, OneForEachId, Recycled};
use crate::findings::Finding;
use crate::tests::harness::*;

const DECLARED: &str =
    "[[rule]]\nname = 'job'\nmatch.transactional_id = 'sink-*'\npreset = 'flink'";

#[derive(Clone, Copy, PartialEq)]
enum Producers {
    /// Each host has one producer, which goes from id to id.
    Recycled,
    /// Each host has one such producer, which closes when another host writes.
    FailingOver,
    OneForEachId,
}

/// Each host in turn starts its id and writes with it.
fn findings_of(policy: &str, producers: Producers, writes: &[(u8, &str)]) -> Vec<Finding> {
    let proxy = Proxy::new(policy);
    let mut clients: HashMap<_, Client> = HashMap::new();
    for &(host, id) in writes {
        if producers == FailingOver {
            for (_, client) in clients.extract_if(|(other, _), _| *other != host) {
                client.crash();
            }
        }
        let key = (host, (producers == OneForEachId).then_some(id));
        let client = clients.entry(key).or_insert_with(|| proxy.connect(host));
        assert_eq!(client.init(id, 0), Verdict::Admitted);
        client.write(id, 0);
    }
    proxy.events.take_findings()
}

#[test]
fn a_producer_that_goes_on_to_the_next_id_is_reported_if_it_has_no_preset() {
    let undeclared = |engine| [Finding::UndeclaredFlink { engine }];
    let counting = [(1, "sink-0-7"), (1, "sink-0-8")];
    let insisting = "[default]\ndetect_frameworks = false";
    assert_eq!(
        findings_of(insisting, Recycled, &counting),
        undeclared("Flink")
    );
    assert_eq!(findings_of("", Recycled, &counting), []);
    assert_eq!(
        findings_of("", Recycled, &[(1, "SeaTunnel4410-902")]),
        undeclared("SeaTunnel")
    );

    let rebalancing = DECLARED.replace("flink", "rebalancing");
    assert_eq!(findings_of(DECLARED, Recycled, &counting), []);
    assert_eq!(findings_of(&rebalancing, Recycled, &counting), []);
    assert_eq!(findings_of(insisting, OneForEachId, &counting), []);
}

/// Two jobs take turns of two checkpoints each. Each counts its checkpoints from its own `firsts`.
fn taking_turns(hosts: [u8; 2], firsts: [usize; 2], producers: Producers) -> Vec<Finding> {
    let job = |checkpoint: usize| checkpoint / 2 % 2;
    let ids: Vec<_> = (0..12)
        .map(|checkpoint| format!("sink-0-{}", firsts[job(checkpoint)] + checkpoint))
        .collect();
    let writes: Vec<_> = (0..12)
        .map(|checkpoint| (hosts[job(checkpoint)], ids[checkpoint].as_str()))
        .collect();
    findings_of(DECLARED, producers, &writes)
}

#[test]
fn two_jobs_that_take_turns_share_a_prefix_and_one_that_moves_or_has_a_pool_does_not() {
    for (hosts, firsts) in [([1, 2], [0, 0]), ([1, 1], [0, 9_000])] {
        let found = taking_turns(hosts, firsts, Recycled);
        assert!(
            matches!(found[..], [Finding::SharedSinkPrefix { .. }]),
            "{found:?}"
        );
    }

    assert_eq!(taking_turns([1, 2], [0, 0], FailingOver), []);
    assert_eq!(taking_turns([1, 1], [0, 3], Recycled), []);
    assert_eq!(taking_turns([1, 2], [0, 0], OneForEachId), []);
}
