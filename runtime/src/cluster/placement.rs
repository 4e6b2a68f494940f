//! The Temporal workflow of a session: a queue of jobs, run one at a time on whichever worker is alive.
//! It ends when the queue is empty, and the next job starts it again.
//!
//! Temporal replays this code against old histories, so it must keep making the same calls in the same
//! order.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, ContinueAsNewOptions,
    SyncWorkflowContext, WorkflowCancellationToken, WorkflowContext, WorkflowContextView,
    WorkflowResult,
};

use super::activity::SessionActivity;
use super::job::{Inbox, Job, NotRun, Signal, Work};

/// After this many jobs the history starts afresh.
const JOBS_PER_RUN: usize = 50;
/// Half of what Temporal takes in one payload.
pub(super) const MAX_PAYLOAD_BYTES: usize = 1 << 20;
const NOT_RUN_KEPT: usize = 50;
/// A job has no time limit of its own, but Temporal demands one.
const FOREVER: Duration = Duration::from_hours(24 * 365 * 10);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(5);

/// All that one run hands on to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Backlog {
    /// The first is the one in progress.
    queue: VecDeque<Job>,
    signals: Vec<Signal>,
    not_run: VecDeque<NotRun>,
}

#[workflow]
#[derive(Debug)]
pub(crate) struct Placement {
    backlog: Backlog,
}

#[workflow_methods]
impl Placement {
    #[init]
    fn new(_: &WorkflowContextView, backlog: Backlog) -> Self {
        Self { backlog }
    }

    #[run(name = "deputize.session")]
    pub(crate) async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<VecDeque<NotRun>> {
        let mut done = 0;
        while let Some(job) = ctx.state(|it| it.backlog.queue.front().cloned()) {
            let is_long = done >= JOBS_PER_RUN || done > 0 && ctx.continue_as_new_suggested();
            if is_long
                && ctx.state(|it| {
                    it.backlog.queue.iter().map(Job::bytes).sum::<usize>() < MAX_PAYLOAD_BYTES
                })
            {
                ctx.continue_as_new(
                    ctx.state(|it| it.backlog.clone()),
                    ContinueAsNewOptions::default(),
                )?;
            }
            let cause = see_through(ctx, job).await.unwrap_or_else(|error| Some(error.to_string()));
            ctx.state_mut(|it| it.backlog.finish(cause));
            done += 1;
        }
        Ok(ctx.state(|it| it.backlog.not_run.clone()))
    }

    #[signal(name = "submit")]
    pub(crate) fn submit(&mut self, _: &mut SyncWorkflowContext<Self>, job: Job) {
        if self.backlog.queue.iter().all(|it| it.key != job.key || it.cancelled) {
            self.backlog.queue.push_back(job);
        }
    }

    #[signal(name = "cancel")]
    pub(crate) fn cancel(&mut self, _: &mut SyncWorkflowContext<Self>) {
        self.backlog.cancel();
    }

    #[signal(name = "signal")]
    pub(crate) fn signal(&mut self, _: &mut SyncWorkflowContext<Self>, signal: Signal) {
        self.backlog.signals.push(signal);
    }

    /// The next signal after those `delivered`, one at a time so that the answer stays small.
    #[query(name = "inbox")]
    pub(crate) fn inbox(&self, _: &WorkflowContextView, delivered: usize) -> Inbox {
        let cancelled = self.backlog.queue.front().is_some_and(|job| job.cancelled);
        Inbox { signal: self.backlog.signals.get(delivered).cloned(), cancelled }
    }
}

impl Backlog {
    fn cancel(&mut self) {
        self.queue.iter_mut().for_each(|job| job.cancelled = true);
    }

    fn finish(&mut self, cause: Option<String>) {
        let Some(Job { key, .. }) = self.queue.pop_front() else { return };
        self.signals.clear();
        self.not_run.retain(|it| it.key != key);
        self.not_run.extend(cause.map(|cause| NotRun { key, cause }));
        if self.not_run.len() > NOT_RUN_KEPT {
            self.not_run.pop_front();
        }
    }

    /// A durable workflow learns of its cancelling from the inbox, since it may have steps left to take.
    fn must_interrupt(&self) -> bool {
        self.queue.front().is_some_and(|job| job.cancelled && matches!(job.work, Work::Turn(_)))
    }
}

/// Has workers host a job until one finishes it. It gives the cause if the job could not run.
async fn see_through(
    ctx: &WorkflowContext<Placement>,
    job: Job,
) -> Result<Option<String>, ActivityExecutionError> {
    let host = |job: Job, token: WorkflowCancellationToken| {
        let options = ActivityOptions::with_start_to_close_timeout(FOREVER)
            .heartbeat_timeout(job.heartbeat_timeout)
            .retry_policy(RetryPolicy::builder().maximum_interval(LONGEST_RETRY_PAUSE).build())
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
            .cancellation_token(token)
            // Or the worker that happens to run this code would take every job.
            .do_not_eagerly_execute(true);
        ctx.execute_activity(
            SessionActivity::host,
            (ctx.workflow_id().to_owned(), job),
            options.build(),
        )
    };
    if !job.cancelled {
        let token = WorkflowCancellationToken::new();
        let mut hosted = std::pin::pin!(host(job.clone(), token.clone()));
        let mut told = std::pin::pin!(ctx.wait_condition(|it| it.backlog.must_interrupt()));
        futures::select_biased! {
            ended = hosted => return ended,
            told = told => if told.is_err() {
                ctx.state_mut(|it| it.backlog.cancel()); // Through Temporal's own cancelling.
            },
        }
        token.cancel();
        if let Ok(ended) = hosted.await {
            return Ok(ended);
        }
    }
    // No worker had it when it was cancelled, or that one died. The journal must still be told.
    host(Job { cancelled: true, ..job }, WorkflowCancellationToken::new()).await
}
