//! Plants each kind of anomaly in the evidence of a real run, and expects the checker to name it.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use crate::check::evidence::Evidence;
use crate::check::{Anomaly, Kind, Straggler, check};
use crate::history::{COPY_OF, End, Outcome, Seen, Span, Transaction};
use crate::schedule::{Fault, RECOVERY, Signal};
use crate::short::recorded;
use crate::topic::{Body, Entry};

const READER: &str = "rdkafka-reader";

/// What the checker finds that it did not find before.
fn planted(plant: impl FnOnce(&mut Evidence)) -> Vec<Anomaly> {
    let mut evidence = Evidence::load(recorded());
    let before = check(&evidence).anomalies;
    plant(&mut evidence);
    let mut after = check(&evidence).anomalies;
    after.retain(|it| before.iter().all(|old| old.what != it.what));
    after
}

/// It must be found as just this kind.
#[track_caller]
fn assert_caught(kind: Kind, plant: impl FnOnce(&mut Evidence)) {
    let found = planted(plant);
    let kinds: BTreeSet<_> = found.iter().map(|it| it.kind).collect();
    assert_eq!(kinds, BTreeSet::from([kind]), "{found:#?}");
}

/// One that went as its producer meant, from after the storm. Nothing else is made from a copy, so
/// a change to a copier's transaction shows in that alone.
fn pick(evidence: &Evidence, producer: &str, outcome: Outcome) -> Transaction {
    let mut all = evidence.transactions.iter().rev();
    let fits = |it: &&Transaction| {
        it.producer.contains(producer)
            && (it.outcome, &it.error) == (outcome, &None)
            && it.values.len() >= 2
            && evidence
                .blows(&it.producer)
                .all(|(_, blow)| !blow.meets(it.span))
    };
    all.find(fits).expect(producer).clone()
}

fn place(evidence: &Evidence, value: &str) -> usize {
    let body = Body::Value(value.into());
    evidence.log.iter().position(|it| it.body == body).unwrap()
}

fn marker<'a>(evidence: &'a mut Evidence, value: &str) -> &'a mut Entry {
    let place = place(evidence, value);
    let (record, later) = evidence.log[place..].split_first_mut().unwrap();
    let ends_it = |it: &&mut Entry| {
        (it.partition, it.producer_id) == (record.partition, record.producer_id)
            && matches!(it.body, Body::Marker(_))
    };
    later.iter_mut().find(ends_it).unwrap()
}

fn read(evidence: &mut Evidence) -> &mut Vec<Seen> {
    evidence.reads.get_mut(READER).unwrap()
}

/// From the log and from every reader.
fn erase(evidence: &mut Evidence, values: &[String]) {
    let bodies: Vec<_> = values.iter().cloned().map(Body::Value).collect();
    evidence.log.retain(|it| !bodies.contains(&it.body));
    for records in evidence.reads.values_mut() {
        records.retain(|it| !values.contains(&it.value));
    }
}

fn recorded_as<'a>(evidence: &'a mut Evidence, like: &Transaction) -> &'a mut Transaction {
    let mut all = evidence.transactions.iter_mut();
    all.find(|it| it.values == like.values).unwrap()
}

#[test]
fn a_commit_that_the_log_lacks_is_a_lost_write() {
    assert_caught(Kind::Lost, |evidence| {
        erase(
            evidence,
            &pick(evidence, "idler", Outcome::Committed).values,
        );
    });
}

#[test]
fn a_commit_that_one_reader_missed_is_a_lost_write() {
    assert_caught(Kind::Lost, |evidence| {
        let values = pick(evidence, "writer", Outcome::Committed).values;
        read(evidence).retain(|it| !values.contains(&it.value));
    });
}

#[test]
fn an_input_that_a_copier_skipped_is_a_lost_write() {
    assert_caught(Kind::Lost, |evidence| {
        let copying = pick(evidence, "copier", Outcome::Committed);
        let skipped = recorded_as(evidence, &copying).values.pop().unwrap();
        erase(evidence, &[skipped]);
    });
}

