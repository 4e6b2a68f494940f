//! What follows a failed model call: another attempt, a compaction, a fallback, or the run's end.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::{CallTag, Machine};
use crate::probe::Probe;
use crate::protocol::{
    AgentId, EventKind, Failure, ModelChange, ModelError, ModelErrorKind as Kind, ModelName,
    Refusal, Status,
};
use crate::state::run::{LiveRun, Phase};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(16);
/// Enough to ride out a server that is just starting, and little to wait for a wrong URL.
const UNREACHABLE_ATTEMPTS: u32 = 3;

/// How a model has fared for the whole runtime, which no one session can see.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outage {
    /// For how long it has failed every call.
    pub(crate) lasted: Duration,
    /// Whether its provider's rates are known, so that a 429 only means that the call must wait its turn.
    pub(crate) is_paced: bool,
}

impl Machine {
    pub(super) fn model_failed(&mut self, agent: AgentId, error: Box<ModelError>, outage: Outage) {
        let Some(run) = self.state.agents[agent].run() else { return };
        let Some(model) = run.called.clone() else { return };
        let (attempt, tries) =
            (run.retry.attempts, run.retry.attempts.saturating_sub(run.retry.attempts_before));
        let (is_outage, retryable) = match error.kind {
            Kind::Unavailable | Kind::RateLimited | Kind::Stalled => (true, true),
            Kind::Unreachable => (true, tries < UNREACHABLE_ATTEMPTS),
            Kind::AccountSpent => (true, false),
            // One fallback with no key should not keep the agent from the next.
            Kind::NotConfigured => (self.state.agents[agent].fallback.is_some(), false),
            Kind::ContextOverflow | Kind::Rejected => (false, false),
        };
        let next = self.best_model(agent, Some(&model)).filter(|_| is_outage).cloned();
        let window = self.state.limits.retry_window;
        let spent = match self.failing_for(run) {
            own if outage.is_paced && error.kind == Kind::RateLimited => own.min(outage.lasted),
            // With somewhere to go, nobody waits out an outage that others already have.
            _ if next.is_some() && self.state.down.contains_key(&model) => window,
            own if next.is_some() => own.max(outage.lasted),
            own => own,
        };
        if retryable && let Some(delay) = self.backoff(tries, &error, window.saturating_sub(spent))
        {
            return self.emit(agent, EventKind::ModelRetrying { attempt, delay, error });
        }

        let cause = if retryable {
            gave_up(&error, attempt, self.failing_for(run), window)
        } else {
            error.message.clone()
        };
        if let Some(to) = next {
            Probe::FallbackAfterFailure.hit();
            self.emit(agent, EventKind::ModelRetrying { attempt, delay: Duration::ZERO, error });
            self.emit(agent, EventKind::ModelRerouted { from: model, to, cause: Some(cause) });
            return self.mark_those_in_backoff();
        }
        let recoverable = error.kind == Kind::ContextOverflow && self.can_compact(agent);
        Probe::OverflowBeyondRepair.hit_if(error.kind == Kind::ContextOverflow && !recoverable);
        let failure =
            if error.kind == Kind::NotConfigured { Failure::Setup } else { Failure::Provider };
        self.emit(agent, EventKind::ModelFailed { error });
        if !recoverable {
            self.end_run(agent, Status::Failed { failure, cause });
        }
    }

    /// Before a call: leaves a model that the session has found down, or tries an earlier one again.
    pub(super) fn switch_model_if_due(&mut self, agent: AgentId) {
        if let Some((from, to)) = self.due_switch(agent) {
            Probe::SwitchBeforeCall.hit();
            let (from, to) = (from.clone(), to.clone());
            self.emit(agent, EventKind::ModelRerouted { from, to, cause: None });
        }
    }

    /// Whether the model that an agent is waiting to try again is no longer the one to use.
    pub(super) fn backoff_is_moot(&self, id: AgentId) -> bool {
        let agent = &self.state.agents[id];
        let is_down = |(from, _)| self.state.down.get(from).is_some_and(|&until| until > self.now);
        self.due_switch(id).is_some_and(is_down)
            || agent.run().is_some_and(|run| run.called.as_ref() != agent.model())
    }

