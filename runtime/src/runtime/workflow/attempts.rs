//! What all steps have in common: replay, retries, timeouts, and being cancelled or dropped.

use std::sync::Arc;
use std::time::Duration;

use deputize_actors::protocol::{StepEnd, WorkflowCommand};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{Flow, MemoryEntry, StepInfo, StepKind, StepStatus, WorkflowError};

const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// A step that lost a race usually loses it again on a resume, at once. It is started anew only if
/// the code still waits for it after this.
const SECOND_THOUGHTS: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub(super) key: Arc<str>,
    pub(super) timeout: Option<Duration>,
    pub(super) retries: u32,
    pub(super) backoff: Duration,
    pub(super) shielded: bool,
}

impl Options {
    pub(super) fn new(key: String) -> Self {
        Self {
            key: key.into(),
            timeout: None,
            retries: 0,
            backoff: Duration::from_secs(1),
            shielded: false,
        }
    }
}

/// The setters of a step type that has `options`.
macro_rules! step_options {
    () => {
        /// Bounds each attempt. The clock starts again on a resume.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options.timeout = Some(timeout);
            self
        }

        /// Tries up to this many more times after a failure or a timeout.
        pub fn retries(mut self, retries: u32) -> Self {
            self.options.retries = retries;
            self
        }

        /// Sets the wait before the first retry, which doubles for each. The default is a second.
        pub fn backoff(mut self, first: std::time::Duration) -> Self {
            self.options.backoff = first;
            self
        }

        /// Takes the step even if the workflow is cancelled or has timed out, as undoing work needs.
        pub fn shielded(mut self) -> Self {
            self.options.shielded = true;
            self
        }
    };
}
pub(super) use step_options;

#[derive(Default)]
pub(super) struct Done {
    pub(super) output: Arc<Value>,
    pub(super) memory: Option<Arc<MemoryEntry>>,
}

/// One step, from its key being taken to its result. Dropping it early abandons the step.
pub(super) struct Attempts {
    flow: Flow,
    options: Options,
    kind: StepKind,
    /// The step as the journal last had it.
    step: Option<StepInfo>,
    result: Option<Result<Arc<Value>, WorkflowError>>,
}

/// Leave to make one attempt.
pub(super) struct StepAttempt {
    flow: Flow,
    pub(super) key: Arc<str>,
    kind: StepKind,
    /// The attempt that an earlier run of the code began, if this one carries it on.
    pub(super) resumed: Option<StepInfo>,
}

impl StepAttempt {
    /// Records the start, unless that has been done.
    pub(super) async fn start(self, wait: Option<Duration>) -> StepInfo {
        let Self { flow, key, kind, resumed } = self;
        let started = match resumed {
            None => flow
                .command(WorkflowCommand::StartStep { step: key, kind, wait })
                .await
                .ok()
                .flatten(),
            resumed => resumed,
        };
        match started {
            Some(step) => step,
            None => std::future::pending().await, // The workflow has ended.
        }
    }
}

impl Attempts {
    pub(super) fn new(
        flow: &Flow,
        options: Options,
        kind: StepKind,
    ) -> Result<Self, WorkflowError> {
        let step = flow.claim(&options.key)?;
        if let Some(step) = step.as_ref().filter(|step| step.kind != kind) {
            let cause =
                format!("it was a step of the kind `{}`, and is now `{kind}`", step.kind).into();
            return Err(WorkflowError::Misfit { step: options.key, cause });
        }
        flow.0.shielded.send_if_modified(|count| {
            *count += usize::from(options.shielded);
            options.shielded
        });
        let mut attempts = Self { flow: flow.clone(), options, kind, step: None, result: None };
        attempts.note(step);
        Ok(attempts)
    }

