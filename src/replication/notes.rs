//! What replicas tell each other for people's sake: stories, overrides, counts and troubles.

use std::sync::Arc;

use fencepost_core::hygiene::Lookout;
use fencepost_core::hygiene::sharing::Extent;
use parking_lot::Mutex;

use super::record::Note;
use crate::clock::Clock;
use crate::observe::{Concern, Observers};
use crate::overrides::Overrides;

pub struct Notebook {
    observers: Arc<Observers>,
    lookout: Arc<Lookout>,
    clock: Clock,
    overrides: Arc<Overrides>,
    /// As last told.
    concerns: Mutex<Vec<Concern>>,
}

impl Notebook {
    pub fn new(
        observers: Arc<Observers>,
        lookout: Arc<Lookout>,
        overrides: Arc<Overrides>,
        clock: Clock,
    ) -> Self {
        Self {
            observers,
            lookout,
            clock,
            overrides,
            concerns: Mutex::default(),
        }
    }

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
        let granted = self.lookout.tenants.tell();
        notes.extend(granted.into_iter().map(Note::Granted));
        let entries = self.observers.history.tell(all);
        notes.extend(entries.into_iter().map(|it| Note::Entry(Box::new(it))));
        notes
    }

    /// It may block, on the overrides' file.
    pub fn hear(&self, note: Note) {
        match note {
            Note::Entry(entry) => self.observers.history.hear(*entry),
            Note::Override(change) => self.overrides.hear(change),
            Note::Granted(granted) => self.lookout.tenants.hear(granted, self.clock.now()),
            Note::Concerns(_) => {}
        }
    }
}
