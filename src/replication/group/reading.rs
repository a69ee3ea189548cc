//! Takes the log's records, in order.

use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::hygiene::sharing::Incarnation;
use fencepost_core::hygiene::sharing::news::{Age, News};

use super::{Event, Group, MAX_MEMBERS};
use crate::replication::member::{Member, State};
use crate::replication::record::{Note, Phase, Record, Unreadable};

const LATE: Duration = Duration::from_secs(1);

impl Group {
    /// Gives the notes that are not its own to keep. Once they have been heard, call [`Group::read_to`].
    pub fn read(
        &mut self,
        offset: i64,
        record: Result<Record<News>, Unreadable>,
        now: Moment,
    ) -> Vec<Note> {
        let Some(stay) = self.stay.as_mut().filter(|it| offset >= it.position) else {
            return Vec::new();
        };
        stay.is_in_mid_batch = true;
        // Of unknown age, so it shows only who was there.
        let is_history = offset < stay.joined;
        let notes = match record {
            Ok(record) if record.from == self.own => {
                self.read_own(offset, &record);
                Vec::new()
            }
            Ok(record) => self.read_other(offset, &record, is_history, now),
            Err(Unreadable { from, why }) => {
                if let Some(member) = from.and_then(|from| self.meet(from, now)) {
                    member.state = State::Unreadable;
                }
                (self.events).extend((!is_history).then_some(Event::Unreadable { offset, why }));
                Vec::new()
            }
        };
        self.publish(now);
        notes
    }

    /// Passes the end of a batch, which may have had no record, or none that could be read.
    pub fn read_to(&mut self, next_offset: i64, fault: Option<String>) {
        if let Some(stay) = self.stay.as_mut().filter(|it| it.position < next_offset) {
            let (offset, is_history) = (stay.position, next_offset <= stay.joined);
            let fault = fault.filter(|_| !is_history);
            (self.events).extend(fault.map(|why| Event::Unreadable { offset, why }));
            (stay.position, stay.is_in_mid_batch) = (next_offset, false);
        }
    }

    fn read_own(&mut self, offset: i64, record: &Record<News>) {
        if let Some(stay) = &mut self.stay
            && let Some(written_at) = self.outgoing.came_back(record.sequence)
        {
            stay.current_at = Some(written_at);
            record.news.iter().for_each(|it| self.ledger.logged(it));
            if (record.notes.iter()).any(|it| Note::is_override(it)) {
                stay.override_at = Some(offset);
            }
        }
    }

    fn read_other(
        &mut self,
        offset: i64,
        record: &Record<News>,
        is_history: bool,
        now: Moment,
    ) -> Vec<Note> {
        let last = self.members.get(&record.from).and_then(|it| it.sequence);
        if last >= Some(record.sequence) && !is_history {
            return Vec::new();
        }
        self.await_missing(record, now);
        let Some(member) = self.meet(record.from, now) else {
            return Vec::new();
        };
        let is_new = member.about.replace((record.about.clone(), now)).is_none();
        member.name = record.about.name.clone();
        (member.state, member.sequence) = (record.phase.into(), Some(record.sequence));
        (member.joined, member.read) = (record.joined, record.read);
        member.told_all = record.told_all.filter(|_| !is_history);
        member.has_spoken = !is_history;
        let said_at = (!is_history).then(|| member.date(record.about.started, now));
        let (peer, name) = (member.peer.clone(), member.name.clone());
        let Some(said_at) = said_at else {
            if record.phase == Phase::Left {
                self.see_off(record.from);
            }
            return Vec::new();
        };
        self.events
            .extend(is_new.then(|| Event::Joined(name.clone())));
        let is_next = last.is_some_and(|last| last + 1 == record.sequence);
        if let Some(stay) = self.stay.as_mut().filter(|_| !is_next && !record.hello) {
            stay.floor = offset + 1;
        }
        self.outgoing
            .note_asked(record.needs.max(record.hello.then_some(record.joined)));
        // It may only seem late, by a clock that stopped, and then its news is younger than it seems.
        self.ledger
            .hear_of_trouble(match now.since(said_at) > LATE {
                true => now,
                false => Age::last(record.trouble, said_at).min(now),
            });
        let gathered_at = record.gathered.at(said_at);
        (record.news.iter()).for_each(|news| self.ledger.hear(&peer, news, gathered_at, now));
        let notes = self.read_notes(offset, record);
        if record.phase == Phase::Left {
            self.see_off(record.from);
            self.events.push(Event::Left(name));
        }
        notes
    }

    fn read_notes(&mut self, offset: i64, record: &Record<News>) -> Vec<Note> {
        let mut notes = Vec::new();
        for text in &record.notes {
            match serde_json::from_str(text.get()) {
                Ok(Note::Concerns(concerns)) => {
                    (self.members.entry(record.from)).and_modify(|it| it.concerns = concerns);
                }
                Ok(note) => {
                    // Its writer's operator waits to hear how far this replica has read.
                    if matches!(note, Note::Override(_)) {
                        self.outgoing.hurry();
                    }
                    notes.push(note);
                }
                Err(error) => {
                    let why = format!("one of its notes: {error}");
                    self.events.push(Event::Unreadable { offset, why });
                }
            }
        }
        notes
    }

    fn see_off(&mut self, id: Incarnation) {
        self.remove(id);
        self.departed.push_front(id);
        self.departed.truncate(MAX_MEMBERS);
    }

    /// Notes that it has been heard.
    fn meet(&mut self, id: Incarnation, now: Moment) -> Option<&mut Member> {
        let member = self.member(id, now)?;
        (member.heard_at, member.awaited_since) = (now, now);
        Some(member)
    }

    /// `None` for this replica, and past the bound. The others are then never taken for whole.
    fn member(&mut self, id: Incarnation, now: Moment) -> Option<&mut Member> {
        if self.members.len() >= MAX_MEMBERS && !self.members.contains_key(&id) {
            self.ledger.hear_of_trouble(now);
            return None;
        }
        let new = || Member::new(id, now);
        (id != self.own).then(|| self.members.entry(id).or_insert_with(new))
    }

    /// Waits as long as the record's writer does, for those that it has not itself heard since it joined.
    fn await_missing(&mut self, record: &Record<News>, now: Moment) {
        let gone_after = self.gone_after;
        for (id, name, since) in &record.missing {
            let since = since.at(now);
            let is_known = self.members.contains_key(id);
            if !is_known && (now.since(since) >= gone_after || self.departed.contains(id)) {
                continue;
            }
            if let Some(member) = self.member(*id, now).filter(|it| !it.has_spoken) {
                member.name = name.clone();
                member.heard_at = member.heard_at.min(since);
                member.awaited_since = member.awaited_since.min(since);
            }
        }
    }
}
