//! The random-looking parts of the ids that the cluster has. A part that a new id shares with an
//! older id was not drawn at this start, so it is a fixed name, such as a deployment's UUID.

use crate::base::{LruTable, Principal, TransactionalId};
use crate::shape::{self, RandomPart};

#[derive(Debug, Default)]
pub struct FixedNames(LruTable<u64, (), 200_000>);

impl FixedNames {
    /// Notes an id that the cluster has. A listing names no `owner`, so its ids count for every
    /// principal.
    pub fn learn(&self, owner: Option<&Principal>, id: &TransactionalId) {
        for part in shape::random_parts(id.as_str()) {
            self.note(owner, id, &part);
        }
    }

    pub fn note(&self, owner: Option<&Principal>, id: &TransactionalId, part: &RandomPart) {
        let key = self.key(owner, id, part);
        self.0.lock().put(key, ());
    }

    pub fn has(&self, principal: &Principal, id: &TransactionalId, part: &RandomPart) -> bool {
        let keys = [Some(principal), None].map(|owner| self.key(owner, id, part));
        let mut parts = self.0.lock();
        keys.iter().any(|key| parts.get(key).is_some())
    }

    fn key(&self, owner: Option<&Principal>, id: &TransactionalId, part: &RandomPart) -> u64 {
        self.0.digest((owner, &id.as_str()[part.range.clone()]))
    }
}
