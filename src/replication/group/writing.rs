//! Decides when this replica's next record is due, and builds it.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::peers::message::Age;
use fencepost_core::replicator::Extent;

use super::Group;
use crate::replication::member::State;
use crate::replication::record::{Phase, Record, VERSION, text};
use crate::replication::round::Round;

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Outgoing {
    sequence: u64,
    /// The sequence number and write time of each record that has not been read back yet.
    in_flight: VecDeque<(u64, Moment)>,
    /// What is left of the last round, if that round takes several records.
    round: Option<Round>,
    round_at: Moment,
    written_at: Moment,
    is_hurried: bool,
    has_sent_hello: bool,
    /// The latest offset from which another replica has asked for all the state.
    asked: Option<i64>,
    /// The offset that this replica had read to when it began to send all its state. It moves to
    /// `exported_all` once the last record of that is written.
    exporting_all: Option<i64>,
    exported_all: Option<i64>,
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

    /// Notes that a record of this replica's has been read back. Returns when it was written, or
    /// `None` for a duplicate.
    pub fn came_back(&mut self, sequence: u64) -> Option<Moment> {
        let at = self.in_flight.iter().position(|sent| sent.0 == sequence)?;
        self.in_flight.drain(..=at).next_back().map(|sent| sent.1)
    }

    /// A replica writes no faster than it reads its own records back, so it does not outrun the
    /// others either.
    fn may_write(&self, now: Moment) -> bool {
        !self.has_left && (self.in_flight.is_empty() || now.since(self.written_at) >= INTERVAL)
    }
}

impl Group {
    /// Returns how much state to gather for the next call of [`Group::write`], if a new round is
    /// due.
    pub fn due(&mut self, now: Moment) -> Option<Extent> {
        let (out, progress) = (&mut self.outgoing, self.progress.as_ref()?);
        if out.round.is_some() || !out.may_write(now) {
            return None;
        }
        let read = progress.position.max(progress.joined);
        let extent = match () {
            () if !out.has_sent_hello
                || out.exported_all < out.asked.filter(|asked| *asked <= read) =>
            {
                out.exporting_all = Some(read);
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

    /// Returns the next record, if there is one. It must be appended before the next call, or the
    /// next join.
    pub fn write(&mut self, new: Option<Round>, now: Moment) -> Option<Vec<u8>> {
        let (phase, needs, about) = (self.phase(now), self.needs(now), self.about_at(now));
        let (out, progress) = (&mut self.outgoing, self.progress.as_ref()?);
        let may_write = out.may_write(now);
        let mut round = new.or_else(|| out.round.take_if(|_| may_write))?;
        let ([messages, notes], gathered) = (round.take(), Age::of(round.at, now));
        match round.is_over() {
            true => out.exported_all = out.exporting_all.take().or(out.exported_all),
            false => out.round = Some(round),
        }
        // The record that says `Left` must be the last, and must come after everything that the
        // connections did.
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
            .filter(|(_, member)| member.state(now) == State::Missing);
        let missing = missing
            .map(|(id, member)| (*id, member.name.clone(), Age::of(member.awaited_since, now)));
        let record = Record {
            version: VERSION,
            from: self.own,
            sequence: out.sequence,
            hello: !mem::replace(&mut out.has_sent_hello, true),
            phase,
            joined: progress.joined,
            read: progress.position,
            needs,
            exported_all: out.exported_all,
            disrupted: Age::of_last(self.core.replicator().last_local_disruption(), now),
            missing: missing.collect(),
            about,
            gathered,
            messages,
            notes,
        };
        Some(text(&record).get().into())
    }
}
