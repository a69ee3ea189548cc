//! Applies the state topic's records, in order.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::peers::ReplicaId;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Group, GroupEvent, MAX_MEMBERS};
use crate::replication::exchange::{Message, Source};
use crate::replication::member::{MISSING_AFTER, Member, State};
use crate::replication::record::{self, Body, Envelope, Note, Phase, Record};

impl Group {
    /// Applies one record, and returns the notes that other types must apply. When a batch's notes
    /// have been applied, call [`Group::read_to`].
    pub fn read(&mut self, offset: i64, bytes: &[u8], now: Moment) -> Vec<Note> {
        let Some(progress) =
            (self.progress.as_mut()).filter(|progress| offset >= progress.position)
        else {
            return Vec::new();
        };
        progress.is_in_mid_batch = true;
        // A record from before the join has an unknown age, so it shows only who was in the group.
        let is_history = offset < progress.joined;
        let notes = match record::read(bytes) {
            Ok(record) if record.envelope.from == self.own => {
                self.read_own(offset, record, now);
                Vec::new()
            }
            Ok(record) => self.read_other(offset, record, is_history, now),
            Err((writer, why)) => {
                if let Some(member) = writer.and_then(|writer| self.note_heard(writer, offset, now))
                {
                    member.state = State::Unreadable;
                }
                (self.events)
                    .extend((!is_history).then_some(GroupEvent::Unreadable { offset, why }));
                Vec::new()
            }
        };
        self.publish(now);
        notes
    }

    /// Moves past the end of a batch, which may have had no readable record.
    pub fn read_to(&mut self, next_offset: i64, fault: Option<String>, now: Moment) {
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
        self.publish(now);
    }