#[test]
fn a_record_that_the_log_has_twice_is_a_duplicated_write() {
    assert_caught(Kind::Duplicated, |evidence| {
        let place = place(
            evidence,
            &pick(evidence, "idler", Outcome::Committed).values[0],
        );
        evidence.log.insert(place, evidence.log[place].clone());
    });
}

#[test]
fn an_input_that_was_copied_twice_is_a_duplicated_write() {
    assert_caught(Kind::Duplicated, |evidence| {
        // As if the copies had committed and their offsets had not.
        let first = pick(evidence, "copier", Outcome::Aborted);
        assert!(first.values[0].contains(COPY_OF));
        let transaction = recorded_as(evidence, &first);
        transaction.outcome = Outcome::Committed;
        transaction.asked = Some((End::Commit, first.span.from));
        for value in &first.values {
            marker(evidence, value).body = Body::Marker(End::Commit);
            leak(evidence, value, |_| true);
        }
    });
}

/// Gives a record of the log to some readers, in its place.
fn leak(evidence: &mut Evidence, value: &str, to: impl Fn(&str) -> bool) {
    let Entry {
        partition, offset, ..
    } = evidence.log[place(evidence, value)];
    for (_, records) in evidence.reads.iter_mut().filter(|(name, _)| to(name)) {
        let next = records
            .iter()
            .position(|it| it.partition == partition && it.offset > offset);
        let seen = Seen {
            partition,
            offset,
            value: value.into(),
        };
        records.insert(next.unwrap_or(records.len()), seen);
    }
}

#[test]
fn an_aborted_record_that_a_reader_was_given_is_an_aborted_read() {
    assert_caught(Kind::AbortedRead, |evidence| {
        let aborted = pick(evidence, "writer", Outcome::Aborted);
        leak(evidence, &aborted.values[0], |reader| reader == READER);
    });
}

#[test]
fn a_commit_of_unknown_outcome_may_go_either_way_but_not_both() {
    let doubt = |evidence: &mut Evidence| {
        let transaction = pick(evidence, "idler", Outcome::Committed);
        recorded_as(evidence, &transaction).outcome = Outcome::Unknown;
        transaction.values
    };
    assert!(planted(|evidence| drop(doubt(evidence))).is_empty());
    let none = planted(|evidence| {
        let values = doubt(evidence);
        erase(evidence, &values);
    });
    assert!(none.is_empty(), "{none:#?}");
    assert_caught(Kind::Torn, |evidence| {
        let values = doubt(evidence);
        erase(evidence, &values[..1]);
    });
}

#[test]
fn a_commit_that_one_partition_lacks_is_a_torn_transaction() {
    assert_caught(Kind::Torn, |evidence| {
        erase(
            evidence,
            &pick(evidence, "idler", Outcome::Committed).values[1..2],
        );
    });
}

#[test]
fn two_records_that_a_reader_got_the_wrong_way_round_are_a_reordering() {
    assert_caught(Kind::Reordered, |evidence| {
        let records = read(evidence);
        let mut pairs = records.windows(2);
        let first = pairs
            .position(|it| it[0].partition == it[1].partition)
            .unwrap();
        records.swap(first, first + 1);
    });
}

#[test]
fn two_writes_that_the_log_has_the_wrong_way_round_are_a_reordering() {
    assert_caught(Kind::Reordered, |evidence| {
        let mut all = evidence.transactions.iter_mut();
        let long = all.find(|it| it.outcome == Outcome::Committed && it.values.len() >= 3);
        // These two share a partition, which has them in the order that they had before.
        long.unwrap().values.swap(0, 2);
    });
}

