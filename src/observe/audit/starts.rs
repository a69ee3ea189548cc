//! The start records of a log, kept compactly. They must all be in memory to be sorted, and a log
//! has millions.

use std::mem;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fencepost_core::admission::InitRecord;
use fencepost_core::policy::Mode;
use indexmap::{IndexMap, IndexSet};

use super::record::{Repeats, StartRecord, Verdict};
use super::texts::Texts;

/// Java's default client id is this, followed by the transactional id.
const JAVA_CLIENT_ID: &str = "producer-";

#[derive(Debug, Default)]
pub struct Starts {
    rows: Vec<Row>,
    /// Each record without its [`Row`]'s and its [`Extras`]' fields, and the request that it gives.
    /// Few of these are distinct.
    templates: IndexMap<StartRecord, InitRecord>,
    extras: Vec<Extras>,
    principals: IndexSet<Arc<str>>,
    sources: IndexSet<IpAddr>,
    /// The scope of an id is the index of its principal.
    ids: Texts<u32>,
    client_ids: Texts<()>,
    requests: u64,
}

/// One record, as indexes into the tables of [`Starts`].
#[derive(Debug)]
struct Row {
    unix_micros: u64,
    /// Records with one time stay in the order in which they were read.
    sequence: u32,
    template: u32,
    id: Option<Index>,
    client: Client,
    extras: Option<Index>,
}

#[derive(Clone, Copy, Debug)]
struct Client {
    source: u32,
    /// This is `None` for [`JAVA_CLIENT_ID`] followed by the record's transactional id.
    client_id: Option<Index>,
}

/// The fields that most records leave empty.
#[derive(Debug)]
struct Extras {
    /// The holder, and for how many milliseconds it had been idle.
    holder: Option<(Client, u64)>,
    held_ms: u32,
    repeats: Repeats,
}

/// An index that takes no more room when it is optional.
#[derive(Clone, Copy, Debug)]
struct Index(NonZeroU32);

impl Index {
    fn new(index: u32) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index))
    }

    fn get(self) -> u32 {
        self.0.get() - 1
    }
}

/// One record of an InitProducerId.
pub struct Start<'a> {
    pub init: InitRecord,
    /// Stands for the principal and the transactional id together. It is below
    /// [`Starts::id_count`].
    pub id_index: Option<usize>,
    pub mode: Mode,
    pub verdict: Verdict,
    pub reason: Option<&'a str>,
}

impl Starts {
    /// The number of records.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The number of requests. A record may stand for several.
    pub fn requests(&self) -> u64 {
        self.requests
    }

    pub fn id_count(&self) -> usize {
        self.ids.len()
    }

    /// The transactional id of a [`Start::id_index`].
    pub fn id(&self, id_index: usize) -> &str {
        self.ids.get(id_index as u32)
    }

    /// When the record's first request came.
    pub fn time(&self, index: usize) -> Option<SystemTime> {
        Some(UNIX_EPOCH + Duration::from_micros(self.rows.get(index)?.unix_micros))
    }

    /// When one of the record's requests came, if the record has so many.
    pub fn time_of_repeat(&self, index: usize, repeat: u32) -> Option<SystemTime> {
        let first = self.time(index)?;
        let extras = self.extras_of(&self.rows[index]);
        let repeats = extras.map_or(const { &Repeats::ONCE }, |extras| &extras.repeats);
        (repeat < repeats.count).then(|| first + repeats.offset(repeat))
    }

    pub fn get(&self, index: usize) -> Start<'_> {
        let row = &self.rows[index];
        let template = self.templates.get_index(row.template as usize);
        let (record, init) = template.expect("templates are never removed");
        let mut init = init.clone();
        let id = row.id.map(|id| self.ids.get(id.get()));
        init.request.id = id.map(Into::into);
        (init.client.source, init.client.client_id) = self.client(row.client, id);
        if let Some(extras) = self.extras_of(row) {
            init.held = Duration::from_millis(extras.held_ms.into());
            if let Some((holder, (client, idle_ms))) =
                init.context.holder.as_mut().zip(extras.holder)
            {
                (holder.client.source, holder.client.client_id) = self.client(client, id);
                holder.idle = Duration::from_millis(idle_ms);
            }
        }
        Start {
            init,
            id_index: row.id.map(|id| id.get() as usize),
            mode: record.mode,
            verdict: record.verdict,
            reason: record.reason.as_deref(),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.ids.is_full() || self.client_ids.is_full()
    }

    pub(super) fn push(&mut self, time: SystemTime, mut record: StartRecord) {
        let text = record.transactional_id.take();
        let text = text.as_deref();
        let id = text.map(|id| {
            let (principal, _) = self.principals.insert_full(Arc::clone(&record.principal));
            Index::new(self.ids.intern(principal as u32, id))
        });
        let client = self.take_client(&mut record.source, &mut record.client_id, text);
        let extras = Extras {
            holder: record.holder.as_mut().map(|holder| {
                let client = self.take_client(&mut holder.source, &mut holder.client_id, text);
                (client, mem::take(&mut holder.idle_ms))
            }),
            held_ms: mem::take(&mut record.held_ms),
            repeats: record.take_repeats(),
        };
        self.requests += u64::from(extras.repeats.count);
        let is_needed =
            extras.holder.is_some() || extras.held_ms > 0 || extras.repeats != Repeats::ONCE;
        let extras = is_needed.then(|| {
            self.extras.push(extras);
            Index::new(self.extras.len() as u32 - 1)
        });
        let entry = self.templates.entry(record);
        let template = entry.index() as u32;
        entry.or_insert_with_key(StartRecord::init);
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        self.rows.push(Row {
            unix_micros: since_epoch.as_micros() as u64,
            sequence: self.rows.len() as u32,
            template,
            id,
            client,
            extras,
        });
    }

    /// Sorts the records, oldest first. None may be added afterwards.
    pub(super) fn seal(&mut self) {
        self.ids.seal();
        self.client_ids.seal();
        self.rows
            .sort_unstable_by_key(|row| (row.unix_micros, row.sequence));
    }

    /// Moves two fields of a record into the tables, and leaves them blank.
    fn take_client(
        &mut self,
        source: &mut IpAddr,
        client_id: &mut Arc<str>,
        id: Option<&str>,
    ) -> Client {
        let source = mem::replace(source, Ipv4Addr::UNSPECIFIED.into());
        let client_id = mem::take(client_id);
        let is_javas = id.is_some() && client_id.strip_prefix(JAVA_CLIENT_ID) == id;
        Client {
            source: self.sources.insert_full(source).0 as u32,
            client_id: (!is_javas).then(|| Index::new(self.client_ids.intern((), &client_id))),
        }
    }

    fn client(&self, client: Client, id: Option<&str>) -> (IpAddr, Arc<str>) {
        let client_id = match client.client_id {
            Some(index) => self.client_ids.get(index.get()).into(),
            None => [JAVA_CLIENT_ID, id.unwrap_or_default()].concat().into(),
        };
        (self.sources[client.source as usize], client_id)
    }

    fn extras_of(&self, row: &Row) -> Option<&Extras> {
        Some(&self.extras[row.extras?.get() as usize])
    }
}
