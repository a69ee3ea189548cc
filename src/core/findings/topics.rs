//! `read_uncommitted`: a consumer that ignores transactions on a topic that gets transactional
//! writes.

use std::sync::Arc;
use std::time::Duration;

use super::Finding;
use crate::base::{LruTable, MAX_TOPIC_BYTES, Moment, Topic};

const MAX_TOPICS: usize = 50_000;
/// A topic counts as transactional for this long after a write.
const RECENT: Duration = Duration::from_secs(3_600);

#[derive(Debug, Default)]
pub struct Topics {
    /// The names of topic ids. They come from clients' own Metadata, so the proxy needs no ACL for
    /// them.
    names: LruTable<[u8; 16], Arc<str>, MAX_TOPICS>,
    written: LruTable<Arc<str>, Moment, MAX_TOPICS>,
}

fn text(name: &[u8]) -> Option<Arc<str>> {
    (name.len() <= MAX_TOPIC_BYTES).then(|| String::from_utf8_lossy(name).into())
}

impl Topics {
    pub fn learn(&self, id: [u8; 16], name: &[u8]) {
        let mut names = self.names.lock();
        if names.get(&id).is_none()
            && let Some(name) = text(name)
        {
            names.put(id, name);
        }
    }

    pub fn note_transactional_write(&self, topic: Topic<'_>, now: Moment) {
        if let Some(name) = self.name(topic) {
            self.written.lock().put(name, now);
        }
    }

    pub fn note_uncommitted_read(&self, topic: Topic<'_>, now: Moment) -> Option<Finding> {
        let topic = self.name(topic)?;
        let written_at = *self.written.lock().peek(&topic)?;
        (now.since(written_at) < RECENT).then_some(Finding::ReadUncommitted { topic })
    }

    fn name(&self, topic: Topic<'_>) -> Option<Arc<str>> {
        match topic {
            Topic::Name(name) => text(name),
            Topic::Id(id) => self.names.lock().get(&id).cloned(),
        }
    }
}
