//! One worker's attempt at a job, as Temporal sees it.

use std::sync::Arc;
use std::time::Duration;

use temporalio_client::{ActivityIdentifier, RpcOptions, WorkflowQueryOptions};
use temporalio_sdk::activities::ActivityContext;

use super::job::Inbox;
use super::placement::Placement;
use crate::runtime::session::Lease;

/// Temporal's answer to a heartbeat is how a cancelling arrives, so this bounds how long that takes.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
/// A worker that is stopping does not wait longer than this to learn why.
const ASK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct ActivityAttempt(pub(super) ActivityContext);

/// Where an attempt stands with Temporal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AttemptStatus {
    Current,
    Cancelled,
    /// It has been replaced, or Temporal cannot say that it has not.
    Lost,
}

impl ActivityAttempt {
    /// Heartbeats for as long as it is awaited.
    pub(super) async fn keep_alive(&self) -> std::convert::Infallible {
        loop {
            // Only a payload can be refused, and there is none.
            let _ = self.0.record_heartbeat(()).await;
            tokio::time::sleep(HEARTBEAT / 2).await;
        }
    }

    /// Unlike a heartbeat, this waits for Temporal's answer.
    pub(super) async fn status(&self) -> AttemptStatus {
        let activity = self.0.client().get_async_activity_handle(ActivityIdentifier::TaskToken(
            self.0.info().task_token.clone().into(),
        ));
        match tokio::time::timeout(
            ASK_TIMEOUT,
            activity.heartbeat(None::<()>, RpcOptions::default()),
        )
        .await
        {
            Ok(Ok(answer)) if answer.cancel_requested => AttemptStatus::Cancelled,
            Ok(Ok(_)) => AttemptStatus::Current,
            _ => AttemptStatus::Lost,
        }
    }

    /// A worker that was frozen may wake with a job that has long been another's.
    pub(super) fn lease(&self) -> Lease {
        let attempt = self.clone();
        Lease(Some(Arc::new(move || {
            let attempt = attempt.clone();
            Box::pin(async move { attempt.status().await != AttemptStatus::Lost })
        })))
    }

    /// It is empty if Temporal does not answer, and is asked again.
    pub(super) async fn inbox(&self, delivered: usize) -> Inbox {
        let Some(placement) = self.0.workflow_handle::<Placement>() else {
            return Inbox::default();
        };
        let asked = placement.query(Placement::inbox, delivered, WorkflowQueryOptions::default());
        tokio::time::timeout(ASK_TIMEOUT, asked).await.ok().and_then(Result::ok).unwrap_or_default()
    }
}
