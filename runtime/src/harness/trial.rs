//! One task, run once under one configuration.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Answer, Check, Configuration, Suite, Task, workspace};
use crate::event::{EventKind, Timestamp};
use crate::{
    AgentId, AgentState, Error, Failure, Runtime, Session, SessionId, Status, Turn, Usage,
};

/// How a trial is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The coordinator completed, and every check held.
    Passed,
    /// A check did not hold, or the team ran into a limit or the timeout.
    Failed,
    /// It did not pass, and a provider had failed one of its agents. It counts neither way.
    ProviderError,
    /// The suite's budget was spent before it ended.
    Skipped,
}

impl Verdict {
    /// Whether it says anything of the configuration: it passed or it failed.
    pub fn is_judged(self) -> bool {
        matches!(self, Self::Passed | Self::Failed)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::ProviderError => "provider_error",
            Self::Skipped => "skipped",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What one trial came to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The task's id.
    pub task: String,
    /// The configuration's name.
    pub configuration: String,
    /// Counted from 1.
    pub repeat: u32,
    /// How it is counted.
    pub verdict: Verdict,
    /// Why it did not pass. It is empty if it did.
    pub cause: String,
    /// The coordinator's last reply.
    pub answer: String,
    /// How long its turn took.
    pub makespan_s: f64,
    /// How long its delegates waited for permits, added up.
    pub queue_s: f64,
    /// How many delegates it spawned.
    pub delegations: u64,
    /// Its tokens and their cost.
    pub usage: Usage,
    /// Its session in the suite's journal, unless it never started.
    pub session: Option<SessionId>,
}

/// A trial that has yet to run.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub(super) suite: &'a Suite,
    pub(super) task: &'a Task,
    pub(super) configuration: &'a Configuration,
    pub(super) runtime: &'a Runtime,
    pub(super) repeat: u32,
    /// By the whole suite.
    pub(super) spent: &'a Mutex<Usage>,
}

enum Ending {
    Quiet(Turn),
    TimedOut,
    OverBudget,
}

