//! Running one trial: from a fresh workspace, or from where an earlier run left it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use super::script::{Ending as ScriptEnding, Script};
use super::suite_run::SuiteRun;
use super::trial_store::Begun;
use super::{
    Answer, Check, Configuration, Diagnosis, Pattern, Suite, Task, Trial, Verdict, referee,
    workspace,
};
use crate::event::{Event, EventKind, Timestamp};
use crate::{AgentId, AgentState, Budget, Error, Failure, Runtime, Session, Status, Turn, Usage};

/// Begins the cause of a trial that ran out of time.
pub(super) const TIMED_OUT: &str = "it passed the timeout of";

/// A trial that has yet to run.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub(super) suite: &'a Suite,
    pub(super) suite_run: &'a SuiteRun<'a>,
    pub(super) task: &'a Task,
    pub(super) configuration: &'a Configuration,
    pub(super) runtime: &'a Runtime,
    pub(super) repeat: u32,
}

/// A trial in progress.
struct Live {
    session: Session,
    workspace: PathBuf,
    /// `None` if the workspace must outlive this process, for a resume.
    _temporary: Option<TempDir>,
    /// The events that have been charged to the suite.
    log: Vec<Event>,
}

enum Ending {
    Quiet(Turn),
    TimedOut,
    OverBudget,
    /// The budget is spent, and the trial will go on from here.
    Suspended,
}

