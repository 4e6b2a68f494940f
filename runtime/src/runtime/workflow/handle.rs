//! The host's way to a workflow.

use std::marker::PhantomData;
use std::sync::Arc;

use deputize_actors::protocol::{HostCommand, WorkflowCommand};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{Flow, Lifecycle, WorkflowError, encode, output_of};
use crate::runtime::session::{Events, View};
use crate::{Error, SessionId};

/// A workflow that gives an `O`. It runs until it ends or its runtime is shut down, whether or not
/// this is kept.
#[derive(Debug)]
pub struct Workflow<O> {
    pub(super) link: Link,
    pub(super) output: PhantomData<fn() -> O>,
}

#[derive(Clone, Debug)]
pub(super) struct Link {
    pub(super) name: Arc<str>,
    pub(super) view: View,
    /// `None` if it had ended before this process came to it.
    pub(super) flow: Option<Flow>,
    pub(super) ended: watch::Receiver<Option<Result<Lifecycle, Error>>>,
}

impl<O> Clone for Workflow<O> {
    fn clone(&self) -> Self {
        Self { link: self.link.clone(), output: PhantomData }
    }
}

impl<O: DeserializeOwned> Workflow<O> {
    #[cfg(feature = "temporal")]
    pub(crate) fn untyped(self) -> Workflow<serde_json::Value> {
        Workflow { link: self.link, output: PhantomData }
    }

    /// Its session, if that may be judged by its state alone.
    #[cfg(feature = "temporal")]
    pub(crate) fn caught_up_session(&self) -> Option<crate::Session> {
        self.link.flow.as_ref().filter(|it| it.is_caught_up()).map(|it| it.0.session.clone())
    }

    /// Its id, which is also its session's.
    pub fn id(&self) -> &SessionId {
        self.link.view.id()
    }

    /// Waits for it to end. If it failed, that is an [`Error::Workflow`].
    pub async fn result(&self) -> Result<O, Error> {
        output_of(self.ended().await?)
    }

    /// Where it stands: its status, its steps and its own state.
    pub async fn lifecycle(&self) -> Result<Lifecycle, Error> {
        match self.link.view.workflow().await {
            Ok(Some(lifecycle)) => Ok(lifecycle),
            _ => self.ended().await,
        }
    }

    /// Gives a value to the first step that [waits](Flow::signal) for this name, now or later. When
    /// this returns, it is in the journal.
    pub async fn signal(&self, name: &str, value: impl Serialize) -> Result<(), Error> {
        let refuse =
            |cause: String| Error::WorkflowRefused { workflow: self.id().to_string(), cause };
        let (name, value) = (
            name.into(),
            encode(&value)
                .map_err(|cause| refuse(format!("the signal cannot be stored: {cause}")))?,
        );
        if let Some(Flow(flow)) = &self.link.flow {
            // Woken before the wait, so that dropping this future cannot leave a step asleep.
            let signal = HostCommand::Workflow(WorkflowCommand::Signal { name, value });
            let sent = flow.session.handle().command(signal, None);
            flow.signalled.notify_waiters();
            if let Ok(Ok(_)) = sent.await {
                return Ok(());
            }
        }
        self.ended().await?;
        Err(refuse("it has ended, and takes no more signals".into()))
    }

    /// Makes its steps fail with [`WorkflowError::Cancelled`], but for shielded ones, and waits for it
    /// to end. It does nothing to one that has ended.
    pub async fn cancel(&self) -> Result<(), Error> {
        if let Some(flow) = &self.link.flow {
            flow.command_unanswered(WorkflowCommand::Cancel {});
            flow.0.tell_to_stop(WorkflowError::Cancelled);
        }
        self.ended().await.map(drop)
    }

    /// Its session's events, from the first. The stream ends when the workflow does.
    pub fn events(&self) -> Events {
        self.link.view.events()
    }

    async fn ended(&self) -> Result<Lifecycle, Error> {
        let mut ended = self.link.ended.clone();
        let ended = ended.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        ended.unwrap_or(Err(Error::Suspended))
    }
}
