//! The replicated state that no verdict's evidence depends on: history, overrides, counts and
//! concerns.

use std::sync::Arc;

use fencepost_core::Core;
use parking_lot::Mutex;

use super::exchange::Extent;
use super::record::Note;
use crate::clock::Clock;
use crate::observe::{Concern, Observers};
use crate::overrides::Overrides;

pub struct NoteExchange {
    observers: Arc<Observers>,
    core: Arc<Core>,
    clock: Clock,
    overrides: Arc<Overrides>,
    /// The concerns that were last exported.
    concerns: Mutex<Vec<Concern>>,
}

impl NoteExchange {
    pub fn new(
        observers: Arc<Observers>,
        core: Arc<Core>,
        overrides: Arc<Overrides>,
        clock: Clock,
    ) -> Self {
        Self {
            observers,
            core,
            clock,
            overrides,
            concerns: Mutex::default(),
        }
    }

    pub fn export(&self, extent: Extent, concerns: impl FnOnce() -> Vec<Concern>) -> Vec<Note> {
        let all = extent >= Extent::Own;
        let mut notes = Vec::from_iter(self.overrides.export(all).into_iter().map(Note::Override));
        if extent == Extent::Urgent {
            return notes;
        }
        let (exported, concerns) = (&mut *self.concerns.lock(), concerns());
        if all || *exported != concerns {
            exported.clone_from(&concerns);
            notes.push(Note::Concerns(concerns));
        }
        let granted = self.core.tenants().export();
        notes.extend(granted.into_iter().map(Note::Granted));
        let entries = self.observers.history.export(all);
        notes.extend(
            entries
                .into_iter()
                .map(|entry| Note::Entry(Box::new(entry))),
        );
        notes
    }

    /// Applies another replica's note. This may block on the overrides file.
    pub fn apply(&self, note: Note) {
        match note {
            Note::Entry(entry) => self.observers.history.apply(*entry),
            Note::Override(change) => self.overrides.apply(change),
            Note::Granted(granted) => self.core.tenants().apply(granted, self.clock.now()),
            Note::Concerns(_) => {}
        }
    }
}