    fn read_own(&mut self, offset: i64, Record { envelope, body }: Record, now: Moment) {
        let (Some(progress), Ok(body)) = (&mut self.progress, body) else {
            return;
        };
        let Some(written_at) = self.outgoing.came_back(envelope.sequence) else {
            return;
        };
        progress.current_at = Some(written_at);
        if (envelope.notes.iter()).any(|note| note.get().starts_with(r#"{"override""#)) {
            progress.override_at = Some(offset);
        }
        self.read_messages(offset, &envelope, body, Moment::LAUNCH, now);
    }

    fn read_other(
        &mut self,
        offset: i64,
        Record { envelope, body }: Record,
        is_history: bool,
        now: Moment,
    ) -> Vec<Note> {
        let Envelope {
            from,
            sequence,
            phase,
            ..
        } = envelope;
        let last = (self.members.get(&from))
            .filter(|member| member.offsets.is_some())
            .map(|member| member.sequence);
        let is_hello = body.as_ref().is_ok_and(|body| body.hello);
        let was_on_its_way =
            |(id, last): &(ReplicaId, u64)| *id == from && sequence <= last + u64::from(!is_hello);
        // This replica's own earlier run is over from the first, but its records say who is in the group.
        let is_own_past = is_history && envelope.about.name == self.about.name;
        let is_over = !is_own_past && self.departed.iter().any(was_on_its_way);
        if !is_history && last >= Some(sequence) || is_over {
            return Vec::new();
        }
        self.departed.retain(|(id, _)| *id != from);
        let Some(member) = self.note_heard(from, offset, now) else {
            return Vec::new();
        };
        let name = Arc::clone(&envelope.about.name);
        (member.about, member.sequence, member.read) =
            (envelope.about.clone(), sequence, envelope.read);
        (member.told_all, member.has_written) =
            (envelope.told_all.filter(|_| !is_history), !is_history);
        member.is_first_version = envelope.version == 1;
        member.state = body.as_ref().map_or(State::Unreadable, |_| phase.into());
        let body = body.inspect(|body| member.joined = body.joined);
        let dated = body.as_ref().ok().filter(|_| !is_history);
        let launch = dated.map(|body| member.date(Duration::from_micros(body.uptime_us), now));
        if let Some((launch, micros)) = launch.zip(dated.and_then(|body| body.idle_since_us)) {
            member.idle_since = now.min(launch + Duration::from_micros(micros));
        }
        let has_clients = envelope.about.connections > 0;
        member.served = match phase {
            Phase::Joining | Phase::Serving => (member.last_written_at(), has_clients),
            Phase::Stopping | Phase::Left => (member.served.0, member.served.1 || has_clients),
        };
        if let Ok(body) = &body {
            self.await_missing(body, now);
        }
        self.remove_succeeded(now);

        // A run that is first seen as it leaves has never been a member.
        let is_worth_logging = !is_history && (last.is_some() || phase != Phase::Left);
        if is_worth_logging && last.is_none() {
            self.events.push(GroupEvent::Joined(Arc::clone(&name)));
        }
        match (body, launch) {
            (Ok(body), Some(launch)) => {
                self.follow(&envelope, &body, last, now);
                self.read_messages(offset, &envelope, body, launch, now);
            }
            (Ok(body), None) => self.read_past_dismissals(&body, now),
            (Err(why), _) if is_worth_logging => {
                self.events.push(GroupEvent::Unreadable { offset, why })
            }
            _ => {}
        }
        let notes = if is_history {
            Vec::new()
        } else {
            self.read_notes(offset, &envelope)
        };
        if phase == Phase::Left {
            self.remove(from, now);
            self.events
                .extend(is_worth_logging.then_some(GroupEvent::Left(name)));
        }
        notes
    }

    /// Follows another replica's place in the group. `last` is the number of its previous record.
    fn follow(&mut self, envelope: &Envelope, body: &Body, last: Option<u64>, now: Moment) {
        if body.hello || last.is_none() {
            self.joined_at = now;
        }
        if body.hello {
            self.outgoing.note_asked(body.joined);
            last.inspect(|_| self.replicator.note_rejoined(envelope.from));
        }
        let has_gap = !body.hello && last.is_some_and(|last| last + 1 != envelope.sequence);
        // The others may have taken a new run with this replica's name for its successor.
        let has_namesake = last.is_none() && body.hello && envelope.about.name == self.about.name;
        if let Some(progress) = &mut self.progress {
            progress.is_broken |= has_gap || has_namesake;
        }
    }

    /// The writer of the messages started at `launch`.
    fn read_messages(
        &mut self,
        offset: i64,
        envelope: &Envelope,
        body: Body,
        launch: Moment,
        now: Moment,
    ) {
        let source = Source {
            writer: envelope.from,
            written_at: launch + Duration::from_micros(body.uptime_us),
            is_stopping: matches!(envelope.phase, Phase::Stopping | Phase::Left),
            is_for_joiner: !self.has_caught_up(now),
        };
        for text in body.messages {
            match launch.as_writers_launch(|| self.parse(offset, "messages", &text)) {
                Some(Message::Dismissal(id)) => self.read_dismissal(id, now),
                Some(message) => self.exchange.apply(source, message, now),
                // The message may be a lock or a sign of life.
                None => (self.members.get_mut(&source.writer).into_iter())
                    .for_each(|member| member.state = State::Unreadable),
            }
        }
    }

    /// The records from before a join may list a missing replica that has been dismissed since.
    fn read_past_dismissals(&mut self, body: &Body, now: Moment) {
        for text in &body.messages {
            if let Ok(Message::Dismissal(id)) = serde_json::from_str(text.get()) {
                self.remove(id, now);
            }
        }
    }

    fn read_dismissal(&mut self, id: ReplicaId, now: Moment) {
        if let Some(progress) = self.progress.as_mut().filter(|_| id == self.own) {
            progress.is_broken = true;
        }
        if (self.members.get(&id)).is_some_and(|member| member.state(now) == State::Missing) {
            let name = self.remove(id, now);
            self.events.extend(name.map(GroupEvent::Gone));
        }
    }

    fn read_notes(&mut self, offset: i64, envelope: &Envelope) -> Vec<Note> {
        let mut notes = Vec::new();
        for text in &envelope.notes {
            match self.parse(offset, "notes", text) {
                Some(Note::Concerns(concerns)) => {
                    (self.members.entry(envelope.from))
                        .and_modify(|member| member.concerns = concerns);
                }
                Some(note) => {
                    // An operator at the other replica is waiting to learn that this replica has
                    // read the override.
                    if matches!(note, Note::Override(_)) {
                        self.outgoing.hurry();
                    }
                    notes.push(note);
                }
                None => {}
            }
        }
        notes
    }

    /// Reads one of a record's messages or notes, or reports why it cannot.
    fn parse<T: DeserializeOwned>(
        &mut self,
        offset: i64,
        list: &str,
        text: &RawValue,
    ) -> Option<T> {
        let parsed = serde_json::from_str(text.get()).inspect_err(|error| {
            let why = format!("one of its {list}: {error}");
            self.events.push(GroupEvent::Unreadable { offset, why });
        });
        parsed.ok()
    }

    /// Returns the member with this id, and notes that its record at `offset` has just been read.
    fn note_heard(&mut self, id: ReplicaId, offset: i64, now: Moment) -> Option<&mut Member> {
        let member = self.member(id, now)?;
        (member.heard_at, member.awaited_since) = (now, now);
        member.offsets = Some((member.offsets.map_or(offset, |(first, _)| first), offset));
        Some(member)
    }

    /// Returns the member with this id, and adds it if it is new. Returns `None` for this replica,
    /// and past [`MAX_MEMBERS`]. In the second case no answers count as complete.
    fn member(&mut self, id: ReplicaId, now: Moment) -> Option<&mut Member> {
        if self.members.len() >= MAX_MEMBERS && !self.members.contains_key(&id) {
            self.joined_at = now + MISSING_AFTER;
            return None;
        }
        let new = || Member::new(id, now);
        (id != self.own).then(|| self.members.entry(id).or_insert_with(new))
    }

    /// Adopts the members that a record's writer lists as missing, unless this replica has read them
    /// since it joined. If it knows that one is over, it says so.
    fn await_missing(&mut self, body: &Body, now: Moment) {
        for (id, name, millis) in &body.missing {
            let since = now - Duration::from_millis(*millis);
            if self.departed.iter().any(|(departed, _)| departed == id) {
                self.exchange.dismiss(*id);
            } else if let Some(member) = self.member(*id, now).filter(|member| !member.has_written)
            {
                member.about.name = Arc::clone(name);
                member.heard_at = member.heard_at.min(since);
                member.awaited_since = member.awaited_since.min(since);
                member.served.0 = member.served.0.min(since);
            }
        }
    }
}
