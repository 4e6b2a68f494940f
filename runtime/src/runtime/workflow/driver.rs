//! Running a workflow's code to its end.

use std::error::Error as StdError;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::actor::panic_text;
use deputize_actors::protocol::WorkflowCommand;
use deputize_actors::state::SessionState;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::time::{sleep_until, timeout};

use super::{Flow, Lifecycle, WorkflowError, WorkflowStatus};
use crate::Error;

/// How long code that has been told to stop may go on without a shielded step.
const GRACE: Duration = Duration::from_secs(5);

pub(super) type Body = BoxFuture<'static, Result<Arc<Value>, WorkflowError>>;

/// Gives the workflow as it ended, or why it could not be run to an end.
pub(super) async fn drive(flow: &Flow, so_far: &Lifecycle, body: Body) -> Result<Lifecycle, Error> {
    let (session, mut body) = (&flow.0.session, pin!(AssertUnwindSafe(body).catch_unwind()));
    let work = async {
        let result = tokio::select! {
            biased;
            () = time_out(flow, so_far) => Err(WorkflowError::TimedOut),
            result = &mut body => result.unwrap_or_else(|panic| Err(WorkflowError::Panicked { cause: panic_text(&*panic).into() })),
            () = store_states(flow) => Err(WorkflowError::Cancelled),
            () = grace_period_ends(flow) => Err(WorkflowError::Cancelled),
        };
        if let Err(
            fault @ (WorkflowError::DuplicateKey { .. }
            | WorkflowError::Misfit { .. }
            | WorkflowError::Panicked { .. }),
        ) = result
        {
            return Err(fault.into());
        }
        let result = flow.0.stop.borrow().clone().map_or(result, Err);
        let (output, error) = (result.clone().unwrap_or_default(), result.err());
        loop {
            flow.command(WorkflowCommand::Finish { output: output.clone(), error: error.clone() })
                .await?;
            let lifecycle = flow.query(SessionState::lifecycle).await.ok_or(Error::Suspended)?;
            if !matches!(lifecycle.status, WorkflowStatus::Running | WorkflowStatus::Paused) {
                return Ok(lifecycle);
            }
            session.quiet().await?;
        }
    };
    let ended = tokio::select! {
        biased;
        () = session.handle().stopped() => Err(Error::ended(session.handle().cause())),
        ended = work => ended,
    };
    // Before the code is dropped, so that the steps it leaves are not taken as abandoned.
    session.suspend().await;
    ended
}

/// Tells the code to stop at its deadline, and never ends.
async fn time_out(flow: &Flow, so_far: &Lifecycle) {
    if let Some(deadline) = so_far.deadline {
        sleep_until(flow.0.session.handle().instant(deadline)).await;
        flow.0.tell_to_stop(WorkflowError::TimedOut);
    }
    std::future::pending::<()>().await;
}

/// Never ends.
async fn store_states(flow: &Flow) {
    loop {
        flow.0.state_set.notified().await;
        flow.store_state();
    }
}

/// Ends when code that was told to stop has neither returned nor taken a shielded step for a while.
async fn grace_period_ends(flow: &Flow) {
    let (mut stop, mut shielded) = (flow.0.stop.subscribe(), flow.0.shielded.subscribe());
    let _ = stop.wait_for(Option::is_some).await;
    while shielded.wait_for(|&count| count == 0).await.is_ok()
        && timeout(GRACE, shielded.changed()).await.is_ok()
    {}
}

/// A step's error stays what it was when `?` has passed it up.
pub(super) fn as_workflow_error(error: &(dyn StdError + 'static)) -> WorkflowError {
    let causes = || std::iter::successors(Some(error), |&it| it.source());
    let ours = |cause: &(dyn StdError + 'static)| match cause.downcast_ref() {
        Some(Error::Workflow(error)) => Some(error.clone()),
        _ => cause.downcast_ref().cloned(),
    };
    causes().find_map(ours).unwrap_or_else(|| WorkflowError::Failed {
        cause: causes().map(ToString::to_string).collect::<Vec<_>>().join(": ").into(),
    })
}
