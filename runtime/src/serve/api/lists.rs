//! Lists, a page at a time.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::ApiError;
use crate::runtime::session::Page;

const USUAL_LIMIT: usize = 100;
pub(super) const MAX_LIMIT: usize = 1_000;

/// Part of a list.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ListOf{T}")]
pub(super) struct List<T> {
    pub(super) data: Vec<T>,
    /// Whether there are more items now.
    pub(super) has_more: bool,
    /// Give it as `cursor` for what comes after these.
    pub(super) next_cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    /// The `next_cursor` of the page before.
    #[schemars(regex(pattern = "^[0-9]{1,9}$"))]
    cursor: Option<String>,
    /// The most items to give. The default is 100.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
}

pub(super) fn checked_limit(limit: Option<usize>) -> Result<usize, ApiError> {
    let limit = Some(limit.unwrap_or(USUAL_LIMIT)).filter(|it| (1..=MAX_LIMIT).contains(it));
    limit.ok_or_else(|| ApiError::malformed(format_args!("limit must be from 1 to {MAX_LIMIT}")))
}

impl Paging {
    /// These lists only grow, so a position is a cursor.
    pub(super) fn range(&self) -> Result<Range<usize>, ApiError> {
        let cursor = Some(self.cursor.as_deref().unwrap_or("0"));
        let cursor =
            cursor.filter(|it| it.len() <= 9 && it.bytes().all(|byte| byte.is_ascii_digit()));
        let start: Option<usize> = cursor.and_then(|it| it.parse().ok());
        let start =
            start.ok_or_else(|| ApiError::malformed("cursor must be the next_cursor of a page"))?;
        Ok(start..start + checked_limit(self.limit)?)
    }
}

impl<T> List<T> {
    pub(super) fn of_page(page: Page<T>, range: &Range<usize>) -> Self {
        Self::new(page.items, range, page.total)
    }

    pub(super) fn of_all(all: Vec<T>, range: &Range<usize>) -> Self {
        let total = all.len();
        Self::new(all.into_iter().take(range.end).skip(range.start).collect(), range, total)
    }

    fn new(data: Vec<T>, range: &Range<usize>, total: usize) -> Self {
        let next = range.start + data.len();
        Self { data, has_more: next < total, next_cursor: Some(next.to_string()) }
    }
}
