//! What a replica knows of the other replicas' dealings with a holder.

use std::time::Duration;

use super::answers::TxnEnd;
use super::duties::Duties;
use crate::base::{Moment, sparse};
use crate::liveness::Observation;
use crate::peers::ReplicaId;

/// Answers are dropped this long after they came, unless an abort is under way on their strength.
const ANSWERS_LAST: Duration = Duration::from_secs(2);

sparse! {
    /// What one replica has of a holder. These field names are keys in the state topic.
    #[derive(Copy, Hash)]
    pub struct Sighting {
        ;
        /// Otherwise the holder's connections through that replica have closed.
        is_connected: bool,
        has_heartbeat: bool,
        /// That heartbeat is Metadata on a timer.
        is_by_timer: bool,
    }
}

#[derive(Debug, Default)]
pub struct PeerView {
    sightings: Vec<(ReplicaId, Sighting)>,
    had_heartbeat: bool,
    pub duties: Duties,
    answers: Option<Box<Answers>>,
    /// When a challenger last made this replica ask.
    pub looked_at: Moment,
    /// When this replica last asked for a lock, and what has come of that.
    pub lock: Option<(Moment, LockOutcome)>,
    /// When a replica that had the holder was last heard. The coordinator has yet to be asked whether
    /// that replica took the knowledge of an open transaction with it.
    pub undescribed_since: Option<Moment>,
    /// The holder was connected to that replica until then.
    pub was_connected_then: bool,
    /// Another replica follows a dry run, and needs to know how its transaction ends.
    pub first_end: Option<Option<TxnEnd>>,
    /// Digests of the last report and the last sighting that the other replicas have.
    pub(super) published: [u64; 2],
    /// That sighting says that the holder is connected.
    pub(in crate::ids::holder) is_published_as_connected: bool,
}

/// The other replicas' answers to one question, merged.
#[derive(Debug)]
pub struct Answers {
    pub asked_at: Moment,
    pub received_at: Moment,
    /// Every replica has answered.
    pub are_complete: bool,
    /// This is `None` if there is no other replica.
    pub seen: Option<Observation>,
    /// When a request through another replica last restarted the triggers' clocks.
    pub restarted_at: Moment,
    /// When another replica last had trouble that may have touched the holder.
    pub troubled_at: Moment,
    /// Another replica has an InitProducerId for the id in flight, or awaits its retry.
    pub is_starting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockOutcome {
    Granted,
    /// Another replica's lock came first, or `max_aborts_per_minute` is spent.
    Refused,
    Unanswered,
}

impl PeerView {
    pub fn is_connected_elsewhere(&self) -> bool {
        (self.sightings.iter()).any(|(_, sighting)| sighting.is_connected)
    }

    /// A sighting loses its heartbeat some time before the silence has lasted a threshold. This does not.
    pub fn had_heartbeat_elsewhere(&self) -> bool {
        self.had_heartbeat
    }

    pub(super) fn sightings(&self) -> &[(ReplicaId, Sighting)] {
        &self.sightings
    }

    /// Notes that a replica has not been heard since `heard_at`.
    pub fn note_unheard(&mut self, replica: ReplicaId, heard_at: Moment, may_have_had_any: bool) {
        let sighting = self.sightings.iter().find(|(by, _)| *by == replica);
        if sighting.is_some() || may_have_had_any {
            self.was_connected_then &= self.undescribed_since.is_some();
            self.was_connected_then |= sighting.is_some_and(|(_, last)| last.is_connected);
            self.undescribed_since = Some(heard_at);
        }
    }

    pub fn note_sighting(&mut self, replica: ReplicaId, sighting: Sighting) {
        self.take_sighting(replica);
        self.had_heartbeat |= sighting.has_heartbeat;
        self.sightings.reserve_exact(1);
        self.sightings.push((replica, sighting));
    }

    pub(super) fn take_sighting(&mut self, replica: ReplicaId) -> Option<Sighting> {
        let place = self.sightings.iter().position(|(by, _)| *by == replica)?;
        Some(self.sightings.swap_remove(place).1)
    }

    pub fn answers(&self) -> Option<&Answers> {
        self.answers.as_deref()
    }

    pub(super) fn set_answers(&mut self, answers: Answers) {
        if (self.answers()).is_none_or(|older| older.asked_at <= answers.asked_at) {
            self.answers = Some(Box::new(answers));
        }
    }

    pub(in crate::ids) fn drop_old_answers(&mut self, now: Moment) {
        (self.answers).take_if(|answers| now.since(answers.received_at) > ANSWERS_LAST);
    }
}
