//! Finds the transactions that a struck producer left open, and times their ends by the brokers'
//! markers. The replicas' logs have no say in those times.

use testbed::Library;

use super::evidence::{Evidence, Index, logged_at};
use super::{Anomaly, Kind};
use crate::cast::CAST;
use crate::history::{Millis, Span, Transaction};
use crate::schedule::{BalancerFault, Blow, Fault, Harm, MARGIN, RECOVERY, Signal};

/// A request that was on its way at the fault has had its effect by then.
const IN_FLIGHT: Millis = 1_000;
/// Java pushes no telemetry for this long after it has lost a push with its connection.
const JAVA_BACKOFF: Millis = 300_000;

#[derive(Debug)]
pub struct Straggler {
    pub transaction: String,
    pub struck_at: Millis,
    /// From then until its last marker.
    pub open_for: Millis,
    /// How long it may stay open.
    pub allowed: Millis,
    /// No fault of a broker, a replica or the balancer has put its deadline off.
    pub was_undisturbed: bool,
    /// Why the proxy is not held to the deadline.
    pub excuse: Option<&'static str>,
}

impl Straggler {
    pub fn is_late(&self) -> bool {
        self.open_for > self.allowed
    }

    pub(super) fn anomaly(&self) -> Option<Anomaly> {
        let Self {
            transaction,
            struck_at,
            open_for,
            excuse,
            ..
        } = self;
        (self.is_late() && excuse.is_none()).then(|| Anomaly {
            kind: Kind::StragglerLeft,
            what: format!(
                "{transaction}: open for {open_for} ms after its producer was struck at {struck_at}"
            ),
        })
    }
}

pub fn find(index: &Index) -> Vec<Straggler> {
    let mut stragglers = Vec::new();
    for transaction in &index.evidence.transactions {
        let blows = index.evidence.blows(&transaction.producer);
        for (kind, blow) in
            blows.filter(|(_, it)| (transaction.span.from..transaction.span.to).contains(&it.from))
        {
            let written = index
                .records(transaction)
                .filter(|it| it.entry.at <= blow.from + IN_FLIGHT);
            let ended = written
                .map(|it| it.marker.map_or(Millis::MAX, |it| it.at))
                .max();
            let open_for = ended.unwrap_or(0).saturating_sub(blow.from);
            if open_for > IN_FLIGHT {
                let undisturbed = blow.from + kind.threshold() + MARGIN;
                let deadline = put_off(index.evidence, undisturbed);
                stragglers.push(Straggler {
                    transaction: transaction.name(),
                    struck_at: blow.from,
                    open_for,
                    allowed: deadline - blow.from,
                    was_undisturbed: deadline == undisturbed,
                    excuse: excuse(index.evidence, transaction, blow, deadline),
                });
            }
        }
    }
    stragglers
}

/// Each fault that begins before the deadline moves that to [`RECOVERY`] after the fault has healed.
fn put_off(evidence: &Evidence, deadline: Millis) -> Millis {
    let faults = (evidence.faults.iter()).filter(|(fault, _)| troubles_the_proxy(fault));
    let mut troubles = Vec::from_iter(faults.map(|(_, span)| span).chain(&evidence.stalls));
    troubles.sort_by_key(|span| span.from);
    troubles
        .iter()
        .fold(deadline, |deadline, span| match span.from < deadline {
            true => deadline.max(span.to + RECOVERY),
            false => deadline,
        })
}

fn excuse(
    evidence: &Evidence,
    transaction: &Transaction,
    blow: Span,
    deadline: Millis,
) -> Option<&'static str> {
    let producer = transaction.producer.as_str();
    let reasons = Vec::from_iter(evidence.events("spared").filter_map(|line| {
        let is_in_time = (transaction.span.from..deadline).contains(&logged_at(line));
        (line["transactional_id"] == producer && is_in_time).then(|| line["reason"].as_str())?
    }));
    let lacks_heartbeat = reasons.contains(&"no_heartbeat") || reasons.contains(&"replica_lost");
    if !evidence.setup.proxied {
        Some("there is no proxy")
    } else if blow.to < deadline {
        Some("its producer was back before the deadline")
    } else if !reasons.is_empty() && was_struck_amid_faults(evidence, blow) {
        Some("it was reported, and other faults had blurred the evidence")
    } else if lacks_heartbeat && may_have_lost_a_push(evidence, producer, blow) {
        Some("it was reported, and Java had stopped its heartbeat after a lost push")
    } else {
        None
    }
}

/// The loss of the producer's own machine does not count.
fn was_struck_amid_faults(evidence: &Evidence, blow: Span) -> bool {
    let mut faults = evidence.faults.iter();
    faults.any(|(fault, span)| {
        troubles_the_proxy(fault) && !matches!(fault, Fault::Machine { .. }) && span.meets(blow)
    })
}

/// Whether a Java producer has lived through a fault that closes connections.
fn may_have_lost_a_push(evidence: &Evidence, producer: &str, blow: Span) -> bool {
    let starts = evidence.starts_of(producer).map(|it| it.from);
    let started = starts.filter(|at| *at < blow.from).max().unwrap_or(0);
    let before = started.max(blow.from - JAVA_BACKOFF)..blow.from;
    let is_java = CAST
        .iter()
        .any(|it| it.name == producer && it.library == Library::Java);
    let was_cut_off = (evidence.faults.iter())
        .any(|(fault, span)| before.contains(&span.to) && closes_connections(fault, producer));
    is_java && was_cut_off
}

fn closes_connections(fault: &Fault, producer: &str) -> bool {
    match fault {
        Fault::Producer(strike) => {
            strike.name == producer && matches!(strike.blow, Blow::Reset | Blow::Cut)
        }
        Fault::LateEnd { name, .. } => name == producer,
        Fault::Replica { signal, .. } => *signal != Signal::Pause,
        Fault::ReplicaLink { only_own, harm, .. } => !only_own && *harm == Harm::Reset,
        Fault::Balancer { fault } => *fault != BalancerFault::Reload,
        Fault::Machine { .. } | Fault::KillBroker { .. } => true,
        _ => false,
    }
}

fn troubles_the_proxy(fault: &Fault) -> bool {
    !matches!(
        fault,
        Fault::Producer(_)
            | Fault::LateEnd { .. }
            | Fault::ReaderLink { .. }
            | Fault::DelayClients { .. }
            | Fault::ReloadPolicy
            | Fault::Balancer {
                fault: BalancerFault::Reload
            }
    )
}
