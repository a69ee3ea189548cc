//! Applies the state topic's records, in order.

use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::peers::ReplicaId;
use fencepost_core::peers::message::{Age, Message};

use super::{Group, GroupEvent, MAX_MEMBERS};
use crate::replication::member::{Member, State};
use crate::replication::record::{Note, Phase, Record, Unreadable};

const LATE: Duration = Duration::from_secs(1);

impl Group {
    /// Applies one record, and returns the notes that other types must apply. When a batch's notes
    /// have been applied, call [`Group::read_to`].
    pub fn read(
        &mut self,
        offset: i64,
        record: Result<Record<Message>, Unreadable>,
        now: Moment,
    ) -> Vec<Note> {
        let Some(progress) = self
            .progress
            .as_mut()
            .filter(|progress| offset >= progress.position)
        else {
            return Vec::new();
        };
        progress.is_in_mid_batch = true;
        // A record from before the join has an unknown age, so it shows only who was in the group.
        let is_history = offset < progress.joined;
        let notes = match record {
            Ok(record) if record.from == self.own => {
                self.read_own(offset, &record);
                Vec::new()
            }
            Ok(record) => self.read_other(offset, &record, is_history, now),
            Err(Unreadable { from, why }) => {
                if let Some(member) = from.and_then(|from| self.note_heard(from, now)) {
                    member.state = State::Unreadable;
                }
                self.events
                    .extend((!is_history).then_some(GroupEvent::Unreadable { offset, why }));
                Vec::new()
            }
        };
        self.publish(now);
        notes
    }

    /// Moves past the end of a batch, which may have had no readable record.
    pub fn read_to(&mut self, next_offset: i64, fault: Option<String>) {
        if let Some(progress) = self
            .progress
            .as_mut()
            .filter(|progress| progress.position < next_offset)
        {
            let (offset, is_history) = (progress.position, next_offset <= progress.joined);
            let fault = fault.filter(|_| !is_history);
            self.events
                .extend(fault.map(|why| GroupEvent::Unreadable { offset, why }));
            (progress.position, progress.is_in_mid_batch) = (next_offset, false);
        }
    }

    fn read_own(&mut self, offset: i64, record: &Record<Message>) {
        if let Some(progress) = &mut self.progress
            && let Some(written_at) = self.outgoing.came_back(record.sequence)
        {
            progress.current_at = Some(written_at);
            record
                .messages
                .iter()
                .for_each(|message| self.core.replicator().note_logged(message));
            if record.notes.iter().any(|note| Note::is_override(note)) {
                progress.override_at = Some(offset);
            }
        }
    }

    fn read_other(
        &mut self,
        offset: i64,
        record: &Record<Message>,
        is_history: bool,
        now: Moment,
    ) -> Vec<Note> {
        let last = self
            .members
            .get(&record.from)
            .and_then(|member| member.sequence);
        if last >= Some(record.sequence) && !is_history {
            return Vec::new();
        }
        self.await_missing(record, now);
        let Some(member) = self.note_heard(record.from, now) else {
            return Vec::new();
        };
        let is_new = member.about.replace((record.about.clone(), now)).is_none();
        member.name = record.about.name.clone();
        (member.state, member.sequence) = (record.phase.into(), Some(record.sequence));
        (member.joined, member.read) = (record.joined, record.read);
        member.exported_all = record.exported_all.filter(|_| !is_history);
        member.has_written = !is_history;
        let written_at = (!is_history).then(|| member.date(record.about.started, now));
        let (peer, name) = (member.peer.clone(), member.name.clone());
        let Some(written_at) = written_at else {
            if record.phase == Phase::Left {
                self.remove_departed(record.from);
            }
            return Vec::new();
        };
        self.events
            .extend(is_new.then(|| GroupEvent::Joined(name.clone())));
        let is_next = last.is_some_and(|last| last + 1 == record.sequence);
        if let Some(progress) = self.progress.as_mut().filter(|_| !is_next && !record.hello) {
            progress.floor = offset + 1;
        }
        self.outgoing
            .note_asked(record.needs.max(record.hello.then_some(record.joined)));
        // A record can seem late only because a clock stopped, and its contents are then newer than
        // they seem.
        self.core
            .replicator()
            .note_remote_disruption(match now.since(written_at) > LATE {
                true => now,
                false => Age::last(record.disrupted, written_at).min(now),
            });
        let gathered_at = record.gathered.at(written_at);
        record.messages.iter().for_each(|message| {
            self.core
                .replicator()
                .apply(&peer, message, gathered_at, now)
        });
        let notes = self.read_notes(offset, record);
        if record.phase == Phase::Left {
            self.remove_departed(record.from);
            self.events.push(GroupEvent::Left(name));
        }
        notes
    }

    fn read_notes(&mut self, offset: i64, record: &Record<Message>) -> Vec<Note> {
        let mut notes = Vec::new();
        for text in &record.notes {
            match serde_json::from_str(text.get()) {
                Ok(Note::Concerns(concerns)) => {
                    self.members
                        .entry(record.from)
                        .and_modify(|member| member.concerns = concerns);
                }
                Ok(note) => {
                    // An operator at the other replica is waiting to learn that this replica has
                    // read the override.
                    if matches!(note, Note::Override(_)) {
                        self.outgoing.hurry();
                    }
                    notes.push(note);
                }
                Err(error) => {
                    let why = format!("one of its notes: {error}");
                    self.events.push(GroupEvent::Unreadable { offset, why });
                }
            }
        }
        notes
    }

    fn remove_departed(&mut self, id: ReplicaId) {
        self.remove(id);
        self.departed.push_front(id);
        self.departed.truncate(MAX_MEMBERS);
    }

    /// Returns the member with this id, and notes that a record of its has just been read.
    fn note_heard(&mut self, id: ReplicaId, now: Moment) -> Option<&mut Member> {
        let member = self.member(id, now)?;
        (member.heard_at, member.awaited_since) = (now, now);
        Some(member)
    }

    /// Returns the member with this id, and adds it if it is new. Returns `None` for this replica,
    /// and past [`MAX_MEMBERS`]. In the second case the core is told of a disruption, so that it
    /// does not trust the group's view.
    fn member(&mut self, id: ReplicaId, now: Moment) -> Option<&mut Member> {
        if self.members.len() >= MAX_MEMBERS && !self.members.contains_key(&id) {
            self.core.replicator().note_remote_disruption(now);
            return None;
        }
        let new = || Member::new(id, now);
        (id != self.own).then(|| self.members.entry(id).or_insert_with(new))
    }

    /// Adopts the members that the record's writer lists as missing, unless this replica has read
    /// them since it joined. Both replicas then wait equally long for them.
    fn await_missing(&mut self, record: &Record<Message>, now: Moment) {
        let gone_after = self.gone_after;
        for (id, name, since) in &record.missing {
            let since = since.at(now);
            let is_known = self.members.contains_key(id);
            if !is_known && (now.since(since) >= gone_after || self.departed.contains(id)) {
                continue;
            }
            if let Some(member) = self.member(*id, now).filter(|member| !member.has_written) {
                member.name = name.clone();
                member.heard_at = member.heard_at.min(since);
                member.awaited_since = member.awaited_since.min(since);
            }
        }
    }
}
