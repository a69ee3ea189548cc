use std::collections::HashMap;

use self::Producers::*;
use super::*;
use crate::base::Topic;

/// What is found as one tenant takes `per_minute(n)` new ids in each of so many minutes.
fn granting(minutes: u32, kind: (bool, bool), per_minute: impl Fn(u32) -> u32) -> Vec<Finding> {
    granting_in(&Lookout::default(), minutes, kind, per_minute)
}

fn granting_in(
    lookout: &Lookout,
    minutes: u32,
    kind: (bool, bool),
    per_minute: impl Fn(u32) -> u32,
) -> Vec<Finding> {
    let caller = World::new("").connect(1);
    let times = (0..minutes).flat_map(|minute| {
        (0..per_minute(minute)).map(move |_| Moment::START + seconds(60) * minute)
    });
    let grant = |now| lookout.tenants.granted(caller.identity(), kind, now);
    times.filter_map(grant).collect()
}

const PLAIN: (bool, bool) = (false, false);
const FLINK: (bool, bool) = (true, true);

#[test]
fn a_steady_trickle_is_a_leak_and_a_deploy_is_not() {
    let found = granting(61, PLAIN, |_| 2);
    assert_eq!(found.last(), Some(&Finding::SlowLeak { per_hour: 119 }));

    assert_eq!(granting(120, PLAIN, |_| 1), []);
    assert_eq!(granting(120, PLAIN, |n| if n < 30 { 100 } else { 0 }), []);
    assert_eq!(
        granting(120, PLAIN, |n| if n % 20 < 3 { 200 } else { 0 }),
        []
    );
    assert_eq!(granting(120, FLINK, |_| 20), []);
}

#[test]
fn a_leak_that_its_budget_has_delayed_is_left_to_those_reports() {
    let (lookout, caller) = (Lookout::default(), World::new("").connect(1));
    (lookout.tenants).over_budget(caller.identity(), Moment::START + seconds(1));
    assert_eq!(granting_in(&lookout, 60, PLAIN, |_| 30), []);
}

#[test]
fn ten_minutes_at_a_rate_that_comes_to_a_million_are_growth_even_for_flink() {
    let growth = |per_hour, transactional| {
        [Finding::IdGrowth {
            per_hour,
            transactional,
        }]
    };
    assert_eq!(granting(11, FLINK, |_| 100), growth(6_000, true));
    assert_eq!(granting(11, PLAIN, |_| 700), growth(42_000, false));

    assert_eq!(granting(10, FLINK, |_| 5_000), []);
    assert_eq!(granting(30, FLINK, |_| 99), []);
    assert_eq!(granting(30, PLAIN, |_| 699), []);
}

#[test]
fn a_tenants_history_moves_on_with_the_time_and_ends_after_an_hour() {
    let lookout = Lookout::default();
    granting_in(&lookout, 3, PLAIN, |minute| minute + 1);
    let history = |minute| {
        lookout
            .tenants
            .history(Moment::START + seconds(60) * minute)
    };

    assert_eq!(history(3)[0].1[MINUTES - 5..], [0, 1, 2, 3, 0]);
    assert_eq!(history(61)[0].1[..2], [3, 0]);
    assert!(history(62).is_empty());
}

#[test]
fn producers_that_follow_each_other_are_churn_and_a_fleet_that_restarts_is_not() {
    let world = World::new("");
    let cycles = |pods: usize, rounds: usize, gap: Duration| {
        let (churn, caller) = (Lookout::default().churn, world.connect(1));
        let mut found = 0;
        for _ in 0..rounds {
            world.skip(gap);
            (0..pods).for_each(|_| churn.closed_after_one_write(caller.identity(), world.now()));
            found += (0..pods)
                .flat_map(|_| churn.started(caller.identity(), world.now()))
                .count();
        }
        found
    };
    assert_eq!(cycles(1, 20, seconds(1)), 1);
    assert_eq!(cycles(1, 19, seconds(1)), 0);
    assert_eq!(cycles(1, 100, seconds(60)), 0);
    assert_eq!(cycles(500, 3, seconds(1)), 0);
}