    /// Moves the session to the model that the host names.
    pub(super) fn set_model(&mut self, model: &str) -> Result<(), Refusal> {
        let directory = self.directory.as_ref().ok_or_else(|| "this runtime has no other".into());
        let change = directory.and_then(|it| it.change_to(model));
        let refuse = |cause| Refusal::UnusableModel {
            model: crate::prompt::text::head(model, 200).into(),
            cause,
        };
        self.change_model(change.map_err(refuse)?);
        self.mark_those_in_backoff();
        Ok(())
    }

    pub(super) fn change_model(&mut self, change: ModelChange) {
        self.emit(None, EventKind::ModelChanged(Arc::new(change)));
    }

    /// A call began or ended a wait for its provider's rates.
    pub(super) fn model_held(&mut self, tag: CallTag, is_held: bool) {
        Probe::HeldByRates.hit_if(is_held);
        if self.calling(tag).is_some() {
            self.emit(
                tag.agent,
                if is_held { EventKind::ModelHeld {} } else { EventKind::ModelReleased {} },
            );
        }
    }

    pub(super) fn failing_for(&self, run: &LiveRun) -> Duration {
        run.retry.failing_since.map_or(Duration::ZERO, |since| self.now.since(since))
    }

    fn due_switch(&self, id: AgentId) -> Option<(&ModelName, &ModelName)> {
        let agent = &self.state.agents[id];
        if self.state.down.is_empty() && agent.fallback.is_none() {
            return None;
        }
        Some((agent.model()?, self.best_model(id, None)?)).filter(|(from, to)| from != to)
    }

    /// The first of an agent's models that is worth a call now, other than one that has just `failed`.
    fn best_model(&self, id: AgentId, failed: Option<&ModelName>) -> Option<&ModelName> {
        let agent = &self.state.agents[id];
        let (own, run) = (agent.origin.model.as_ref()?, agent.run()?);
        let fallbacks = self.state.setup.catalog.models.fallbacks.get(own).into_iter().flatten();
        let untried = std::iter::once(own)
            .chain(fallbacks)
            .filter(|&it| Some(it) != failed && !run.retry.given_up.contains(it));
        let is_up =
            |&model: &&ModelName| self.state.down.get(model).is_none_or(|&until| until <= self.now);
        // One that was down may be back, which is a better hope than giving up.
        untried.clone().find(is_up).or_else(|| failed.and(untried.clone().next()))
    }

    fn mark_those_in_backoff(&mut self) {
        let waits = |&id: &AgentId| {
            self.state.agents[id]
                .run()
                .is_some_and(|run| matches!(run.phase, Phase::Backoff { .. }))
        };
        let waiting: Vec<AgentId> = self.state.live.iter().copied().filter(waits).collect();
        for agent in waiting {
            self.mark(agent);
        }
    }

    /// The wait before the next attempt, if one fits in what is `left` of the window.
    fn backoff(&self, attempt: u32, error: &ModelError, left: Duration) -> Option<Duration> {
        let asked = error.retry_after.unwrap_or_default();
        if left.is_zero() || asked > left {
            return None;
        }
        let jittered = ExponentialBuilder::new()
            .with_min_delay(FIRST_DELAY)
            .with_max_delay(LONGEST_DELAY)
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(u64::from(self.state.setup.seed) << 32 ^ self.state.seq)
            .build()
            .nth(attempt.saturating_sub(1).min(16) as usize)?;
        // Whole milliseconds, as the journal stores them.
        let millis = jittered.max(asked).min(left).as_micros().div_ceil(1000);
        Some(Duration::from_millis(millis.try_into().ok()?))
    }
}

fn gave_up(error: &ModelError, attempt: u32, spent: Duration, window: Duration) -> Arc<str> {
    let (spent, window) = (spent.as_secs_f64(), window.as_secs_f64());
    let asked = error
        .retry_after
        .map(|wait| format!(", asked to wait {}s", wait.as_secs()))
        .unwrap_or_default();
    format!(
        "{error} (gave up at attempt {attempt} after {spent:.1}s{asked}; retry_window is {window}s)"
    )
    .into()
}
