//! Groups starts as a person would: by the client that made them, and by the stem of their ids.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use fencepost_core::admission::InitRecord;
use fencepost_core::base::{Principal, TransactionalId};
use fencepost_core::shape;
use serde::Serialize;

use crate::observe::{count, truncated};

const LISTED_SOURCES: usize = 5;

#[derive(Debug, Serialize)]
pub struct ClientGroup {
    pub principal: String,
    /// The first few source addresses.
    pub sources: Vec<IpAddr>,
    pub source_count: usize,
    /// This is `None` for producers with no transactional id.
    pub stem: Option<String>,
    pub id_count: usize,
    pub example_id: Option<String>,
    pub example_client_id: Arc<str>,
    pub starts: u64,
}

struct Group<T> {
    sources: BTreeSet<IpAddr>,
    ids: BTreeSet<TransactionalId>,
    client_id: Arc<str>,
    starts: u64,
    notes: T,
}

/// A group's principal, source and stem. The source is set only if nothing else tells clients
/// apart.
type Key = (Principal, Option<IpAddr>, Option<Arc<str>>);

/// The groups of starts, with a `T` for the caller's own data on each.
#[derive(Default)]
pub(super) struct Groups<T> {
    groups: BTreeMap<Key, Group<T>>,
    stems: HashMap<TransactionalId, Arc<str>>,
}

impl<T: Default> Groups<T> {
    /// Counts one start, and returns the caller's data for its group.
    pub fn add(
        &mut self,
        InitRecord {
            client, request, ..
        }: &InitRecord,
    ) -> &mut T {
        let stem = request.id.as_ref().map(|id| {
            let stem = self.stems.entry(id.clone());
            Arc::clone(stem.or_insert_with(|| shape::stem(id.as_str()).into()))
        });
        let nameless = client.principal == Principal::Anonymous && stem.is_none();
        let key = (
            client.principal.clone(),
            nameless.then_some(client.source),
            stem,
        );
        let group = self.groups.entry(key).or_insert_with(|| Group {
            sources: BTreeSet::new(),
            ids: BTreeSet::new(),
            client_id: Arc::clone(&client.client_id),
            starts: 0,
            notes: T::default(),
        });
        group.sources.insert(client.source);
        group.ids.extend(request.id.clone());
        group.starts += 1;
        &mut group.notes
    }

    pub fn finish(self) -> impl Iterator<Item = (ClientGroup, T)> {
        self.groups
            .into_iter()
            .map(|((principal, _, stem), group)| {
                let who = ClientGroup {
                    principal: principal.name().to_owned(),
                    sources: group.sources.iter().copied().take(LISTED_SOURCES).collect(),
                    source_count: group.sources.len(),
                    stem: stem.map(|stem| stem.to_string()),
                    id_count: group.ids.len(),
                    example_id: group.ids.first().map(|id| id.as_str().to_owned()),
                    example_client_id: group.client_id,
                    starts: group.starts,
                };
                (who, group.notes)
            })
    }
}

/// Describes the group on one line, with a client's text quoted.
impl fmt::Display for ClientGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.stem, &self.example_id) {
            (Some(stem), _) if self.id_count > 1 => {
                write!(f, "{} ids like {:?}", self.id_count, truncated(stem))
            }
            (_, Some(id)) => write!(f, "the id {:?}", truncated(id)),
            (_, None) => f.write_str("no transactional id"),
        }?;
        write!(f, ", principal {:?}, from ", truncated(&self.principal))?;
        match self.sources[..] {
            [only] => write!(f, "{only}"),
            _ => f.write_str(&count(self.source_count, "source")),
        }?;
        write!(f, ", client id {:?}", truncated(&self.example_client_id))
    }
}
