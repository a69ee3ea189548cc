//! Cursor-based paging. The cursor is the last item's sort key, so items that disappear between
//! pages do not shift the rest.

use serde::Deserialize;

use super::ApiError;
use super::model::Page;

const USUAL_LIMIT: usize = 100;
pub const MAX_PAGE: usize = 1_000;

/// An item's sort key. Lists are in ascending order of it.
pub(super) type Key = (u64, u64);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    pub limit: Option<usize>,
    pub after: Option<String>,
}

impl Paging {
    pub fn page<T>(&self, sorted: Vec<T>, key: impl Fn(&T) -> Key) -> Result<Page<T>, ApiError> {
        let limit = self.limit.unwrap_or(USUAL_LIMIT);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(ApiError::bad(format!("`limit` is from 1 to {MAX_PAGE}")));
        }
        let start = match self.after.as_deref().map(parse) {
            None => 0,
            Some(Some(after)) => sorted.partition_point(|item| key(item) <= after),
            Some(None) => return Err(ApiError::bad("`after` takes the last page's `next`")),
        };
        let total = sorted.len();
        let items: Vec<_> = sorted.into_iter().skip(start).take(limit).collect();
        let last = items.last().filter(|_| start + limit < total).map(key);
        let next = last.map(|(first, second)| format!("{first:x}.{second:x}"));
        Ok(Page { items, total, next })
    }
}

fn parse(cursor: &str) -> Option<Key> {
    let number = |text: &str| u64::from_str_radix(text, 16).ok();
    let (first, second) = cursor.split_once('.')?;
    number(first).zip(number(second))
}
