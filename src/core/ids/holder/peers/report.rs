//! Who holds an id: the one thing about a holder that replicas publish unasked.
//!
//! A report has what is found once in a producer's life. So reports follow starts, and never commits
//! or heartbeats.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::view::Sighting;
use crate::base::{Identity, Membership, Moment, Producer, TransactionalId, sparse};
use crate::ids::TakeoverHistory;
use crate::ids::holder::{FencingCause, Holder};
use crate::liveness::{LostReplica, ProducerFacts};
use crate::peers::ReplicaId;
use crate::policy::Trigger;

/// Two replicas that are last heard within this time count as lost together.
const STILL_LOST: Duration = Duration::from_secs(60);

sparse! {
    /// These field names are keys in the state topic.
    pub struct HolderReport {
        id: TransactionalId,
        client: Identity,
        producer: Producer,
        since: Moment,
        first_seen: Moment,
        ;
        started_as: Option<Producer>,
        facts: ProducerFacts,
        software: Option<Arc<str>>,
        is_proven: bool,
        membership: Membership,
        /// The producer id and epoch that an EndTxn left, while the holder has no proof.
        after_end: Option<Producer>,
        timeout_ms: Option<u64>,
        clamped_from_ms: Option<u64>,
        taken_over: Option<(Identity, Moment)>,
        /// When the holder was last told of an abort that it had survived.
        survived: Moment,
        takeovers: Option<TakeoverHistory>,
        /// The sender's sighting. A replica that joins is given the others' too.
        seen_by: Vec<(ReplicaId, Sighting)>,
    }

    /// A change in the sender's sighting of a holder.
    pub struct SightingReport {
        id: TransactionalId,
        sighting: Sighting,
        ;
        started_as: Option<Producer>,
        /// The holder's latest producer id and epoch. The sender may be lost before it is asked.
        producer: Option<Producer>,
    }
}

/// What the other replicas have yet to hear of a holder.
#[derive(Debug)]
pub enum HolderNews {
    Holder(Box<HolderReport>),
    Sighting(SightingReport),
}

/// What the producer in a report is to the holder that this replica knows.
#[derive(PartialEq)]
pub(in crate::ids) enum Succession {
    Successor,
    SameProcess,
    Predecessor,
}

