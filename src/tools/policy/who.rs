//! Groups starts as a person would: by the client that made them, and by the stem of their ids.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use fencepost_core::base::{Identity, Principal, TransactionalId};
use fencepost_core::shape;
use indexmap::IndexMap;
use serde::Serialize;

use crate::observe::audit::{Start, Starts};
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

pub(super) struct Group<T> {
    /// The client of the group's first start.
    pub client: Identity,
    /// The id of the group's first start.
    pub first_id: Option<TransactionalId>,
    pub stem: Option<Arc<str>>,
    pub sources: BTreeSet<IpAddr>,
    pub id_count: usize,
    lowest_id: Option<TransactionalId>,
    starts: u64,
    pub notes: T,
}

/// A group's principal, source and stem. The source is set only if nothing else tells clients
/// apart.
type Key = (Principal, Option<IpAddr>, Option<Arc<str>>);

/// The groups of one log's starts, with a `T` for the caller's own data on each.
pub(super) struct Groups<T> {
    groups: IndexMap<Key, Group<T>>,
    /// The group of each [`Start::id_index`] that has been added. Finding a stem is slow.
    of_ids: Vec<Option<u32>>,
}

impl<T: Default> Groups<T> {
    pub fn new(starts: &Starts) -> Self {
        Self {
            groups: IndexMap::new(),
            of_ids: vec![None; starts.id_count()],
        }
    }

    /// Counts one start, and returns the caller's data for its group.
    pub fn add(&mut self, start: &Start<'_>) -> &mut T {
        let (client, id) = (&start.init.client, start.init.request.id.as_ref());
        let index = self.index_of(start);
        let group = &mut self.groups[index];
        if let Some(id_index) = start.id_index
            && self.of_ids[id_index].replace(index as u32).is_none()
        {
            group.id_count += 1;
            if id < group.lowest_id.as_ref() {
                group.lowest_id = id.cloned();
            }
        }
        group.sources.insert(client.source);
        group.starts += 1;
        &mut group.notes
    }

    /// The position of a start's group in [`Self::iter`].
    pub fn index_of(&mut self, start: &Start<'_>) -> usize {
        match start.id_index.and_then(|id_index| self.of_ids[id_index]) {
            Some(index) => index as usize,
            None => self.find(&start.init.client, start.init.request.id.as_ref()),
        }
    }

    /// Returns the caller's data for the group of a client that may have no start in the log.
    pub fn notes_of(&mut self, client: &Identity, id: Option<&TransactionalId>) -> &mut T {
        let index = self.find(client, id);
        &mut self.groups[index].notes
    }

    fn find(&mut self, client: &Identity, id: Option<&TransactionalId>) -> usize {
        let stem = id.map(|id| Arc::from(shape::stem(id.as_str())));
        let nameless = client.principal == Principal::Anonymous && stem.is_none();
        let source = nameless.then_some(client.source);
        let entry = self.groups.entry((client.principal.clone(), source, stem));
        let index = entry.index();
        entry.or_insert_with_key(|(.., stem)| Group {
            client: client.clone(),
            first_id: id.cloned(),
            stem: stem.clone(),
            sources: [client.source].into(),
            id_count: 0,
            lowest_id: id.cloned(),
            starts: 0,
            notes: T::default(),
        });
        index
    }

    pub fn get(&self, index: usize) -> &Group<T> {
        &self.groups[index]
    }

    /// Gives the groups in the order in which they first appeared.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Group<T>> {
        self.groups.values()
    }

    /// Gives the groups in the order of their principals and stems, each with its position in
    /// [`Self::iter`].
    pub fn sorted(&self) -> impl Iterator<Item = (usize, &Group<T>)> {
        let mut all: Vec<_> = self.groups.iter().enumerate().collect();
        all.sort_unstable_by_key(|(_, (key, _))| *key);
        all.into_iter().map(|(index, (_, group))| (index, group))
    }
}

impl<T> Group<T> {
    pub fn who(&self) -> ClientGroup {
        self.who_from(&self.client, &self.sources)
    }

    /// Describes the group by only some of its clients, of which `example` is one.
    pub fn who_from(&self, example: &Identity, sources: &BTreeSet<IpAddr>) -> ClientGroup {
        ClientGroup {
            principal: example.principal.name().to_owned(),
            sources: sources.iter().copied().take(LISTED_SOURCES).collect(),
            source_count: sources.len(),
            stem: self.stem.as_deref().map(str::to_owned),
            id_count: self.id_count,
            example_id: self.lowest_id.as_ref().map(|id| id.as_str().to_owned()),
            example_client_id: Arc::clone(&example.client_id),
            starts: self.starts,
        }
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
