//! Lists of tasks, the latest change first.

use std::cmp::Reverse;
use std::time::SystemTime;

use a2a::{A2AError, ListTasksRequest, ListTasksResponse, Task, TaskState};

use super::protocol_error;
use super::task::Snapshot;
use crate::serve::contexts::Contexts;

/// Each is read from the journal, so a list that names no context goes back no further than this.
const MAX_CONTEXTS: usize = 500;
const USUAL_PAGE: i32 = 50;
const MAX_PAGE: i32 = 100;

pub(super) async fn tasks(
    contexts: &Contexts,
    collaborator: &str,
    request: ListTasksRequest,
) -> Result<ListTasksResponse, A2AError> {
    let page_size = request.page_size.unwrap_or(USUAL_PAGE);
    let size = usize::try_from(page_size).ok().filter(|_| (1..=MAX_PAGE).contains(&page_size));
    let size = size.ok_or_else(|| {
        A2AError::invalid_params(format!("pageSize must be from 1 to {MAX_PAGE}"))
    })?;
    let after =
        request.page_token.as_deref().filter(|it| !it.is_empty()).map(read_token).transpose()?;
    let history = super::task::history_length(request.history_length)?;
    let fits = |task: &Task| {
        request
            .status
            .as_ref()
            .is_none_or(|it| *it == TaskState::Unspecified || *it == task.status.state)
            && task.status.timestamp >= request.status_timestamp_after
    };

    let mut tasks = Vec::new();
    let only = request.context_id.as_deref().filter(|it| !it.is_empty());
    let reading =
        contexts.each((collaborator, only, MAX_CONTEXTS), |session, context, requests| {
            let shown =
                requests.all().map(|state| Snapshot::new(session, context, state).task(history));
            tasks.extend(shown.filter(fits));
        });
    reading.await.map_err(protocol_error)?;
    let total_size = tasks.len().try_into().unwrap_or(i32::MAX);
    tasks.retain(|task| after.as_ref().is_none_or(|after| place(task) < *after));
    tasks.sort_by_cached_key(|task| Reverse(place(task)));
    let last = tasks.get(size - 1).filter(|_| tasks.len() > size).map(place);
    tasks.truncate(size);
    if request.include_artifacts != Some(true) {
        for task in &mut tasks {
            task.artifacts = None;
        }
    }
    let next_page_token = last.map(|(at, id)| format!("{at}.{id}")).unwrap_or_default();
    Ok(ListTasksResponse { tasks, next_page_token, page_size, total_size })
}

fn place(task: &Task) -> (u128, String) {
    let at = task
        .status
        .timestamp
        .and_then(|it| SystemTime::from(it).duration_since(SystemTime::UNIX_EPOCH).ok());
    (at.unwrap_or_default().as_millis(), task.id.clone())
}

fn read_token(token: &str) -> Result<(u128, String), A2AError> {
    let place = token.split_once('.').and_then(|(at, id)| Some((at.parse().ok()?, id.into())));
    place.ok_or_else(|| A2AError::invalid_params("pageToken must be the nextPageToken of a page"))
}
