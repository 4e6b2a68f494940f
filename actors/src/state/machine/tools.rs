//! Tool calls: which may run, and making sure that each gets exactly one result.

use std::sync::Arc;

use serde::de::IgnoredAny;

use super::{Attempt, Effect, Machine};
use crate::protocol::{AgentId, EventKind, Reply, ToolCall, ToolResult, ToolSpec};
use crate::state::delegation::Delegation;
use crate::state::profile::{Grant, Profile};
use crate::state::render::BATCH;
use crate::state::run::{Calls, Slot};
use crate::state::text::{clip, head};

/// No result is cut below this for the sake of its batch.
const LEAST_RESULT: usize = 1_000;

pub(super) const NEVER_STARTED: &str = "Not run: your run ended before this call started.";
pub(super) const OUTCOME_UNKNOWN: &str = "Outcome unknown: this call started, but was interrupted before its \
    result was recorded. Check whether it took effect before you repeat it.";

impl Machine {
    /// The call to run, and the profile of the agent that makes it. `None` if it is stale.
    pub fn tool_request(&self, attempt: Attempt, index: u32) -> Option<(&ToolCall, &Arc<Profile>)> {
        let calls = self.calls(attempt.agent)?;
        let current = matches!(calls.slot(index)?, Slot::Executing { seq } if *seq == attempt.seq);
        let call = calls.reply.calls.get(index as usize).filter(|_| current)?;
        Some((call, &self.state.agents[attempt.agent].profile))
    }

    /// Offers more tools until the turn in progress ends.
    pub fn attach(&mut self, tools: Vec<Arc<ToolSpec>>) {
        let replaced = self.state.reprofile(Arc::new(self.state.profiles.with(tools)));
        self.usual_profiles.get_or_insert(replaced);
    }

    /// A tool returned.
    pub fn tool_returned(&mut self, attempt: Attempt, index: u32, output: Result<String, String>) {
        if self.tool_request(attempt, index).is_some() {
            let (Ok(text) | Err(text)) = &output;
            let most = self.share_of_batch(attempt.agent, text);
            let output = output.map(|text| clip(text, most)).map_err(|text| clip(text, most));
            self.finish_call(attempt.agent, index, output);
        }
    }

    /// How long a result may be, given the other tools that its reply called.
    fn share_of_batch(&self, agent: AgentId, result: &str) -> usize {
        let (most, profile) =
            (self.state.limits.max_result_chars as usize, &self.state.agents[agent].profile);
        let Some(calls) = self.calls(agent).filter(|_| result.len() > LEAST_RESULT) else {
            return most;
        };
        let is_tool =
            |call: &&ToolCall| profile.grant(&call.name).is_some_and(|it| it.delegation.is_none());
        most.min(
            (BATCH * most / calls.reply.calls.iter().filter(is_tool).count().max(1))
                .max(LEAST_RESULT),
        )
    }