impl Plan<'_> {
    /// Tells this trial from any that was asked, set up or judged otherwise. Only a checkpoint needs that.
    pub(super) fn key(&self) -> u64 {
        if self.suite.checkpoint.is_none() {
            return 0;
        }
        let (task, configuration) = (self.task, self.configuration);
        let checks: Vec<String> = self.checks().map(Check::fingerprint).collect();
        let workspace =
            self.original().and_then(|it| Some(it.canonicalize().ok()?.display().to_string()));
        let asked = (&task.id, &task.prompt, checks, self.repeat, workspace, self.suite.timeout);
        let setup: Vec<_> = task.setup.iter().map(Script::whole).collect();
        let given =
            (&task.files, &task.hidden_files, setup, &task.group, self.suite_run.judge_model());
        let (inner, pattern) = (&self.runtime.inner, configuration.pattern.to_string());
        let team = (
            &configuration.name,
            &configuration.source,
            pattern,
            &inner.teams.fixed,
            &inner.defaults.limits,
        );
        xxh3_64(json!((asked, given, team)).to_string().as_bytes())
    }

    /// The trial, and its session's events.
    pub(super) async fn run(self, key: u64) -> Result<(Trial, Vec<Event>), Error> {
        let mut trial = self.unstarted();
        if self.suite_run.is_over_budget() {
            return Ok((trial, Vec::new()));
        }
        let mut live = match self.take_up(key).await? {
            Some(live) => live,
            None => match self.prepare().await? {
                Ok(folder) => self.start(key, folder).await?,
                Err(cause) => {
                    return Ok((Trial { verdict: Verdict::Error, cause, ..trial }, Vec::new()));
                }
            },
        };
        let ending = self.watch(&mut live).await?;
        let failure = self.measure(&live, &mut trial).await;
        match (ending, &failure) {
            (Ending::Suspended, _) => return Ok((trial, Vec::new())),
            (Ending::OverBudget, _) => {}
            (_, Some(Status::Failed { failure: Failure::Setup, cause, .. })) => {
                self.suite_run.store.lock().record(key, &trial)?;
                return Err(Error::setting(
                    format!("configuration {}", self.configuration.name),
                    cause,
                ));
            }
            (Ending::TimedOut, _) => {
                let cause =
                    format!("{TIMED_OUT} {}", humantime::format_duration(self.suite.timeout));
                (trial.verdict, trial.cause) = (Verdict::Failed, cause);
            }
            (Ending::Quiet(turn), _)
                if turn.coordinator().is_none_or(|it| it.status != Status::Completed) =>
            {
                (trial.verdict, trial.cause) =
                    (Verdict::Failed, Error::Incomplete(Box::new(turn)).to_string());
            }
            (Ending::Quiet(turn), _) => {
                let delegates = live.session.view().agents(1..).await?.items;
                self.grade(
                    &Answer { turn: &turn, delegates: &delegates, workspace: &live.workspace },
                    &mut trial,
                    |_| None,
                )
                .await;
            }
        }
        if let (Verdict::Failed, Some(Status::Failed { cause, .. })) = (trial.verdict, failure) {
            (trial.verdict, trial.cause) = (Verdict::ProviderError, cause.to_string());
        }
        self.suite_run.store.lock().record(key, &trial)?;
        Ok((trial, live.log))
    }

    /// A workspace with the task's files and its setup done, or why the trial cannot have one.
    pub(super) async fn prepare(&self) -> Result<Result<TempDir, String>, Error> {
        let folder = workspace::fresh(self.original().cloned()).await?;
        Ok(self
            .set_up(folder.path())
            .await
            .map(|()| folder)
            .map_err(|cause| format!("its setup failed: {cause}")))
    }

    async fn set_up(&self, folder: &Path) -> Result<(), String> {
        workspace::write(folder, &self.task.files)?;
        for script in &self.task.setup {
            let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
            if let ScriptEnding::Failed(cause) =
                script.run(&self.runtime.inner.toolbox.shell, folder, scratch.path()).await?
            {
                return Err(cause);
            }
        }
        Ok(())
    }

    fn original(&self) -> Option<&PathBuf> {
        self.task.workspace.as_ref().or(self.suite.workspace.as_ref())
    }

    fn unstarted(&self) -> Trial {
        Trial {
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
            group: self.task.group.clone(),
            score: 0.0,
            grades: Vec::new(),
            judge_usage: Usage::default(),
            diagnosis: Diagnosis::default(),
            only_read: true,
        }
    }

    fn can_resume(&self) -> bool {
        self.suite.checkpoint.is_some() && self.runtime.inner.journal.is_some()
    }

    async fn start(&self, key: u64, folder: TempDir) -> Result<Live, Error> {
        let mut limits = self.runtime.inner.defaults.limits.clone();
        // So that a model with no price is refused, rather than spending without bound.
        limits.max_cost = limits.max_cost.or(self.suite.max_cost.map(Into::into));
        let session = self.runtime.session().workspace(folder.path()).limits(limits);
        let session = session.label("suite", &self.suite.name).label("task", &self.task.id);
        let session = session.label(referee::VOTE_BY, referee::vote_by(self.checks()));
        let session = session.label("configuration", &self.configuration.name).start().await?;
        let workspace = folder.path().to_path_buf();
        let temporary = if self.can_resume() {
            self.suite_run
                .store
                .lock()
                .begin(key, Begun { session: session.id().clone(), workspace: folder.keep() })?;
            None
        } else {
            Some(folder)
        };
        Ok(Live { session, workspace, _temporary: temporary, log: Vec::new() })
    }

    /// `None` unless an earlier run began the trial, and both its session and its workspace are still there.
    async fn take_up(&self, key: u64) -> Result<Option<Live>, Error> {
        let begun = self.suite_run.store.lock().begun(key).filter(|it| it.workspace.is_dir());
        let Some(Begun { session, workspace }) = begun else { return Ok(None) };
        let Ok(stored) = self.runtime.view(&session).await else { return Ok(None) };
        let mut log = Vec::new();
        stored.each_event(|event| log.push(event.clone())).await?;
        let max_cost =
            self.runtime.inner.defaults.limits.max_cost.map(f64::from).or(self.suite.max_cost);
        let resume = self
            .runtime
            .resume(&session)
            .set("max_cost", max_cost.map_or("none".into(), |it| it.to_string()));
        Ok(Some(Live { session: resume.await?, workspace, _temporary: None, log }))
    }

    /// Sees the turn out, charging the suite as the calls come back.
    async fn watch(&self, Live { session, log, .. }: &mut Live) -> Result<Ending, Error> {
        let finished = |event: &Event| {
            if let EventKind::TurnFinished(turn) = &event.kind {
                Some((**turn).clone())
            } else {
                None
            }
        };
        if let Some(turn) = log.iter().find_map(finished) {
            return Ok(Ending::Quiet(turn));
        }
        let mut events = session.events().from_seq(log.len() as u64 + 1);
        let mut timeout = pin!(tokio::time::sleep(self.suite.timeout.saturating_sub(times(log).0)));
        if !log.iter().any(|it| matches!(it.kind, EventKind::TurnStarted { .. })) {
            session.send("main", self.task.prompt.as_str()).await?;
        }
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
                return cut
                    .filter(|it| matches!(it, Ending::Suspended))
                    .ok_or_else(|| Error::ended(session.handle().cause()));
            };
            event.kind.usage().into_iter().for_each(|usage| self.suite_run.charge(usage));
            let (turn, is_a_call) =
                (finished(&event), matches!(event.kind, EventKind::ModelRequested { .. }));
            log.push(event);
            // The session has the suite's cost limit too, and can reach it before another call is seen.
            let met_cost = |turn: &Turn| {
                turn.coordinator().is_some_and(|it| {
                    matches!(it.status, Status::Exhausted { limit: Budget::MaxCost, .. })
                })
            };
            match turn {
                Some(turn) if met_cost(&turn) && self.suite_run.is_over_budget() => {
                    return Ok(Ending::OverBudget);
                }
                Some(turn) if matches!(cut, None | Some(Ending::Suspended)) => {
                    return Ok(Ending::Quiet(turn));
                }
                Some(_) => return Ok(cut.unwrap_or(Ending::TimedOut)),
                None if !is_a_call || cut.is_some() || !self.suite_run.is_over_budget() => {}
                None if self.can_resume() => {
                    cut = Some(Ending::Suspended);
                    session.suspend().await;
                }
                None => {
                    cut = Some(Ending::OverBudget);
                    session.interrupt_all().await?;
                }
            }
        }
    }

    /// Fills in a trial's figures, and gives the status of a run that its provider or its setup failed.
    async fn measure(&self, Live { session, log, .. }: &Live, trial: &mut Trial) -> Option<Status> {
        let (tools, mut failed) = (self.runtime.inner.toolbox.toolset().await, None);
        for event in log {
            trial.usage += event.kind.usage().unwrap_or_default();
            match &event.kind {
                EventKind::AgentSpawned(origin) => {
                    trial.delegations += u64::from(origin.parent.is_some());
                }
                EventKind::ToolStarted { name, .. } => {
                    trial.only_read &=
                        tools.ports.tools.get(name).is_none_or(|it| it.spec().read_only);
                }
                EventKind::TurnFinished(turn) => trial.answer = turn.text().into(),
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
        }
        let (makespan, queued) = times(log);
        (trial.makespan_s, trial.queue_s) = (makespan.as_secs_f64(), queued.as_secs_f64());
        trial.diagnosis = Diagnosis::of(log, self.configuration.pattern != Pattern::Team);
        trial.session = Some(session.id().clone());
        failed
    }
}

/// How long the turn has taken, and how long runs have waited for permits. Neither counts the time between sittings.
fn times(log: &[Event]) -> (Duration, Duration) {
    let (mut now, mut waited, mut last) = (Duration::ZERO, Duration::ZERO, None::<Timestamp>);
    let mut queued = HashMap::new();
    for event in log.iter().skip_while(|it| !matches!(it.kind, EventKind::TurnStarted { .. })) {
        let before = last
            .replace(event.at)
            .filter(|_| !matches!(event.kind, EventKind::SessionResumed { .. }));
        now += before.map_or(Duration::ZERO, |before| event.at.since(before));
        if let Some((agent, state)) = event.agent.zip(event.kind.agent_state()) {
            waited +=
                queued.remove(&agent).map_or(Duration::ZERO, |since| now.saturating_sub(since));
            queued.extend((state == AgentState::Queued).then_some((agent, now)));
        }
    }
    (now, waited)
}
