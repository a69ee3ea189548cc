//! Finds the transactions that a struck producer left open, and times their ends by the brokers'
//! markers. The replicas' logs have no say in those times.

use testbed::Library;

use super::evidence::{Evidence, Index, logged_at};
use super::{Anomaly, Kind};
use crate::cast::CAST;
use crate::history::{Millis, Span, Transaction};
use crate::schedule::{Blow, DEADLINE, Fault, HEARTBEAT, Harm, RECOVERY, Signal};

/// A request that was on its way at the fault has had its effect by then.
const IN_FLIGHT: Millis = 1_000;
/// A producer first pushes telemetry within one and a half intervals, and the other replicas then hear of it.
const FIRST_PUSH: Millis = 3 * HEARTBEAT;
/// Java pushes no telemetry for this long after it has lost a push with its connection.
const JAVA_BACKOFF: Millis = 300_000;

#[derive(Debug)]
pub struct Straggler {
    pub transaction: String,
    pub struck_at: Millis,
    /// From then until its last marker.
    pub open_for: Millis,
    /// Why the proxy is not held to the deadline.
    pub excuse: Option<&'static str>,
}

impl Straggler {
    pub fn is_late(&self) -> bool {
        self.open_for > DEADLINE
    }

    pub(super) fn anomaly(&self) -> Option<Anomaly> {
        let Self {
            transaction,
            struck_at,
            open_for,
            excuse,
        } = self;
        (self.is_late() && excuse.is_none()).then(|| Anomaly {
            kind: Kind::StragglerLeft,
            what: format!(
                "{transaction}: open for {open_for} ms after its producer was struck at {struck_at}"
            ),
            late_end: None,
        })
    }
}

pub fn find(index: &Index) -> Vec<Straggler> {
    let mut stragglers = Vec::new();
    for transaction in &index.evidence.transactions {
        let blows = index.evidence.blows(&transaction.producer);
        for blow in
            blows.filter(|it| (transaction.span.from..transaction.span.to).contains(&it.from))
        {
            let written = index
                .records(transaction)
                .filter(|it| it.entry.at <= blow.from + IN_FLIGHT);
            let ended = written
                .map(|it| it.marker.map_or(Millis::MAX, |it| it.at))
                .max();
            let open_for = ended.unwrap_or(0).saturating_sub(blow.from);
            if open_for > IN_FLIGHT {
                stragglers.push(Straggler {
                    transaction: transaction.name(),
                    struck_at: blow.from,
                    open_for,
                    excuse: excuse(index, transaction, blow),
                });
            }
        }
    }
    stragglers
}

fn excuse(index: &Index, transaction: &Transaction, blow: Span) -> Option<&'static str> {
    let evidence = index.evidence;
    let before = |time: Millis| Span {
        from: blow.from - time,
        to: blow.from - 1,
    };
    let around = Span {
        from: blow.from - RECOVERY,
        to: blow.from + DEADLINE,
    };
    let troubles = evidence
        .faults
        .iter()
        .filter(|(fault, _)| troubles_the_proxy(fault));
    let producer = &transaction.producer;
    if !evidence.setup.proxied {
        Some("there is no proxy")
    } else if blow.to < blow.from + DEADLINE {
        Some("its producer was back before the deadline")
    } else if troubles.clone().any(|(_, span)| span.meets(around)) {
        Some("a broker or a replica had a fault")
    } else if evidence
        .blows(producer)
        .any(|it| it.meets(before(RECOVERY)))
        || evidence
            .starts_of(producer)
            .any(|it| it.meets(before(FIRST_PUSH)))
    {
        Some("its producer had had no time to show a heartbeat")
    } else if has_lost_a_push(evidence, producer, blow) {
        Some("its producer had stopped its heartbeat after a lost push")
    } else if evidence.stalls.iter().any(|it| it.meets(around)) {
        Some("the machine stalled")
    } else {
        None
    }
}

/// Whether a Java producer may have lost a push in a fault, and a replica found that it had no heartbeat.
fn has_lost_a_push(evidence: &Evidence, producer: &str, blow: Span) -> bool {
    let starts = evidence.starts_of(producer).map(|it| it.from);
    let started = starts.filter(|at| *at < blow.from).max().unwrap_or(0);
    let before = Span {
        from: started.max(blow.from - JAVA_BACKOFF),
        to: blow.from - 1,
    };
    let is_java = CAST
        .iter()
        .any(|it| it.name == producer && it.library == Library::Java);
    let was_cut_off = (evidence.faults.iter())
        .any(|(fault, span)| span.meets(before) && closes_connections(fault, producer));
    let was_reported = evidence.events("spared").any(|line| {
        line["transactional_id"] == producer
            && line["reason"] == "no_heartbeat"
            && (blow.from..blow.to).contains(&logged_at(line))
    });
    is_java && was_cut_off && was_reported
}

fn closes_connections(fault: &Fault, producer: &str) -> bool {
    match fault {
        Fault::Producer { name, blow, .. } => {
            name == producer && matches!(blow, Blow::Reset | Blow::Cut)
        }
        Fault::Replica { signal, .. } => *signal != Signal::Pause,
        Fault::ReplicaLink { only_own, harm, .. } => !only_own && *harm == Harm::Reset,
        Fault::KillBroker { .. } => true,
        _ => false,
    }
}

fn troubles_the_proxy(fault: &Fault) -> bool {
    !matches!(
        fault,
        Fault::Producer { .. }
            | Fault::ReaderLink { .. }
            | Fault::DelayClients { .. }
            | Fault::ReloadPolicy
    )
}