    /// Waits out any backoff. `None` once the step has its result.
    pub(super) async fn next(&mut self) -> Option<StepAttempt> {
        let (flow, step) = (self.flow.clone(), self.step.clone());
        // Even once told to stop: failing at once would win the race, and send the code another way.
        if step.as_ref().is_some_and(|step| step.status == StepStatus::Abandoned) {
            sleep(SECOND_THOUGHTS).await;
        }
        self.unless_stopped(async {
            if let Some(step) = step.as_ref().filter(|step| step.status == StepStatus::Retrying) {
                flow.until(step).await;
            }
        })
        .await?;
        let resumed = step.filter(|step| step.status == StepStatus::Running);
        Some(StepAttempt { flow, key: self.options.key.clone(), kind: self.kind, resumed })
    }

    /// Makes an attempt, and records how it went.
    pub(super) async fn make(&mut self, attempt: impl Future<Output = Result<Done, String>>) {
        let Options { key: step, timeout: limit, retries, backoff, .. } = self.options.clone();
        let _timed = limit.map(|_| self.flow.0.timed_attempts.clone());
        let made = self.attempts_ended();
        let wait =
            backoff.saturating_mul(2_u32.saturating_pow(made)).min(LONGEST_BACKOFF.max(backoff));
        let retry_after = (made < retries).then_some(wait);
        let end = match self.unless_stopped(timeout(limit.unwrap_or(Duration::MAX), attempt)).await
        {
            Some(Ok(Ok(Done { output, memory }))) => StepEnd::Completed { output, memory },
            Some(Ok(Err(cause))) => StepEnd::Failed {
                error: WorkflowError::StepFailed { step, cause: cause.into() },
                retry_after,
            },
            Some(Err(_)) => {
                StepEnd::Failed { error: WorkflowError::StepTimedOut { step }, retry_after }
            }
            None => return,
        };
        self.end(end).await;
    }

    pub(super) fn result(&self) -> Result<Arc<Value>, WorkflowError> {
        self.result.clone().unwrap_or(Err(WorkflowError::Cancelled))
    }

    /// `None` if the step has its result, or gets one because the workflow is told to stop.
    pub(super) async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        self.result.is_none().then_some(())?;
        let mut stop = self.flow.0.stop.subscribe();
        let reason = tokio::select! {
            biased;
            Ok(reason) = async { stop.wait_for(Option::is_some).await.map(|it| it.clone()) }, if !self.options.shielded => reason?,
            value = work => return Some(value),
        };
        self.end(StepEnd::Failed { error: reason, retry_after: None }).await;
        None
    }

    fn attempts_ended(&self) -> u32 {
        let ended = |step: &StepInfo| {
            step.attempts.saturating_sub((step.status == StepStatus::Running).into())
        };
        self.step.as_ref().map_or(0, ended)
    }

    async fn end(&mut self, end: StepEnd) {
        let (step, kind, attempt) =
            (self.options.key.clone(), self.kind, self.attempts_ended().saturating_add(1));
        let step = self
            .flow
            .command(WorkflowCommand::EndStep { step, kind, attempt, end })
            .await
            .ok()
            .flatten();
        if step.is_none() {
            self.result = Some(Err(WorkflowError::Cancelled)); // The workflow has ended.
        }
        self.note(step);
    }

    fn note(&mut self, step: Option<StepInfo>) {
        match step.as_ref().map(|step| (step.status, step.output.clone(), step.cause.clone())) {
            Some((StepStatus::Completed, Some(output), _)) => self.result = Some(Ok(output)),
            Some((StepStatus::Failed, _, Some(cause))) => self.result = Some(Err(cause)),
            _ => {}
        }
        self.step = step;
    }
}

impl Drop for Attempts {
    fn drop(&mut self) {
        if self.options.shielded {
            self.flow.0.shielded.send_modify(|count| *count -= 1);
        }
        // A session that is being suspended ignores this, so its steps stay pending.
        if self.result.is_none() {
            self.flow.command_unanswered(WorkflowCommand::AbandonStep {
                step: self.options.key.clone(),
            });
        }
    }
}
