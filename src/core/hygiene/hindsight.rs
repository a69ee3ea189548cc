//! What became of a transaction that observe mode would have aborted.

use std::time::Duration;

use super::record::Record;
use super::{Ledger, Moment, Suspect};

/// Its end may have passed another replica, whose news takes this long.
pub(super) const NEWS_DELAY: Duration = Duration::from_secs(2);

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
    /// When it was reported, and when it was last seen to be open.
    made_at: Moment,
    open_at: Moment,
    longest: Duration,
    sequel: Option<Sequel>,
}

impl Sequel {
    fn of_end(commit: bool) -> Self {
        match commit {
            true => Self::Committed,
            false => Self::RolledBack,
        }
    }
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
            made_at: now,
            open_at: now,
            longest: now.since(suspect.since),
            sequel: None,
        });
    }
}

/// The broker has accepted the EndTxn of the transaction that opened at `opened_at`.
pub(super) fn note_end(observations: &mut [Observation], opened_at: Moment, commit: bool) {
    let same = observations.iter_mut();
    for observation in same.filter(|it| it.opened_at == opened_at) {
        observation.sequel = Some(Sequel::of_end(commit));
    }
}

/// Another replica has passed an EndTxn of the same holder.
pub(super) fn hear_of_end(observations: &mut [Observation], at: Moment, commit: bool) {
    for observation in observations.iter_mut().filter(|it| it.made_at < at) {
        observation.sequel.get_or_insert(Sequel::of_end(commit));
    }
}

/// Follows those whose transaction is still open, and gives the others.
pub(super) fn review(ledger: &Ledger, record: &mut Record, now: Moment) -> Vec<Hindsight> {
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
                let evidence = ledger.evidence(&suspect.id, record, trigger, now);
                if let Some(evidence) = evidence.filter(|it| it.doubt.is_none()) {
                    observation.longest = observation.longest.max(now.since(evidence.since));
                }
                observation.open_at = now;
                record.observations.push(observation);
                continue;
            }
        };
        let may_hear = holder.is_some_and(|it| it.presence.in_group) && !observation.has_ended();
        if may_hear && now.since(observation.open_at) < NEWS_DELAY {
            record.observations.push(observation);
            continue;
        }
        known.push(Hindsight {
            suspect: observation.suspect,
            sequel,
            longest: observation.longest,
        });
    }
    known
}
