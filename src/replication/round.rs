//! All that a replica has to send at one moment, which may take several records.

use std::collections::VecDeque;

use fencepost_core::Core;
use fencepost_core::base::Moment;
use fencepost_core::replicator::Extent;
use serde::Serialize;
use serde_json::value::RawValue;

use super::record::{Note, text};

/// A record ends with the item that passes this size. A broker accepts up to 1 MiB.
const RECORD_BYTES: usize = 400_000;
/// Larger items are dropped. No id's state comes near this size, and no note is worth a record that
/// a broker would refuse.
const MAX_ITEM_BYTES: usize = 500_000;

type Items = VecDeque<Box<RawValue>>;

pub struct Round {
    pub at: Moment,
    messages: Items,
    notes: Items,
}

impl Round {
    /// Gathers a round. Returns `None` if only urgent updates are wanted and there are none. Any
    /// other extent may walk the tables.
    pub fn gather(core: &Core, notes: &[Note], extent: Extent, now: Moment) -> Option<Self> {
        let (messages, notes) = (items(&core.replicator().export(extent, now)), items(notes));
        let round = Self {
            at: now,
            messages,
            notes,
        };
        (extent > Extent::Urgent || !round.is_over()).then_some(round)
    }

    /// Takes the messages and the notes for one record.
    pub fn take(&mut self) -> [Vec<Box<RawValue>>; 2] {
        let mut room = RECORD_BYTES;
        [&mut self.messages, &mut self.notes].map(|items| {
            let mut taken = Vec::new();
            while room > 0
                && let Some(item) = items.pop_front()
            {
                room = room.saturating_sub(item.get().len());
                taken.push(item);
            }
            taken
        })
    }

    pub fn is_over(&self) -> bool {
        self.messages.is_empty() && self.notes.is_empty()
    }
}

fn items(values: &[impl Serialize]) -> Items {
    let texts = values.iter().map(text);
    texts
        .filter(|text| text.get().len() <= MAX_ITEM_BYTES)
        .collect()
}
