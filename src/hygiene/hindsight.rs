//! What became of a transaction that observe mode would have aborted.

use std::time::Duration;

use super::record::Record;
use super::{Moment, Suspect, evidence};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    /// So the abort would have been a mistake.
    Committed,
    /// By the producer itself.
    RolledBack,
    /// Its id was initialised again.
    Replaced,
    /// Nobody was seen to end it, and it is past its timeout or no longer open.
    Expired,
}

#[derive(Debug)]
pub struct Hindsight {
    pub suspect: Suspect,
    pub sequel: Sequel,
    /// The longest that its trigger's clock ran. A threshold above this would have spared it.
    pub longest: Duration,
}

#[derive(Debug)]
pub(super) struct Observation {
    suspect: Suspect,
    /// Tells the transaction from the producer's next.
    opened_at: Moment,
    longest: Duration,
    sequel: Option<Sequel>,
}

impl Observation {
    pub fn has_ended(&self) -> bool {
        self.sequel.is_some()
    }
}

pub(super) fn begin(record: &mut Record, suspect: &Suspect, now: Moment) {
    if let Some(opened_at) = record.transaction().map(|it| it.opened_at) {
        record.observations.push(Observation {
            suspect: suspect.clone(),
            opened_at,
            longest: now.since(suspect.since),
            sequel: None,
        });
    }
}

/// The broker has accepted the EndTxn of the transaction that opened at `opened_at`.
pub(super) fn note_end(observations: &mut [Observation], opened_at: Moment, commit: bool) {
    for observation in observations
        .iter_mut()
        .filter(|it| it.opened_at == opened_at)
    {
        observation.sequel = Some(match commit {
            true => Sequel::Committed,
            false => Sequel::RolledBack,
        });
    }
}

/// Follows those whose transaction is still open, and gives the others.
pub(super) fn review(record: &mut Record, stall: Moment, now: Moment) -> Vec<Hindsight> {
    let mut known = Vec::new();
    for mut observation in std::mem::take(&mut record.observations) {
        let (suspect, open) = (&observation.suspect, record.transaction());
        let holder = record.holder.as_deref();
        let sequel = match observation.sequel {
            Some(sequel) => sequel,
            None if holder.is_none_or(|it| it.producer != suspect.producer) => Sequel::Replaced,
            None if open.is_none_or(|it| it.opened_at != observation.opened_at) => Sequel::Expired,
            None => {
                let trigger = (suspect.terms.trigger, suspect.terms.after);
                let evidence = evidence::gather(record, trigger, stall, now);
                if let Some(evidence) = evidence.filter(|it| it.doubt.is_none()) {
                    observation.longest = observation.longest.max(now.since(evidence.since));
                }
                record.observations.push(observation);
                continue;
            }
        };
        known.push(Hindsight {
            suspect: observation.suspect,
            sequel,
            longest: observation.longest,
        });
    }
    known
}
