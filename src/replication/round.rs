//! All that a replica has to send at one moment, which may take several records.

use std::collections::VecDeque;

use fencepost_core::base::Moment;
use serde_json::value::RawValue;

use super::exchange::{Exchange, Extent};
use super::record::{Note, text};

/// A record ends with the item that passes this size. A broker accepts up to 1 MiB.
const RECORD_BYTES: usize = 400_000;
/// Larger items are dropped. No id's state comes near this size, and no note is worth a record that
/// a broker would refuse.
const MAX_ITEM_BYTES: usize = 500_000;

pub struct Round {
    messages: VecDeque<Box<RawValue>>,
    notes: VecDeque<Box<RawValue>>,
}

impl Round {
    /// Gathers a round. Returns `None` if only urgent messages are wanted and there are none. Any
    /// other extent walks the id table.
    pub fn gather(
        exchange: &Exchange,
        notes: &[Note],
        extent: Extent,
        now: Moment,
    ) -> Option<Self> {
        let mut messages = VecDeque::new();
        exchange.gather(extent, now, |message| messages.push_back(text(&message)));
        let notes = notes.iter().map(text).collect();
        let round = Self { messages, notes };
        (extent > Extent::Urgent || !round.is_over()).then_some(round)
    }

    /// Takes the messages and the notes for one record.
    pub(super) fn take(&mut self) -> [Vec<Box<RawValue>>; 2] {
        let mut room = RECORD_BYTES;
        [&mut self.messages, &mut self.notes].map(|items| {
            let mut taken = Vec::new();
            while room > 0
                && let Some(item) = items.pop_front()
            {
                if item.get().len() <= MAX_ITEM_BYTES {
                    room = room.saturating_sub(item.get().len());
                    taken.push(item);
                }
            }
            taken
        })
    }

    pub(super) fn is_over(&self) -> bool {
        self.messages.is_empty() && self.notes.is_empty()
    }
}
