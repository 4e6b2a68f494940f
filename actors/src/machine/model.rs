//! Model calls: the budgets before one, its request, and its reply.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::reminders::OwnLimits;
use super::{CallTag, Effect, Machine, Outage, arguments};
use crate::probe::Probe;
use crate::profile::Profile;
use crate::prompt::{reminders, system};
use crate::protocol::{
    AgentId, Budget, Cost, EventKind, Failure, HostValues, MAX_REPLY_BYTES, Message, ModelError,
    ModelErrorKind, ModelInfo, Reminder, Reply, Request, Status,
};
use crate::state::run::{LiveRun, Phase};

impl Machine {
    /// The request for a call, and how much of its retry window is left. `None` if it is stale.
    pub(crate) fn model_request(&self, tag: CallTag) -> Option<(Request, Duration)> {
        let (run, compaction) = self.calling(tag)?;
        let agent = &self.state.agents[tag.agent];
        let mut request = Request {
            session: self.state.id.clone(),
            agent: tag.agent,
            origin: agent.origin.clone(),
            model: run.called.clone()?,
            system: if agent.origin.is_remote() {
                agent.profile.definition.prompt.as_str().into()
            } else {
                agent.profile.system.clone()
            },
            tools: agent.profile.specs.clone(),
            thread: agent.thread.messages.clone(),
            start: agent.thread.start,
            max_output_tokens: self.state.limits.max_output_tokens,
            compaction,
            must_report: !compaction && run.must_report.is_some(),
            remote_progress: agent.remote_progress.as_deref().cloned(),
            reply_schema: run.called_with_schema.clone(),
            setup: self.state.setup.clone(),
            host_values: HostValues::default(),
        };
        if let Some(schema) = &run.called_with_schema {
            request.system = system::with_reply_schema(&request.system, schema).into();
        }
        if compaction {
            self.make_compaction(&mut request, run);
        }
        Some((request, self.state.limits.retry_window.saturating_sub(self.failing_for(run))))
    }

    /// A model call ended.
    pub(super) fn model_returned(
        &mut self,
        tag: CallTag,
        result: Result<Reply, ModelError>,
        outage: Outage,
    ) {
        Probe::StaleResult.hit_if(self.calling(tag).is_none());
        let Some((run, compaction)) = self.calling(tag) else { return };
        let must_report = run.must_report.is_some();
        let (agent, models) = (tag.agent, &self.state.setup.catalog.models);
        let price = run.called.as_ref().and_then(|model| models.info(model).price);
        match result.and_then(|reply| usable(reply, compaction)) {
            Ok(mut reply) => {
                reply.usage = reply.usage.priced(price);
                if reply.usage.total() == 0 {
                    self.warn_of_uncharged_calls(agent);
                }
                if compaction {
                    self.compacted(agent, &reply);
                } else {
                    mend_calls(&mut reply, tag.seq, &self.state.agents[agent].profile);
                    if must_report && let Some(report) = reminders::without_task_done(&reply.text) {
                        // The phrase alone is no report.
                        (reply.task_done, reply.text) = (!report.is_empty(), report.into());
                    }
                    self.emit(agent, EventKind::ModelReplied(Arc::new(reply)));
                }
            }
            Err(mut error) => {
                if let Some(usage) = &mut error.usage {
                    **usage = usage.priced(price);
                }
                self.model_failed(agent, Box::new(error), outage);
            }
        }
        self.mark(agent);
    }

    /// Reads the mail and calls the model, if the budgets allow.
    pub(super) fn call_model(&mut self, agent: AgentId) {
        if self.state.spent().is_some() {
            return; // It ends with all the others, once their calls have settled.
        }
        self.switch_model_if_due(agent);
        if let Some(status) = self.own_limit_reached(agent) {
            return self.end_run(agent, status);
        }
        if self.awaits_worktree(agent) {
            return;
        }
        // Mail waits for a compaction, so that it is never summarised unseen.
        let (record, compaction) = (&self.state.agents[agent], self.should_compact(agent));
        let is_retry = record.run().is_some_and(|run| run.retry.attempts > 0);
        // A remote may already have the last request, so a retry must be the same again.
        if !(compaction || is_retry && record.origin.is_remote()) {
            // A delegate's first message is its task, and the coordinator's is mail.
            self.brief(agent);
            self.read_mail(agent);
            self.brief(agent);
            self.tell_of_worktree(agent);
            self.remind_before_call(agent);
            // A branch can begin between a retry's new run and the words that say why it runs.
            if matches!(
                self.state.agents[agent].thread.context().last(),
                Some(Message::Assistant(_))
            ) {
                self.remind(agent, Reminder::Retry);
            }
        }
        let Some(run) = self.state.agents[agent].run() else { return };
        let attempt = run.retry.attempts.saturating_add(1);
        self.emit(agent, EventKind::ModelRequested { attempt, compaction });
        self.after_commit(Effect::CallModel(self.tag(agent)));
    }

