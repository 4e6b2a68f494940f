//! Reading a session: its agents and their history, its turns, its board and what waits for a person.

use std::ops::Range;
use std::sync::Arc;

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::call::Call;
use super::error::ApiError;
use super::lists::{List, Paging};
use super::reply::Answer;
use crate::attachment::MediaType;
use crate::hook::ApprovalRequest;
use crate::model::Message;
use crate::runtime::session::{AgentInfo, BoardTask, Page, RunInfo, View};
use crate::{Error, Turn};

type Listed<T> = Result<Json<List<T>>, ApiError>;

/// `read` gets the agent that the path names, if it names one.
async fn page<T, F>(call: Call<Paging>, read: impl Fn(View, String, Range<usize>) -> F) -> Listed<T>
where
    F: Future<Output = Result<Page<T>, Error>>,
{
    let (range, session) = (call.query.range()?, call.session().await?);
    let page =
        call.host.look(&session, |view| read(view, call.named("agent").into(), range.clone()));
    Ok(Json(List::of_page(page.await?, &range)))
}

pub(super) async fn agents(call: Call<Paging>) -> Listed<AgentInfo> {
    page(call, |view, _, range| async move { view.agents(range).await }).await
}

pub(super) async fn agent(call: Call) -> Result<Json<AgentInfo>, ApiError> {
    let (session, name) = (call.session().await?, call.named("agent"));
    Ok(Json(call.host.look(&session, |view| async move { view.agent(name).await }).await?))
}

pub(super) async fn runs(call: Call<Paging>) -> Listed<RunInfo> {
    page(call, |view, agent, range| async move { view.runs_of(agent, range).await }).await
}

pub(super) async fn items(call: Call<Paging>) -> Listed<Message> {
    let mut items =
        page(call, |view, agent, range| async move { view.thread(agent, range).await }).await?;
    for item in &mut items.data {
        if let Message::Assistant(reply) = item {
            // It is large, and only the model that wrote it can read it.
            Arc::make_mut(reply).native = None;
        }
    }
    Ok(items)
}

pub(super) async fn turns(call: Call<Paging>) -> Listed<Turn> {
    page(call, |view, _, range| async move { view.turns(range).await }).await
}

pub(super) async fn tasks(call: Call<Paging>) -> Listed<BoardTask> {
    page(call, |view, _, range| async move { view.board(range).await }).await
}

/// Requests leave this list, so its cursor is an id and not a position.
pub(super) async fn approvals(call: Call<Paging>) -> Listed<ApprovalRequest> {
    let (range, session) = (call.query.range()?, call.session().await?);
    let mut data = call.host.look(&session, |view| async move { view.approvals().await }).await?;
    data.retain(|it| it.id.get() as usize > range.start);
    let has_more = data.len() > range.len();
    data.truncate(range.len());
    let last = data.last().map_or(range.start, |it| it.id.get() as usize);
    Ok(Json(List { data, has_more, next_cursor: Some(last.to_string()) }))
}

pub(super) struct File(Arc<[u8]>);

pub(super) async fn attachment(call: Call) -> Result<File, ApiError> {
    let (session, sha256) = (call.session().await?, call.named("sha256"));
    let missing = || ApiError::not_found("the session has no attachment with this hash");
    if !sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(missing());
    }
    call.host
        .runtime()
        .journal()?
        .attachment(&session.id, sha256)
        .await?
        .map(File)
        .ok_or_else(missing)
}

impl IntoResponse for File {
    fn into_response(self) -> Response {
        let kind = MediaType::of(&self.0)
            .map_or_else(|| "application/octet-stream".into(), |it| it.to_string());
        ([(header::CONTENT_TYPE, kind)], axum::body::Bytes::from_owner(self.0)).into_response()
    }
}

impl Answer for File {
    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({ "200": { "description": "Its bytes.", "content": { "image/*": {}, "application/pdf": {} } } })
    }
}
