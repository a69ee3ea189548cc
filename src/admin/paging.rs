//! Cursor-based paging. The cursor is the last item's sort key, so items that disappear between
//! pages do not shift the rest.

use super::ApiError;
use super::model::Page;

const USUAL_LIMIT: usize = 100;
pub const MAX_PAGE: usize = 1_000;

/// An item's sort key. Lists are in ascending order of it.
pub(super) type Key = (u64, u64);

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
        let start = match (self.after.as_deref().filter(|after| !after.is_empty())).map(parse) {
            None => 0,
            Some(Some(after)) => sorted.partition_point(|item| key(item) <= after),
            Some(None) => return Err(ApiError::bad("`after` takes the last page's `next`")),
        };
        let cursor_before = |place: usize| {
            let last = place.checked_sub(1).map(|last| key(&sorted[last]));
            last.map_or(String::new(), |(first, second)| {
                format!("{first:x}.{second:x}")
            })
        };
        Ok(Page {
            total: sorted.len(),
            next: (start + limit < sorted.len()).then(|| cursor_before(start + limit)),
            previous: (start > 0).then(|| cursor_before(start.saturating_sub(limit))),
            skipped: start,
            items: sorted.into_iter().skip(start).take(limit).collect(),
        })
    }
}

fn parse(cursor: &str) -> Option<Key> {
    let number = |text: &str| u64::from_str_radix(text, 16).ok();
    let (first, second) = cursor.split_once('.')?;
    number(first).zip(number(second))
}
