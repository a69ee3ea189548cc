//! What replicas tell each other for people's sake: stories, overrides, counts and troubles.

use std::sync::Arc;

use fencepost_core::hygiene::sharing::Extent;
use parking_lot::Mutex;

use super::record::Note;
use crate::observe::Concern;
use crate::overrides::Overrides;
use crate::relay::Relay;

pub struct Notebook {
    pub relay: Arc<Relay>,
    pub overrides: Arc<Overrides>,
    /// As last told.
    pub concerns: Mutex<Vec<Concern>>,
}

impl Notebook {
    pub fn tell(&self, extent: Extent, concerns: impl FnOnce() -> Vec<Concern>) -> Vec<Note> {
        let all = extent == Extent::Everything;
        let mut notes = Vec::from_iter(self.overrides.tell(all).into_iter().map(Note::Override));
        if extent == Extent::Urgent {
            return notes;
        }
        let (told, concerns) = (&mut *self.concerns.lock(), concerns());
        if all || *told != concerns {
            told.clone_from(&concerns);
            notes.push(Note::Concerns(concerns));
        }
        let granted = self.relay.lookout.tenants.tell();
        notes.extend(granted.into_iter().map(Note::Granted));
        let entries = self.relay.reporter.journal().tell(all);
        notes.extend(entries.into_iter().map(|it| Note::Entry(Box::new(it))));
        notes
    }

    /// It may block, on the overrides' file.
    pub fn hear(&self, note: Note) {
        let relay = &self.relay;
        match note {
            Note::Entry(entry) => relay.reporter.journal().hear(*entry),
            Note::Override(change) => self.overrides.hear(change),
            Note::Granted(granted) => relay.lookout.tenants.hear(granted, relay.clock.now()),
            Note::Concerns(_) => {}
        }
    }
}
