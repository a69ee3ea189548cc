//! Finds aborts of producers that the harness had done nothing to.
//!
//! An abort is known from a replica's log, or from a marker that its producer did not ask for.

use std::collections::HashMap;

use super::evidence::{Index, logged_at};
use super::{Anomaly, Kind};
use crate::history::{End, Millis, Span, Transaction};
use crate::schedule::{Blow, Fault, HEARTBEAT, TRANSACTION_TIMEOUT};

/// A producer that is let go takes this long to reconnect, and an abort under way to land.
const RETURN: Millis = 2_000;

pub fn check(index: &Index) -> Vec<Anomaly> {
    let (mut anomalies, mut markers) = (Vec::new(), HashMap::new());
    for transaction in &index.evidence.transactions {
        let aborted = index
            .records(transaction)
            .filter(|it| it.ended_in(End::Abort));
        let first = aborted
            .filter_map(|it| Some((it.marker?.at, it.entry)))
            .min_by_key(|it| it.0);
        let Some((at, entry)) = first.filter(|(at, _)| is_unasked(transaction, *at)) else {
            continue;
        };
        markers.insert((entry.producer_id, i64::from(entry.epoch)), at);
        if !was_away(index, &transaction.producer, at) {
            let what = format!("{}: aborted at {at}, unasked", transaction.name());
            anomalies.push(Anomaly {
                kind: Kind::HealthyAborted,
                what,
            });
        }
    }
    for line in index.evidence.events("abort") {
        let number = |field: &str| line[field].as_i64().expect(field);
        let producer = line["transactional_id"].as_str().unwrap();
        let is_judged = markers.contains_key(&(number("producer_id"), number("epoch")));
        let at = logged_at(line);
        // It logs when it has seen the outcome, which takes as long as it cannot reach the brokers.
        let sent = Span {
            from: if line["outcome"] == "aborted" {
                at
            } else {
                at - SETTLING
            },
            to: at,
        };
        if !is_judged && !was_away_in(index, producer, sent) {
            let what = format!("{producer}: a replica logged {line}");
            anomalies.push(Anomaly {
                kind: Kind::HealthyAborted,
                what,
            });
        }
    }
    anomalies
}

/// How long the proxy waits for the outcome of an abort.
const SETTLING: Millis = 10_000;

/// Neither by its producer, nor by that producer's next instance, nor by the broker's timeout.
fn is_unasked(transaction: &Transaction, at: Millis) -> bool {
    let given_up = match transaction.asked {
        Some((End::Abort, asked)) => asked,
        _ => transaction.span.to,
    };
    at < given_up && at < transaction.span.from + TRANSACTION_TIMEOUT
}

fn was_away(index: &Index, producer: &str, at: Millis) -> bool {
    was_away_in(index, producer, Span { from: at, to: at })
}

/// Whether it had been struck, or between instances, for long enough. One may lead into the other.
fn was_away_in(index: &Index, producer: &str, when: Span) -> bool {
    let evidence = index.evidence;
    let restarts = evidence.starts_of(producer).map(|span| (Blow::Kill, span));
    // Java's heartbeat may be stuck behind an EndTxn that has yet to reach the proxy.
    let stuck = evidence
        .faults
        .iter()
        .filter_map(|(fault, span)| match fault {
            Fault::LateEnd {
                name,
                is_behind: false,
                times_out: true,
            } if name == producer => Some((Blow::Cut, *span)),
            _ => None,
        });
    let mut absences = Vec::from_iter(evidence.blows(producer).chain(restarts).chain(stuck));
    absences.sort_by_key(|(_, span)| span.from);
    absences.dedup_by(|(next_blow, next), (blow, last)| {
        let joins = next.from <= last.to + 1_000;
        if joins {
            last.to = last.to.max(next.to);
            *blow = if next_blow.closes_connections() {
                *next_blow
            } else {
                *blow
            };
        }
        joins
    });
    absences.iter().any(|(blow, span)| {
        // Silence runs from the last heartbeat, which may have come a period before the blow.
        let head_start = if blow.closes_connections() {
            0
        } else {
            HEARTBEAT
        };
        // A client that is turned away waits longer after each attempt.
        let backoff = if *blow == Blow::Reset {
            span.to - span.from
        } else {
            0
        };
        let (from, to) = (
            span.from + blow.threshold() - head_start - 500,
            span.to + backoff + RETURN,
        );
        from <= to && when.meets(Span { from, to })
    })
}