    /// Starts or refuses each call of the last reply that has not been started.
    pub(super) fn start_calls(&mut self, agent: AgentId) {
        if self.state.spent().is_some() {
            return; // No model could read the results.
        }
        if self.awaits_home(agent) {
            return;
        }
        let Some(calls) = self.calls(agent) else { return };
        let (reply, first_open) = (calls.reply.clone(), calls.first_open());
        let profile = self.state.agents[agent].profile.clone();
        let is_ordered =
            |call: &ToolCall| profile.grant(&call.name).is_some_and(|it| it.spec.traits.ordered);
        let mut questions = Vec::new();
        for (index, call) in (first_open..).zip(reply.calls.iter().skip(first_open as usize)) {
            // An earlier call may have ended this very run, so look each time.
            let Some(calls) = self.calls(agent) else { break };
            let interrupted = match calls.slot(index) {
                _ if calls.any_executing()
                    && is_ordered(call)
                    && !matches!(calls.slot(index), Some(Slot::Done(_))) =>
                {
                    break;
                }
                Some(Slot::Pending) => false,
                Some(Slot::Interrupted) => true,
                _ => continue,
            };
            let grant = match check(&reply, index, call, &profile, interrupted) {
                Ok(grant) => grant,
                Err(refusal) => {
                    let outage = self.state.profiles.outage(&call.name).filter(|_| !interrupted);
                    self.finish_call(
                        agent,
                        index,
                        Err(outage.map_or(refusal, |it| format!("Not run: {it}."))),
                    );
                    continue;
                }
            };
            if grant.delegation == Some(Delegation::AskParent) {
                questions.push((index, call));
                continue;
            }
            self.emit(agent, EventKind::ToolStarted { call: index, name: grant.spec.name.clone() });
            match grant.delegation {
                Some(tool) => self.delegation_tool(agent, index, tool, &call.arguments),
                None => self.effects.push(Effect::CallTool(self.attempt(agent), index)),
            }
            if grant.spec.traits.ordered {
                break;
            }
        }
        self.ask_parent(agent, &questions);
        if self.calls(agent).is_none_or(|calls| !calls.any_executing()) {
            self.mark(agent);
        }
    }

    /// Records a call's result, unless it has one.
    pub(super) fn finish_call(
        &mut self,
        agent: AgentId,
        index: u32,
        output: Result<String, String>,
    ) {
        let open = |calls: &&Calls| !matches!(calls.slot(index), Some(Slot::Done(_)));
        let call = self.calls(agent).filter(open).and_then(|it| it.reply.calls.get(index as usize));
        if let Some(call) = call {
            let result = ToolResult::new(call, output);
            self.emit(agent, EventKind::ToolFinished { call: index, result });
            self.mark(agent);
        }
    }

    /// Gives a result to each call that has none, so that the transcript is valid for a later run.
    pub(super) fn abandon_calls(&mut self, agent: AgentId) {
        let count = self.calls(agent).map_or(0, |calls| calls.reply.calls.len());
        for index in (0..).take(count) {
            let note = match self.calls(agent).and_then(|calls| calls.slot(index)) {
                Some(Slot::Pending) => NEVER_STARTED,
                Some(Slot::Done(_)) | None => continue,
                Some(_) => OUTCOME_UNKNOWN,
            };
            self.finish_call(agent, index, Err(note.into()));
        }
    }

    pub(super) fn calls(&self, agent: AgentId) -> Option<&Calls> {
        self.state.agents[agent].run()?.calls()
    }
}

/// The grant under which a call may run, or the words that tell the model why it may not.
fn check<'a>(
    reply: &Reply,
    index: u32,
    call: &ToolCall,
    profile: &'a Profile,
    interrupted: bool,
) -> Result<&'a Grant, String> {
    let grant = profile.grant(&call.name);
    if interrupted {
        return grant.filter(|grant| grant.spec.idempotent).ok_or_else(|| OUTCOME_UNKNOWN.into());
    }
    // Even if it parses: a call cut before its first argument looks like one that has none.
    if reply.cut && index as usize + 1 == reply.calls.len() {
        return Err(
            "Not run: your reply hit the output limit in this call. Send it again, shorter.".into(),
        );
    }
    let grant = grant.ok_or_else(|| {
        let offered: Vec<&str> = profile.specs.iter().map(|spec| &*spec.name).collect();
        let offered = if offered.is_empty() { "none".into() } else { offered.join(", ") };
        format!("Not run: you have no tool {:?}. Your tools: {offered}.", head(&call.name, 80))
    })?;
    match serde_json::from_str::<IgnoredAny>(&call.arguments) {
        Ok(_) if call.arguments.trim_start().starts_with('{') => Ok(grant),
        Ok(_) => Err("Not run: the arguments must be a JSON object. Send the call again.".into()),
        Err(error) => {
            Err(format!("Not run: the arguments are not JSON ({error}). Send the call again."))
        }
    }
}
