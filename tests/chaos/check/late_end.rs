//! Recognises KAFKA-17754: under protocol v1 an EndTxn names no transaction, so one that the client
//! sent twice can arrive late and end the next.

use super::evidence::Index;
use crate::history::{Span, Transaction};
use crate::schedule::{BalancerFault, Blow, Fault, Harm, Signal};
use crate::topic::Body;

/// All of these must hold. The proxy's own aborts never fit, since they raise the epoch.
/// - A marker under the transaction's own epoch ended it other than as or when its producer asked.
/// - The producer had asked for just that end of an earlier transaction,
/// - while a fault was in force that closes connections, and so makes a client send a request again.
pub fn signs(index: &Index, transaction: &Transaction) -> Option<String> {
    index.records(transaction).find_map(|record| {
        let marker = record.marker.filter(|it| it.epoch == record.entry.epoch)?;
        let Body::Marker(end) = marker.body else {
            return None;
        };
        if transaction.asked.is_some_and(|(asked, at)| asked == end && at <= marker.at) {
            return None;
        }
        let own = index.evidence.transactions.iter().rev();
        let mut earlier = own.filter(|it| it.producer == transaction.producer && it.number < transaction.number);
        earlier.find_map(|earlier| {
            let (_, from) = earlier.asked.filter(|(asked, _)| *asked == end)?;
            let ending = Span { from, to: earlier.span.to };
            let is_recent = marker.at <= ending.to + LONGEST_HOLD;
            let mut faults = index.evidence.faults.iter().filter(|_| is_recent);
            let (fault, _) = faults.find(|(fault, span)| span.meets(ending) && closes_connections(fault, &transaction.producer))?;
            Some(format!(
                "the {end:?} marker at offset {} of partition {} came unasked under the same epoch, \
                 after {} had asked for one during \"{}\"",
                marker.offset, marker.partition, earlier.name(), fault.label()
            ))
        })
    })
}

/// No fault holds a request for longer.
const LONGEST_HOLD: u64 = 10_000;

fn closes_connections(fault: &Fault, producer: &str) -> bool {
    match fault {
        Fault::Producer(strike) => strike.name == producer && strike.blow == Blow::Reset,
        Fault::Balancer { fault } => *fault != BalancerFault::Reload,
        Fault::ReplicaLink { harm, only_own, .. } => *harm == Harm::Reset && !only_own,
        Fault::Replica { signal, .. } => *signal != Signal::Pause,
        Fault::Machine { .. } | Fault::KillBroker { .. } | Fault::PauseBroker { .. } => true,
        _ => false,
    }
}