impl SightingReport {
    pub fn is_connected(&self) -> bool {
        self.sighting.is_connected
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Holder {
    /// Gives what has changed since the last call, or with `for_joiner`, all that is known.
    pub(in crate::ids) fn publish(
        &mut self,
        id: &TransactionalId,
        takeovers: Option<&TakeoverHistory>,
        own: ReplicaId,
        for_joiner: bool,
        now: Moment,
    ) -> Option<HolderNews> {
        let (sighting, started_as) = (self.sighting(now), self.started_as);
        let digests = [self.digest(takeovers), digest((sighting, started_as))];
        let peers = self.peers.as_mut()?;
        let published = mem::replace(&mut peers.published, digests);
        peers.is_published_as_connected = sighting.is_some_and(|own| own.is_connected);
        if published[0] == digests[0] && !for_joiner {
            let sighting = sighting.filter(|_| published != digests)?;
            let id = id.clone();
            return Some(HolderNews::Sighting(SightingReport {
                id,
                sighting,
                started_as,
                producer: Some(self.producer),
            }));
        }
        let others = peers.sightings().iter().copied().filter(|_| for_joiner);
        let seen_by = others
            .chain(sighting.map(|sighting| (own, sighting)))
            .collect();
        let millis = |span: Duration| span.as_millis() as u64;
        Some(HolderNews::Holder(Box::new(HolderReport {
            id: id.clone(),
            client: self.identity().clone(),
            producer: self.producer,
            since: self.since,
            first_seen: self.first_seen,
            started_as,
            facts: self.liveness.facts(),
            software: self.liveness.software(),
            is_proven: self.is_proven,
            membership: self.membership,
            after_end: self.after_end.filter(|_| !self.is_proven),
            timeout_ms: self.timeout.map(millis),
            clamped_from_ms: self.clamped_from.map(millis),
            taken_over: match self.fenced_by() {
                Some(FencingCause::Takeover { by, at }) => Some((by.clone(), *at)),
                _ => None,
            },
            survived: self.survived_at,
            takeovers: takeovers.cloned(),
            seen_by,
        })))
    }

    /// Whether the other replicas have all that a report would say.
    pub(in crate::ids) fn is_published(&self, takeovers: Option<&TakeoverHistory>) -> bool {
        (self.peers()).is_some_and(|peers| peers.published[0] == self.digest(takeovers))
    }

    pub(in crate::ids) fn note_published(&mut self, takeovers: Option<&TakeoverHistory>) {
        let digest = self.digest(takeovers);
        (self.peers.iter_mut()).for_each(|peers| peers.published[0] = digest);
    }

    /// Forgets the duties whose end this replica may have missed, and has what it has seen itself
    /// published again.
    pub fn begin_anew(&mut self) {
        if let Some(peers) = &mut self.peers {
            peers.duties = Default::default();
        }
        if self.liveness.was_present() {
            self.publish_again();
        }
    }

    /// Has the holder reported again, for a replica that does not know it.
    pub(super) fn publish_again(&mut self) {
        (self.peers.iter_mut()).for_each(|peers| peers.published[0] = 0);
    }

    fn digest(&self, takeovers: Option<&TakeoverHistory>) -> u64 {
        let is_taken_over = matches!(self.fenced_by(), Some(FencingCause::Takeover { .. }));
        digest((
            (
                self.producer.id,
                self.started_as,
                self.timeout,
                self.liveness.facts(),
            ),
            (
                self.is_proven,
                self.membership,
                self.after_end.is_some() && !self.is_proven,
            ),
            (
                is_taken_over,
                self.survived_at,
                takeovers.map_or(0, TakeoverHistory::own_events),
            ),
        ))
    }

    /// Gives `None` if this replica has had no connection of the holder.
    fn sighting(&self, now: Moment) -> Option<Sighting> {
        let (liveness, threshold) = (&self.liveness, self.rule.thresholds()[Trigger::Silent]);
        let is_pushing = threshold.is_some_and(|after| liveness.is_pushing(after, now));
        let is_by_timer =
            !is_pushing && threshold.is_some_and(|after| liveness.has_timer(after, now));
        liveness.was_present().then(|| Sighting {
            is_connected: liveness.is_present(self.rule.rule.holder_ttl, now)
                || liveness.is_connected() && self.has_own_transaction(),
            has_heartbeat: is_pushing || is_by_timer,
            is_by_timer,
        })
    }

    pub(in crate::ids) fn succession(&self, report: &HolderReport) -> Succession {
        let (own, reported) = (self.producer, report.producer);
        let is_later =
            |one: Producer, other: Producer| one.id == other.id && one.epoch > other.epoch;
        let is_same_client = report.client == *self.identity();
        // An EndTxn gives a new producer id once the epochs have run out.
        if report.started_as.is_some() && report.started_as == self.started_as {
            return Succession::SameProcess;
        }
        if own.id != reported.id {
            return match report.since > self.since {
                true => Succession::Successor,
                false => Succession::Predecessor,
            };
        }
        // This replica may have taken the successor's epoch for the holder's, from a description.
        let known_start = self.started_as.filter(|_| !is_same_client).unwrap_or(own);
        let has_started_since =
            (report.started_as).is_some_and(|start| is_later(start, known_start));
        let is_from_before = self.started_as.is_some_and(|start| {
            report
                .started_as
                .into_iter()
                .chain([reported])
                .any(|theirs| is_later(start, theirs))
        });
        if has_started_since || is_later(reported, own) && !is_same_client {
            Succession::Successor
        } else if is_from_before || is_later(own, reported) && !is_same_client {
            Succession::Predecessor
        } else {
            Succession::SameProcess
        }
    }

    /// Takes a report of this same process.
    pub(in crate::ids) fn learn(&mut self, report: &HolderReport) {
        // A restarted producer's first write often comes before the report of its InitProducerId.
        let is_restart = |reported: &Producer| match self.started_as {
            Some(own) => own != *reported,
            None => {
                reported.id == self.producer.id
                    && self.liveness.has_connection_before(reported.epoch)
            }
        };
        if let Some(reported) = report.started_as.filter(is_restart) {
            self.liveness.note_restart(reported.epoch);
            (self.is_proven, self.membership, self.after_end) = (false, Membership::None, None);
            (self.started_as, self.since, self.peers) = (None, report.since, Some(Box::default()));
        }
        if self.started_as.is_none() || self.timeout.is_none() {
            self.started_as = self.started_as.or(report.started_as);
            self.timeout = report
                .timeout_ms
                .map(Duration::from_millis)
                .or(self.timeout);
            self.clamped_from = report.clamped_from_ms.map(Duration::from_millis);
        }
        let id = report.producer.id;
        if id != self.producer.id && Some(id) != self.former_producer_id {
            self.advance(report.producer);
        }
        self.catch_up_with(report.producer);
        self.since = self.since.min(report.since);
        self.first_seen = self.first_seen.min(report.first_seen);
        self.is_proven |= report.is_proven;
        self.after_end = self.after_end.or(report.after_end);
        self.note_membership(report.membership);
        self.liveness.learn(report.facts, report.software.as_ref());
        if let Some((by, at)) = &report.taken_over
            && matches!(self.fenced_by(), None | Some(FencingCause::Unexplained))
        {
            self.note_taken_over(by.clone(), *at);
        }
    }

    pub fn learn_sighting(&mut self, replica: ReplicaId, report: &SightingReport) {
        if let Some(peers) = self
            .peers
            .as_mut()
            .filter(|_| self.started_as == report.started_as)
        {
            peers.note_sighting(replica, report.sighting);
            if let Some(producer) = report.producer {
                self.catch_up_with(producer);
            }
        }
    }

    /// Notes that a replica's run is over, and with it any connections of the holder that it had.
    /// Gives true if it had had any.
    pub(in crate::ids) fn note_run_over(
        &mut self,
        replica: ReplicaId,
        heard_at: Moment,
        now: Moment,
    ) -> bool {
        let Some(peers) = &mut self.peers else {
            return false;
        };
        let Some(sighting) = peers.take_sighting(replica) else {
            return false;
        };
        peers.duties = Default::default();
        // The lost replica may have been the only one to see a borrowed transaction end, so the
        // coordinator is asked about that transaction.
        self.transaction.take_if(|open| open.is_borrowed());
        let facts = self.liveness.facts();
        // A producer that died with one replica has no heartbeat to show to the next that is lost.
        let before = facts.lost_replica.filter(|lost| {
            !sighting.is_connected && lost.had_heartbeat && lost.heard_at >= heard_at - STILL_LOST
        });
        let lost_replica = Some(LostReplica {
            heard_at,
            ended_at: now,
            had_heartbeat: sighting.has_heartbeat || before.is_some(),
            is_by_timer: sighting.is_by_timer || before.is_some_and(|lost| lost.is_by_timer),
        });
        self.liveness.learn(
            ProducerFacts {
                lost_replica,
                ..facts
            },
            None,
        );
        true
    }
}
