//! Says when a record is due, and puts it together.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;

use super::Group;
use crate::hygiene::Moment;
use crate::hygiene::sharing::Extent;
use crate::hygiene::sharing::news::Age;
use crate::replicas::member::State;
use crate::replicas::record::{Note, Phase, Record, VERSION, text};

const ROUND: Duration = Duration::from_secs(1);
/// A record ends with the item that passes this. A broker takes a MiB.
const RECORD_BYTES: usize = 200_000;
/// No id's news is near it, and no note is worth a record that a broker would refuse.
const MAX_ITEM_BYTES: usize = 500_000;

type Queue = VecDeque<Box<RawValue>>;

#[derive(Default)]
pub(super) struct Outgoing {
    sequence: u64,
    /// Those that have not been read back, and when each was written.
    in_flight: VecDeque<(u64, Moment)>,
    /// The rest of a round that takes several records.
    news: Queue,
    notes: Queue,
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

    pub fn is_asked(&mut self, from: Option<i64>) {
        self.asked = self.asked.max(from);
    }

    /// When it was written, unless it has come back before.
    pub fn came_back(&mut self, sequence: u64) -> Option<Moment> {
        let at = self.in_flight.iter().position(|it| it.0 == sequence)?;
        self.in_flight.drain(..=at).next_back().map(|it| it.1)
    }

    fn is_empty(&self) -> bool {
        self.news.is_empty() && self.notes.is_empty()
    }
}

impl Group {
    /// The next record, if one is due. It must be appended before the next call, or the next join.
    pub fn write(
        &mut self,
        notes: impl FnOnce(Extent) -> Vec<Note>,
        now: Moment,
    ) -> Option<Vec<u8>> {
        let (out, stay) = (&mut self.outgoing, self.stay.as_ref()?);
        // It writes no faster than it reads, and so neither does it outrun the others.
        if out.has_left || !out.in_flight.is_empty() && now.since(out.written_at) < ROUND {
            return None;
        }
        if out.is_empty() {
            let read = stay.position.max(stay.joined);
            let extent = match () {
                () if !out.has_greeted || out.told_all < out.asked.filter(|it| *it <= read) => {
                    out.telling_all = Some(read);
                    Extent::Everything
                }
                () if out.is_hurried || now.since(out.round_at) >= ROUND => Extent::Changes,
                () => Extent::Urgent,
            };
            (out.news, out.notes) = (queue(&self.ledger.tell(extent, now)), queue(&notes(extent)));
            match extent {
                Extent::Urgent if out.is_empty() => return None,
                Extent::Urgent => {}
                _ => (out.round_at, out.is_hurried) = (now, false),
            }
        }
        let record = self.next_record(now)?;
        Some(text(&record).get().into())
    }

    pub fn has_left(&self) -> bool {
        self.outgoing.has_left && self.outgoing.in_flight.is_empty()
    }

    fn next_record(&mut self, now: Moment) -> Option<Record<Box<RawValue>>> {
        let (phase, needs) = (self.phase(now), self.needs(now));
        let (out, stay) = (&mut self.outgoing, self.stay.as_ref()?);
        let mut room = RECORD_BYTES;
        let (news, notes) = (
            take(&mut out.news, &mut room),
            take(&mut out.notes, &mut room),
        );
        if out.is_empty() {
            out.told_all = out.telling_all.take().or(out.told_all);
        }
        // Its last word comes after all that its connections did.
        let phase = match phase {
            Phase::Left if !out.is_empty() || out.is_hurried => Phase::Stopping,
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
        self.about.started = Age::of(Moment::LAUNCH, now);
        Some(Record {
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
            about: self.about.clone(),
            news,
            notes,
        })
    }
}

fn queue(items: &[impl Serialize]) -> Queue {
    let texts = items.iter().map(text);
    texts
        .filter(|it| it.get().len() <= MAX_ITEM_BYTES)
        .collect()
}

fn take(queue: &mut Queue, room: &mut usize) -> Vec<Box<RawValue>> {
    let mut taken = Vec::new();
    while *room > 0
        && let Some(item) = queue.pop_front()
    {
        *room = room.saturating_sub(item.get().len());
        taken.push(item);
    }
    taken
}
