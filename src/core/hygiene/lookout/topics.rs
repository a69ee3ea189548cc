//! Which topics get transactional writes, so that a consumer which ignores transactions there is named.

use std::sync::Arc;
use std::time::Duration;

use super::{Finding, LruTable};
use crate::base::{MAX_TOPIC_BYTES, Topic};
use crate::hygiene::Moment;

const MAX_TOPICS: usize = 50_000;
/// A topic counts as transactional for this long after a write.
const RECENT: Duration = Duration::from_secs(3_600);

#[derive(Default)]
pub struct Topics {
    /// From clients' own Metadata, so that it takes no right of the proxy's.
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

    pub fn written_in_transaction(&self, topic: Topic<'_>, now: Moment) {
        if let Some(name) = self.name(topic) {
            self.written.lock().put(name, now);
        }
    }

    pub fn read_uncommitted(&self, topic: Topic<'_>, now: Moment) -> Option<Finding> {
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
