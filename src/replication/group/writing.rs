//! Says when a record is due, and puts it together.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::hygiene::sharing::Extent;
use fencepost_core::hygiene::sharing::news::Age;

use super::Group;
use crate::replication::member::State;
use crate::replication::record::{Phase, Record, VERSION, text};
use crate::replication::round::Round;

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Outgoing {
    sequence: u64,
    /// Those that have not been read back, and when each was written.
    in_flight: VecDeque<(u64, Moment)>,
    /// What is left of the last round, if that took several records.
    round: Option<Round>,
    round_at: Moment,
    written_at: Moment,
    is_hurried: bool,
    has_greeted: bool,
    /// The latest offset from which another wants everything.
    asked: Option<i64>,
    /// Where it had read to when it began to tell everything, and the same once that is written.
    telling_all: Option<i64>,
    told_all: Option<i64>,
    has_left: bool,
}

impl Outgoing {
    pub fn begin_anew(&mut self) {
        *self = Self {
            sequence: self.sequence,
            ..Self::default()
        };
    }

    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub fn note_asked(&mut self, from: Option<i64>) {
        self.asked = self.asked.max(from);
    }

    /// When it was written, unless it has come back before.
    pub fn came_back(&mut self, sequence: u64) -> Option<Moment> {
        let at = self.in_flight.iter().position(|it| it.0 == sequence)?;
        self.in_flight.drain(..=at).next_back().map(|it| it.1)
    }

    /// It writes no faster than it reads, and so neither does it outrun the others.
    fn may_write(&self, now: Moment) -> bool {
        !self.has_left && (self.in_flight.is_empty() || now.since(self.written_at) >= INTERVAL)
    }
}

impl Group {
    /// How much to gather for the next call of [`Group::write`], if a new round is due.
    pub fn due(&mut self, now: Moment) -> Option<Extent> {
        let (out, stay) = (&mut self.outgoing, self.stay.as_ref()?);
        (out.round.is_none() && out.may_write(now)).then_some(())?;
        let read = stay.position.max(stay.joined);
        let extent = match () {
            () if !out.has_greeted || out.told_all < out.asked.filter(|it| *it <= read) => {
                out.telling_all = Some(read);
                Extent::Everything
            }
            () if out.is_hurried || now.since(out.round_at) >= INTERVAL => Extent::Changes,
            () => return Some(Extent::Urgent),
        };
        (out.round_at, out.is_hurried) = (now, false);
        Some(extent)
    }

    pub fn has_left(&self) -> bool {
        self.outgoing.has_left && self.outgoing.in_flight.is_empty()
    }

    /// The next record, if there is one. It must be appended before the next call, or the next join.
    pub fn write(&mut self, new: Option<Round>, now: Moment) -> Option<Vec<u8>> {
        let (phase, needs, about) = (self.phase(now), self.needs(now), self.about_at(now));
        let (out, stay) = (&mut self.outgoing, self.stay.as_ref()?);
        let may_write = out.may_write(now);
        let mut round = new.or_else(|| out.round.take_if(|_| may_write))?;
        let ([news, notes], gathered) = (round.take(), Age::of(round.at, now));
        match round.is_over() {
            true => out.told_all = out.telling_all.take().or(out.told_all),
            false => out.round = Some(round),
        }
        // Its last word comes after all that its connections did.
        let phase = match phase {
            Phase::Left if out.round.is_some() || out.is_hurried => Phase::Stopping,
            other => other,
        };
        out.sequence += 1;
        out.in_flight.push_back((out.sequence, now));
        (out.written_at, out.has_left) = (now, phase == Phase::Left);
        let missing = self
            .members
            .iter()
            .filter(|(_, it)| it.state(now) == State::Missing);
        let missing =
            missing.map(|(id, it)| (*id, it.name.clone(), Age::of(it.awaited_since, now)));
        let record = Record {
            version: VERSION,
            from: self.own,
            sequence: out.sequence,
            hello: !mem::replace(&mut out.has_greeted, true),
            phase,
            joined: stay.joined,
            read: stay.position,
            needs,
            told_all: out.told_all,
            trouble: Age::of_last(self.ledger.own_trouble(), now),
            missing: missing.collect(),
            about,
            gathered,
            news,
            notes,
        };
        Some(text(&record).get().into())
    }
}
