//! Starting, listing, showing, branching and deleting sessions.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Labels;
use super::bounds::{self, AskedLimits, MAX_LABELS};
use super::call::{Call, Nothing};
use super::error::ApiError;
use super::host::{Host, MARK, Reached};
use super::lists::{List, checked_limit};
use super::reply::{Created, Deleted};
use crate::event::{EventKind, Timestamp};
use crate::hook::ApprovalRequest;
use crate::journal::{JournalError, SessionSummary, summarise};
use crate::model::ModelName;
use crate::runtime::session::{FindRequest, Schedule, SessionBuilder, View, Wanted};
use crate::runtime::workflow::Lifecycle;
use crate::{Balance, Error, Limits, SessionId, Usage};

const PROMPT_CHARS: usize = 300;

/// A session at a glance.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SessionSummary")]
pub(super) struct Glance {
    id: SessionId,
    state: State,
    /// Whether some process hosts it now.
    hosted: bool,
    /// Whether this server hosts it when it is sent a command. If not and no other process does, commands wait.
    own: bool,
    /// The `seq` of its last event.
    events: u64,
    started_at: Timestamp,
    updated_at: Timestamp,
    workspace: String,
    labels: Labels,
    /// The start of the first thing that it was asked.
    prompt: Option<String>,
    usage: Usage,
    /// The calls and questions that wait for a person.
    waiting: Vec<Waiting>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "SessionState")]
enum State {
    /// No turn is in progress.
    Quiet,
    /// A turn is in progress.
    Running,
    /// Only a person can move its turn on.
    Paused,
    /// A turn is in progress, and no process hosts it.
    Suspended,
    /// It is damaged, or a newer release wrote it.
    Unreadable,
}

/// A request for a person, without its arguments.
#[derive(Serialize, JsonSchema)]
struct Waiting {
    id: u32,
    /// What its agent is called.
    label: Arc<str>,
    tool: Arc<str>,
}