#[test]
fn three_producers_must_be_fenced_in_ten_minutes_however_often_each_is_told() {
    let told = |epochs: &[i16], gap: u64| {
        let fencings = Lookout::default().fencings;
        let at = |n: usize| Moment::START + seconds(gap * n as u64);
        let tell = |(n, epoch): (usize, &i16)| fencings.told(&"id".into(), producer(*epoch), at(n));
        epochs.iter().enumerate().filter_map(tell).count()
    };
    assert_eq!(told(&[0, 1, 2], 300), 1);
    assert_eq!(told(&[0, 1, 2, 3], 301), 0);
    assert_eq!(told(&[0, 0, 1, 0, 1, 1], 1), 0);
}

#[test]
fn a_topic_is_the_same_by_name_and_by_id_and_is_transactional_for_an_hour() {
    let (topics, id) = (Lookout::default().topics, [7; 16]);
    let read = |topic, at| topics.read_uncommitted(topic, Moment::START + seconds(at));
    topics.learn(id, b"orders");
    assert_eq!(read(Topic::Id(id), 0), None);

    topics.written_in_transaction(Topic::Id(id), Moment::START);

    let found = Some(Finding::ReadUncommitted {
        topic: "orders".into(),
    });
    assert_eq!(read(Topic::Name(b"orders"), 1), found);
    assert_eq!(read(Topic::Id(id), 3_599), found);
    assert_eq!(read(Topic::Id(id), 3_600), None);
    assert_eq!(read(Topic::Id([8; 16]), 1), None);
}

#[derive(Clone, Copy, PartialEq)]
enum Producers {
    /// Each host has one, which goes from id to id.
    Recycled,
    /// The same, but a host's ends when another writes.
    FailingOver,
    OneForEachId,
}

/// The names of what is found as these hosts first write with these ids.
fn writing(policy: &str, producers: Producers, writes: &[(u8, &str)]) -> Vec<&'static str> {
    let (world, subtasks) = (World::new(policy), Lookout::default().subtasks);
    let mut callers = HashMap::new();
    let write = |(host, id): &(u8, &str)| {
        if producers == FailingOver {
            callers.retain(|(other, _), _| other == host);
        }
        let key = (*host, (producers == OneForEachId).then(|| id.to_string()));
        let (caller, id) = (
            &*callers.entry(key).or_insert_with(|| world.connect(*host)),
            (*id).into(),
        );
        let ruling = || world.ledger.ruling(caller.identity(), Some(&id));
        Some(match subtasks.first_write(caller, &id, ruling)? {
            Finding::UndeclaredFlink { engine } => engine,
            Finding::SharedSinkPrefix { .. } => "shared",
            other => panic!("{other:?}"),
        })
    };
    writes.iter().filter_map(write).collect()
}

const DECLARED: &str =
    "[[rule]]\nname = 'job'\nmatch.transactional_id = 'sink-*'\npreset = 'flink'";

#[test]
fn a_producer_that_goes_on_to_the_next_id_is_flinks_unless_a_rule_says_what_it_is() {
    let counting = [(1, "sink-0-7"), (1, "sink-0-8")];
    assert_eq!(writing("", Recycled, &counting), ["Flink"]);
    assert_eq!(
        writing("", Recycled, &[(1, "SeaTunnel4410-902")]),
        ["SeaTunnel"]
    );

    assert!(writing(DECLARED, Recycled, &counting).is_empty());
    assert!(
        writing(
            &DECLARED.replace("flink", "rebalancing"),
            Recycled,
            &counting
        )
        .is_empty()
    );
    assert!(writing("", OneForEachId, &counting).is_empty());
}

#[test]
fn two_jobs_that_take_turns_share_a_prefix_and_one_that_moves_or_has_a_pool_does_not() {
    let turns = |hosts: [u8; 2], firsts: [u64; 2], producers| {
        let id = |n: usize| format!("sink-0-{}", firsts[n / 2 % 2] + n as u64);
        let ids: Vec<_> = (0..12).map(id).collect();
        let writes = ids
            .iter()
            .enumerate()
            .map(|(n, id)| (hosts[n / 2 % 2], &**id));
        writing(DECLARED, producers, &Vec::from_iter(writes))
    };
    assert_eq!(turns([1, 2], [0, 0], Recycled), ["shared"]);
    assert_eq!(turns([1, 1], [0, 9_000], Recycled), ["shared"]);

    assert!(turns([1, 2], [0, 0], FailingOver).is_empty());
    assert!(turns([1, 1], [0, 3], Recycled).is_empty());
    assert!(turns([1, 2], [0, 0], OneForEachId).is_empty());
}