#[test]
fn a_logged_abort_of_a_producer_that_was_not_struck_is_caught() {
    assert_caught(Kind::HealthyAborted, |evidence| {
        let spared = |it: &&Transaction| evidence.blows(&it.producer).next().is_none();
        let healthy = evidence.transactions.iter().rfind(spared).unwrap();
        let at = UNIX_EPOCH + Duration::from_millis(healthy.span.to);
        let mut line = evidence.events("abort").next().unwrap().clone();
        line["transactional_id"] = json!(healthy.producer);
        line["producer_id"] = json!(-1);
        line["timestamp"] = json!(humantime::format_rfc3339_millis(at).to_string());
        evidence.said.push(line);
    });
}

#[test]
fn a_real_abort_is_of_a_healthy_producer_once_its_fault_is_struck_from_the_history() {
    assert_caught(Kind::HealthyAborted, |evidence| {
        evidence
            .faults
            .retain(|(fault, _)| !matches!(fault, Fault::Producer(_)));
        // The markers must be enough, since a replica can die before it logs.
        evidence.said.clear();
    });
}

/// Moves a judged straggler's marker past its deadline. Gives its producer, and when that was struck.
fn put_off_an_abort(
    evidence: &mut Evidence,
    is_wanted: impl Fn(&Straggler) -> bool,
) -> (String, u64) {
    evidence.said.retain(|line| line["event"] != "spared");
    let mut stragglers = check(evidence).stragglers.into_iter();
    let judged = stragglers
        .rfind(|it| it.excuse.is_none() && is_wanted(it))
        .unwrap();
    let mut all = evidence.transactions.iter();
    let late = all
        .find(|it| it.name() == judged.transaction)
        .unwrap()
        .clone();
    let is_stored =
        |value: &&String| (evidence.log.iter()).any(|it| it.body == Body::Value((*value).clone()));
    let value = late.values.iter().find(is_stored).unwrap();
    marker(evidence, value).at = judged.struck_at + judged.allowed + 1;
    (late.producer, judged.struck_at)
}

/// Whether the checker finds a straggler of the producer that `plant` gives.
fn is_left(plant: impl FnOnce(&mut Evidence) -> String) -> bool {
    let mut producer = String::new();
    let found = planted(|evidence| producer = plant(evidence) + ".");
    (found.iter()).any(|it| it.kind == Kind::StragglerLeft && it.what.starts_with(&producer))
}

fn say(evidence: &mut Evidence, at: u64, mut line: serde_json::Value) {
    let at = UNIX_EPOCH + Duration::from_millis(at);
    line["timestamp"] = json!(humantime::format_rfc3339_millis(at).to_string());
    evidence.said.push(line);
}

#[test]
fn a_marker_after_the_deadline_is_a_straggler_left() {
    assert!(is_left(|evidence| put_off_an_abort(evidence, |it| it
        .was_undisturbed)
    .0));
}

#[test]
fn a_report_excuses_no_straggler_that_died_with_a_replica_and_had_a_heartbeat() {
    assert!(is_left(|evidence| {
        // Java may have lost its heartbeat in the storm.
        let (producer, at) = put_off_an_abort(evidence, |it| {
            it.transaction.starts_with("rdkafka") && !it.was_undisturbed
        });
        let report =
            json!({"event": "spared", "reason": "replica_lost", "transactional_id": producer});
        say(evidence, at, report);
        producer
    }));
}

#[test]
fn a_replica_that_says_aborts_are_paused_puts_off_no_deadline_but_a_fault_does() {
    assert!(is_left(|evidence| {
        let (producer, at) = put_off_an_abort(evidence, |it| it.was_undisturbed);
        say(evidence, at, json!({"event": "aborts_paused"}));
        producer
    }));
    let mut evidence = Evidence::load(recorded());
    let (_, at) = put_off_an_abort(&mut evidence, |it| it.was_undisturbed);
    (evidence.faults).push(replica_killed(Span { from: at, to: at }));
    let mut stragglers = check(&evidence).stragglers.into_iter();
    assert!(stragglers.find(|it| it.struck_at == at).unwrap().allowed >= RECOVERY);
}

fn replica_killed(span: Span) -> (Fault, Span) {
    (
        Fault::Replica {
            replica: 0,
            signal: Signal::Kill,
        },
        span,
    )
}