/// A session as it stands.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Session")]
pub(super) struct Detail {
    #[serde(flatten)]
    glance: Glance,
    /// The name of its coordinator's definition.
    coordinator: Arc<str>,
    model: Option<ModelName>,
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    limits: Limits,
    /// The shared budgets that it draws on.
    budgets: BTreeMap<String, Balance>,
    schedules: Vec<Schedule>,
    /// Where its workflow stands, if it is one.
    workflow: Option<Lifecycle>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewSession {
    /// A definition that the server has loaded, or `NAME` or `NAME@VERSION` from the registry.
    coordinator: Option<String>,
    #[serde(default)]
    limits: AskedLimits,
    /// Notes to find it by. No key may begin with `deputize.`.
    #[serde(default)]
    #[schemars(extend("maxProperties" = MAX_LABELS))]
    labels: Labels,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// Only the sessions that have this label, written `KEY=VALUE` (repeatable).
    #[serde(default)]
    #[schemars(inner(regex(pattern = "=")))]
    label: Vec<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// The most sessions to give. The default is 100.
    #[schemars(range(min = 1, max = 1_000))]
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewBranch {
    /// The `seq` of the last event to take. The default is all of them.
    at: Option<u32>,
}

/// A new session with another's past.
#[derive(Serialize, JsonSchema)]
pub(super) struct Branch {
    id: SessionId,
    /// The last event that it shares with the session that it came from.
    at_seq: u64,
}

pub(super) async fn create(call: Call<Nothing, NewSession>) -> Result<Created<Detail>, ApiError> {
    let (id, Call { host, caller, body, key, .. }) = (call.new_id(), call);
    if key.is_some()
        && let Ok(made) = host.reach(id.parse()?).await
    {
        return Ok(Created(detail(&host, &made).await?));
    }
    bounds::check_labels(&body.labels)?;
    if !host.has_model {
        return Err(ApiError::conflict("this server has no model, so it cannot start sessions"));
    }
    let labels = bounds::labels_with(body.labels, &caller.labels)?;
    let template = host.template(&labels);
    let (most, fixed) = template.terms()?;
    let labels = bounds::labels_with(labels, fixed)?;
    let session = template.limits(body.limits.within(&most)?).id(&id).label(MARK, &host.mark);
    let session = labels.into_iter().fold(session, |it, (key, value)| it.label(key, value));
    let session = body.coordinator.into_iter().fold(session, SessionBuilder::coordinator);

    let team = session.clone().preview().await.map_err(|error| match error {
        Error::Definition { .. } => ApiError::not_found(error),
        other => other.into(),
    });
    bounds::check_team(&team?.0, host.runtime(), &most)?;
    match session.wanting(Wanted::Any).await {
        // A repeat of this request has started it.
        Ok(_) | Err(Error::HostedElsewhere(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(Created(detail(&host, &host.reach(id.parse()?).await?).await?))
}

pub(super) async fn list(call: Call<Search>) -> Result<Json<List<Glance>>, ApiError> {
    let Call { host, caller, query, .. } = call;
    let mut labels = caller.labels;
    let mut is_hopeless = false;
    for label in &query.label {
        let (key, value) = label
            .split_once('=')
            .ok_or_else(|| ApiError::malformed("write a label as KEY=VALUE"))?;
        is_hopeless |= labels.entry(key.into()).or_insert_with(|| value.into()) != value;
    }
    let limit = checked_limit(query.limit)?;
    let find =
        labels.into_iter().fold(host.runtime().find(), |it, (key, value)| it.label(key, value));
    let find = query.cursor.into_iter().fold(find, FindRequest::after);
    let found =
        find.page(..if is_hopeless { 0 } else { limit + 1 }).await.map_err(
            |error| match error {
                Error::Id(_) | Error::Journal(JournalError::UnknownSession(_)) => {
                    ApiError::not_found("the cursor's session is gone; list from the start")
                }
                other => other.into(),
            },
        )?;
    let (has_more, mut data) = (found.len() > limit, Vec::new());
    for summary in found.into_iter().take(limit) {
        data.push(glance(&host, summary).await?);
    }
    Ok(Json(List { has_more, next_cursor: data.last().map(|it| it.id.to_string()), data }))
}

pub(super) async fn show(call: Call) -> Result<Json<Detail>, ApiError> {
    Ok(Json(detail(&call.host, &call.session().await?).await?))
}

pub(super) async fn delete(call: Call) -> Result<Deleted, ApiError> {
    let (id, runtime) = (call.session().await?.id, call.host.runtime());
    // A request that races with this one may open it again.
    for _ in 0..3 {
        if let Some(live) = runtime.inner.live.session(&id) {
            live.suspend().await;
        }
        if runtime.delete_unless_in_use(&id, None).await? {
            return Ok(Deleted);
        }
    }
    Err(ApiError::conflict("another process hosts the session; delete it once that has let it go"))
}

pub(super) async fn branch(call: Call<Nothing, NewBranch>) -> Result<Created<Branch>, ApiError> {
    let (from, id, runtime) = (call.session().await?, call.new_id(), call.host.runtime());
    let branch = call
        .body
        .at
        .into_iter()
        .fold(runtime.branch(&from.id).id(&id), |it, seq| it.at(seq.into()));
    if call.key.is_none() || call.host.reach(id.parse()?).await.is_err() {
        match branch.await {
            Ok(_) | Err(Error::Journal(JournalError::SessionExists(_))) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let (id, view): (SessionId, _) = (id.parse()?, runtime.view(&id).await?);
    // A branch has spent nothing, so one with older and wider limits would get round the server's.
    let (most, limits) =
        (call.host.template(&from.labels).terms()?.0, view.look(|it| it.limits().clone()).await?);
    if let Some((name, _)) = limits.first_above(&most).filter(|_| call.host.is_own(&from.labels)) {
        runtime.delete_unless_in_use(&id, None).await?;
        return Err(ApiError::forbidden(format_args!(
            "the session's {name} allows more than the server's does now, so it cannot be branched"
        )));
    }
    let mut shared = 0;
    let note = |event: &crate::event::Event| {
        if let EventKind::SessionBranched { at_seq, .. } = event.kind {
            shared = at_seq;
        }
    };
    view.each_event(note).await?;
    Ok(Created(Branch { id, at_seq: shared }))
}

async fn glance(host: &Host, summary: SessionSummary) -> Result<Glance, Error> {
    let tally = match host.tallies.of(&**host.runtime().journal()?, &summary).await {
        Err(
            JournalError::Damaged { .. }
            | JournalError::NewerEvent { .. }
            | JournalError::UnknownSession(_),
        ) => None,
        tally => Some(tally?),
    };
    let state = match &summary {
        it if tally.is_none() || it.damage.is_some() || it.needs_upgrade => State::Unreadable,
        it if it.quiet => State::Quiet,
        it if it.paused => State::Paused,
        it if it.hosted => State::Running,
        _ => State::Suspended,
    };
    let (tally, own, mut labels) =
        (tally.unwrap_or_default(), host.is_own(&summary.labels), summary.labels);
    labels.retain(|key, _| !bounds::is_reserved(key));
    let waiting = |it: &Arc<ApprovalRequest>| Waiting {
        id: it.id.get(),
        label: it.label.clone(),
        tool: it.tool.clone(),
    };
    Ok(Glance {
        id: summary.id,
        state,
        hosted: summary.hosted,
        own,
        events: summary.events,
        started_at: summary.started_at,
        updated_at: summary.updated_at,
        workspace: summary.workspace.display().to_string(),
        labels,
        prompt: summary.prompt.map(|it| it.chars().take(PROMPT_CHARS).collect()),
        usage: tally.usage,
        waiting: tally.waiting.values().map(waiting).collect(),
    })
}

async fn detail(host: &Host, session: &Reached) -> Result<Detail, Error> {
    let look = |view: View| async move {
        view.look(|state| {
            let main = state.origin(crate::AgentId::MAIN).clone();
            (
                state.seq(),
                main,
                state.limits().clone(),
                state.schedules().cloned().collect(),
                state.lifecycle(),
            )
        })
        .await
    };
    let (seq, main, limits, schedules, workflow) = host.look(session, look).await?;
    let journal = &**host.runtime().journal()?;
    let summary = summarise(journal, [(session.id.clone(), seq)]).await?.pop();
    let summary = summary.ok_or_else(|| JournalError::UnknownSession(session.id.clone()))?;
    let mut budgets = BTreeMap::new();
    for name in &limits.budgets {
        budgets.extend(journal.budget(name).await?.map(|balance| (name.clone(), balance)));
    }
    let (coordinator, model) = (main.definition.clone(), main.model.clone());
    Ok(Detail {
        glance: glance(host, summary).await?,
        coordinator,
        model,
        limits,
        budgets,
        schedules,
        workflow,
    })
}