impl Plan<'_> {
    /// Tells this trial from any that was asked, set up or judged otherwise.
    pub(super) fn key(&self) -> u64 {
        let (task, configuration) = (self.task, self.configuration);
        let checks: Vec<String> = self.checks().map(Check::to_string).collect();
        let workspace = task.workspace.as_ref().or(self.suite.workspace.as_ref());
        let workspace =
            workspace.and_then(|it| Some(it.canonicalize().ok()?.display().to_string()));
        let asked = (&task.id, &task.prompt, checks, self.repeat, workspace, self.suite.timeout);
        let team = (
            &configuration.name,
            &configuration.source,
            &self.runtime.inner.teams.fixed,
            &self.runtime.inner.defaults.limits,
        );
        xxh3_64(serde_json::json!((asked, team)).to_string().as_bytes())
    }

    pub(super) async fn run(self) -> Result<Trial, Error> {
        let mut trial = Trial {
            task: self.task.id.clone(),
            configuration: self.configuration.name.clone(),
            repeat: self.repeat,
            verdict: Verdict::Skipped,
            cause: "the suite's budget was spent".into(),
            answer: String::new(),
            makespan_s: 0.0,
            queue_s: 0.0,
            delegations: 0,
            usage: Usage::default(),
            session: None,
        };
        if self.is_over_budget() {
            return Ok(trial);
        }
        let folder =
            workspace::fresh(self.task.workspace.clone().or(self.suite.workspace.clone())).await?;
        let session = self.start(folder.path()).await?;
        let ending = self.watch(&session).await?;
        let failure = measure(&session, &mut trial).await?;
        let fault = match (ending, &failure) {
            (Ending::OverBudget, _) => return Ok(trial),
            (_, Some(Status::Failed { failure: Failure::Setup, cause, .. })) => {
                return Err(Error::setting(
                    format!("configuration {}", self.configuration.name),
                    cause,
                ));
            }
            (Ending::TimedOut, _) => Some(format!(
                "it passed the timeout of {}",
                humantime::format_duration(self.suite.timeout)
            )),
            (Ending::Quiet(turn), _) => self.fault(&session, &turn, folder.path()).await?,
        };
        (trial.verdict, trial.cause) = match (fault, failure) {
            (None, _) => (Verdict::Passed, String::new()),
            (Some(_), Some(Status::Failed { cause, .. })) => {
                (Verdict::ProviderError, cause.to_string())
            }
            (Some(fault), _) => (Verdict::Failed, fault),
        };
        Ok(trial)
    }

    fn checks(&self) -> impl Iterator<Item = &Check> {
        self.task.checks.iter().chain(&self.suite.checks).chain(&self.configuration.checks)
    }

    fn is_over_budget(&self) -> bool {
        let spent = *self.spent.lock();
        self.suite.max_tokens.is_some_and(|max| spent.total() >= max)
            || self.suite.max_cost.zip(spent.cost).is_some_and(|(max, cost)| cost.dollars() >= max)
    }

    async fn start(&self, workspace: &Path) -> Result<Session, Error> {
        let mut limits = self.runtime.inner.defaults.limits.clone();
        // So that a model with no price is refused, rather than spending without bound.
        limits.max_cost = limits.max_cost.or(self.suite.max_cost.map(Into::into));
        let session = self.runtime.session().workspace(workspace).limits(limits);
        let session = session.label("suite", &self.suite.name).label("task", &self.task.id);
        session.label("configuration", &self.configuration.name).start().await
    }

    /// Sees the turn out, charging the suite as the calls come back.
    async fn watch(&self, session: &Session) -> Result<Ending, Error> {
        let (mut events, mut timeout) =
            (session.events(), pin!(tokio::time::sleep(self.suite.timeout)));
        session.send("main", self.task.prompt.as_str()).await?;
        let mut cut = None;
        loop {
            let event = tokio::select! {
                biased;
                () = &mut timeout, if cut.is_none() => {
                    cut = Some(Ending::TimedOut);
                    session.interrupt_all().await?;
                    continue;
                }
                event = events.next() => event,
            };
            let Some(event) = event.transpose()? else {
                return Err(Error::ended(session.handle().cause()));
            };
            *self.spent.lock() += event.kind.usage().unwrap_or_default();
            match event.kind {
                // The session has the suite's cost limit too, and can reach it before another call is seen.
                EventKind::TurnFinished(turn)
                    if self.is_over_budget()
                        && turn.coordinator().is_some_and(|it| {
                            matches!(
                                it.status,
                                Status::Exhausted { limit: crate::Budget::MaxCost, .. }
                            )
                        }) =>
                {
                    return Ok(Ending::OverBudget);
                }
                EventKind::TurnFinished(turn) => {
                    return Ok(cut.unwrap_or(Ending::Quiet((*turn).clone())));
                }
                EventKind::ModelRequested { .. } if cut.is_none() && self.is_over_budget() => {
                    cut = Some(Ending::OverBudget);
                    session.interrupt_all().await?;
                }
                _ => {}
            }
        }
    }

    /// Why the trial does not pass, if it does not.
    async fn fault(
        &self,
        session: &Session,
        turn: &Turn,
        workspace: &Path,
    ) -> Result<Option<String>, Error> {
        if turn.coordinator().is_none_or(|outcome| outcome.status != Status::Completed) {
            return Ok(Some(Error::Incomplete(Box::new(turn.clone())).to_string()));
        }
        let answer =
            Answer { turn, delegates: &session.view().agents(1..).await?.items, workspace };
        for check in self.checks() {
            let fault = check.fault(&answer, &self.runtime.inner.toolbox.shell).await;
            if let Some(fault) = fault.map_err(|error| Error::setting("command", error))? {
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }
}

/// Fills in a trial's figures, and gives the status of a run that its provider or its setup failed.
async fn measure(session: &Session, trial: &mut Trial) -> Result<Option<Status>, Error> {
    let (mut queued, mut waited, mut failed) =
        (HashMap::<AgentId, Timestamp>::new(), Duration::ZERO, None);
    trial.session = Some(session.id().clone());
    let read = session
        .view()
        .each_event(|event| {
            if let Some((agent, state)) = event.agent.zip(event.kind.agent_state()) {
                waited +=
                    queued.remove(&agent).map_or(Duration::ZERO, |since| event.at.since(since));
                queued.extend((state == AgentState::Queued).then_some((agent, event.at)));
            }
            match &event.kind {
                EventKind::AgentSpawned(origin) => {
                    trial.delegations += u64::from(origin.parent.is_some());
                }
                EventKind::TurnFinished(turn) => {
                    (trial.answer, trial.usage) = (turn.text().into(), turn.usage());
                    trial.makespan_s = turn.duration().as_secs_f64();
                }
                EventKind::RunFinished { outcome, .. } => match outcome.status {
                    Status::Failed { failure: Failure::Provider, .. } => {
                        failed = Some(outcome.status.clone());
                    }
                    Status::Failed { failure: Failure::Setup, .. }
                        if event.agent == Some(AgentId::MAIN) =>
                    {
                        failed = Some(outcome.status.clone());
                    }
                    _ => {}
                },
                _ => {}
            }
        })
        .await;
    trial.queue_s = waited.as_secs_f64();
    read.map(|()| failed)
}
