//! The Temporal workflow of a session: a queue of jobs, run one at a time on whichever worker is alive.
//! It keeps the time while the session rests. It ends when no job or schedule is left, and the next job
//! starts it again.
//!
//! Temporal replays this code against old histories, so it must keep making the same calls in the same
//! order.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, CancellableFuture,
    ContinueAsNewOptions, SyncWorkflowContext, WorkflowCancellationToken, WorkflowContext,
    WorkflowContextView, WorkflowResult,
};

use super::activity::SessionActivity;
use super::backlog::Backlog;
use super::job::{Hosted, Inbox, Job, NotRun, Signal};

/// After this many jobs the history starts afresh.
const JOBS_PER_RUN: usize = 50;
/// A job has no time limit of its own, but Temporal demands one.
const FOREVER: Duration = Duration::from_hours(24 * 365 * 10);
const SHORTEST_TIMER: Duration = Duration::from_millis(1);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(5);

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
        loop {
            if let Some(alarm) =
                ctx.state(|it| it.backlog.alarm.filter(|_| it.backlog.queue.is_empty()))
            {
                rest(ctx, Some(alarm.at), |it| {
                    it.is_woken || it.alarm.is_none() || !it.queue.is_empty()
                })
                .await;
                ctx.state_mut(|it| it.backlog.ring());
            }
            let Some(job) = ctx.state(|it| it.backlog.queue.front().cloned()) else {
                return Ok(ctx.state(|it| it.backlog.not_run.clone()));
            };
            let is_long = done >= JOBS_PER_RUN || done > 0 && ctx.continue_as_new_suggested();
            if is_long && ctx.state(|it| it.backlog.can_be_handed_on()) {
                ctx.continue_as_new(
                    ctx.state(|it| it.backlog.clone()),
                    ContinueAsNewOptions::default(),
                )?;
            }
            ctx.state_mut(|it| it.backlog.is_woken = false);
            let hosted = see_through(ctx, job)
                .await
                .unwrap_or_else(|error| Hosted::Ended(Some(error.to_string())));
            if let Some(resting) = ctx.state_mut(|it| it.backlog.note(hosted)) {
                rest(ctx, resting.wake_at, Backlog::must_wake).await;
            }
            done += 1;
        }
    }

    #[signal(name = "submit")]
    pub(crate) fn submit(&mut self, _: &mut SyncWorkflowContext<Self>, job: Job) {
        self.backlog.submit(job);
    }

    #[signal(name = "wake")]
    pub(crate) fn wake(&mut self, _: &mut SyncWorkflowContext<Self>) {
        self.backlog.is_woken = true;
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

    #[query(name = "refusal")]
    #[expect(clippy::needless_pass_by_value, reason = "Temporal hands it over")]
    pub(crate) fn refusal(&self, _: &WorkflowContextView, key: String) -> Option<String> {
        self.backlog.refusal(&key)
    }
}

/// Waits, with no worker, for a moment or for something to do.
async fn rest(
    ctx: &WorkflowContext<Placement>,
    until: Option<SystemTime>,
    must_wake: fn(&Backlog) -> bool,
) {
    let left =
        until.zip(ctx.workflow_time()).map(|(at, now)| at.duration_since(now).unwrap_or_default());
    let mut timer =
        std::pin::pin!(ctx.timer(left.unwrap_or(FOREVER).clamp(SHORTEST_TIMER, FOREVER)));
    let mut told = std::pin::pin!(ctx.wait_condition(move |it| must_wake(&it.backlog)));
    futures::select_biased! {
        told = told => {
            timer.cancel();
            if told.is_err() {
                ctx.state_mut(|it| it.backlog.cancel());
            }
        }
        _ = timer => if ctx.cancellation_token().is_cancelled() {
            ctx.state_mut(|it| it.backlog.cancel());
        },
    }
}

/// Has workers host a job until one finishes it or puts it to rest.
async fn see_through(
    ctx: &WorkflowContext<Placement>,
    job: Job,
) -> Result<Hosted, ActivityExecutionError> {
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

#[cfg(test)]
mod tests {
    use prost::Message;
    use temporalio_common::protos::temporal::api::history::v1::History;
    use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};

    use super::Placement;

    /// If one of these no longer replays, an upgrade would strand the sessions that are queued.
    #[tokio::test]
    async fn stored_histories_replay() {
        let options = WorkflowReplayerOptions::new().register_workflow::<Placement>().unwrap();
        let replayer = WorkflowReplayer::new(options.build()).unwrap();
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/temporal");
        let mut count = 0;
        for file in std::fs::read_dir(folder).unwrap() {
            let path = file.unwrap().path();
            let history = History::decode(&*std::fs::read(&path).unwrap()).unwrap();
            let outcome = Box::pin(replayer.replay_workflow(history.into())).await;
            assert!(outcome.is_ok(), "{}: {outcome:?}", path.display());
            count += 1;
        }
        assert!(count >= 4);
    }
}
