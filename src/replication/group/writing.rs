//! Decides when this replica's next record is due, and builds it.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::peers::ReplicaId;

use super::Group;
use crate::replication::exchange::Extent;
use crate::replication::member::State;
use crate::replication::record::{Body, Envelope, Phase, VERSION, request_to_version_1, text};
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
    has_asked_version_1: bool,
    /// The latest offset from which another replica has asked for all the state.
    asked: Option<i64>,
    /// The offset that this replica had read to when it began to send all its state. It moves to
    /// `told_all` once the last record of that is written.
    telling_all: Option<i64>,
    told_all: Option<i64>,
    /// That offset for the eldest, which alone sends every holder.
    told_holders: Option<i64>,
    has_left: bool,
    /// The last record said that this replica has clients.
    pub has_told_of_clients: bool,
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

    pub fn note_asked(&mut self, from: i64) {
        self.asked = self.asked.max(Some(from));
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
        let eldest = self.eldest(now);
        let (out, progress) = (&mut self.outgoing, self.progress.as_ref()?);
        if out.round.is_some() || !out.may_write(now) {
            return None;
        }
        let read = progress.position.max(progress.joined);
        let asked = out.asked.filter(|asked| *asked <= read);
        let told_by_eldest = eldest.and_then(|id| self.members.get(&id)?.told_all);
        out.told_holders = out.told_holders.max(told_by_eldest);
        let extent = match () {
            () if eldest == Some(self.own) && out.has_sent_hello && out.told_holders < asked => {
                (out.telling_all, out.told_holders) = (Some(read), Some(read));
                Extent::Everything
            }
            () if !out.has_sent_hello || out.told_all < asked => {
                out.telling_all = Some(read);
                Extent::Own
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
        let (phase, out, progress) = (self.phase(now), &mut self.outgoing, self.progress.as_ref()?);
        let has_version_1 = self.members.values().any(|member| member.is_first_version);
        if has_version_1 && new.is_none() && !mem::replace(&mut out.has_asked_version_1, true) {
            return Some(request_to_version_1(
                ReplicaId(self.own.0 ^ 1),
                progress.joined,
            ));
        }
        let may_write = out.may_write(now);
        let mut round = new.or_else(|| out.round.take_if(|_| may_write))?;
        let [messages, notes] = round.take();
        match round.is_over() {
            true => out.told_all = out.telling_all.take().or(out.told_all),
            false => out.round = Some(round),
        }
        // The record that says `Left` must be the last, and must come after everything that the
        // connections did.
        let phase = match phase {
            Phase::Left if out.round.is_some() || out.is_hurried => Phase::Stopping,
            other => other,
        };
        out.sequence += 1;
        out.has_told_of_clients = self.about.connections > 0;
        out.in_flight.push_back((out.sequence, now));
        (out.written_at, out.has_left) = (now, phase == Phase::Left);
        let missing = self
            .members
            .iter()
            .filter(|(_, member)| member.state(now) == State::Missing);
        let missing = missing.map(|(id, member)| {
            let millis = now.since(member.awaited_since).as_millis() as u64;
            (*id, member.about.name.clone(), millis)
        });
        let uptime_us = |at: Moment| at.since(Moment::LAUNCH).as_micros() as u64;
        let body = Body {
            hello: !mem::replace(&mut out.has_sent_hello, true),
            joined: progress.joined,
            uptime_us: uptime_us(now),
            idle_since_us: (self.had_clients_at)
                .filter(|_| self.about.connections == 0)
                .map(uptime_us),
            missing: missing.collect(),
            messages,
        };
        let envelope = Envelope {
            version: VERSION,
            from: self.own,
            sequence: out.sequence,
            phase,
            read: progress.position,
            told_all: out.told_all,
            about: self.about.clone(),
            notes,
            body: Some(text(&body)),
        };
        Some(text(&envelope).get().into())
    }
}