    pub(super) fn model_info(&self, agent: AgentId) -> ModelInfo {
        let model = self.state.agents[agent].model();
        model.map(|model| self.state.setup.catalog.models.info(model)).unwrap_or_default()
    }

    /// The run that makes this call and whether it is a compaction, unless the call is stale.
    pub(super) fn calling(&self, tag: CallTag) -> Option<(&LiveRun, bool)> {
        let run = self.state.agents[tag.agent].run()?;
        match run.phase {
            Phase::Calling { seq, compaction } if seq == tag.seq => Some((run, compaction)),
            _ => None,
        }
    }

    /// Once for each agent. A remote's spending is never counted, and the manual says so.
    fn warn_of_uncharged_calls(&mut self, id: AgentId) {
        let agent = &self.state.agents[id];
        let is_news = !agent.thread.replied && !agent.origin.is_remote();
        if let Some(model) =
            agent.model().filter(|_| is_news && !self.state.limits.budgets.is_empty())
        {
            let message =
                format!("{model} reports no usage, so no budget is charged for its calls");
            self.emit(id, EventKind::Warning { message: message.into() });
        }
    }

    /// The agent's own limit that forbids another call, if one does.
    fn own_limit_reached(&self, id: AgentId) -> Option<Status> {
        let (agent, OwnLimits { turns: max_turns, tokens: max_tokens, cost: max_cost }) =
            (&self.state.agents[id], self.own_limits(id));
        let run = agent.run()?;
        if let Some(stuck) = self.stuck(run).filter(|_| agent.mailbox.is_empty()) {
            return Some(stuck);
        }
        if let Some(cause) = self.uncountable_cost(id, max_cost) {
            return Some(Status::Failed { failure: Failure::Setup, cause: cause.into() });
        }
        let limit =
            if run.retry.attempts == 0 && max_turns.is_some_and(|max| run.model_calls >= max) {
                Budget::MaxTurns
            } else if max_tokens.is_some_and(|max| agent.usage.total() >= max) {
                Budget::AgentMaxTokens
            } else if max_cost.zip(agent.usage.cost).is_some_and(|(max, cost)| cost >= max) {
                Budget::AgentMaxCost
            } else {
                return None;
            };
        Some(Status::exhausted(limit))
    }

    /// A cost that cannot be counted cannot be bounded, so the agent must not spend.
    fn uncountable_cost(&self, id: AgentId, own_limit: Option<Cost>) -> Option<String> {
        let session_limit = self.state.limits.max_cost;
        session_limit.or(own_limit)?;
        let model = self.state.agents[id].model()?;
        if self.model_info(id).price.is_none() {
            return Some(format!(
                "a cost limit is set, but {model} has no price; give it one in the config's [models], or use max_tokens"
            ));
        }
        session_limit.filter(|_| self.state.usage.cost.is_none()).map(|_| {
            "max_cost is set, but the session has used a model with no price; use max_tokens".into()
        })
    }
}

fn usable(reply: Reply, compaction: bool) -> Result<Reply, ModelError> {
    let error = if reply.bytes() > MAX_REPLY_BYTES {
        ModelError::too_large()
    } else if compaction && (reply.text.trim().is_empty() || !reply.calls.is_empty()) {
        Probe::EmptySummary.hit();
        // Taking it would erase the thread.
        let kind = if reply.cut { ModelErrorKind::Rejected } else { ModelErrorKind::Unavailable };
        ModelError::new(
            kind,
            "the model gave no summary of its thread; raise max_output_tokens if that cut it short",
        )
    } else {
        return Ok(reply);
    };
    Err(error.usage(reply.usage))
}

/// Gives each call an id of its own, without which its result could not be told from another's, and
/// the name and arguments that it plainly meant.
pub(crate) fn mend_calls(reply: &mut Reply, seq: u64, profile: &Profile) {
    let mut seen = BTreeSet::new();
    for (index, call) in reply.calls.iter_mut().enumerate() {
        let repeated = !call.id.is_empty() && !seen.insert(call.id.clone());
        if call.id.is_empty() || repeated {
            call.id = format!("call_{seq}_{index}").into();
            reply.native = None; // It has the old ids.
        }
        if call.arguments.trim().is_empty() {
            call.arguments = "{}".into();
        }
        arguments::mend(call, profile);
    }
}
