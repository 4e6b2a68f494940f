//! Starting a workflow, or attaching to one that exists.

use std::error::Error as StdError;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use deputize_actors::protocol::{HostCommand, WorkflowCommand};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{OnceCell, watch};

use super::driver::{Body, as_workflow_error, drive};
use super::handle::Link;
use super::{Flow, Workflow, WorkflowError, WorkflowStatus, decode, encode};
use crate::journal::JournalError;
use crate::runtime::session::SessionBuilder;
use crate::{Error, Runtime, SessionId};

/// The workflows that a runtime is running. Each cell lets one of several starters through.
pub(crate) type LiveWorkflows = DashMap<SessionId, Arc<OnceCell<LiveWorkflow>>>;

#[derive(Debug)]
pub(crate) struct LiveWorkflow(Link);

/// Describes a workflow, from [`Runtime::workflow`].
#[derive(Debug)]
#[must_use = "a builder does nothing until it is started"]
pub struct WorkflowBuilder {
    runtime: Runtime,
    name: Arc<str>,
    id: Option<String>,
    timeout: Option<Duration>,
    session: SessionBuilder,
}

impl WorkflowBuilder {
    pub(crate) fn new(runtime: Runtime, name: &str) -> Self {
        Self { session: runtime.session(), runtime, name: name.into(), id: None, timeout: None }
    }

    /// Chooses its id. The default is random.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Bounds its whole life, downtime included.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sets up its session: its workspace, limits and labels.
    pub fn session(self, describe: impl FnOnce(SessionBuilder) -> SessionBuilder) -> Self {
        Self { session: describe(self.session), ..self }
    }

    /// Starts `code` with `input`. If the id exists, this attaches to that workflow instead, which
    /// keeps its own input and settings and is resumed if it is not running here.
    pub async fn start<I, O, E, F>(
        self,
        code: impl FnOnce(Flow, I) -> F + Send + 'static,
        input: I,
    ) -> Result<Workflow<O>, Error>
    where
        I: Serialize + DeserializeOwned,
        O: Serialize + DeserializeOwned,
        E: Into<Box<dyn StdError + Send + Sync>>,
        F: Future<Output = Result<O, E>> + Send + 'static,
    {
        let id: SessionId = self.id.clone().unwrap_or_else(|| self.runtime.random_id()).parse()?;
        let refuse = |cause: String| Error::WorkflowRefused { workflow: id.to_string(), cause };
        let input = encode(&input)
            .map_err(|cause| refuse(format!("its input cannot be stored: {cause}")))?;
        let body = move |flow: Flow, input: Arc<Value>| -> Body {
            Box::pin(async move {
                let running = code(flow, decode("the workflow's input", &input)?);
                let output = running.await.map_err(|error| as_workflow_error(&*error.into()))?;
                encode(&output).map_err(|cause| WorkflowError::Failed {
                    cause: format!("its output cannot be stored: {cause}").into(),
                })
            })
        };
        let (live, name) = (self.runtime.inner.workflows.clone(), self.name.clone());
        let cell = live.entry(id.clone()).or_default().clone();
        let link =
            cell.get_or_try_init(|| self.launch(&id, input, body)).await.map(|it| it.0.clone());
        if !link.as_ref().is_ok_and(|link| link.flow.is_some()) {
            live.remove_if(&id, |_, held| Arc::ptr_eq(held, &cell));
        }
        match link? {
            link if link.name == name => Ok(Workflow { link, output: PhantomData }),
            link => Err(refuse(another_workflow(&link.name))),
        }
    }

    async fn launch(
        self,
        id: &SessionId,
        input: Arc<Value>,
        body: impl FnOnce(Flow, Arc<Value>) -> Body,
    ) -> Result<LiveWorkflow, Error> {
        let Self { runtime, name, timeout, session, .. } = self;
        let refuse = |cause: String| Error::WorkflowRefused { workflow: id.to_string(), cause };
        let session = match runtime.view(id).await {
            Err(Error::NoJournal | Error::Journal(JournalError::UnknownSession(_))) => {
                session.id(id.as_str()).start().await?
            }
            Err(error) => return Err(error),
            Ok(view) => match view.workflow().await? {
                Some(it) if it.name != name => return Err(refuse(another_workflow(&it.name))),
                Some(it)
                    if matches!(it.status, WorkflowStatus::Completed | WorkflowStatus::Failed) =>
                {
                    return Ok(LiveWorkflow(Link {
                        name,
                        view,
                        flow: None,
                        ended: watch::channel(Some(Ok(it))).1,
                    }));
                }
                None if view.runs(..0).await?.total > 0 => {
                    return Err(refuse("its id is an ordinary session's".into()));
                }
                _ => session.resume(id).await?,
            },
        };
        let start = WorkflowCommand::Start { name: name.clone(), input, timeout };
        session.command(HostCommand::Workflow(start)).await?;
        let so_far = session.view().workflow().await?.ok_or(Error::Suspended)?;

        let (view, flow) =
            (session.view(), Flow::new(session, runtime.inner.contexts.clone(), &so_far));
        let (body, (end, ended)) = (body(flow.clone(), so_far.input.clone()), watch::channel(None));
        let (driven, live) = (flow.clone(), runtime.inner.workflows.clone());
        tokio::spawn(async move {
            let result = drive(&driven, &so_far, body).await;
            live.remove(driven.id());
            end.send_replace(Some(result));
        });
        Ok(LiveWorkflow(Link { name, view, flow: Some(flow), ended }))
    }
}

fn another_workflow(name: &str) -> String {
    format!("its id belongs to a workflow named {name:?}")
}
