//! Groups a cluster's transactional ids by stem, which is an id without its variable parts.

use std::cmp::Reverse;
use std::collections::HashMap;

use fencepost_core::base::TransactionalId;
use fencepost_core::policy::Preset;
use fencepost_core::shape;
use serde::Serialize;

use crate::observe::{Count, truncated};

/// A stem with this many ids is listed even if they do not look random, since few services have
/// more instances.
const LARGE: usize = 100;

#[derive(Serialize)]
pub struct Ids {
    pub complete: bool,
    pub total: Count,
    pub random: Count,
    pub random_stems: Vec<Family>,
    pub other_large_stems: Vec<Family>,
    /// How many stems of either kind `--top` left out.
    pub stems_left_out: usize,
}

#[derive(Serialize)]
pub struct Family {
    pub stem: String,
    pub count: usize,
    pub example: String,
    /// The kind of the part of the example that looks random.
    pub random_part: Option<String>,
    /// The preset of the framework whose ids these look like.
    pub preset: Option<Preset>,
}

/// The families of ids, by whether they look random and by stem.
#[derive(Default)]
pub(super) struct Families(HashMap<(bool, String), Family>);

impl Families {
    pub fn add(&mut self, id: &TransactionalId) {
        let id = id.as_str();
        let (part, stem) = (shape::random_part(id), shape::stem(id));
        let family = self.0.entry((part.is_some(), stem));
        let preset = shape::framework(id, "").map(|(_, preset)| preset);
        let first = |(_, stem): &(bool, String)| Family {
            stem: truncated(stem).into_owned(),
            count: 0,
            example: truncated(id).into_owned(),
            random_part: part.map(|part| part.kind.to_string()),
            preset,
        };
        let family = family.or_insert_with_key(first);
        family.count += 1;
        // Spring's `tx-UUID-1` could be a Streams id, but its `tx-UUID-0` could not.
        family.preset.take_if(|first| Some(*first) != preset);
    }

    pub fn top(self, top: usize, complete: bool) -> Ids {
        let mut all: Vec<_> = self.0.into_values().collect();
        all.sort_by(|a, b| (Reverse(a.count), &a.stem).cmp(&(Reverse(b.count), &b.stem)));
        let total = all.iter().map(|family| family.count).sum();
        let (random, mut other): (Vec<_>, _) = all
            .into_iter()
            .partition(|family| family.random_part.is_some());
        other.retain(|family: &Family| family.count >= LARGE);
        Ids {
            complete,
            total: Count::new(total, complete),
            random: Count::new(random.iter().map(|family| family.count).sum(), complete),
            stems_left_out: random.len().saturating_sub(top) + other.len().saturating_sub(top),
            random_stems: random.into_iter().take(top).collect(),
            other_large_stems: other.into_iter().take(top).collect(),
        }
    }
}
