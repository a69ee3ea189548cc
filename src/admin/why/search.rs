//! Finds producers and their history by a principal, a client id, a host or a pattern.

use std::net::IpAddr;
use std::sync::Arc;

use fencepost_core::base::{Identity, Moment, Principal, TransactionalId};
use fencepost_core::policy::value::Value;
use fencepost_core::policy::{Glob, literal};
use fencepost_core::shape;
use ipnet::IpNet;
use tokio::task::{JoinError, spawn_blocking};

use super::{MAX_ENTRIES, explains};
use crate::admin::model::{FoundProducer, Holder, Summary, Why};
use crate::admin::{Admin, Caller, replicas};
use crate::observe::{HistoryEntry, HistoryEvent, Time, truncated};

const MAX_PRODUCERS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Id,
    Principal,
    ClientId,
    Host,
    Any,
}

pub(super) struct Search {
    field: Field,
    text: String,
    /// This is `None` if the text is no valid pattern, and so can only be a name.
    pattern: Option<Glob>,
    networks: Vec<IpNet>,
}

impl Search {
    pub fn new(field: Field, text: String) -> Result<Self, String> {
        let networks: Result<Vec<_>, _> = text.split(',').map(IpNet::from_text).collect();
        Ok(Self {
            field,
            pattern: Glob::from_text(Principal::without_prefix(&text)).ok(),
            networks: match field {
                Field::Host => networks?,
                _ => networks.unwrap_or_default(),
            },
            text,
        })
    }

    /// Whether the text can only be a name.
    pub fn is_literal(&self) -> bool {
        self.networks.is_empty() && (self.pattern.is_none() || literal(&self.text) == self.text)
    }

    pub async fn run(self, admin: Arc<Admin>, caller: Caller) -> Result<Why, JoinError> {
        let shared = Arc::clone(&admin);
        let turn = Arc::clone(&admin.search_turn).lock_owned().await;
        let (mut ids, mut story, has_client) = spawn_blocking(move || {
            let _turn = turn;
            let is_wanted = |id: Option<&TransactionalId>, client: &Identity| {
                let (principal, id) = (
                    Some(client.principal.name()),
                    id.map(TransactionalId::as_str),
                );
                caller.may_see(principal)
                    && self.matches(id, principal, Some(client.source), Some(&client.client_id))
            };
            let tables = shared.core.inspector();
            (
                tables.find_holders(|id, client| is_wanted(Some(id), client)),
                (shared.observers.history)
                    .find(|entry| caller.may_see_client(&entry.who) && self.matches_entry(entry)),
                tables.has_client(|client| is_wanted(None, client)),
            )
        })
        .await?;
        let summary = summarise(&story, has_client || !ids.is_empty(), admin.clock.now());
        let producer_count = ids.len();
        ids.truncate(MAX_PRODUCERS);
        // Many starts must not crowd a refusal out.
        story.sort_by_key(|entry| entry.event == HistoryEvent::Start);
        story.truncate(MAX_ENTRIES);
        story.sort_by_key(|entry| std::cmp::Reverse(entry.time));
        replicas::ask_about(&admin.core, admin.clock, &ids, |_| ()).await;
        let now = admin.clock.now();
        let producers = ids.iter().filter_map(|id| {
            Some(FoundProducer {
                transactional_id: truncated(id.as_str()).into_owned(),
                holder: Holder::new(&admin.core.inspector().holder(id, now)?, now),
            })
        });
        Ok(Why {
            time: Time::now(),
            transactional_id: None,
            producers: producers.collect(),
            producer_count,
            summary,
            holder: None,
            coordinator: None,
            story,
            gaps: Vec::new(),
        })
    }

    fn matches(
        &self,
        id: Option<&str>,
        principal: Option<&str>,
        source: Option<IpAddr>,
        client_id: Option<&str>,
    ) -> bool {
        let is_named = |field: Field, name: Option<&str>| {
            let fits = |name: &str| {
                name == self.text
                    || (self.pattern.as_ref()).is_some_and(|pattern| pattern.matches(name))
            };
            self.looks_at(field) && name.is_some_and(fits)
        };
        let is_within = |source: IpAddr| {
            self.networks
                .iter()
                .any(|network| network.contains(&source))
        };
        is_named(Field::Id, id)
            || is_named(Field::Principal, principal)
            || is_named(Field::ClientId, client_id)
            || self.looks_at(Field::Host) && source.is_some_and(is_within)
    }

    /// The producers with no id whose client ids share a stem share one entry too.
    fn matches_entry(&self, entry: &HistoryEntry) -> bool {
        let (who, id) = (&entry.who, entry.transactional_id.as_deref());
        self.matches(
            id,
            who.principal.as_deref(),
            who.source,
            who.client_id.as_deref(),
        ) || id.is_none()
            && self.looks_at(Field::ClientId)
            && who.client_id_stem() == Some(shape::stem(&truncated(&self.text)))
    }

    fn looks_at(&self, field: Field) -> bool {
        self.field == field || self.field == Field::Any
    }
}

fn summarise(story: &[Arc<HistoryEntry>], is_present: bool, now: Moment) -> Summary {
    let milder = || {
        story
            .iter()
            .find(|entry| entry.event != HistoryEvent::Start)
    };
    if let Some(entry) = story.iter().find(|entry| explains(entry)).or_else(milder) {
        let mut summary = Summary::from(entry);
        let name = (entry.transactional_id.as_ref())
            .map_or("a producer with no id".into(), |id| format!("`{id}`"));
        summary.why = format!("{name} of {}, {}", entry.who.name(), summary.why);
        return summary;
    }
    let (reason, why, fix) = match is_present || !story.is_empty() {
        true => (
            "no_trouble",
            "the proxy has refused, delayed and aborted none of those producers",
            "",
        ),
        false => (
            "not_seen",
            "the proxy remembers no such client",
            "check the spelling, and that the client connects through this proxy",
        ),
    };
    Summary {
        reason: reason.to_owned(),
        why: format!(
            "{why} since it started, at {}",
            Time::of(Moment::LAUNCH, now)
        ),
        fix: fix.to_owned(),
        ..Summary::default()
    }
}
